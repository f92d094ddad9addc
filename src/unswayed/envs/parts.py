"""The parts of an env's observation: their names, and what each is taken to be."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from unswayed.errors import UnswayedError
from unswayed.settings.envs import ReadAs

ONLY_CAMERA, ONLY_READINGS, RENDER = "pixels", "state", "render"
"""The names of an observation that is one image, of one that is not, and of `env.render()`."""
STATE = "@state"
"""The name of the simulator's true state, which only a teacher may act on."""
MASK_ENDING = "@mask"
"""After a camera's name, it names the mask of where that camera shows the background."""
HUGE = 1e30
"""Bounds past this stand for none: many envs give the largest float."""
MOST_READINGS = 65_536
LEAST_IMAGE_SIDE = 8
"""A table with a shorter side is not clearly an image."""


@dataclass(frozen=True)
class Part:
    """One part of one observation, as the env gives it."""

    kind: Literal["image", "depth", "vector", "category", "mask"]
    shape: list[int]
    dtype: str
    channels: Literal["first", "last"] | None = None
    """Where an image's channels are. None if it is (height, width)."""
    low: float = 0
    high: float = 255
    """The values of black and white, of near and far, or of the first and last category."""

    @property
    def is_camera(self) -> bool:
        return self.kind in ("image", "depth")

    @property
    def size(self) -> list[int]:
        return self.shape[1:] if self.channels == "first" else self.shape[:2]

    @property
    def channel_count(self) -> int:
        return {"first": self.shape[0], "last": self.shape[-1], None: 1}[self.channels]

    @property
    def mask(self) -> "Part":
        """The part that says where a background shows in this camera."""
        return Part("mask", self.size, "bool", None, 0, 1)

    @property
    def is_bytes(self) -> bool:
        return (self.kind, self.dtype, self.low, self.high) == ("image", "uint8", 0, 255)

    @property
    def is_rgb(self) -> bool:
        """Such frames are taken in either layout and at any size, as their shape tells which."""
        return self.is_bytes and self.channel_count == 3 and 3 not in self.size

    @property
    def length(self) -> int:
        """Of the vector that the networks get, in which a category is one-hot."""
        choices = round(self.high - self.low) + 1 if self.kind == "category" else 1
        return choices * int(np.prod(self.shape))


def mask_space(size: Iterable[int]) -> spaces.Box:
    """Returns the space of a camera's mask, given the camera's height and width."""
    booleans: Any = np.bool_  # A Box takes them, though Gymnasium's annotations do not.
    return spaces.Box(0, 1, tuple(size), booleans)


def leaves(nest: Any, bare: str = ONLY_CAMERA, path: str = "") -> dict[str, Any]:
    """Returns the parts of a space or an observation, by names such as `arm/joints`."""
    if not isinstance(nest, Mapping | tuple | spaces.Tuple):
        return {path or bare: nest}
    found: dict[str, Any] = {}
    for key, part in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
        found |= leaves(part, bare, f"{path}/{key}" if path else str(key))
    return found


def with_leaves(nest: Any, new: Mapping[str, Any], bare: str = ONLY_CAMERA, path: str = "") -> Any:
    """Returns an observation in which the parts that `new` names, as `leaves` does, are those."""
    if not isinstance(nest, Mapping | tuple):
        return new.get(path or bare, nest)
    parts = {
        key: with_leaves(part, new, bare, f"{path}/{key}" if path else str(key))
        for key, part in (nest.items() if isinstance(nest, Mapping) else enumerate(nest))
    }
    return parts if isinstance(nest, Mapping) else tuple(parts.values())


def is_under(name: str, keys: Iterable[str]) -> bool:
    """Whether a part is one of these keys, or is nested under one."""
    return any(f"{name}/".startswith(f"{key}/") for key in keys)


def is_readings(space: Space[Any], read_as: ReadAs | None = None) -> bool:
    """Whether a part is no image: it is flat, or a small table with no bounds, such as a pose."""
    shape = space.shape or ()
    if read_as:
        return read_as == "vector"
    if isinstance(space, spaces.Box) and len(shape) == 2 and min(shape) < LEAST_IMAGE_SIDE:
        return float(space.low.max()) <= -HUGE
    return len(shape) < 2


