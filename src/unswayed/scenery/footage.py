"""Finds videos and images, and loads them as small clips within a memory budget."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from itertools import compress
from math import prod
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image
from PIL.Image import DecompressionBombError, UnidentifiedImageError

from unswayed.errors import UnswayedError
from unswayed.scenery.decoding import (
    Size,
    Video,
    is_animation,
    passages,
    read_animation,
    read_image,
    read_levels,
    sides,
)
from unswayed.scenery.depth import Levels, widest
from unswayed.scenery.fingerprints import is_sequence

Clip = np.ndarray  # (frames, height, width, 3) bytes

MEMORY_BUDGET = 512 * 2**20
PIXEL_BUDGET = 25 * 10**9
"""The most source pixels to decode, which bounds the wait: 3,000 frames of 4K."""
OVERSAMPLING = 4
"""Pillow's box filter rounds to whole source pixels, which distorts a very small frame."""
THREADS = min(4, os.cpu_count() or 1)  # Each holds a decoder's full-size frames.
VIDEO_ENDINGS = {
    ".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".ogv", ".ts", ".webm", ".wmv",
}  # fmt: skip
ANIMATION_ENDINGS = {".apng", ".avif", ".png", ".tif", ".tiff", ".webp"}
IMAGE_ENDINGS = ANIMATION_ENDINGS | {".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".ppm"}
ENDINGS = " ".join(sorted(VIDEO_ENDINGS | IMAGE_ENDINGS))
# Nobody expects to see these, so they are passed over in silence.
NOTE_ENDINGS = {"", ".csv", ".db", ".ini", ".json", ".md", ".srt", ".txt", ".xml", ".yaml"}
# Pillow reports some broken files as syntax, type or key errors.
READ_ERRORS = (
    av.FFmpegError, DecompressionBombError, EOFError, KeyError, OSError, SyntaxError, TypeError,
    ValueError,
)  # fmt: skip

# CC0 and public-domain photographs that come inside scikit-image's wheel.
PHOTOS = (
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png",
    "grass.png", "gravel.png", "hubble_deep_field.jpg", "retina.jpg", "rocket.jpg",
)  # fmt: skip


def load_clips(
    path: Path, size: Size, budget: int = MEMORY_BUDGET, *, decode_size: Size | None = None
) -> dict[Path, Clip]:
    """Returns the clips under `path`. Videos and folders of images share `budget` equally.

    With `decode_size`, the frames that fit the budget at `size` are returned at that size instead,
    with images oversampled.
    """
    sources = _find_sources(path)
    share = budget // (3 * prod(sides(size)) * len(sources))
    if share == 0:
        raise UnswayedError(
            f"background {path} has {len(sources):,} clips, too many for one frame of each to "
            f"fit in {budget / 2**20:.0f} MiB. Use a part of the folder."
        )
    loader = _Loader(decode_size or size, share, len(sources), OVERSAMPLING if decode_size else 1)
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
    """Returns one slow circular pan over each photograph."""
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


def walk(folder: Path, key: Callable[[str], Any]) -> Iterator[os.DirEntry[str]]:
    """Yields the files below a folder that are not hidden, sorted by `key` of their names.

    Links are followed, but into no folder twice.
    """
    visited = set()

    def visit(folder: str) -> Iterator[os.DirEntry[str]]:
        if (real := os.path.realpath(folder)) in visited:
            return
        visited.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: key(entry.name))
        except OSError as error:
            raise UnswayedError(f"cannot read background {folder}: {error.strerror}") from error
        for entry in entries:
            if not entry.name.startswith("."):
                # DirEntry.is_dir raises on a link to itself.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                yield from visit(entry.path) if is_folder else [entry]

    return visit(str(folder))


@cache
def notify(message: str) -> None:
    """Logs a warning once, however often the footage is loaded."""
    logging.getLogger("unswayed").warning(message)


class _Loader:
    """Loads sources. It collects the bad files, so that one message can name them all."""

    def __init__(self, size: Size, share: int, sources: int, oversampling: int) -> None:
        self._size, self._share, self._oversampling = size, share, oversampling
        height, width = sides(size)
        self._image_size = (oversampling * height, oversampling * width)
        self._work, self._threads = PIXEL_BUDGET / sources, max(1, THREADS // sources)
        self.unreadable: list[str] = []
        self.damaged: list[str] = []

    def load(self, source: list[Path]) -> list[tuple[Path, Clip]]:
        if source[0].suffix.lower() in VIDEO_ENDINGS:
            return [(source[0], self._video(source[0]))]
        if len(source) == 1 and _is_animation(source[0]):
            return [(source[0], self._animation(source[0]))]
        chosen = list(compress(source, passages(len(source), self._share)))
        frames = self._images(chosen)
        if len(frames) < len(chosen):
            return []
        if len(frames) == 1 or not is_sequence(frames):
            return list(zip(chosen, frames[:, None], strict=True))
        # Scaled each by its own levels, the frames of a deep sequence would flicker.
        if len(levels := set(filter(None, map(read_levels, chosen)))) > 1:
            frames = self._images(chosen, widest(levels))
        return [(chosen[0].parent, frames)]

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

    def _animation(self, file: Path) -> Clip:
        with self._reading(file):
            frames = read_animation(file, self._image_size, self._share, self._work)
            return self._stack(map(self._reduce, frames))
        return np.empty(0)

    def _images(self, files: list[Path], levels: Levels | None = None) -> Clip:
        with ThreadPoolExecutor(self._threads) as pool:
            frames = pool.map(lambda file: self._image(file, levels), files)
            return self._stack(frame for frame in frames if len(frame))

    def _image(self, file: Path, levels: Levels | None) -> np.ndarray:
        with self._reading(file):
            return self._reduce(read_image(file, self._image_size, levels))
        return np.empty(0)

    def _reduce(self, frame: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(frame).reduce(self._oversampling))

    def _stack(self, frames: Iterable[np.ndarray]) -> Clip:
        """Returns the frames as one array, without holding each twice as np.stack would."""
        # Pages that are never written take no memory.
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
            cause = "it is not an image"
            if file.suffix.lower() in (".tif", ".tiff"):
                cause += ", or is a TIFF of colour floats or the like: convert it to 8 or 16 bits"
            self.unreadable.append(f"{file} ({cause})")
        except READ_ERRORS as error:
            self.unreadable.append(f"{file} ({getattr(error, 'strerror', None) or error})")


def _some(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more


def _find_sources(path: Path) -> list[list[Path]]:
    """Returns the files of each source: a video, an animation, or a folder's other images."""
    if not path.is_dir():
        # FFmpeg would make a video of a text file, and follow a playlist.
        if path.suffix.lower() not in VIDEO_ENDINGS | IMAGE_ENDINGS:
            raise UnswayedError(f"background {path} is not a video or an image ({ENDINGS})")
        return [[path]]
    sources, others = defaultdict(list), Counter[str]()
    for file in map(Path, walk(path, _natural_order)):
        if (ending := file.suffix.lower()) in VIDEO_ENDINGS or _is_animation(file):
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


def _is_animation(file: Path) -> bool:
    try:
        return file.suffix.lower() in ANIMATION_ENDINGS and is_animation(file)
    except READ_ERRORS:  # Reading it as a still reports the error.
        return False


def _natural_order(name: str) -> tuple[str, str]:
    """Returns a sort key that puts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name
