"""The convolutional encoder that a learner and an objective share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from unswayed.errors import UnswayedError
from unswayed.nn.heads import linear
from unswayed.nn.observations import Observation, Spec
from unswayed.section import Section

WINOGRAD_BATCH = 16
"""Fewer samples than this, as in acting, are quicker by direct convolution."""
SMALL_VIEW = 2**20
"""Views of up to this many numbers cost less to join than to encode one by one."""


class EncoderSettings(Section):
    """The encoder: 3x3 convolutions, then a projection to the latent."""

    channels: PositiveInt = Field(default=32, le=1024)
    """Width of each convolution."""
    strides: tuple[PositiveInt, ...] = Field(default=(2, 1, 1, 1), min_length=1)
    """One stride per convolution."""
    latent_size: PositiveInt = Field(default=50, le=8192)
    """Length of the latent vector."""
    centre: bool = False
    """Subtract each channel's mean over the frame, so that a uniform tint has no effect."""
    centre_radius: PositiveInt | None = Field(default=None, le=2048)
    """Take that mean over the pixels this near instead, which also removes broad shapes."""
    shared_projection: bool = False
    """One projection for actor, critic and objective, in place of one each."""


def suits_winograd(spec: Spec, settings: EncoderSettings) -> bool:
    """Whether the layers are of the kind that it handles, and large enough to gain."""
    first, *others = settings.strides
    large = all(min(size) // first >= 24 for size in spec.cameras.values())
    return large and set(others) == {1} and settings.channels == 32


class Centre(nn.Module):
    """Subtracts each channel's mean, over the frame or over a box around each pixel."""

    rows: Tensor
    columns: Tensor

    def __init__(self, size: list[int], radius: int | None) -> None:
        super().__init__()
        self.local = radius is not None
        if radius is not None:
            # Two small matrix products are much quicker on a CPU than pooling so few channels.
            for name, length in zip(("rows", "columns"), size, strict=True):
                near = torch.ones(length, length).triu(-radius).tril(radius)
                self.register_buffer(name, near / near.sum(1, keepdim=True))

    def forward(self, pixels: Tensor) -> Tensor:
        if not self.local:
            return pixels - pixels.mean((2, 3), keepdim=True)
        return pixels - self.rows @ (pixels.contiguous() @ self.columns.T)


class Convolutions(nn.Module):
    def __init__(
        self, frame_stack: int, size: list[int], settings: EncoderSettings, winograd: bool
    ) -> None:
        super().__init__()
        widths = [3 * frame_stack] + [settings.channels] * len(settings.strides)
        self.layers = nn.ModuleList(
            _delta_orthogonal(inputs, outputs, stride)
            for (inputs, outputs), stride in zip(pairwise(widths), settings.strides, strict=True)
        )
        self.centre = Centre(size, settings.centre_radius) if settings.centre else nn.Identity()
        height, width = size
        for stride in settings.strides:
            height, width = (height - 3) // stride + 1, (width - 3) // stride + 1
        if min(height, width) < 1:
            raise UnswayedError(
                f"frames of {size[0]}x{size[1]} are too small for encoder.strides "
                f"{list(settings.strides)}"
            )
        self.feature_size = settings.channels * height * width
        self.winograd, self.first_stride = winograd, settings.strides[0]

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.centre(pixels)
        if self.winograd and len(pixels) >= WINOGRAD_BATCH:
            from unswayed.nn import winograd  # Warp is slow to import.

            return winograd.convolve(self.layers, self.first_stride, pixels).flatten(1)
        for layer in self.layers:
            pixels = layer(pixels).relu_()
        return pixels.permute(0, 2, 3, 1).flatten(1)  # Free in the channels-last layout.


class Projection(nn.Module):
    """Features to a float32 latent in [-1, 1]."""

    def __init__(self, feature_size: int, latent_size: int) -> None:
        super().__init__()
        self.linear = linear(feature_size, latent_size)
        self.norm = nn.LayerNorm(latent_size)

    def forward(self, features: Tensor) -> Tensor:
        with _precision_of(features):
            projected = self.linear(features)
        return torch.tanh(self.norm(projected.float()))


class Encoder(nn.Module):
    """Cameras in [0, 1] to features. It computes in the precision of its input."""

    def __init__(self, spec: Spec, settings: EncoderSettings, winograd: bool = False) -> None:
        super().__init__()
        self.camera_names = list(spec.cameras)
        stacks = [
            Convolutions(spec.frame_stack, size, settings, winograd)
            for size in spec.cameras.values()
        ]
        self.cameras = nn.ModuleList(stacks)
        self.feature_size = sum(stack.feature_size for stack in stacks)
        self.latent_size = settings.latent_size
        self.shares_projection = settings.shared_projection
        self._projections: list[Projection] = []

    def forward(self, observation: Observation) -> Tensor:
        features = []
        for name, convolutions in zip(self.camera_names, self.cameras, strict=True):
            with _precision_of(observation[name]):
                features.append(convolutions(observation[name]))
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    def latents(self, projection: Projection, views: Sequence[Observation]) -> Tensor:
        """The latents of several views of one batch, (views, batch, latent)."""
        if sum(views[0][name].numel() for name in self.camera_names) > SMALL_VIEW:
            return torch.stack([projection(self(view)) for view in views])
        joined = {name: torch.cat([view[name] for view in views]) for name in self.camera_names}
        return projection(self(joined)).unflatten(0, (len(views), -1))

    def projection(self) -> Projection:
        """A projection for the caller to own: a new one, or the one that all callers share."""
        if not (self.shares_projection and self._projections):
            self._projections.append(Projection(self.feature_size, self.latent_size))
        return self._projections[-1]


def _precision_of(tensor: Tensor) -> AbstractContextManager[object]:
    if tensor.dtype != torch.bfloat16:
        return nullcontext()
    return torch.autocast(tensor.device.type, torch.bfloat16, cache_enabled=False)


def _delta_orthogonal(inputs: int, outputs: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, stride)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.zero_()
        centre = torch.empty(outputs, inputs)
        layer.weight[:, :, 1, 1] = nn.init.orthogonal_(centre, nn.init.calculate_gain("relu"))
    return layer
