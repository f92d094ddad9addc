"""Scales images of more than 8 bits per channel to bytes."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps

Levels = tuple[float, float]
"""The values that are shown as black and as white."""

SENSOR_BITS = (8, 10, 12, 14, 16)
UNSIGNED = 1  # A TIFF's SampleFormat.


def is_deep(image: Image.Image) -> bool:
    """Returns whether an image has more than 8 bits per channel. Call it before pixels are read."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.mode not in ("RGB", "RGBA"):
        return False
    # Pillow opens 16-bit colour in an 8-bit mode.
    if image.format == "TIFF":
        return 16 in np.ravel(image.getexif().get(ExifTags.Base.BitsPerSample, ()))
    decoders = str([tile[3] for tile in getattr(image, "tile", ())])
    return image.format in ("PNG", "PPM") and (";16" in decoders or "65535" in decoders)


def find_levels(image: Image.Image) -> Levels:
    """Infers a deep image's levels from its values, as files seldom say how many bits they use."""
    values = _values(image)
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    if image.mode == "F":
        return low, next((white for white in (1, 255) if white / 16 <= high <= white), high)
    if low < 0:
        return low, high
    bits = int(high).bit_length()
    return 0, 2 ** next((usual for usual in SENSOR_BITS if bits <= usual), bits)


def widest(levels: Iterable[Levels]) -> Levels:
    """Returns the levels that span all those given."""
    blacks, whites = zip(*levels, strict=True)
    return min(blacks), max(whites)


def to_bytes(image: Image.Image, file: Path, levels: Levels) -> Image.Image:
    """Returns a deep image with 8 bits per channel. NaN becomes black."""
    if image.mode not in ("RGB", "RGBA"):
        return Image.fromarray(_scale(_values(image), levels))
    if levels[1] == 2**16:
        return image
    if getattr(image, "is_animated", False):
        raise ValueError("its frames use a part of 16-bit colour: convert it to 8 bits")
    # Pillow has dropped the low bytes, which here hold most of the picture.
    with file.open("rb") as stream, av.open(stream, "r") as container:
        frame = next(container.decode(video=0), None)
        if frame is None:
            raise ValueError("its 16-bit colour does not decode: convert it to 8 bits")
        values = frame.to_ndarray(format="rgba64le")
    pixels = np.dstack([_scale(values[..., :3], levels), (values[..., 3] // 256).astype(np.uint8)])
    scaled = Image.fromarray(pixels)
    with Image.open(file) as unread:  # Reading a TIFF's pixels removes its orientation tag.
        orientation = unread.getexif().get(ExifTags.Base.Orientation, 1)
    scaled.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(scaled, in_place=True)
    return scaled


def _values(image: Image.Image) -> np.ndarray:
    """Returns a deep image's values. Of 16-bit colour, only the high bytes are filled in."""
    values = np.asarray(image)
    if image.mode in ("RGB", "RGBA"):
        high = values[..., :3].astype(np.int32) << 8
        # Pillow rounds a PPM's values, which carries 4,095 up to 4,096.
        return (high - 1).clip(0) if image.format == "PPM" else high
    if image.mode == "I" and image.format == "TIFF":  # Pillow reads all 32-bit integers as signed.
        sample_format = image.getexif().get(ExifTags.Base.SampleFormat, UNSIGNED)
        return values.view(np.uint32) if np.ravel(sample_format)[0] == UNSIGNED else values
    return values


def _scale(values: np.ndarray, levels: Levels) -> np.ndarray:
    black, white = levels
    fractions = (values.astype(np.float64) - black) / (white - black or 1)
    return np.nan_to_num(256 * fractions).clip(0, 255).astype(np.uint8)
