"""A step of DeepMind Control, beside dm_control's own renderer."""

import numpy as np

from unswayed.bench.software_opengl import choose_software_opengl
from unswayed.bench.timing import Measured, time_calls

ENV = "dmc/walker-walk"


def ours(rounds: int) -> Measured:
    from unswayed.envs.make import make

    env, rng = make(ENV, "simple"), np.random.default_rng(0)
    env.reset(seed=0)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(rng.uniform(-1, 1, env.action_space.shape))
        if terminated or truncated:
            env.reset()

    return Measured(time_calls(step, 500, rounds))


def opengl(rounds: int) -> Measured:
    """The same two frames of physics and one picture, with no background to composite."""
    choose_software_opengl()
    from dm_control import suite

    env = suite.load(*ENV.removeprefix("dmc/").split("-"), task_kwargs={"random": 0})
    env.reset()
    rng = np.random.default_rng(0)

    def step() -> None:
        action = rng.uniform(-1, 1, env.action_spec().shape)
        env.step(action)
        env.step(action)
        env.physics.render(84, 84, camera_id=0)

    try:
        step()
        return Measured(time_calls(step, 50, rounds))
    finally:
        env.physics.free()
