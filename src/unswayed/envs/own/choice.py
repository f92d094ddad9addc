"""Which parts of an env's observation the agent gets."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own import boundary
from unswayed.envs.own.failures import blaming
from unswayed.envs.own.ranges import RangeCheck, is_doubtful
from unswayed.envs.own.sources import Source
from unswayed.envs.parts import RENDER, Part, bare_name, describe, leaves
from unswayed.errors import UnswayedError, unknown
from unswayed.settings.envs import OwnEnvSettings, ReadAs


class Choice:
    """By default all parts. An env with no image gives its rendering, and none of its state."""

    def __init__(self, source: Source, s: OwnEnvSettings) -> None:
        whole, self.action_space = source.spaces()
        self._bare, read_as = bare_name(whole), dict(s.read_as)
        offered = leaves(whole, self._bare)
        keys = list(dict.fromkeys([*offered, RENDER]))
        for key in (*read_as, *s.value_range):
            if key not in keys:
                raise unknown("observation key", key, keys)
        images = [key for key, space in offered.items() if _may_be_image(space, read_as.get(key))]
        names = _matching([*(s.observe or (offered if images else [RENDER])), *s.privileged], keys)
        self.renders = RENDER in names and RENDER not in offered
        if self.renders:
            offered[RENDER] = _rendered_space(source)
            if source.main().render_mode == "depth_array":
                read_as.setdefault(RENDER, "depth")
        self.fps = source.main().metadata.get("render_fps") or 30
        self._stacks: dict[str, Part] = {}
        """Cameras that a vector env stacks itself, as it gives them. We take the newest frame."""
        self._last_stacks: dict[str, np.ndarray] | None = {}
        for name in names if isinstance(source.main(), VectorEnv) else ():
            if name not in read_as and _is_grey_stack(space := offered[name]):
                self._stacks[name] = Part("vector", list(space.shape), "uint8")
                offered[name] = spaces.Box(space.low[-1], space.high[-1], dtype=np.uint8)
        self.parts: dict[str, Part] = {}
        for name in names:
            try:
                part = describe(name, offered[name], read_as.get(name), s.value_range.get(name))
            except UnswayedError as error:
                raise UnswayedError(f"{error} The keys are: {shlex.join(keys)}") from None
            self.parts[name] = part
        if not any(part.is_camera for part in self.parts.values()):
            raise UnswayedError(
                f"there is no camera among {', '.join(names)}. "
                f"Add one to --observe. The keys are: {shlex.join(keys)}"
            )
        self.doubtful = {
            name: RangeCheck(name, part)
            for name, part in self.parts.items()
            if is_doubtful(part) and name not in s.value_range
        }
        """The cameras whose range is not certain."""
        chosen = [(name, offered[name]) for name in names]
        self.space: Space[Any] = spaces.Dict(chosen) if len(chosen) > 1 else chosen[0][1]

    def pick(self, observation: Any, rendered: Any = None, count: int | None = None) -> Any:
        """Returns checked copies of the chosen parts by name, of one env or of `count` at once."""
        given = leaves(observation, self._bare) | ({RENDER: rendered} if self.renders else {})
        picked = {}
        for name, part in self.parts.items():
            if name not in given:
                raise UnswayedError(
                    f"the env gave no observation {name!r}, which its observation_space has"
                )
            what, stack = f"observation {name!r}", self._stacks.get(name)
            values = boundary.values_of(what, given[name], stack or part, count)
            picked[name] = values[..., -1, :, :] if stack else values
        for name, check in self.doubtful.items():
            check(picked[name])
        return picked

    def pack(self, parts: dict[str, Any]) -> Any:
        """One camera alone needs no dict."""
        return next(iter(parts.values())) if len(parts) == 1 else parts

    def check_stacks(self, observation: Any, resetting: np.ndarray) -> None:
        """Refuses, at the second step, a supposed stack whose frames do not move along it."""
        if not self._stacks or self._last_stacks is None:
            return
        given = leaves(observation, self._bare)
        now = {name: np.array(boundary.on_host(given[name])) for name in self._stacks}
        before, self._last_stacks = self._last_stacks, None if self._last_stacks else now
        for name, last in before.items():
            if not np.array_equal(last[~resetting, 1:], now[name][~resetting, :-1]):
                raise UnswayedError(
                    f"observation {name!r} has the shape of a stack of grey frames, but is none. "
                    f"If it is RGBA, give --read-as {shlex.quote(name)} channels-first."
                )


def _is_grey_stack(space: Any) -> bool:
    """Whether it is like the four grey frames of Atari's vector env."""
    shape = list(space.shape or ())
    return len(shape) == 3 and shape[0] == 4 and shape[2] > 4 and space.dtype == np.uint8


def _may_be_image(space: Space[Any], read_as: ReadAs | None) -> bool:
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
        env = source.main()
        with blaming(source.name, "render"), suppress(NotImplementedError):
            boundary.reset(env, seed=0)
            frame = env.render()
        frame = frame[0] if frame is not None and isinstance(env, VectorEnv) else frame
    if frame is None:
        raise UnswayedError(
            f"{source.name} has no camera to observe, and its render() gives no frames. "
            "Build it with render_mode='rgb_array'."
        )
    frame = boundary.on_host(frame)
    top = np.inf if env.render_mode == "depth_array" else 1
    return spaces.Box(0, top if frame.dtype.kind == "f" else 255, frame.shape, frame.dtype.type)
