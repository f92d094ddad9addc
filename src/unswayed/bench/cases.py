"""The things that are timed. Each gives seconds per call, for each of several rounds."""

import os
import time
from collections.abc import Callable

import numpy as np

from unswayed.errors import UnswayedError

ENV = "dmc/walker-walk"
ROUNDS = 5

Timings = dict[str, list[float]]


def our_env() -> Timings:
    from unswayed.envs import make

    env, rng = make(ENV, "simple"), np.random.default_rng(0)
    env.reset(seed=0)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(rng.uniform(-1, 1, env.action_space.shape))
        if terminated or truncated:
            env.reset()

    return {"DMC step": _time(step, calls=300)}


def opengl_env() -> Timings:
    """The same two frames of physics and one picture, with no background to composite."""
    os.environ["MUJOCO_GL"] = "osmesa"
    try:
        from dm_control import suite
    except (ImportError, AttributeError) as error:
        raise UnswayedError("software OpenGL is missing (on Debian: libosmesa6)") from error

    env = suite.load(*ENV.removeprefix("dmc/").split("-"), task_kwargs={"random": 0})
    env.reset()
    rng = np.random.default_rng(0)

    def step() -> None:
        action = rng.uniform(-1, 1, env.action_spec().shape)
        env.step(action)
        env.step(action)
        env.physics.render(84, 84, camera_id=0)

    try:
        return {"DMC step": _time(step, calls=30)}
    finally:
        env.physics.free()


def paper_training(device: str, plain: bool) -> Timings:
    """An update is sampling, views and all stages. A step adds acting, simulating and storing."""
    import torch

    from unswayed.agent import Agent

    agent = Agent(ENV, preset="paper", device=device, warmup_steps=200, engine={"plain": plain})
    training, engine = agent.training, agent.training.engine
    on_gpu = agent.plan.device.type == "cuda"
    calls = 100 if on_gpu else 2  # Even, as the actor steps in every second update.
    wait = torch.cuda.synchronize if on_gpu else lambda: None

    def update() -> None:
        engine.update(training.replay.sample(agent.settings.batch_size, engine.moments))

    with training.active():
        # Each strong kind is compiled, and on a GPU captured, when it first comes up.
        settling = 200 if on_gpu else 8 if agent.plan.compiled else 1
        for _ in range(agent.settings.warmup_steps + settling):
            training.step()
        # On a CPU the update is all but a few thousandths of a step.
        steps = {"paper step": _time(training.step, calls, wait)} if on_gpu else {}
        engine.updates = 0  # Both paths then meet the same augmentations.
        return {"paper update": _time(update, calls, wait)} | steps


def _time(
    call: Callable[[], None], calls: int, wait: Callable[[], None] = lambda: None
) -> list[float]:
    rounds = []
    for _ in range(ROUNDS):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        rounds.append((time.perf_counter() - start) / calls)
    return rounds
