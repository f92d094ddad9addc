"""The things that are timed. Each gives seconds per call, for each of several rounds."""

import os
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from unswayed.bench.timing import Timings, time_calls
from unswayed.errors import UnswayedError

ENV = "dmc/walker-walk"


def our_env() -> Timings:
    from unswayed.envs import make

    env, rng = make(ENV, "simple"), np.random.default_rng(0)
    env.reset(seed=0)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(rng.uniform(-1, 1, env.action_space.shape))
        if terminated or truncated:
            env.reset()

    return {"DMC step": time_calls(step, calls=300)}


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
        return {"DMC step": time_calls(step, calls=30)}
    finally:
        env.physics.free()


def paper_training(device: str, plain: bool) -> Timings:
    """An update is sampling, views and all stages. A step adds acting, simulating and storing."""
    from unswayed.agent import Agent

    agent = Agent(ENV, preset="paper", device=device, warmup_steps=200, engine={"plain": plain})
    training, engine = agent.training, agent.training.engine
    on_gpu = agent.plan.device.type == "cuda"
    calls = 100 if on_gpu else 2  # Even, as the actor steps in every second update.

    def update() -> None:
        engine.update(training.buffer.minibatch)

    with training.active():
        # Each strong kind is compiled, and on a GPU captured, when it first comes up.
        settling = 200 if on_gpu else 8 if agent.plan.compiled else 1
        for _ in range(agent.settings.warmup_steps + settling):
            training.step()
        # On a CPU the update is all but a few thousandths of a step.
        steps = {"paper step": time_calls(training.step, calls, device)} if on_gpu else {}
        engine.updates = 0  # Both paths then meet the same augmentations.
        return {"paper update": time_calls(update, calls, device)} | steps


def learners(device: str, theirs: bool) -> Timings:
    from unswayed.bench import workloads
    from unswayed.bench.workloads import CONTROL, PROCGEN, Workload

    time_update: Callable[..., list[float]] = workloads.time_update
    if theirs:
        if not find_spec("stable_baselines3"):
            raise UnswayedError("not installed (pip install stable-baselines3)")
        from unswayed.bench.sb3 import time_update
    chosen = [
        *(Workload(CONTROL, name) for name in ("sac", "td3", "ppo")),
        Workload(PROCGEN, "ppo"),
    ]
    # Their SAC steps its actor and its target in every update.
    sac = {"actor_period": 1, "target_period": 1}
    return {str(work): time_update(work.settings(device, sac=sac), rounds=5) for work in chosen}


def methods(device: str, plain: bool) -> Timings:
    """Each in the paper that has it."""
    from unswayed.bench.workloads import CONTROL, PROCGEN, Workload, time_update

    chosen = [
        *(Workload(CONTROL, "sac", name) for name in ("rad", "drq", "svea", "curl", "soda", "pad")),
        Workload(CONTROL, "td3", "spd"),
        Workload(CONTROL, "ppo", "spd"),
        *(Workload(PROCGEN, "ppo", name) for name in ("rair", "curl", "drac", "ucb-drac")),
    ]
    engine = {"plain": plain}
    return {str(work): time_update(work.settings(device, engine=engine), 3) for work in chosen}
