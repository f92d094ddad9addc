"""The demo needs no MuJoCo, and is held to the MuJoCo model of it."""

import chase_in_mujoco
import numpy as np
import pytest

import unswayed
from unswayed.envs.control.chase import DEMOS


def play(background, size, seeds):
    """Every other episode leans to one side, and so spends most of its time against a wall."""
    env = unswayed.make("demo/chase", background, size=size, frame_stack=1)
    rng = np.random.default_rng(0)
    frames, rewards, states = [], [], []
    for episode, seed in enumerate(seeds):
        frames.append(env.reset(seed=seed)[0])
        lean, over = rng.uniform(-1, 1, 2) * (episode % 2), False
        while not over:
            frame, reward, _, over, _ = env.step(lean + rng.uniform(-1, 1, 2))
            frames.append(frame)
            rewards.append(reward)
            states.append(env.physics.get_state())
    return np.array(frames), np.array(rewards), np.array(states)


@pytest.mark.parametrize(
    ("background", "size"),
    [("simple", 84), ("none", 33), ("none+camera", 84), ("photos+camera+lighting+objects", 84)],
)
def test_it_moves_pays_and_looks_as_in_mujoco(background, size, monkeypatch):
    seeds = [0, None, 1, None, 2**40, None]
    frames, rewards, states = play(background, size, seeds)
    monkeypatch.setitem(DEMOS, "demo/chase", chase_in_mujoco.TASK)
    their_frames, their_rewards, their_states = play(background, size, seeds)
    assert (np.abs(states[:, :2]) > 1).any()
    np.testing.assert_allclose(states, their_states, atol=1e-6)  # MuJoCo's solver stops early.
    np.testing.assert_allclose(rewards, their_rewards, atol=1e-6)
    # Equal on x86-64. Where Warp's compiler fuses operations, a pixel on an edge may round apart.
    assert (frames != their_frames).any(1).sum() <= len(frames) // 50
