import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Beacon, Painter, assert_same_weights, read_paint, tiny_agent
from recorded import CAMERA, STATE, random_episodes, write_data_set

import unswayed
from unswayed import UnswayedError
from unswayed.datasets.data_set import Episode
from unswayed.training.recorded import has_terminated

DEMO = 9
"""The id that a demonstration has painted into its frames."""


class Lock(Beacon):
    """Pays only after six hard pushes in a row towards the light, which chance seldom gives."""

    def step(self, action):
        right = action[0] * self.side > 0.5
        frame, *_ = super().step(action)
        opened = bool(right and self.time == 6)
        return frame, float(opened), opened or not right, False, {"success": opened}


def towards_light(frame):
    return [0.9 if frame[5, 9, 0] == 255 else -0.9]


def painted(folder, terminated=True):
    episodes = []
    for _ in range(2):
        env = Painter(name=DEMO)
        frames = [env.reset()[0], *(env.step(0)[0] for _ in range(3))]
        episode = {CAMERA: frames, "action": np.full((4, 2), 0.5), "next.reward": np.arange(1.0, 5)}
        episodes.append(episode | {"terminated": terminated})
    return write_data_set(folder, episodes)


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return painted(tmp_path_factory.mktemp("data") / "painted")


def with_demos(env, demos, clone_updates=3, **changes):
    imitation = {"clone_updates": clone_updates}
    return tiny_agent(env, demos=demos, imitation=imitation, **{"frames": 1000} | changes)


class Helped(gym.Wrapper):
    """A person takes the steps of these numbers, counted over all episodes."""

    def __init__(self, env, steps):
        super().__init__(env)
        self.steps, self.count = steps, 0

    def step(self, action):
        *outcome, _ = self.env.step(action)
        self.count += 1
        return *outcome, {"intervene_action": [-0.25, 1]} if self.count - 1 in self.steps else {}


@pytest.mark.parametrize("learner", ["td3", pytest.param("sac", marks=pytest.mark.slow)])
def test_demonstrations_solve_a_sparse_task_that_is_not_solved_without(learner, tmp_path):
    unswayed.record(towards_light, Lock, episodes=10, out=tmp_path / "d")
    agent = with_demos(Lock, tmp_path / "d", 100, learner=learner).learn(80)
    assert agent.evaluate(episodes=20).mean_return >= 0.9
    assert agent.used == ("demos",)
    alone = tiny_agent(Lock, learner=learner, method="rad").learn(180)
    assert alone.evaluate(episodes=20).mean_return < 0.2


def test_the_env_waits_until_the_policy_is_a_clone(demos):
    env, seen = Painter(), []
    agent = with_demos(env, demos, 5, warmup_steps=0)
    agent.learn(1, callback=lambda agent: seen.append((agent.trainer.engine.updates, env.episode)))
    assert seen == [(1, -1), (2, -1), (3, -1), (4, -1), (5, -1), (5, 0)]


def test_half_of_each_minibatch_is_demonstrations(demos):
    agent = with_demos(Painter(name=1), demos)
    before = agent.trainer.buffer.minibatch(None, ["now"])
    assert before.recorded["exemplary"].all()
    assert not before.recorded["practising"].any()
    batch = agent.learn(12).trainer.buffer.minibatch(None, ["now", 2])
    names = [read_paint(stack)[0][0] for stack in batch.observations["now"]["pixels"]]
    assert sorted(names) == [1] * 8 + [DEMO] * 8
    assert batch.recorded["exemplary"].tolist() == [name == DEMO for name in names]
    assert batch.recorded["actions"].shape == (2, 16, 2)


@pytest.mark.parametrize(
    ("terminated", "expected"),
    [
        (True, {(0, 2, 2, 0.25), (1, 3, 3.5, 0.25), (2, 3, 5, 0), (3, 3, 4, 0)}),
        (False, {(0, 2, 2, 0.25), (1, 3, 3.5, 0.25), (2, 3, 3, 0.5)}),
    ],
)
def test_a_demonstrations_returns_end_as_its_episode_did(tmp_path, terminated, expected):
    agent = with_demos(Painter(), painted(tmp_path / "d", terminated), n_step=2, discount=0.5)
    batch = agent.trainer.buffer.minibatch(200, ["now", "bootstrap"])
    steps = ([read_paint(x)[-1][2] for x in each["pixels"]] for each in batch.observations.values())
    found = zip(*steps, batch.reward.tolist(), batch.discount.tolist(), strict=True)
    assert set(found) == expected


def test_only_the_last_steps_of_its_own_successes_are_exemplary(demos):
    class Sometimes(Painter):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"success": self.episode % 3 == 1}

    agent = with_demos(Sometimes((7, 6, 2, 3, 2)), demos, 0, warmup_steps=99, replay_size=20)
    batch = agent.learn(47).trainer.buffer.minibatch(2000, ["now"])
    stacks = batch.observations["now"]["pixels"][batch.recorded["exemplary"] > 0]
    steps = {read_paint(stack)[-1][1:] for stack in stacks if read_paint(stack)[0][0] != DEMO}
    # The replay has gone round, so the marks of earlier successes must have gone too.
    assert steps == {(7, 0), (7, 1), (10, 3), (10, 4), (10, 5), (10, 6)}


