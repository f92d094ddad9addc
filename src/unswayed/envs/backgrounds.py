"""What is shown behind a task. A background is a pure function of a seed and a step."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from unswayed.envs.footage import Clip, Size, load_clips, photo_clips, sides
from unswayed.errors import UnswayedError

Scenery = Callable[[int], np.ndarray]
"""One episode's background: the step gives a picture, (3, height, width) or, if grey, (1, ...)."""

BUILT_IN = ("none", "simple", "photos")
TONES = {"grey": "grey", "gray": "grey", "colour": "colour", "color": "colour"}
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Background:
    source: str
    """A built-in name or an absolute path."""
    tone: str | None = None
    """`grey` or `colour`, where the user gave one."""
    grey_footage: bool = False
    """The tone of photos and videos where the user gave none."""

    @classmethod
    def parse(cls, text: str, grey_footage: bool = False) -> "Background":
        source, _, ending = text.rpartition(":")
        tone = TONES.get(ending) if source else None
        source = source if tone else text
        if not source:
            raise UnswayedError("the background's name is empty")
        if source not in BUILT_IN:
            source = os.path.abspath(os.path.expanduser(source))
        return cls(source, tone, grey_footage)

    def __str__(self) -> str:
        return f"{self.source}:{self.tone}" if self.tone else self.source

    @property
    def name(self) -> str:
        """What logs and tables call this condition."""
        # A spreadsheet would take a name such as =A1 for a formula.
        name = re.sub(r"^(?=[-+=@\s])", "_", Path(self.source).name)
        return f"{name}-{self.tone}" if self.tone else name

    @property
    def grey(self) -> bool:
        if self.tone:
            return self.tone == "grey"
        return self.source == "simple" or self.grey_footage

    def clips(self, size: Size) -> list[Clip]:
        """Its footage in colour. `none` and `simple` have none."""
        if self.source in ("none", "simple"):
            return []
        if self.source == "photos":
            return _photos(sides(size))
        path = Path(self.source)
        if not path.exists():
            raise UnswayedError(
                f"background {path} does not exist. Give {', '.join(BUILT_IN)}, "
                "or a video, an image or a folder of them."
            )
        return _footage(path, path.stat().st_mtime_ns, sides(size))

    def open(self, size: Size) -> Callable[[np.random.Generator], Scenery] | None:
        """What draws each episode's scenery, or None to keep the task's own."""
        if self.source == "none":
            return None
        if self.source == "simple":
            return lambda rng: bouncing_discs(rng, size, self.grey)
        clips = self.clips(size)
        return lambda rng: playing_clips(rng, clips, self.grey)

    def overlaps(self, other: "Background", size: Size) -> bool:
        """Whether both show the same scenery, under whatever file names."""
        if self.source == other.source:
            # Discs in a new tone are new scenery; a clip in a new tone is the same clip.
            return self.source != "simple" or self.grey == other.grey
        ours = [_fingerprints(clip) for clip in self.clips(size)]
        theirs = [_fingerprints(clip) for clip in other.clips(size)]
        return _mostly_within(ours, theirs) or _mostly_within(theirs, ours)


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
        centres = (height, width) * (1 - np.abs((start + step * velocity) % 2 - 1))
        squared = (pixels - centres.astype(np.float32)[..., None]) ** 2
        inside = squared[:, 0, :height, None] <= radius**2 - squared[:, 1, None, :width]
        return palette.take((inside.view(np.uint8) * layers).max(0), axis=1)

    return draw


def playing_clips(rng: np.random.Generator, clips: list[Clip], grey: bool) -> Scenery:
    """Starts anywhere in any clip, shows one frame per step, and runs on into the next clip."""
    starts = np.cumsum([0, *map(len, clips)])
    first = rng.integers(len(clips))
    offset = starts[first] + rng.integers(len(clips[first]))

    def draw(step: int) -> np.ndarray:
        position = (offset + step) % starts[-1]
        clip = np.searchsorted(starts, position, side="right") - 1
        frame = clips[clip][position - starts[clip]]
        return (frame @ LUMA + 0.5).astype(np.uint8)[None] if grey else frame.transpose(2, 0, 1)

    return draw


_photos = lru_cache(maxsize=2)(photo_clips)


@lru_cache(maxsize=4)
def _footage(path: Path, modified: int, size: Size) -> list[Clip]:
    return load_clips(path, size)


def _fingerprints(clip: Clip) -> set[int]:
    """Hashes of its frames. Blank frames are left out, as unrelated clips share them."""
    return {hash(frame.tobytes()) for frame in clip if (frame != frame[0, 0]).any()}


def _mostly_within(clips: Iterable[set[int]], others: Iterable[set[int]]) -> bool:
    pool: set[int] = set().union(*others)
    return any(2 * len(clip & pool) > len(clip) for clip in clips)
