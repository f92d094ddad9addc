"""Encodes an episode's frames as they come, and joins episodes into one video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from unswayed.datasets.small_frames import is_small
from unswayed.scenery.decoding import ONE_THREAD

KEY_FRAMES = 10
"""One frame in this many decodes by itself, which bounds the cost of a seek."""


def _loss(size: tuple[int, ...]) -> int:
    """Returns x264's rate factor, at which 0 loses nothing."""
    return 0 if is_small(size) else 16


def describe(size: tuple[int, ...], fps: float) -> dict[str, Any]:
    """Returns what info.json says about a camera's videos."""
    return {
        "video.height": size[0],
        "video.width": size[1],
        "video.codec": "h264",
        # lerobot's editing tools encode with these, and have no planar RGB, as small frames are.
        "video.pix_fmt": "yuv444p",
        "video.crf": _loss(size),
        "video.is_depth_map": False,
        "video.fps": fps,
        "video.channels": 3,
        "has_audio": False,
    }


class Encoder:
    """H.264 with colour at full resolution, which keeps thin limbs and takes odd sizes."""

    def __init__(self, file: Path, size: tuple[int, ...], rate: Fraction) -> None:
        lossless = is_small(size)
        options = {"tune": "zerolatency", "g": str(KEY_FRAMES), "crf": str(_loss(size))}
        # Without loss, a slower preset saves a fifth of the bytes, and decodes in twice the time.
        options["preset"] = "ultrafast" if lossless else "veryfast"
        self._container = av.open(f"file:{file.absolute()}", "w", format="mp4")
        self._stream: Any = self._container.add_stream(
            "libx264rgb" if lossless else "libx264", rate, options
        )
        codec = self._stream.codec_context
        codec.height, codec.width = size
        codec.pix_fmt = self._format = "rgb24" if lossless else "yuv444p"
        codec.thread_count = 1
        self._converter, self._count = VideoReformatter(), 0

    def add(self, pixels: np.ndarray) -> None:
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame = self._converter.reformat(frame, format=self._format, **ONE_THREAD)
        frame.pts, self._count = self._count, self._count + 1
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


def join(parts: Iterable[Path], file: Path, rate: Fraction) -> None:
    """Copies the frames of `Encoder`s' files into one, without encoding them again."""
    with av.open(f"file:{file.absolute()}", "w", format="mp4") as joined:
        stream, count = None, 0
        for part in parts:
            with av.open(f"file:{part.absolute()}", "r", format="mp4") as source:
                # Opaque, or PyAV 15 would open an encoder that has no planar RGB.
                given = source.streams.video[0]
                stream = stream or joined.add_stream_from_template(given, opaque=True)
                for packet in source.demux():
                    if packet.size:
                        # No frame is stored out of order, so the count is each one's time.
                        packet.stream, packet.time_base = stream, 1 / rate
                        packet.pts = packet.dts = count
                        packet.duration, count = 1, count + 1
                        joined.mux(packet)
