"""A new run with a trained run's weights."""

import shutil

import numpy as np
import pytest
import torch
from probes import Beacon, assert_same_weights, noise_frames, tiny_agent, weights, write_video

from unswayed import Agent, UnswayedError
from unswayed.cli import main

STACK = np.random.default_rng(0).integers(0, 256, (6, 84, 84), np.uint8)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "first"
    tiny_agent("demo/chase", out=folder, frames=24, frame_size=14, eval_steps=2).learn()
    return folder


def test_it_begins_as_the_source_ended_and_leaves_it_alone(source, tmp_path):
    before, trained = {p: p.read_bytes() for p in source.iterdir()}, Agent.load(source)
    agent = Agent(start_from=source, background="photos", seed=1, out=tmp_path, device="cpu")
    assert (agent.frames, agent.settings.sac) == (0, trained.settings.sac)
    assert np.array_equal(agent.predict(STACK)[0], trained.predict(STACK)[0])
    ours, theirs = weights(agent), weights(trained)
    assert [n for n in ours if not torch.equal(ours[n], theirs[n])] == ["learner.average.steps"]
    assert agent.learn().frames == 24
    assert {p: p.read_bytes() for p in source.iterdir()} == before


def test_the_trained_policy_fills_the_replay(tmp_path):
    taken = []

    class Recorder(Beacon):
        def step(self, action):
            taken.append(action[0])
            return super().step(action)

    trained = tiny_agent(Beacon)
    with torch.no_grad():
        trained.networks.learner.actor.head[-1].bias[0] = 100
    trained.save(tmp_path / "agent")
    Agent(Recorder, start_from=tmp_path / "agent", device="cpu").learn(15)
    assert min(taken) > 0.9


def test_what_the_source_saw_is_not_called_unseen(source, tmp_path):
    second = Agent(start_from=source, background="photos", device="cpu")
    assert second.remarks == {"photos": "seen", "simple": "seen before"}
    second.save(tmp_path / "second")
    tests = ["simple", "photos", "simple:colour"]
    third = Agent(start_from=tmp_path / "second", background="none", test_background=tests)
    assert list(third.remarks.values()) == ["seen", "seen before", "seen before", "unseen"]


def test_eval_says_when_training_saw_the_footage(tmp_path):
    clip = write_video(tmp_path / "a.mp4", noise_frames(0))
    copy = shutil.copy(clip, tmp_path / "b.mp4")
    agent = tiny_agent("demo/chase", background=clip, eval_steps=1)
    found = [agent.evaluate(each, episodes=1).exposure for each in (clip, copy, "simple")]
    assert found == ["seen", "seen in training", "unseen"]


def test_it_resumes_without_the_source(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(source, "first")
    whole = Agent(start_from="first", background="photos", frames=26, device="cpu").learn()
    command = ["train", "--start-from", "first", "--background", "photos", "--device", "cpu"]
    assert main([*command, "--frames", "22"]) == 0
    shutil.rmtree("first")
    assert main([*command, "--frames", "26"]) == 0
    assert_same_weights(whole, Agent.load("runs/first-tuned-photos", device="cpu"))


def test_another_method_starts_with_the_same_policy(source):
    agent = Agent(start_from=source, method="curl", device="cpu")
    assert np.array_equal(agent.predict(STACK)[0], Agent.load(source).predict(STACK)[0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frame_stack": 3}, "frame_stack is 2 there and 3 here"),
        ({"frame_size": 28}, r"cameras are .*\[14, 14\].* there"),
        ({"sac": {"hidden_size": 8}}, r"learner\..* is \(32, 18\) there and \(8, 18\) here"),
        ({"learner": "td3"}, "trained with sac"),
        ({"env": Beacon}, "action_size is 2 there and 1 here"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_by_name(source, changes, cause):
    with pytest.raises(UnswayedError, match=cause):
        Agent(start_from=source, **changes)


def test_the_source_cannot_be_the_new_runs_folder(source):
    with pytest.raises(UnswayedError, match="start_from is None there"):
        Agent(start_from=source, out=source)
