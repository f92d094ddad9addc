"""dm_control's tasks, and what we add to each: camera, action repeat and replaceable scenery."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unswayed.envs.control.chase import DEMOS
from unswayed.envs.control.headless import suite
from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.lean import LeanEnv
from unswayed.envs.control.rewards import QUICK_REWARDS
from unswayed.envs.control.states import observation_reader
from unswayed.envs.control.task import Camera, Task

ACTION_REPEATS = {"walker": 2, "finger": 2, "cartpole": 8}
# Elsewhere the first camera shows the whole task.
CAMERAS = {"quadruped-walk": 2, "quadruped-run": 2, "quadruped-escape": 2}
# These keep their floor under a background: they stand on it, and it shows their speed.
SEEN_FROM_THE_SIDE = {"cheetah", "hopper", "walker"}
# So do these, but their cameras see little or no sky, so the far ground is replaced too.
SEEN_FROM_ABOVE = {"dog", "humanoid", "humanoid_CMU", "quadruped"}


@dataclass(frozen=True)
class MujocoTask(Task):
    make: Callable[[], Any]
    camera: int = 0
    backdrop: tuple[str, ...] = ("floor", "ground", "background")
    """The geoms that a background replaces, beside the sky."""
    horizon: float = 0
    """The fraction of the picture, from the top, in which a background replaces the ground."""
    framed: tuple[str, ...] = ()
    """Bodies that a moving camera of ours keeps in view, where none of the task's own does."""
    unwinds: bool = True
    """Whether its state gives the angle of a hinge with no limits as a sine and a cosine."""
    frame_reward: float | None = None
    """The reward of a frame in which the task is done perfectly, if it can be."""

    @property
    def best_return(self) -> float | None:
        return self.frame_reward and self.frame_reward * self.frames

    @property
    def keeps_floor(self) -> bool:
        return not self.backdrop

    def load(self) -> Any:
        return self.make()

    def action_bounds(self, env: Any) -> tuple[np.ndarray, np.ndarray]:
        model = env.physics.model
        # lqr's controls have no bounds, and a policy needs some.
        limited = model.actuator_ctrllimited.astype(bool)[:, None]
        low, high = np.where(limited, model.actuator_ctrlrange, (-1, 1)).T
        return low, high

    def state_reader(self, env: Any, visible: bool) -> Callable[[Any], np.ndarray]:
        return observation_reader(env, self.unwinds, visible)

    def open_camera(
        self,
        instances: Sequence[TaskInstance],
        size: int,
        composited: bool,
        changes: Sequence[str],
        device: str,
    ) -> Camera:
        # Warp is slow to import, and envs that draw nothing do without it.
        from unswayed.envs.control.rendering import MujocoCamera
        from unswayed.envs.control.scene import TaskScene

        scene_of = partial(TaskScene, task=self, size=size, composited=composited, changes=changes)
        return MujocoCamera(instances, scene_of, size, device)


def _load_suite_task(domain: str, name: str) -> LeanEnv:
    # Some of the suite's models log a deprecation notice at every load.
    notices = logging.getLogger("absl")
    level = notices.level
    notices.setLevel(logging.ERROR)
    try:
        # lqr draws its springs as it loads, so a fixed seed gives every env the same ones.
        env = suite.load(domain, name, task_kwargs={"random": 0})
    finally:
        notices.setLevel(level)
    # quadruped-escape would open an OpenGL context at each reset, to upload its terrain.
    kind = type(env.physics)
    env.physics.__class__ = type(kind.__name__, (kind,), {"contexts": None})
    quick = QUICK_REWARDS.get(f"{domain}-{name}")
    return LeanEnv(env, quick(env.physics.model.ptr, env.physics.data.ptr) if quick else None)


TASKS = DEMOS | {
    f"dmc/{domain}-{name}": MujocoTask(
        make=partial(_load_suite_task, domain, name),
        frames=1000,
        action_repeat=ACTION_REPEATS.get(domain, 4),
        camera=CAMERAS.get(f"{domain}-{name}", 0),
        backdrop=() if domain in SEEN_FROM_THE_SIDE | SEEN_FROM_ABOVE else MujocoTask.backdrop,
        horizon=0.4 if domain in SEEN_FROM_ABOVE else 0,
        framed=("world", "torso", "ball") if name == "fetch" else (),  # The goal is at the origin.
        unwinds=domain not in SEEN_FROM_THE_SIDE,  # Their one such hinge is the torso's lean.
        frame_reward=None if domain == "lqr" else 1.0,
    )
    for domain, name in suite.ALL_TASKS
}
