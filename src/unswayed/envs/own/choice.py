"""Which parts of an env's observation the agent gets."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own import boundary
from unswayed.envs.own.dm_control import DmControlEnv
from unswayed.envs.own.failures import blaming
from unswayed.envs.own.masks import MASK, Compositor, by_camera, colour_cameras
from unswayed.envs.own.opengl import take_opengl
from unswayed.envs.own.ranges import RangeCheck, is_doubtful
from unswayed.envs.own.simulators import instances_in, world_of
from unswayed.envs.own.sources import Source
from unswayed.envs.own.stacks import frame_space, is_stack
from unswayed.envs.own.state import joined, readings_among
from unswayed.envs.parts import (
    MASK_ENDING,
    RENDER,
    STATE,
    Part,
    bare_name,
    describe,
    is_readings,
    is_under,
    leaves,
    mask_space,
)
from unswayed.errors import UnswayedError, need, unknown
from unswayed.scenery.backgrounds import Background
from unswayed.settings.envs import OwnEnvSettings, ReadAs


class Choice:
    """Reads parts of an env's observations. It begins with none, and `add_*` choose them.

    Attributes:
        parts: What each chosen part is, by name.
        renders: Whether one of them comes from `render()`.
        drawn: The viewpoint of each camera that we draw ourselves, in place of that.
        stacks: The cameras that a vector env stacks itself, as it gives them.
        doubtful: The checks of those cameras whose range is not certain.
        has_image: Whether the env's own observation holds one.
        readings: Those of the env's own observation, whether they are chosen or not.
        success_at_end: Whether only an episode's last step says if it succeeded.
        for_student: Whether observations are always dicts, and the env's own are kept as well.
    """

    def __init__(self, source: Source, s: OwnEnvSettings) -> None:
        self._source, self._settings, self.for_student = source, s, False
        self.own_space, self.action_space = source.spaces()
        self._offered = offered = leaves(self.own_space, bare_name(self.own_space))
        self._paths = dict(zip(offered, _paths(self.own_space), strict=False))
        env = source.main()
        known = env.readings if isinstance(env, DmControlEnv) else ()
        self._read_as: dict[str, ReadAs] = dict.fromkeys(known, "vector")
        self._read_as |= s.read_as
        self._images = [k for k, x in offered.items() if not is_readings(x, self._read_as.get(k))]
        self.has_image, self.renders = bool(self._images), False
        self.success_at_end = s.success_at_end
        self.fps = env.metadata.get("render_fps") or 30
        self.parts: dict[str, Part] = {}
        self.drawn: dict[str, Any] = {}
        self.stacks: dict[str, Part] = {}
        self.doubtful: dict[str, RangeCheck] = {}
        self._spaces: dict[str, Space[Any]] = {}
        self._observed: list[str] = []

    @cached_property
    def readings(self) -> dict[str, Part]:
        return readings_among(self._offered, self._read_as)

    @property
    def space(self) -> Space[Any]:
        """The space of what `pack` returns."""
        packed = self.pack(self._spaces)
        return spaces.Dict(list(packed.items())) if isinstance(packed, dict) else packed

    @property
    def drawn_parts(self) -> dict[str, Part]:
        """The cameras that we draw, and their masks."""
        return {n: p for n, p in self.parts.items() if n.removesuffix(MASK_ENDING) in self.drawn}

    def of_student(self) -> "Choice":
        """Returns a copy to which a student's parts can be added."""
        choice = copy(self)
        choice.for_student, choice.parts, choice._spaces = True, {**self.parts}, {**self._spaces}
        return choice

    def compositor(self, background: Background) -> Compositor:
        """Returns what paints the cameras that one env gives itself."""
        given = {name: part for name, part in self.parts.items() if name not in self.drawn_parts}
        return Compositor(background.plain if self.drawn else background, given, not self.drawn)

    def add_observed(self, render_size: int, cameras_only: bool) -> None:
        """Adds what the settings name: by default all parts, or all cameras.

        An env with no image gives its rendering, and none of its state.
        """
        source, s, offered = self._source, self._settings, dict(self._offered)
        keys, read_as = list(dict.fromkeys([*offered, RENDER])), dict(self._read_as)
        usual = list(offered) if self.has_image else []
        if cameras_only:
            usual = [name for name in self._images if name not in self.readings]
        if not usual or (s.cameras and self._may_draw()):
            usual.append(RENDER)
        names = _chosen(keys, s.observe or usual, s)
        self.renders = RENDER in names and RENDER not in offered
        if self.renders and self._may_draw():
            self.renders, self.drawn = False, self._viewpoints()
            names = [*names[:-1], *self.drawn]
            frame = spaces.Box(0, 255, (render_size, render_size, 3), np.uint8)
            offered |= dict.fromkeys(self.drawn, frame)
        elif self.renders:
            offered[RENDER] = _rendered_space(source)
        self._observed = [name for name in names if name not in self.drawn]
        env = source.main()
        if self.renders and env.render_mode == "depth_array":
            read_as.setdefault(RENDER, "depth")
        for name in names:
            if isinstance(env, VectorEnv) and name not in read_as and is_stack(offered[name]):
                self.stacks[name] = Part("vector", list(offered[name].shape), "uint8")
                offered[name] = frame_space(offered[name])
            try:
                part = describe(name, offered[name], read_as.get(name), s.value_range.get(name))
            except UnswayedError as error:
                raise UnswayedError(f"{error} The keys are: {shlex.join(keys)}") from None
            self.parts[name], self._spaces[name] = part, offered[name]
            if is_doubtful(part) and name not in s.value_range:
                self.doubtful[name] = RangeCheck(name, part)
        if not any(part.is_camera for part in self.parts.values()):
            raise UnswayedError(
                f"there is no camera among {', '.join(names)}. "
                f"Add one to --observe. The keys are: {shlex.join(keys)}"
            )

    def add_state(self) -> None:
        """Adds `STATE`, which holds all readings of the env's own observation."""
        if not (length := sum(part.length for part in self.readings.values())):
            raise UnswayedError(
                f"the observation of {self._source.name} has no readings, so no teacher can learn "
                "from its state. Add the state to it under a key of its own, or name a policy that "
                "you have with --teacher."
            )
        self.parts[STATE] = Part("vector", [length], "float32")
        self._spaces[STATE] = spaces.Box(-np.inf, np.inf, (length,), np.float32)

    def add_masks(self) -> None:
        """Adds a mask for each camera that has one."""
        for name in (*self.masked(), *self.drawn):
            mask = self.parts[name + MASK_ENDING] = self.parts[name].mask
            self._spaces[name + MASK_ENDING] = mask_space(mask.shape)

    def pick(
        self, observation: Any, rendered: Any = None, count: int | None = None
    ) -> dict[str, Any]:
        """Returns checked copies of the chosen parts by name, of one env or of `count` at once.

        Masks are left blank, for a `Compositor` to fill in. What we draw is left out.
        """
        picked = {name: self.read(name, observation, rendered, count) for name in self._observed}
        for name in self.stacks:
            picked[name] = picked[name][:, -1] if count else picked[name][-1]
        for name, check in self.doubtful.items():
            check(picked[name])
        for name, part in self.parts.items():
            if name == STATE:
                values = [self.read(key, observation, None, count) for key in self.readings]
                picked[name] = joined(list(self.readings.values()), values, count)
            elif part.kind == "mask" and name.removesuffix(MASK_ENDING) not in self.drawn:
                picked[name] = np.zeros([count, *part.shape] if count else part.shape, bool)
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
        part = self.stacks.get(name) or self.parts.get(name) or self.readings[name]
        return boundary.values_of(f"observation {name!r}", value, part, count)

    def pack(self, parts: dict[str, Any]) -> Any:
        """Returns the parts as an observation, in which one camera alone needs no dict."""
        bare = len(parts) == 1 and not self.for_student and STATE not in parts
        return next(iter(parts.values())) if bare else parts

    def _may_draw(self) -> bool:
        env = self._source.main()
        if self._settings.mujoco_renderer == "env" or env.render_mode == "depth_array":
            return False
        return any(map(world_of, instances_in(env)[:1]))

    def _viewpoints(self) -> dict[str, Any]:
        name, env = self._source.name, instances_in(self._source.main())[0]
        try:
            need("mujoco_warp", "dmc")
        except UnswayedError as error:
            raise UnswayedError(
                f"we are to draw {name} ourselves, and {error}\nA new run can use the env's own "
                "render() instead: --mujoco-renderer env."
            ) from None
        from unswayed.envs.own.drawn.cameras import viewpoints

        return viewpoints(name, env, self._settings.cameras)

    def masked(self) -> list[str]:
        """Resets the env, to see for which of its own cameras it gives masks."""
        if not (cameras := colour_cameras({name: self.parts[name] for name in self._observed})):
            return []
        env = self._source.lend(borrower=None)
        with blaming(self._source.name, "reset"):
            take_opengl(env)
            _, info = boundary.reset(env, seed=0)
        given = (boundary.entry_of(info, MASK, 0) if isinstance(env, VectorEnv) else info).get(MASK)
        return list(by_camera(given, cameras))


def _paths(space: Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Yields the keys that lead to each part, in the order of `leaves`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _paths(part, (*path, key))
    else:
        yield path


def _chosen(keys: list[str], observed: Sequence[str], s: OwnEnvSettings) -> list[str]:
    """Returns the keys that the settings ask for, in the env's order."""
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
