"""Converts a camera's own frames to three channels of bytes, by operations that trace to ONNX."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unswayed.datasets.small_frames import windows
from unswayed.envs.parts import Part

DEPTH_FOLDS = (1, 4, 16)
"""How often each of depth's three channels sweeps the bytes, from near to far."""


def to_bytes(frames: Tensor, camera: Part, size: Sequence[int]) -> Tensor:
    """Converts (batch, frames, *camera.shape) to bytes of shape (batch, 3 x frames, *size)."""
    if camera.channels == "last":
        frames = frames.permute(0, 1, 4, 2, 3)
    pixels = frames[:, :, :3] if camera.channels else frames.unsqueeze(2)
    # Whole numbers add up exactly, so any runtime averages them to the same bytes.
    if not camera.is_bytes:
        pixels = _levels(pixels.float(), camera)
    if list(pixels.shape[3:]) != list(size):
        pixels = _averaged(pixels.float(), size).round()
    if camera.kind == "depth":
        pixels = torch.cat([_folded(pixels * (n / DEPTH_FOLDS[-1])) for n in DEPTH_FOLDS], dim=2)
    elif camera.channel_count == 1:
        pixels = torch.cat([pixels] * 3, dim=2)
    return pixels.to(torch.uint8).flatten(1, 2)


def cut_out(frames: Tensor, mask: Tensor, camera: Part, size: Sequence[int]) -> Tensor:
    """Returns one frame's foreground on black, and then how much of each pixel is background.

    The mask is applied before the frame is averaged down, so a new background shows through the
    edges of a thin limb just as a real one would. The result is (batch, 4, *size), in bytes.
    """
    behind = mask[:, None].to(frames.device, torch.uint8)
    planes = torch.cat([to_bytes(frames, camera, mask.shape[1:]) * (1 - behind), 255 * behind], 1)
    return _averaged(planes.float(), size).round().to(torch.uint8)


def _levels(values: Tensor, camera: Part) -> Tensor:
    top = 255 * (DEPTH_FOLDS[-1] if camera.kind == "depth" else 1)
    levels = (values - camera.low) * (top / (camera.high - camera.low))
    # A depth sensor gives NaN where nothing is in reach.
    return torch.where(levels.isnan(), float(top), levels).clamp(0, top).round()


def _folded(levels: Tensor) -> Tensor:
    """Applies a triangle wave from 0 to 255 and back, so that close levels stay close."""
    return (255 - (levels - 510 * (levels / 510).floor() - 255).abs()).round()


def _averaged(pixels: Tensor, size: Sequence[int]) -> Tensor:
    """Resizes by adaptive average pooling, which ONNX has only for sizes that divide."""
    rows, columns = (
        torch.from_numpy(windows(int(old), new)).to(pixels.device)
        for old, new in zip(pixels.shape[-2:], size, strict=True)
    )
    return rows @ pixels @ columns.T / rows.sum(1, keepdim=True) / columns.sum(1)
