"""Decodes videos and images into small frames, within a memory budget."""

import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain, islice
from math import prod
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from unswayed.errors import UnswayedError

Clip = np.ndarray  # (frames, height, width, 3) bytes
Size = int | tuple[int, int]  # Square, or height and width.

MEMORY_BUDGET = 512 * 2**20
VIDEO_ENDINGS = {
    ".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".ogv", ".ts", ".webm", ".wmv",
}  # fmt: skip
IMAGE_ENDINGS = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}

# CC0 and public-domain photographs that come inside scikit-image's wheel.
PHOTOS = (
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png",
    "grass.png", "gravel.png", "hubble_deep_field.jpg", "retina.jpg", "rocket.jpg",
)  # fmt: skip


def sides(size: Size) -> tuple[int, int]:
    height, width = np.broadcast_to(size, 2).tolist()
    return height, width


def load_clips(path: Path, size: Size, budget: int = MEMORY_BUDGET) -> list[Clip]:
    """Every clip under `path`, each cut to an equal share of `budget` bytes."""
    sources = _find_clips(path)
    frames_each = budget // (3 * prod(sides(size)) * len(sources))
    if frames_each == 0:
        raise UnswayedError(
            f"background {path} has {len(sources):,} clips, too many for one frame of each to "
            f"fit in {budget / 2**20:.0f} MiB. Use a part of the folder."
        )
    return [
        np.stack(list(islice(chain.from_iterable(_decode(f, size) for f in clip), frames_each)))
        for clip in sources
    ]


def photo_clips(size: Size) -> list[Clip]:
    """One slow circular pan over each photograph."""
    height, width = sides(size)
    margin = np.array([height, width]) // 4
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    corners = np.rint(margin * (1 + np.stack([np.sin(angles), np.cos(angles)], 1))).astype(int)
    clips = []
    for name in PHOTOS:
        (photo,) = _decode(Path(str(files("skimage") / "data" / name)), sides(size + 2 * margin))
        clips.append(np.stack([photo[y : y + height, x : x + width] for y, x in corners]))
    return clips


def _find_clips(path: Path) -> list[list[Path]]:
    """The files of each clip: one video, or all the images that share a folder."""
    endings = " ".join(sorted(VIDEO_ENDINGS | IMAGE_ENDINGS))
    if not path.is_dir():
        # FFmpeg would make a video of a text file, and follow a playlist.
        if path.suffix.lower() not in VIDEO_ENDINGS | IMAGE_ENDINGS:
            raise UnswayedError(f"background {path} is not a video or an image ({endings})")
        return [[path]]
    clips = defaultdict(list)
    for file in sorted(path.rglob("*"), key=_natural_order):
        hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if hidden or file.is_dir():
            continue
        if file.suffix.lower() in VIDEO_ENDINGS:
            clips[file].append(file)
        elif file.suffix.lower() in IMAGE_ENDINGS:
            clips[file.parent].append(file)
    if not clips:
        raise UnswayedError(f"background folder {path} holds no videos or images ({endings})")
    return list(clips.values())


def _natural_order(path: Path) -> list[str]:
    """Puts 2.jpg before 10.jpg."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]


def _decode(file: Path, size: Size) -> Iterator[np.ndarray]:
    scaler = VideoReformatter()
    decoded = 0
    try:
        # An open file, because FFmpeg reads some names as patterns or network addresses.
        with file.open("rb") as stream, av.open(stream, "r") as container:
            for frame in container.decode(video=0) if container.streams.video else ():
                height, width = sides(size)[:: -1 if round(frame.rotation / 90) % 2 else 1]
                small = scaler.reformat(frame, width, height, "rgb24", interpolation="AREA")
                decoded += 1
                yield np.rot90(small.to_ndarray(), round(frame.rotation / 90))
    except (av.FFmpegError, OSError) as error:
        raise UnswayedError(f"cannot read background {file}: {error.strerror}") from error
    if not decoded:
        raise UnswayedError(f"cannot read background {file}: it holds no pictures")
