"""Turns one video or image file into small upright RGB frames."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, compress, groupby, islice, repeat
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from unswayed.scenery.depth import Levels, find_levels, is_deep, to_bytes, widest

Size = int | tuple[int, int]  # Square, or height and width.

PASSAGE = 100
"""Footage that does not fit is taken in passages of this many frames."""
REORDERING = 16
"""The most packets by which a codec stores a frame later than it is shown."""
FULL_HD = 1920 * 1088
UPRIGHT = (False, 1, 1)
ANIMATED_FORMATS = ("AVIF", "PNG", "TIFF", "WEBP")
"""Not MPO, the JPEG of many phones, whose further frames are previews and depth maps."""

PYAV = int(av.__version__.partition(".")[0])
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV < 19 else {}
"""Before 19, PyAV must be told to accept a file whose tags are not UTF-8."""
ONE_THREAD: dict[str, Any] = {"threads": 1} if PYAV >= 17 else {}
"""Since 17 it scales on a pool of threads, which costs more than a small frame does."""


def sides(size: Size) -> tuple[int, int]:
    """Returns the height and the width."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def passages(length: int, share: int) -> np.ndarray:
    """Returns a mask of `share` of `length` frames, in passages at the start, the half and so on.

    The frames of a smaller share are among those of any larger one.
    """
    order = sorted(range(0, length, PASSAGE), key=lambda start: f"{start // PASSAGE:032b}"[::-1])
    frames = chain.from_iterable(range(start, min(start + PASSAGE, length)) for start in order)
    marked = np.zeros(length, bool)
    marked[list(islice(frames, share))] = True
    return marked


def read_image(file: Path, size: Size, levels: Levels | None = None) -> np.ndarray:
    """Returns an image as one frame. One of over 8 bits is scaled by `levels`, or else its own."""
    with Image.open(file) as image:
        image.draft("RGB", (2 * max(sides(size)),) * 2)  # A JPEG decodes at up to 1/8 scale.
        deep = is_deep(image)
        ImageOps.exif_transpose(image, in_place=True)
        if deep:
            return _shrink_image(to_bytes(image, file, levels or find_levels(image)), size)
        return _shrink_image(image, size)


def read_levels(file: Path) -> Levels | None:
    """Returns the levels of an image of over 8 bits per channel, and None for any other."""
    with Image.open(file) as image:
        return find_levels(image) if is_deep(image) else None


def is_animation(file: Path) -> bool:
    """Returns whether an image file holds several frames or pages of one size."""
    with Image.open(file) as image:
        return image.format in ANIMATED_FORMATS and len(_frame_numbers(image)) > 1


def read_animation(file: Path, size: Size, share: int, work: float) -> Iterator[np.ndarray]:
    """Yields at most `share` frames, and fewer if they hold more than `work` source pixels."""
    with Image.open(file) as image:
        deep, numbers = is_deep(image), _frame_numbers(image)
        share = int(np.clip(work / (image.width * image.height), 1, share))
        numbers = list(compress(numbers, passages(len(numbers), share)))
        levels = widest(map(find_levels, _seek(image, numbers))) if deep else None
    with Image.open(file) as image:  # Pillow cannot rewind every APNG.
        for frame in _seek(image, numbers):
            frame = to_bytes(frame, file, levels) if levels else frame
            yield _shrink_image(ImageOps.exif_transpose(frame), size)


def _frame_numbers(image: Image.Image) -> list[int]:
    """Returns the frames that play: not an APNG's fallback picture, nor a TIFF's thumbnails."""
    numbers = range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))
    if image.format != "TIFF":
        return list(numbers)
    kinds = [(page.size, page.mode) for page in _seek(image, numbers)]
    image.seek(0)
    return [number for number in numbers if kinds[number] == kinds[0]]


def _seek(image: Image.Image, numbers: Iterable[int]) -> Iterator[Image.Image]:
    for number in numbers:
        image.seek(number)
        yield image


