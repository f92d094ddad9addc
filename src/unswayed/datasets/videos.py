"""Finds the frame of each row in a video, and decodes those frames."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from unswayed.datasets.files import fault, reading
from unswayed.datasets.metadata import Span
from unswayed.datasets.small_frames import averaged, is_small
from unswayed.scenery.decoding import ANY_TAGS, ONE_THREAD

TOLERANCE = 1e-4
"""The seconds by which a frame may miss its row's timestamp, as in lerobot."""
_MISALIGNED = "Encode it again with a frame for each row, or delete the episode."


@dataclass(frozen=True, eq=False)
class Clip:
    """One episode in a video. Times are in the video's own ticks."""

    file: Path
    episode: int
    size: tuple[int, int]
    ticks: np.ndarray
    key_frame: int
    """Where decoding must start."""


def find_clips(file: Path, episodes: dict[int, tuple[Span, np.ndarray]]) -> list[Clip]:
    """Matches the timestamps of a video's episodes to its frames, without decoding any."""
    named = next(iter(episodes))
    with reading(file, named, av.FFmpegError), _open(file) as container:
        stream = container.streams.video[0]
        size = stream.codec_context.height, stream.codec_context.width
        tick = float(stream.time_base or 0)
        ticks, key_frames = _timeline(container)
        if not len(ticks) or not len(key_frames) or not min(size):
            raise ValueError("it holds no frames")
    clips, seconds = [], ticks * tick
    for number, (span, timestamps) in episodes.items():
        own = ticks[_match(seconds, span, timestamps, number)]
        key_frame = key_frames[max(0, int(key_frames.searchsorted(own[0], "right")) - 1)]
        clips.append(Clip(file, number, size, own, int(key_frame)))
    ordered = sorted(clips, key=lambda clip: clip.ticks[0])
    for before, after in pairwise(ordered):
        if after.ticks[0] <= before.ticks[-1]:
            cause = f"is misaligned: some of its frames are also episode {before.episode}'s"
            raise fault(file, after.episode, cause, "Correct from_timestamp in meta/episodes.")
    return clips


def _open(file: Path) -> InputContainer:
    # The protocol and the format are named, or FFmpeg could take a file for a list of addresses.
    container = av.open(f"file:{file.absolute()}", "r", format="mp4", **ANY_TAGS)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise ValueError("it holds no video that can be decoded")
    return container


def _timeline(container: InputContainer) -> tuple[np.ndarray, np.ndarray]:
    """Returns the times of the frames and of the key frames. The header may list more."""
    ticks, key_frames = [], []
    # PyAV crashes if a half-read demuxer outlives its container.
    with closing(container.demux(video=0)) as packets:  # type: ignore[type-var]
        for packet in packets:
            if packet.pts is None or packet.is_corrupt:
                continue
            if not packet.is_discard:
                ticks.append(packet.pts)
            if packet.is_keyframe:
                key_frames.append(packet.pts)
    return np.sort(ticks), np.sort(key_frames)


def _match(seconds: np.ndarray, span: Span, timestamps: np.ndarray, episode: int) -> np.ndarray:
    """Returns the index of each row's frame."""
    wanted = span.start + timestamps.astype(np.float64)
    # After half an hour, a float32 timestamp is itself rounded by more than the tolerance.
    slack = TOLERANCE + np.spacing(np.abs(timestamps).astype(np.float32))
    found = seconds.searchsorted(wanted - slack)
    if found[-1] == len(seconds):
        cause = (
            f"is too short: its last frame is at {seconds[-1]:.3f} s, and the episode's "
            f"{len(wanted):,} steps go on until {wanted[-1]:.3f} s"
        )
        raise fault(span.file, episode, cause)
    if (missed := np.flatnonzero(seconds[found] > wanted + slack)).size:
        time = wanted[missed[0]]
        cause = (
            f"is misaligned: step {missed[0]} is at {time:.4f} s, and the nearest frame is at "
            f"{seconds[np.abs(seconds - time).argmin()]:.4f} s"
        )
        raise fault(span.file, episode, cause, _MISALIGNED)
    if wanted[-1] > span.end - TOLERANCE:
        cause = (
            f"is misaligned: the episode's part of it ends at {span.end:.3f} s, and its last "
            f"step is at {wanted[-1]:.3f} s"
        )
        raise fault(span.file, episode, cause, _MISALIGNED)
    return found


class VideoCursor:
    """An open video that stays where its last clip ended, so that the next costs no search."""

    def __init__(self, clip: Clip) -> None:
        self.file = clip.file
        with reading(clip.file, clip.episode, av.FFmpegError):
            self._container = _open(clip.file)
        self._stream = self._container.streams.video[0]
        self._shrinker, self._converter = VideoReformatter(), VideoReformatter()
        self._decoded: deque[av.VideoFrame] = deque()
        self._at: int | None = None

    def frames(self, clip: Clip, size: tuple[int, int]) -> Iterator[np.ndarray]:
        with reading(clip.file, clip.episode, av.FFmpegError):
            if self._at is None or not clip.key_frame <= self._at < clip.ticks[0]:
                self._container.seek(clip.key_frame, stream=self._stream)
                self._decoded.clear()
            with closing(self._container.demux(self._stream)) as packets:  # type: ignore[type-var]
                frame = None
                for step, tick in enumerate(clip.ticks.tolist()):
                    while frame is None or (frame.pts or 0) < tick:
                        frame = self._next(packets, step)
                    if frame.pts != tick or frame.is_corrupt:
                        raise ValueError(f"the frame of step {step} does not decode")
                    self._at = tick
                    yield self._pixels(frame, size)

    def close(self) -> None:
        self._container.close()

    def _next(self, packets: Iterator[av.Packet], step: int) -> av.VideoFrame:
        while not self._decoded:
            if (packet := next(packets, None)) is None:
                raise ValueError(f"it ends before step {step}")
            self._decoded.extend(self._stream.decode(packet))
        return self._decoded.popleft()

    def _pixels(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        own = frame.height, frame.width
        height, width = own if is_small(own) else size
        how = {"width": width, "height": height, "interpolation": "AREA", **ONE_THREAD}
        if frame.format.name == "yuv420p" and (height, width) != own:
            # Straight to RGB, each two of the small frame's pixels would share one colour.
            frame = self._shrinker.reformat(frame, format="yuv444p", **how)
        return averaged(self._converter.reformat(frame, format="rgb24", **how).to_ndarray(), size)
