"""Finds videos and images, and loads them as small clips within a memory budget."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from itertools import compress
from math import prod
from pathlib import Path

import av
import numpy as np
from PIL.Image import DecompressionBombError, UnidentifiedImageError

from unswayed.errors import UnswayedError
from unswayed.scenery.decoding import Size, Video, passages, read_image, sides
from unswayed.scenery.fingerprints import is_sequence

Clip = np.ndarray  # (frames, height, width, 3) bytes

MEMORY_BUDGET = 512 * 2**20
PIXEL_BUDGET = 25 * 10**9
"""Of source video. It bounds the time to load: 3,000 frames of 4K, or 27,000 of 720p."""
THREADS = min(4, os.cpu_count() or 1)  # Each holds a decoder's full-size frames.
VIDEO_ENDINGS = {
    ".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".ogv", ".ts", ".webm", ".wmv",
}  # fmt: skip
IMAGE_ENDINGS = {
    ".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip
ENDINGS = " ".join(sorted(VIDEO_ENDINGS | IMAGE_ENDINGS))
# Nobody expects to see these, so they are passed over in silence.
NOTE_ENDINGS = {"", ".csv", ".db", ".ini", ".json", ".md", ".srt", ".txt", ".xml", ".yaml"}

# CC0 and public-domain photographs that come inside scikit-image's wheel.
PHOTOS = (
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png",
    "grass.png", "gravel.png", "hubble_deep_field.jpg", "retina.jpg", "rocket.jpg",
)  # fmt: skip


def load_clips(path: Path, size: Size, budget: int = MEMORY_BUDGET) -> dict[Path, Clip]:
    """Every clip under `path`. Each video or folder of images gets an equal share of `budget`."""
    sources = _find_sources(path)
    share = budget // (3 * prod(sides(size)) * len(sources))
    if share == 0:
        raise UnswayedError(
            f"background {path} has {len(sources):,} clips, too many for one frame of each to "
            f"fit in {budget / 2**20:.0f} MiB. Use a part of the folder."
        )
    loader = _Loader(size, share, len(sources))
    with ThreadPoolExecutor(THREADS) as pool:
        clips = {name: clip for found in pool.map(loader.load, sources) for name, clip in found}
    if loader.unreadable:
        raise UnswayedError(
            f"cannot read background {_some(loader.unreadable)}. Replace or remove what is named."
        )
    if loader.damaged:
        notify(f"Using only what decodes of cut-off or damaged video: {_some(loader.damaged)}")
    return clips


def photo_clips(size: Size) -> dict[Path, Clip]:
    """One slow circular pan over each photograph."""
    height, width = sides(size)
    margin = np.array([height, width]) // 4
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    corners = np.rint(margin * (1 + np.stack([np.sin(angles), np.cos(angles)], 1))).astype(int)
    clips = {}
    for name in PHOTOS:
        file = Path(str(files("skimage") / "data" / name))
        (photo,) = Video(file).frames(tuple((size + 2 * margin).tolist()), 1)
        clips[file] = np.stack([photo[y : y + height, x : x + width] for y, x in corners])
    return clips


@cache
def notify(message: str) -> None:
    """Says it once, however often the footage is loaded."""
    logging.getLogger("unswayed").warning(message)


class _Loader:
    """Notes the bad files and goes on, so that one message can name them all."""

    def __init__(self, size: Size, share: int, sources: int) -> None:
        self._size, self._share = size, share
        self._work, self._threads = PIXEL_BUDGET / sources, max(1, THREADS // sources)
        self.unreadable: list[str] = []
        self.damaged: list[str] = []

    def load(self, source: list[Path]) -> list[tuple[Path, Clip]]:
        if source[0].suffix.lower() in VIDEO_ENDINGS:
            return [(source[0], self._video(source[0]))]
        chosen = list(compress(source, passages(len(source), self._share)))
        with ThreadPoolExecutor(self._threads) as pool:
            frames = self._stack(frame for frame in pool.map(self._image, chosen) if len(frame))
        if len(frames) < len(chosen) or (len(frames) > 1 and is_sequence(frames)):
            return [(chosen[0].parent, frames)]
        return list(zip(chosen, frames[:, None], strict=True))

    def _video(self, file: Path) -> Clip:
        video = Video(file, self._threads)
        with self._reading(file):
            clip = self._stack(video.frames(self._size, self._share, self._work))
            if not len(clip):
                raise ValueError("it holds no pictures")
            if video.damaged:
                self.damaged.append(str(file))
            return clip
        return np.empty(0)

    def _image(self, file: Path) -> np.ndarray:
        with self._reading(file):
            return read_image(file, self._size)
        return np.empty(0)

    def _stack(self, frames: Iterable[np.ndarray]) -> Clip:
        """np.stack would hold every frame twice. Pages that are never written cost nothing."""
        clip, count = np.empty((self._share, *sides(self._size), 3), np.uint8), 0
        for count, frame in enumerate(frames, 1):
            clip[count - 1] = frame
        clip.resize((count, *clip.shape[1:]), refcheck=False)
        return clip

    @contextmanager
    def _reading(self, file: Path) -> Iterator[None]:
        try:
            yield
        except UnidentifiedImageError:
            self.unreadable.append(f"{file} (it is not an image)")
        # Pillow reports some broken files as syntax errors.
        except (av.FFmpegError, OSError, ValueError, SyntaxError, DecompressionBombError) as error:
            self.unreadable.append(f"{file} ({getattr(error, 'strerror', None) or error})")


def _some(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more


def _find_sources(path: Path) -> list[list[Path]]:
    """The files of each source: one video, or all the images that share a folder."""
    if not path.is_dir():
        # FFmpeg would make a video of a text file, and follow a playlist.
        if path.suffix.lower() not in VIDEO_ENDINGS | IMAGE_ENDINGS:
            raise UnswayedError(f"background {path} is not a video or an image ({ENDINGS})")
        return [[path]]
    sources, others = defaultdict(list), Counter[str]()
    for file in _walk(path, set()):
        if (ending := file.suffix.lower()) in VIDEO_ENDINGS:
            sources[file].append(file)
        elif ending in IMAGE_ENDINGS:
            sources[file.parent].append(file)
        elif ending not in NOTE_ENDINGS:
            others[ending] += 1
    if others:
        kinds = _some([f"{count:,} {ending}" for ending, count in others.items()])
        notify(f"Passing over files in {path}: {kinds}. To use them, convert them to JPEG or MP4.")
    if not sources:
        raise UnswayedError(f"background folder {path} holds no videos or images ({ENDINGS})")
    return list(sources.values())


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """The files that are not hidden. Links are followed, but into no folder twice."""
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(folder.iterdir(), key=_natural_order)
    except OSError as error:
        raise UnswayedError(f"cannot read background {folder}: {error.strerror}") from error
    for entry in entries:
        if not entry.name.startswith("."):
            yield from _walk(entry, visited) if entry.is_dir() else [entry]


def _natural_order(path: Path) -> tuple[str, str]:
    """Puts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name), path.name