def _shrink_image(image: Image.Image, size: Size) -> np.ndarray:
    height, width = sides(size)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    small = image.resize((width, height), Image.Resampling.BOX)
    return np.asarray(small.convert("RGBa"))[..., :3] if mode == "RGBA" else np.asarray(small)


class Video:
    """Decodes a video. It ignores the header's frame count, duration and index, which can lie."""

    def __init__(self, file: Path, threads: int = 1) -> None:
        self._file, self._threads = file, threads
        self.damaged = False
        """Whether a part of the file did not decode."""

    def frames(self, size: Size, share: int, work: float = np.inf) -> Iterator[np.ndarray]:
        """Yields at most `share` frames, and fewer if they hold more than `work` source pixels."""
        with self._open() as (stream, packets):
            pixels = max(1, _pixels(stream))
            share = int(np.clip(work / pixels, 1, share))
            if share <= PASSAGE:
                frames = self._decode(stream, packets)
                yield from _shrink(stream, islice(frames, share), size)
                return
            is_key = np.fromiter((p.is_keyframe for p in packets), bool)
        with self._open() as (stream, packets):
            frames = self._pick(stream, packets, is_key, passages(len(is_key), share))
            yield from _shrink(stream, frames, size)

    @contextmanager
    def _open(self) -> Iterator[tuple[av.VideoStream, Iterator[av.Packet]]]:
        # An open file, because FFmpeg reads some names as patterns or network addresses.
        with self._file.open("rb") as file, av.open(file, "r", **ANY_TAGS) as opened:
            stream = opened.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise ValueError("it holds no pictures")
            codec = stream.codec_context
            codec.thread_type, codec.thread_count = "AUTO", self._threads
            if _pixels(stream) > FULL_HD:  # Shrinking hides the blocks.
                codec.options = {"skip_loop_filter": "all"}
            # PyAV crashes if a half-read demuxer outlives its container.
            with closing(self._packets(opened, stream)) as packets:
                yield stream, packets

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Generator[av.Packet]:
        try:
            for packet in container.demux(stream):
                self.damaged |= packet.is_corrupt
                if packet.size:
                    yield packet
        except av.FFmpegError:
            self.damaged = True

    def _decode(
        self, stream: av.VideoStream, packets: Iterator[av.Packet]
    ) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True
        stream.codec_context.flush_buffers()

    def _pick(
        self,
        stream: av.VideoStream,
        packets: Iterator[av.Packet],
        is_key: np.ndarray,
        wanted: np.ndarray,
    ) -> Iterator[av.VideoFrame]:
        """Decodes only from the key frame before each wanted passage to its end."""
        last_key = np.maximum.accumulate(np.where(is_key, np.arange(len(is_key)), 0))
        needed = np.zeros_like(wanted)
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2).tolist():
            needed[last_key[start] : end + REORDERING] = True
        start = 0
        for decode, group in groupby(np.trim_zeros(needed, "b")):
            count = sum(1 for _ in group)
            span = islice(packets, count)
            if decode:
                yield from compress(
                    self._decode(stream, span), chain(wanted[start:], repeat(False))
                )
            else:
                deque(span, 0)
            start += count


def _pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def _shrink(
    stream: av.VideoStream, frames: Iterator[av.VideoFrame], size: Size
) -> Iterator[np.ndarray]:
    scaler = VideoReformatter()
    # PyAV crashes after reading the side data of a PNG frame that has a colour profile.
    turn = UPRIGHT if stream.codec_context.name in ("png", "apng") else None
    for frame in frames:
        transposed, down, across = turn = turn or _orientation(frame)
        height, width = sides(size)[:: -1 if transposed else 1]
        small = scaler.reformat(frame, width, height, "rgb24", interpolation="AREA", **ONE_THREAD)
        pixels = small.to_ndarray()
        yield (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Returns whether to transpose the frame, and the direction of each axis, as its tag says."""
    # `frame.side_data` would tie the frame into a cycle, and keep its pixels until a collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return UPRIGHT
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1
