"""What is shown behind a task. A background is a pure function of a seed and a step."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np

from unswayed.errors import UnswayedError, unknown
from unswayed.scenery.decoding import Size, sides
from unswayed.scenery.digests import digest_footage
from unswayed.scenery.fingerprints import LUMA, find_copy, fingerprint_clip
from unswayed.scenery.footage import Clip, load_clips, notify, photo_clips

EpisodeBackground = Callable[[int], np.ndarray]
"""Maps a step of one episode to a picture: (3, height, width), or (1, height, width) if grey."""

BUILT_IN = ("none", "simple", "photos")
TONES = {"grey": "grey", "gray": "grey", "colour": "colour", "color": "colour"}
CHANGES = ("camera", "lighting", "objects", "floor")
"""Each is seeded by its position here, so a new one goes last."""
STILL_STEPS = 100
"""For how many steps a still image is shown."""
SMALL_SIDE = 48
"""Frames with a shorter side straddle a fingerprint's cells too coarsely to match other sizes."""
FINGERPRINT_SIZE = 24
"""The size at which such frames are decoded again: exactly two pixels to a cell."""


@dataclass(frozen=True)
class Background:
    """A source of pictures to show behind a task, with its tone and its changes."""

    source: str
    """A built-in name or an absolute path."""
    tone: str | None = None
    """`grey` or `colour`, where the user gave one."""
    grey_footage: bool = False
    """The tone of photos and videos where the user gave none."""
    changes: tuple[str, ...] = ()
    """Which of `CHANGES` are made in each episode, in alphabetical order."""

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
        """The name of this condition in logs and tables."""
        # A spreadsheet would take a name such as =A1 for a formula.
        name = re.sub(r"^(?=[-+=@\s])", "_", Path(self.source).name)
        return "+".join([f"{name}-{self.tone}" if self.tone else name, *self.changes])

    @property
    def plain(self) -> "Background":
        """The same background without its changes."""
        return replace(self, changes=())

    def adding(self, changes: Iterable[str]) -> "Background":
        """Returns the same background with these changes too."""
        return replace(self, changes=tuple(sorted({*self.changes, *changes})))

    @property
    def grey(self) -> bool:
        """Whether its pictures are shown in grey."""
        if self.tone:
            return self.tone == "grey"
        return self.source == "simple" or self.grey_footage

    def clips(self, size: Size) -> list[Clip]:
        """Returns its footage in colour, which is empty for `none` and `simple`."""
        return list(self._clips(size).values())

    def check_plain(self) -> None:
        """Refuses any change. An env that makes them itself opens the plain background."""
        if self.changes:
            raise UnswayedError(
                f"+{self.changes[0]} needs demo/chase or a dmc task, or a MuJoCo env that we "
                f"draw. Use {self.plain} here."
            )

    def open(self, size: Size) -> Callable[[np.random.Generator], EpisodeBackground] | None:
        """Returns a function that samples an episode's background, or None for `none`."""
        self.check_plain()
        if self.source == "none":
            return None
        if self.source == "simple":
            return lambda rng: bouncing_discs(rng, size, self.grey)
        return playing_clips(self.clips(size), self.grey)

    def overlaps(
        self, other: "Background", size: Size, fingerprint: np.ndarray | None = None
    ) -> bool:
        """Returns whether training on `other` shows this scenery, under whatever file names.

        Footage overlaps if the frames loaded at `size` share one picture. Given `fingerprint`, an
        earlier result of `other.fingerprint`, neither the files nor the path of `other` are used.
        """
        ours = self._fingerprints(size)
        theirs = other._fingerprints(size) if fingerprint is None else {Path(): fingerprint}
        if set(self.changes) - set(other.changes):
            return False
        if self.source == other.source and (fingerprint is None or not ours):
            # Discs in a new tone are new scenery; a clip in a new tone is the same clip.
            return self.source != "simple" or self.grey == other.grey
        copy = find_copy([*ours.values()], [*theirs.values()]) if ours and theirs else None
        if copy:
            original = [*theirs][copy[1]] if fingerprint is None else "footage seen in training"
            notify(f"{[*ours][copy[0]]} shows the same pictures as {original}")
        return copy is not None

    def fingerprint(self, size: Size) -> np.ndarray | None:
        """Returns the fingerprint of the frames loaded at `size`, or None if it has no footage.

        It can be compared at any other size. `fingerprints.py` gives its layout.
        """
        by_clip = self._fingerprints(size)
        return np.concatenate([*by_clip.values()]) if by_clip else None

    def digest(self) -> str | None:
        """Returns a short hash of its files' content, or None if it is built in or missing."""
        if self.source in BUILT_IN or not os.path.exists(self.source):
            return None
        return digest_footage(Path(self.source))

    def _clips(self, size: Size) -> dict[Path, Clip]:
        if self.source in ("none", "simple"):
            return {}
        if self.source == "photos":
            return _photos(sides(size))
        return _footage(*self._cache_key(), sides(size))

    def _fingerprints(self, size: Size) -> dict[Path, np.ndarray]:
        if self.source in ("none", "simple"):
            return {}
        if self.source == "photos":
            return _photo_fingerprints()
        return _footage_fingerprints(*self._cache_key(), sides(size))

    def _cache_key(self) -> tuple[Path, int]:
        """Returns the footage's path and the time of its last change. Refuses a missing path."""
        path = Path(self.source)
        if not path.exists():
            raise UnswayedError(
                f"background {path} does not exist. Give {', '.join(BUILT_IN)}, or a video, an "
                f"image or a folder of them, then any of :grey :colour +{' +'.join(CHANGES)}"
            )
        return path, path.stat().st_mtime_ns


def bouncing_discs(rng: np.random.Generator, size: Size, grey: bool) -> EpisodeBackground:
    """Returns an episode of the SPD paper's simple distractor: ten bouncing discs on black."""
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


def playing_clips(
    clips: list[Clip], grey: bool
) -> Callable[[np.random.Generator], EpisodeBackground]:
    """Returns a function that samples an episode's background from the clips.

    An episode starts anywhere in any clip, shows one frame per step, and runs on into the next.
    """
    steps = [len(clip) if len(clip) > 1 else STILL_STEPS for clip in clips]
    starts = np.cumsum([0, *steps])

    def draw(offset: int, step: int) -> np.ndarray:
        position = (offset + step) % starts[-1]
        index = np.searchsorted(starts, position, side="right") - 1
        frame = clips[index][(position - starts[index]) % len(clips[index])]
        return (frame @ LUMA + 0.5).astype(np.uint8)[None] if grey else frame.transpose(2, 0, 1)

    def begin(rng: np.random.Generator) -> EpisodeBackground:
        first = rng.integers(len(clips))
        return partial(draw, starts[first] + rng.integers(steps[first]))

    return begin


_photos = lru_cache(maxsize=2)(photo_clips)


@lru_cache(maxsize=8)
def _footage(path: Path, modified: int, size: Size) -> dict[Path, Clip]:
    return load_clips(path, size)


@cache
def _photo_fingerprints() -> dict[Path, np.ndarray]:
    """Returns the fingerprints of the pans, which show the same views at every size."""
    return {name: fingerprint_clip(clip) for name, clip in photo_clips(84).items()}


@lru_cache(maxsize=8)
def _footage_fingerprints(path: Path, modified: int, size: Size) -> dict[Path, np.ndarray]:
    if min(sides(size)) < SMALL_SIDE:
        clips = load_clips(path, size, decode_size=FINGERPRINT_SIZE)
    else:
        clips = _footage(path, modified, size)
    return {name: fingerprint_clip(clip) for name, clip in clips.items()}
