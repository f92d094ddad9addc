"""Which parts of an env's observation the agent gets."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own import boundary
from unswayed.envs.own.failures import blaming
from unswayed.envs.own.ranges import RangeCheck, is_doubtful
from unswayed.envs.own.sources import Source
from unswayed.envs.own.stacks import frame_space, is_stack
from unswayed.envs.parts import RENDER, Part, bare_name, describe, is_readings, is_under, leaves
from unswayed.errors import UnswayedError, unknown
from unswayed.settings.envs import OwnEnvSettings


class Choice:
    """By default all parts. An env with no image gives its rendering, and none of its state.

    Attributes:
        parts: What each chosen part is, by name.
        space: The space of what `pack` returns.
        renders: Whether one of them comes from `render()`.
        stacks: The cameras that a vector env stacks itself, as it gives them.
        doubtful: The checks of those cameras whose range is not certain.
    """

    def __init__(self, source: Source, s: OwnEnvSettings) -> None:
        whole, self.action_space = source.spaces()
        offered, read_as = leaves(whole, bare_name(whole)), dict(s.read_as)
        self._paths = dict(zip(offered, _paths(whole), strict=False))
        keys = list(dict.fromkeys([*offered, RENDER]))
        names = _chosen(offered, keys, s)
        self.renders = RENDER in names and RENDER not in offered
        if self.renders:
            offered[RENDER] = _rendered_space(source)
        env = source.main()
        if self.renders and env.render_mode == "depth_array":
            read_as.setdefault(RENDER, "depth")
        self.fps = env.metadata.get("render_fps") or 30
        self.stacks: dict[str, Part] = {}
        self.parts: dict[str, Part] = {}
        for name in names:
            if isinstance(env, VectorEnv) and name not in read_as and is_stack(offered[name]):
                self.stacks[name] = Part("vector", list(offered[name].shape), "uint8")
                offered[name] = frame_space(offered[name])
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
        chosen = [(name, offered[name]) for name in names]
        self.space: Space[Any] = spaces.Dict(chosen) if len(chosen) > 1 else chosen[0][1]

    def pick(
        self, observation: Any, rendered: Any = None, count: int | None = None
    ) -> dict[str, Any]:
        """Returns checked copies of the chosen parts by name, of one env or of `count` at once."""
        picked = {name: self.read(name, observation, rendered, count) for name in self.parts}
        for name in self.stacks:
            picked[name] = picked[name][:, -1] if count else picked[name][-1]
        for name, check in self.doubtful.items():
            check(picked[name])
        return picked

    def read(self, name: str, observation: Any, rendered: Any, count: int | None) -> Any:
        """Returns a checked copy of one part. A stack is left whole."""
        try:
            is_rendered = self.renders and name == RENDER
            value = rendered if is_rendered else reduce(getitem, self._paths[name], observation)
        except (LookupError, TypeError):
            raise UnswayedError(
                f"the env gave no observation {name!r}, which its observation_space has"
            ) from None
        part = self.stacks.get(name) or self.parts[name]
        return boundary.values_of(f"observation {name!r}", value, part, count)

    def pack(self, parts: dict[str, Any]) -> Any:
        """Returns the parts as an observation, in which one camera alone needs no dict."""
        return next(iter(parts.values())) if len(parts) == 1 else parts


def _paths(space: Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Yields the keys that lead to each part, in the order of `leaves`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _paths(part, (*path, key))
    else:
        yield path


def _chosen(offered: dict[str, Space[Any]], keys: list[str], s: OwnEnvSettings) -> list[str]:
    """Returns the keys that the settings ask for, in the env's order."""
    has_image = any(not is_readings(space, s.read_as.get(k)) for k, space in offered.items())
    observed: Sequence[str] = s.observe or (list(offered) if has_image else [RENDER])
    missing = [key for key in (*s.read_as, *s.value_range) if key not in keys]
    missing += [name for name in observed if not any(is_under(key, [name]) for key in keys)]
    for name in missing:
        if not is_under(name, s.privileged):  # An env that is only scored needs none of those.
            raise unknown("observation key", name, keys)
    return [key for key in keys if is_under(key, [*observed, *s.privileged])]


def _rendered_space(source: Source) -> Space[Any]:
    """Resets the env, and returns a space for the frame that it then renders."""
    frame = None
    if source.ask_to_render():
        env = source.lend(borrower=None)
        with blaming(source.name, "render"), suppress(NotImplementedError):
            boundary.reset(env, seed=0)
            frame = env.render()
            frame = frame[0] if frame is not None and isinstance(env, VectorEnv) else frame
    if frame is None:
        raise UnswayedError(
            f"{source.name} has no camera to observe, and its render() gives no frames. "
            "Build it with render_mode='rgb_array'."
        )
    pixels = boundary.on_host(frame)
    if pixels.dtype.kind not in "iuf":
        raise UnswayedError(f"render() must give an array of numbers, got {type(frame).__name__}")
    top = np.inf if env.render_mode == "depth_array" else 1
    return spaces.Box(0, top if pixels.dtype.kind == "f" else 255, pixels.shape, pixels.dtype.type)
