"""The convolutional encoder that a learner and an objective share."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.errors import UnswayedError, unknown
from unswayed.nn import impala
from unswayed.nn.heads import linear
from unswayed.nn.observations import Observation, Spec
from unswayed.nn.pretrained import Adapted, Backbone, Frozen
from unswayed.nn.winograd import run_winograd
from unswayed.own_code import PRETRAINED, find_class, is_own
from unswayed.settings.learners import EncoderSettings

SMALL_VIEW = 2**20
"""Views of up to this many numbers cost less to join than to encode one by one."""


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
            # With channels last, a whole row of means is subtracted much faster than one pixel's.
            row = torch.empty_like(pixels[:, :, :1])
            return pixels - row.copy_(pixels.mean((2, 3), keepdim=True))
        planes = pixels.contiguous()
        return planes - self.rows @ (planes @ self.columns.T)


class Convolutions(nn.Module):
    """The conv encoder's trunk: unpadded 3x3 convolutions, each followed by a ReLU."""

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
        self.winograd = winograd

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.centre(pixels)
        if self.winograd:
            return run_winograd("conv", self.layers, pixels, self._direct)
        return self._direct(pixels)

    def _direct(self, pixels: Tensor) -> Tensor:
        for layer in self.layers:
            pixels = layer(pixels).relu_()
        return pixels.permute(0, 2, 3, 1).flatten(1)  # Free in the channels-last layout.


class OwnTrunk(nn.Module):
    """A user's network. It stays in evaluation mode, so a sample's features depend on it alone."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        kind = find_class(name, nn.Module)
        try:
            self.network = kind(*shape).eval()
            with torch.no_grad():
                self.feature_size = self(torch.zeros(2, *shape)).shape[1]
        except Exception as error:
            raise UnswayedError(
                f"encoder {name} must be built from (channels, height, width) = {shape}, and turn "
                f"a batch of such stacks into a tensor. It raised {error!r}"
            ) from error

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels).flatten(1)


class Centred(nn.Sequential):
    """Centres the pixels for a trunk that does not do so itself."""

    def __init__(self, centre: Centre, trunk: impala.Impala | OwnTrunk) -> None:
        super().__init__(centre, trunk)
        self.feature_size = trunk.feature_size


class Projection(nn.Module):
    """Maps features to a float32 latent: normalised into [-1, 1], or rectified as in IMPALA."""

    def __init__(self, feature_size: int, latent_size: int, rectified: bool) -> None:
        super().__init__()
        self.linear = linear(feature_size, latent_size, math.sqrt(2) if rectified else 1)
        self.norm = None if rectified else nn.LayerNorm(latent_size)

    def forward(self, features: Tensor) -> Tensor:
        projected = self._project(features).float()
        return self.norm(projected).tanh() if self.norm else projected.relu()

    def _project(self, features: Tensor) -> Tensor:
        weight, bias = self.linear.weight, self.linear.bias
        if features.is_cuda and features.dtype == torch.bfloat16:
            # Tensor cores are quick only on rows of whole 16-number tiles.
            padded = F.pad(weight.to(features.dtype), (0, 0, 0, -len(weight) % 16))
            return F.linear(features, padded)[:, : len(weight)] + bias
        with _precision_of(features):
            return self.linear(features)


class Encoder(nn.Module):
    """Maps cameras in [0, 1] to features. It computes in the precision of its input."""

    def __init__(self, spec: Spec, settings: EncoderSettings, winograd: bool = False) -> None:
        super().__init__()
        self.camera_names = list(spec.cameras)
        backbone = _backbone(spec, settings)
        self.frozen = backbone if isinstance(backbone, Frozen) else None
        stacks = [
            Adapted(backbone, name, settings.channels)
            if backbone
            else _trunk(spec, size, settings, winograd)
            for name, size in spec.cameras.items()
        ]
        self.cameras = nn.ModuleList(stacks)
        if settings.average_pool and is_own(settings.kind):
            raise UnswayedError("encoder.average_pool is for our encoders. Pool in your class.")
        self._pooled = settings.channels if settings.average_pool else None
        self.feature_size = sum(self._pooled or stack.feature_size for stack in stacks)
        self.latent_size = settings.latent_size if stacks else 0
        self.shares_projection = settings.shared_projection
        self._rectified = settings.kind == "impala"
        self._projections: list[Projection] = []

    def forward(self, observation: Observation) -> Tensor:
        if not self.camera_names:
            return next(iter(observation.values()))[:, :0]
        features = []
        for name, convolutions in zip(self.camera_names, self.cameras, strict=True):
            with _precision_of(observation[name]):
                flat = convolutions(observation[name])
            features.append(flat.unflatten(1, (-1, self._pooled)).mean(1) if self._pooled else flat)
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    def remember(self, view: Observation) -> None:
        """Runs a frozen network on a view now, so that no loss that reads the view has to."""
        for name in self.camera_names:
            if self.frozen and name in view:
                with _precision_of(view[name]):
                    self.frozen.remember(view[name])

    def latents(self, projection: nn.Module, views: Sequence[Observation]) -> Tensor:
        """Returns the latents of several views of one batch, (views, batch, latent)."""
        if self.frozen or sum(views[0][name].numel() for name in self.camera_names) > SMALL_VIEW:
            return torch.stack([projection(self(view)) for view in views])
        joined = {name: torch.cat([view[name] for view in views]) for name in self.camera_names}
        return projection(self(joined)).unflatten(0, (len(views), -1))

    def projection(self) -> nn.Module:
        """Returns a new projection or, with `shared_projection`, the one that all callers share."""
        if not self.camera_names:
            return nn.Identity()
        if not (self.shares_projection and self._projections):
            self._projections.append(
                Projection(self.feature_size, self.latent_size, self._rectified)
            )
        return self._projections[-1]


def _backbone(spec: Spec, settings: EncoderSettings) -> Backbone | None:
    if not (spec.cameras and settings.kind.startswith(PRETRAINED)):
        return None
    return (Frozen if settings.frozen else Backbone)(spec, settings)


def _trunk(
    spec: Spec, size: list[int], settings: EncoderSettings, winograd: bool
) -> Convolutions | impala.Impala | OwnTrunk | Centred:
    """Builds the network that maps one camera's pixels to flat features."""
    if settings.kind == "conv":
        return Convolutions(spec.frame_stack, size, settings, winograd)
    if settings.kind != "impala" and not is_own(settings.kind):
        raise unknown(
            "encoder.kind", settings.kind, ("conv", "impala", "timm:NAME", "module:Class")
        )
    trunk = (
        impala.Impala(3 * spec.frame_stack, size, settings.channels, winograd)
        if settings.kind == "impala"
        else OwnTrunk(settings.kind, (3 * spec.frame_stack, *size))
    )
    return Centred(Centre(size, settings.centre_radius), trunk) if settings.centre else trunk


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
