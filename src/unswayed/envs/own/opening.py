"""Opens a batch of a user's envs, and checks their first frames against their spaces."""

import shlex
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from unswayed.envs.own.adapters import Adapted, AdaptedVector, OwnBatch
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.inputs import Input, leaves
from unswayed.envs.own.sources import Source
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background

GRID_SIDE = 10
"""An image of bytes this small may be a grid of codes, as MiniGrid's is."""
LEAST_SHARE = 1 / 16
"""Values that stay within this share of their range would be all but lost in scaling."""


def open_batch(
    source: Source,
    choice: Choice,
    background: Background,
    count: int,
    training: bool,
    repeat: int | None = None,
    episode_steps: int | None = None,
) -> OwnBatch:
    """A vector env keeps its own size. Training gets the caller's instance, if one env will do."""
    vector = isinstance(source.look(), VectorEnv)
    if vector and ((repeat or 1) > 1 or episode_steps):
        raise UnswayedError(
            "action_repeat and episode_steps cannot reach inside a vector env. "
            "Give a function that builds one env, and set num_envs."
        )
    count = 1 if vector else count
    borrowed = source.instance is not None and training and count == 1
    envs: list[Any] = [] if borrowed else [source.take() for _ in range(count)]
    if not envs or envs[0] is None:
        if training and count > 1:
            raise UnswayedError(
                f"cannot copy {source.name} to make {count} envs. Pass a function that builds it, "
                "or set num_envs=1."
            )
        envs, borrowed = [source.instance], True
    if vector:
        return AdaptedVector(envs[0], choice, source, borrowed, background)
    adapted = [Adapted(env, choice, background, repeat or 1, episode_steps) for env in envs]
    makers: list[Any] = [lambda env=env: _Quiet(env) for env in adapted]
    batch = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)
    return OwnBatch(batch, choice, source, borrowed)


def open_single(
    env_id: str, background: str, frame_stack: int, repeat: int | None, reading: dict[str, Any]
) -> gym.Env[Any, Any]:
    """What `unswayed.make` gives. `reading` holds the arguments of `Choice`."""
    source, scenery = Source(env_id), Background.parse(background)
    choice, built = Choice(source, **reading), source.take()
    if not isinstance(built, gym.Env):
        raise UnswayedError(f"make gives one env, and {env_id} builds a vector env")
    env: Any = Adapted(built, choice, scenery, repeat or 1)
    if background != "none":
        env.reset()  # Finds a missing mask.
    if frame_stack > 1:
        env = gym.wrappers.FrameStackObservation(env, frame_stack)
    made_with = {"background": str(scenery), "frame_stack": frame_stack, "action_repeat": repeat}
    env.unswayed_settings = {"env": env_id} | made_with | reading
    return env


def check_first_frames(batch: OwnBatch, stated: Collection[str], masked: bool) -> None:
    """Finds a missing mask, or a range that the values belie. `stated` ranges are trusted."""
    doubtful = {
        key: form
        for key, form in batch.inputs.items()
        if form.is_camera
        and key not in stated
        and (not form.is_bytes or max(form.size) <= GRID_SIDE)
    }
    if doubtful or masked:
        raw, _ = batch.reset(seed=list(range(batch.num_envs)))
        parts = leaves(raw, bare=next(iter(batch.inputs)))
        for key, form in doubtful.items():
            _check_values(key, form, parts[key].astype(float))


def _check_values(name: str, form: Input, values: np.ndarray) -> None:
    shares = (values[np.isfinite(values)] - form.low) / (form.high - form.low)
    # A depth image's far plane says nothing of the scene before it.
    inside = shares[shares < 0.99] if form.kind == "depth" else shares
    beyond = form.kind == "image" and shares.size and max(-shares.min(), shares.max() - 1) > 0.1
    if beyond or (inside.size and 0 < inside.max() < LEAST_SHARE):
        least, most = form.low + np.array([inside.min(), inside.max()]) * (form.high - form.low)
        grid = (
            " If they are a grid's codes, --observe render gives pixels." if form.is_bytes else ""
        )
        raise UnswayedError(
            f"observation {name!r} has values from {least:.3g} to {most:.3g}, and its space says "
            f"{form.low:g} to {form.high:g}, so scaling would lose them. State the range that "
            f"matters: --value-range {shlex.quote(name)} LOW HIGH.{grid}"
        )


class _Quiet(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the env's `info` from being batched, which costs time and fails on ragged values."""

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0], {}

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, {"frames": info["frames"]}
