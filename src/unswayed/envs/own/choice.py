"""Which parts of an env's observation the agent gets."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own.failures import blaming
from unswayed.envs.own.inputs import RENDER, Input, Reading, bare_name, describe, leaves
from unswayed.envs.own.sources import Source
from unswayed.errors import UnswayedError, unknown


class Choice:
    """By default all parts. An env with no image gives its rendering, and none of its state."""

    def __init__(
        self,
        source: Source,
        observe: Sequence[str] | None = None,
        read_as: Mapping[str, Reading] | None = None,
        value_range: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        read_as, value_range = read_as or {}, value_range or {}
        whole = source.spaces()[0]
        self.bare = bare_name(whole)
        parts = leaves(whole, self.bare)
        keys = list(dict.fromkeys([*parts, RENDER]))
        for key in (*read_as, *value_range):
            if key not in keys:
                raise unknown("observation key", key, keys)
        if not observe:
            images = [k for k, part in parts.items() if _may_be_image(part, read_as.get(k))]
            observe = list(parts) if images else [RENDER]
        names = _matching(observe, keys)
        self.renders = RENDER in names and RENDER not in parts
        if self.renders:
            parts[RENDER] = _rendered_space(source)
            if source.look().render_mode == "depth_array":
                read_as = {RENDER: "depth", **read_as}
        self.inputs: dict[str, Input] = {}
        for name in names:
            try:
                form = describe(name, parts[name], read_as.get(name), value_range.get(name))
            except UnswayedError as error:
                raise UnswayedError(f"{error} The keys are: {shlex.join(keys)}") from None
            self.inputs[name] = form
        if not any(form.is_camera for form in self.inputs.values()):
            raise UnswayedError(
                f"there is no camera among {', '.join(names)}. "
                f"Add one to --observe. The keys are: {shlex.join(keys)}"
            )
        self.space: Space[Any] = self.pack({name: parts[name] for name in names})
        if isinstance(self.space, dict):
            self.space = spaces.Dict(list(self.space.items()))

    def pick(self, observation: Any, rendered: Any = None) -> dict[str, Any]:
        parts = leaves(observation, self.bare) | ({RENDER: rendered} if self.renders else {})
        for name, form in self.inputs.items():
            if name not in parts or list(np.shape(parts[name])) != form.shape:
                given = f"shape {np.shape(parts[name])}" if name in parts else "none"
                raise UnswayedError(
                    f"observation {name!r} should have shape {tuple(form.shape)}, and the env "
                    f"gave {given}. Correct its observation_space."
                )
            if form.dtype == "uint8" and np.asarray(parts[name]).dtype.kind == "f":
                raise UnswayedError(
                    f"observation {name!r} should be bytes, and the env gave floats. "
                    "Correct its observation_space."
                )
        return {name: parts[name] for name in self.inputs}

    def pack(self, parts: dict[str, Any]) -> Any:
        """One camera alone needs no dict."""
        return next(iter(parts.values())) if len(parts) == 1 else parts


def _may_be_image(space: Space[Any], read_as: Reading | None) -> bool:
    return len(space.shape or ()) > 1 and read_as != "vector"


def _matching(wanted: Sequence[str], keys: list[str]) -> list[str]:
    """A key stands for all that is nested under it. The order is the env's."""
    found = set()
    for name in wanted:
        if not (under := [key for key in keys if f"{key}/".startswith(f"{name}/")]):
            raise unknown("observation key", name, keys)
        found.update(under)
    return [key for key in keys if key in found]


def _rendered_space(source: Source) -> Space[Any]:
    frame = None
    if source.ask_to_render():
        env = source.look()
        with blaming(source.name, "render"), suppress(NotImplementedError):
            env.reset(seed=0)
            frame = env.render()
        frame = frame[0] if frame is not None and isinstance(env, VectorEnv) else frame
    if frame is None:
        raise UnswayedError(
            f"{source.name} has no camera to observe, and its render() gives no frames. "
            "Build it with render_mode='rgb_array'."
        )
    frame = np.asarray(frame)
    top = np.inf if env.render_mode == "depth_array" else 1
    return spaces.Box(0, top if frame.dtype.kind == "f" else 255, frame.shape, frame.dtype.type)