def bare_name(space: Space[Any]) -> str:
    """Returns the name of an observation that has only one part."""
    return ONLY_CAMERA if len(space.shape or ()) > 1 else ONLY_READINGS


def describe(
    name: str,
    space: Space[Any],
    read_as: ReadAs | None = None,
    value_range: tuple[float, float] | None = None,
) -> Part:
    """Returns what a part is, or refuses an unclear one and names the setting that decides."""
    shape, dtype = list(space.shape or ()), str(space.dtype)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and read_as is None:
        ends = space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        found = Part("category", shape, dtype, None, int(np.min(space.start)), int(np.max(ends)))
    elif not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete):
        raise _refusal(name, space, "is neither an image nor numbers")
    elif is_readings(space, read_as):
        found = Part("vector", shape, dtype)
    else:
        return _camera(name, space, read_as, value_range)
    if value_range:
        raise UnswayedError(f"value_range is for images, and observation {name!r} is not one")
    if found.length > MOST_READINGS:
        raise _refusal(name, space, f"would be more than {MOST_READINGS:,} readings")
    return found


def _camera(
    name: str, space: Space[Any], read_as: ReadAs | None, value_range: tuple[float, float] | None
) -> Part:
    shape, dtype, key = list(space.shape or ()), str(space.dtype), shlex.quote(name)
    channels = _channels(name, space, read_as)
    bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
    low, high = value_range or (float(np.min(bounds[0])), float(np.max(bounds[1])))
    if not -HUGE < low < high < HUGE:
        raise UnswayedError(
            f"observation {name!r} is an image with values from {low:g} to {high:g}, which is no "
            f"range to scale it by. State the one that matters: --value-range {key} LOW HIGH."
        )
    image = Part("image", shape, dtype, channels, low, high)
    like_light = (low, high) in ((0, 1), (-1, 1), (0, 255)) and "depth" not in name.lower()
    if image.channel_count == 1:
        depth = read_as == "depth" or (read_as != "grey" and dtype != "uint8" and not like_light)
        return Part("depth", shape, dtype, channels, low, high) if depth else image
    if read_as in ("grey", "depth"):
        raise UnswayedError(f"observation {name!r} has several channels, so it is not {read_as}")
    if image.channel_count == 4 and not read_as and (not like_light or "rgbd" in name.lower()):
        raise _refusal(
            name,
            space,
            "has a fourth channel that may be depth, which needs a key of its own",
            f"To use its first three channels alone, give --read-as {key} channels-{channels}.",
        )
    return image


def _channels(
    name: str, space: Space[Any], read_as: ReadAs | None
) -> Literal["first", "last"] | None:
    shape, flag = space.shape or (), f"--read-as {shlex.quote(name)}"
    if len(shape) == 2 and read_as not in ("channels-first", "channels-last"):
        if read_as is None and min(shape) < LEAST_IMAGE_SIDE and space.dtype != np.uint8:
            fix = f"Say which: {flag} vector, grey or depth."
            raise _refusal(name, space, "may be a table of readings or a small image", fix)
        return None
    ends = {"first": shape[0], "last": shape[2]} if len(shape) == 3 else {}
    fitting = [end for end, count in ends.items() if count in (1, 3, 4)]
    if read_as in ("channels-first", "channels-last"):
        fitting = [end for end in fitting if read_as.endswith(end)]
    elif ends.get("first") == 4:
        fitting.remove("first")  # More often a stack of grey frames than RGBA.
    if len(fitting) == 1:
        return "first" if fitting == ["first"] else "last"
    if fitting:
        fix = f"Say which: {flag} channels-first or channels-last."
        raise _refusal(name, space, "may have its channels first or last", fix)
    rgba = f"If it is RGBA, give {flag} channels-first. " if ends.get("first") == 4 else ""
    raise _refusal(
        name,
        space,
        "is not clearly one image with 1, 3 or 4 channels",
        f"{rgba}If it is a stack of frames, give the env unstacked, and set --frame-stack. "
        f"If it is readings, give {flag} vector.",
    )


def _refusal(name: str, space: Space[Any], fault: str, fix: str = "") -> UnswayedError:
    form = f"{space.dtype} of shape {space.shape}" if space.shape else type(space).__name__
    leave = "To leave it out, name the other keys with --observe."
    return UnswayedError(f"observation {name!r} ({form}) {fault}. {fix}{' ' * bool(fix)}{leave}")
