"""A policy saved without its replay does all but go on learning."""

import json
import shutil

import numpy as np
import pytest
from probes import assert_same_weights, tiny_agent

from unswayed import Agent, UnswayedError
from unswayed.cli import main


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    tiny_agent(
        "demo/chase", method="pad", frames=100, warmup_steps=90, eval_episodes=1, out=folder
    ).learn()
    return folder


def test_it_is_small_and_scores_as_its_run_does(run, capsys):
    policy = run / "policy.safetensors"
    assert policy.stat().st_size < (run / "checkpoint.safetensors").stat().st_size - 100 * 3 * 28**2
    printed = []
    for path in (run, policy):
        assert main(["eval", str(path), "--json", "--background", "photos", "--device", "cpu"]) == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1]
    assert (printed[0]["frames"], printed[0]["adapted"]) == (100, True)


def test_export_writes_one_and_takes_one(run, tmp_path):
    small, onnx = tmp_path / "small.safetensors", tmp_path / "policy.onnx"
    assert main(["export", str(run), "--out", str(small)]) == 0
    assert main(["export", str(small), "--out", str(onnx)]) == 0
    frames = np.random.default_rng(0).integers(0, 256, (6, 84, 84), np.uint8)
    first, second = (Agent.load(path, device="cpu").predict(frames)[0] for path in (run, small))
    assert np.array_equal(first, second)


def test_a_run_starts_from_one(run):
    tuned = Agent(start_from=run / "policy.safetensors", background="photos", device="cpu")
    assert_same_weights(tuned, Agent(start_from=run, background="photos", device="cpu"))
    assert tuned.remarks == {"simple": "seen before, adapted", "photos": "seen, adapted"}


def test_it_cannot_resume_and_never_replaces_a_checkpoint(run, tmp_path):
    agent = Agent.load(run / "policy.safetensors", device="cpu")
    with pytest.raises(UnswayedError, match="begin a new run with start_from"):
        agent.learn(1)
    with pytest.raises(UnswayedError, match="is a whole checkpoint"):
        agent.save_policy(run / "checkpoint.safetensors")


def test_a_folder_whose_checkpoint_was_deleted_still_gives_its_policy(run, tmp_path):
    shutil.copytree(run, folder := tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint.*"))
    assert_same_weights(Agent.load(folder, device="cpu"), Agent.load(run, device="cpu"))
