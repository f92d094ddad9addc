"""What is shown behind a task. A background is a pure function of a seed and a step."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from unswayed.errors import UnswayedError, unknown
from unswayed.scenery.decoding import Size, sides
from unswayed.scenery.fingerprints import LUMA, find_copy
from unswayed.scenery.footage import Clip, load_clips, notify, photo_clips

Scenery = Callable[[int], np.ndarray]
"""One episode's background: the step gives a picture, (3, height, width) or, if grey, (1, ...)."""

BUILT_IN = ("none", "simple", "photos")
TONES = {"grey": "grey", "gray": "grey", "colour": "colour", "color": "colour"}
CHANGES = ("camera", "lighting", "objects")
STILL_STEPS = 100
"""How long a single picture shows."""


@dataclass(frozen=True)
class Background:
    source: str
    """A built-in name or an absolute path."""
    tone: str | None = None
    """`grey` or `colour`, where the user gave one."""
    grey_footage: bool = False
    """The tone of photos and videos where the user gave none."""
    changes: tuple[str, ...] = ()
    """What else each episode draws anew, of `CHANGES` and in that order."""

    @classmethod
    def parse(cls, text: str, grey_footage: bool = False) -> "Background":
        """Reads SOURCE[:TONE][+CHANGE...]. A `+` in a path that exists is part of the path."""
        source, tone, changes = text, None, set()
        while ending := re.fullmatch(r"(.+)([:+])(\w*)", source, re.DOTALL):
            rest, sign, word = ending.groups()
            built_in = re.split("[:+]", rest)[0] in BUILT_IN
            exists = os.path.exists(os.path.expanduser(source))
            if sign == ":" and word in TONES and not tone:
                tone = TONES[word]
            elif sign == "+" and word in CHANGES and (built_in or not exists):
                changes.add(word)
            elif sign == "+" and built_in and not exists:
                raise unknown("change of scenery", word, CHANGES)
            else:
                break
            source = rest
        if not source:
            raise UnswayedError("the background's name is empty")
        if source not in BUILT_IN:
            source = os.path.abspath(os.path.expanduser(source))
        return cls(source, tone, grey_footage, tuple(sorted(changes)))

    def __str__(self) -> str:
        return "+".join([f"{self.source}:{self.tone}" if self.tone else self.source, *self.changes])

    @property
    def name(self) -> str:
        """What logs and tables call this condition."""
        # A spreadsheet would take a name such as =A1 for a formula.
        name = re.sub(r"^(?=[-+=@\s])", "_", Path(self.source).name)
        return "+".join([f"{name}-{self.tone}" if self.tone else name, *self.changes])

    @property
    def plain(self) -> "Background":
        """Without its changes."""
        return replace(self, changes=())

    @property
    def grey(self) -> bool:
        if self.tone:
            return self.tone == "grey"
        return self.source == "simple" or self.grey_footage

    def clips(self, size: Size) -> list[Clip]:
        """Its footage in colour. `none` and `simple` have none."""
        return list(self._clips(size).values())

    def open(self, size: Size) -> Callable[[np.random.Generator], Scenery] | None:
        """What draws each episode's scenery, or None to keep the task's own."""
        if self.changes:  # An env that makes them itself opens the plain background.
            raise UnswayedError(
                f"+{self.changes[0]} needs demo/chase or a dmc task. Use {self.plain} here."
            )
        if self.source == "none":
            return None
        if self.source == "simple":
            return lambda rng: bouncing_discs(rng, size, self.grey)
        return playing_clips(self.clips(size), self.grey)

    def overlaps(self, other: "Background", size: Size) -> bool:
        """Whether training on `other` shows this scenery, under whatever file names."""
        ours, theirs = self._clips(size), other._clips(size)
        if set(self.changes) - set(other.changes):
            return False
        if self.source == other.source:
            # Discs in a new tone are new scenery; a clip in a new tone is the same clip.
            return self.source != "simple" or self.grey == other.grey
        copy = find_copy([*ours.values()], [*theirs.values()]) if ours and theirs else None
        if copy:
            notify(f"{[*ours][copy[0]]} shows the same pictures as {[*theirs][copy[1]]}")
        return copy is not None

    def _clips(self, size: Size) -> dict[Path, Clip]:
        if self.source in ("none", "simple"):
            return {}
        if self.source == "photos":
            return _photos(sides(size))
        path = Path(self.source)
        if not path.exists():
            raise UnswayedError(
                f"background {path} does not exist. Give {', '.join(BUILT_IN)}, or a video, an "
                f"image or a folder of them, then any of :grey :colour +{' +'.join(CHANGES)}"
            )
        return _footage(path, path.stat().st_mtime_ns, sides(size))


def bouncing_discs(rng: np.random.Generator, size: Size, grey: bool) -> Scenery:
    """The SPD paper's simple distractor: ten discs on black, at constant speed."""
    height, width = sides(size)
    count, radius = 10, min(height, width) / 16
    start = rng.uniform(0, 1, (count, 2))
    velocity = rng.uniform(-0.01, 0.01, (count, 2))
    palette = np.zeros((1 if grey else 3, count + 1), np.uint8)
    palette[:, 1:] = rng.integers(30, 216, (count, len(palette))).T
    layers = np.arange(1, count + 1, dtype=np.uint8)[:, None, None]
    pixels = np.arange(max(height, width), dtype=np.float32) + 0.5

    def draw(step: int) -> np.ndarray:
        centres = (1 - np.abs((start + step * velocity) % 2 - 1)) * (height, width)
        squared = (pixels - centres.astype(np.float32)[..., None]) ** 2
        inside = squared[:, 0, :height, None] <= radius**2 - squared[:, 1, None, :width]
        return palette.take((inside.view(np.uint8) * layers).max(0), axis=1)

    return draw


def playing_clips(clips: list[Clip], grey: bool) -> Callable[[np.random.Generator], Scenery]:
    """Starts anywhere in any clip, shows one frame per step, and runs on into the next clip."""
    steps = [len(clip) if len(clip) > 1 else STILL_STEPS for clip in clips]
    starts = np.cumsum([0, *steps])

    def draw(offset: int, step: int) -> np.ndarray:
        position = (offset + step) % starts[-1]
        index = np.searchsorted(starts, position, side="right") - 1
        frame = clips[index][(position - starts[index]) % len(clips[index])]
        return (frame @ LUMA + 0.5).astype(np.uint8)[None] if grey else frame.transpose(2, 0, 1)

    def begin(rng: np.random.Generator) -> Scenery:
        first = rng.integers(len(clips))
        return partial(draw, starts[first] + rng.integers(steps[first]))

    return begin


_photos = lru_cache(maxsize=2)(photo_clips)


@lru_cache(maxsize=8)
def _footage(path: Path, modified: int, size: Size) -> dict[Path, Clip]:
    return load_clips(path, size)