@settings(max_examples=8)
@given(st.sets(st.integers(0, 13), min_size=1))
def test_takeovers_join_the_demonstrations_and_outlast_the_replay(demos, steps):
    env = Helped(Painter(name=1), steps)
    agent = with_demos(env, demos, 0, frame_stack=3, replay_size=240, warmup_steps=999, n_step=2)
    batch = agent.learn(300 if 0 in steps else 14).trainer.buffer.minibatch(1200, ["now", "next"])
    found = set()
    for row in batch.recorded["exemplary"].nonzero()[:, 0]:
        now, later = (read_paint(batch.observations[m]["pixels"][row]) for m in ("now", "next"))
        name, episode, step = now[-1]
        if name != DEMO:
            found.add(number := 5 * episode + step)
            assert now == [(1, episode, max(step - back, 0)) for back in (2, 1, 0)]
            assert later[-1] == (1, episode, step + 1)
            assert batch.action[row].tolist() == [-0.25, 1]
            goes_on = step < 4 and number + 1 in steps
            reward = step + 1 + goes_on * agent.settings.discount * (step + 2)
            assert batch.reward[row] == pytest.approx(reward)
    assert found == steps


@pytest.mark.parametrize("stop", [2, 16], ids=["cloning", "practising"])
def test_a_run_with_demonstrations_resumes_exactly(demos, tmp_path, stop):
    def agent(env, out=None):
        return with_demos(env, demos, 6, frames=20, warmup_steps=0, out=out)

    whole, env, turns = agent(Helped(Painter(), {2, 3})).learn(), Helped(Painter(), {2, 3}), []
    agent(env, tmp_path).learn(callback=lambda _: turns.append(0) or len(turns) < stop)
    resumed = agent(env, tmp_path).learn()
    assert_same_weights(resumed, whole)
    assert resumed.trainer.buffer.corrections.steps == 2


class Arm(Painter):
    observation_space = gym.spaces.Dict(
        pixels=gym.spaces.Dict(front=Painter.observation_space, wrist=Painter.observation_space),
        agent_pos=gym.spaces.Box(-9, 9, (3,)),
    )


WRIST = "observation.images.wrist"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.pop("next.reward"), "has no column next.reward"),
        (lambda e: e.pop(WRIST), f"it has no {WRIST}, only {CAMERA}"),
        (lambda e: e.update({STATE: e[STATE][:, :2]}), "has 2 numbers, not 3"),
        (lambda e: e.update(action=e["action"][:, :1]), "an action has 1 numbers there and 2"),
        (lambda e: e.update(action=e["action"] * 90), "the env takes -1 to 1. Were they"),
        (lambda e: e.update(action=e["action"].astype(int)), "actions are discrete there"),
        (lambda e: e.update({WRIST: e[WRIST].repeat(2, 2)}), "other proportions"),
    ],
)
def test_data_that_does_not_fit_the_env_is_refused_with_the_cause(tmp_path, change, message):
    episodes = [each | {WRIST: each[CAMERA]} for each in random_episodes(size=(12, 12))]
    for episode in episodes:
        change(episode)
    with pytest.raises(UnswayedError, match=message):
        with_demos(Arm(), write_data_set(tmp_path / "d", episodes), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_each_camera_gets_its_own_recording(tmp_path):
    episodes = [each | {WRIST: each[CAMERA] * 0} for each in random_episodes(size=(24, 24))]
    agent = with_demos(Arm(), write_data_set(tmp_path / "d", episodes))
    now = agent.trainer.buffer.minibatch(None, ["now"]).observations["now"]
    assert now["pixels/front"].shape == (16, 3, 12, 12)
    assert now["pixels/front"].float().mean() == pytest.approx(127, abs=5)
    assert not torch.any(now["pixels/wrist"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"learner": "ppo"}, "replay of td3 or sac"), ({"rate": 30}, "10 steps a second")],
)
def test_a_run_that_cannot_use_them_is_refused(demos, changes, message):
    with pytest.raises(UnswayedError, match=message):
        with_demos(Painter(), demos, **changes)


@pytest.mark.parametrize(
    ("reward", "longest", "terminated"),
    [
        ([0, 0, 1], 3, True),
        ([0, 1, 1], 5, True),
        ([-1, 0, 0], 3, False),  # It held its goal until time ran out.
        ([-1, -1, -1], 5, False),  # It was given up, which must not look like a way out.
        ([0, 0, 0], 3, False),
    ],
)
def test_an_end_is_told_from_a_time_limit(reward, longest, terminated):
    episode = Episode(0, 3, np.zeros((3, 1)), {}, np.float32(reward), True, None, None)
    assert has_terminated(episode, longest) is terminated
