"""A LeRobot data set in a folder: its numbers in memory, and its frames on request."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np

from unswayed.datasets.episodes import Episode, Rows, read_episodes
from unswayed.datasets.files import fault
from unswayed.datasets.images import ImageCursor, Images
from unswayed.datasets.metadata import Entry, Span, read_metadata
from unswayed.datasets.tables import arrow
from unswayed.datasets.videos import Clip, VideoCursor, find_clips
from unswayed.errors import unknown
from unswayed.scenery.decoding import sides

__all__ = ["DataSet", "Episode"]


class DataSet:
    """Formats 2.0, 2.1 and 3.0. Make one with `open`."""

    def __init__(
        self,
        folder: Path,
        fps: float,
        episodes: list[Episode],
        cameras: dict[str, tuple[int, int]],
        sources: dict[str, dict[int, Clip] | dict[int, Images]],
    ) -> None:
        """`sources` says where the frames are, by camera and by the episode's number."""
        self.folder, self.fps, self.episodes = folder, fps, episodes
        self.cameras = cameras
        """The height and width of each camera's frames, whatever info.json says."""
        first = episodes[0]
        self.readings: dict[str, tuple[int, ...]] = {
            key: values.shape[1:] for key, values in first.readings.items()
        }
        self.has_reward = first.reward is not None
        self.action_shape: tuple[int, ...] = first.action.shape[1:]
        self.discrete = first.action.dtype.kind == "i"
        """Whether the action column has a type of whole numbers."""
        self.digest = _digest(episodes, sources)
        """Identifies the content, wherever the folder is."""
        self._sources = sources
        self._idle: dict[str, Any] = {}
        """Each camera's cursor, while no one reads from it."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Reads the numbers, and checks that each row has its frames, without decoding videos."""
        arrow()  # A missing extra is named before any file is.
        folder = Path(folder).expanduser()
        info, entries = read_metadata(folder)
        rows = read_episodes(folder, info, entries)
        cameras: dict[str, tuple[int, int]] = {}
        sources: dict[str, dict[int, Clip] | dict[int, Images]] = {}
        for key in entries[0].videos:
            sources[key] = clips = _clips(key, entries, rows)
            cameras[key] = clips[entries[0].number].size
        for key in info.cameras("image"):
            sources[key] = images = {
                e.number: Images(e.table, e.number, key, range(r.first, r.first + e.length))
                for e, r in zip(entries, rows, strict=True)
            }
            cameras[key] = _size_of(images[entries[0].number])
        return cls(folder, info.fps, [each.episode for each in rows], cameras, sources)

    def frames(
        self, episode: Episode, camera: str, size: tuple[int, int] | None = None
    ) -> Iterator[np.ndarray]:
        """Yields the RGB frame of each row, as bytes of shape (height, width, 3).

        Frames are averaged down to `size`, a height and a width. It is fastest to read each
        camera's episodes in order.
        """
        if camera not in self.cameras:
            raise unknown("camera", camera, self.cameras)
        source = self._sources[camera][episode.number]
        cursor: Any = self._idle.pop(camera, None)
        if not cursor or cursor.file != source.file:
            if cursor:
                cursor.close()
            cursor = VideoCursor(source) if isinstance(source, Clip) else ImageCursor(source)
        frames = cursor.frames(source, sides(size or self.cameras[camera]))
        try:
            with closing(frames):
                yield from frames
        except GeneratorExit:  # The caller has stopped, which leaves the cursor sound.
            pass
        except BaseException:
            cursor.close()
            raise
        if self._idle.setdefault(camera, cursor) is not cursor:
            cursor.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": {}}


def _clips(key: str, entries: list[Entry], rows: list[Rows]) -> dict[int, Clip]:
    by_file: dict[Path, dict[int, tuple[Span, np.ndarray]]] = {}
    for entry, own in zip(entries, rows, strict=True):
        span = entry.videos[key]
        by_file.setdefault(span.file, {})[entry.number] = span, own.timestamps
    clips = [clip for file, within in by_file.items() for clip in find_clips(file, within)]
    for clip in clips:
        if clip.size != clips[0].size:
            cause = (
                f"has frames of height and width {clip.size}, and episode {clips[0].episode} "
                f"has {clips[0].size}"
            )
            raise fault(clip.file, clip.episode, cause, "Encode a camera's videos at one size.")
    return {clip.episode: clip for clip in clips}


def _size_of(images: Images) -> tuple[int, int]:
    with closing(ImageCursor(images)) as cursor:
        height, width, _ = next(cursor.frames(images, None)).shape
    return height, width


def _digest(
    episodes: list[Episode], sources: dict[str, dict[int, Clip] | dict[int, Images]]
) -> str:
    digest = hashlib.sha256()
    for e in episodes:
        about = e.number, e.action.shape, sorted(e.readings), e.done, e.terminated, e.success
        digest.update(repr(about).encode())
        for values in (e.action, *(e.readings[key] for key in sorted(e.readings)), e.reward):
            digest.update(b"" if values is None else values.tobytes())
    for key in sorted(sources):
        files = dict.fromkeys(source.file for source in sources[key].values())
        digest.update(repr((key, [file.stat().st_size for file in files])).encode())
    return digest.hexdigest()[:16]
