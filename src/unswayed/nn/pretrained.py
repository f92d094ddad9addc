"""The pretrained encoder: one network for every frame, and a trained layer for each camera."""

from collections.abc import Mapping
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.nn.folding import fold_batch_norms
from unswayed.nn.heads import linear
from unswayed.nn.observations import Spec
from unswayed.nn.timm_models import Model, refusal
from unswayed.own_code import PRETRAINED
from unswayed.settings.learners import EncoderSettings

FROZEN = "encoder.frozen."
"""How the names of a frozen network's tensors begin, among an agent's weights."""


class Backbone(nn.Module):
    """A pretrained network that is fine-tuned. Its weights are random until loaded or downloaded.

    It stays in evaluation mode, so a frame's features depend on that frame alone.
    """

    scaling: Tensor

    def __init__(self, spec: Spec, settings: EncoderSettings) -> None:
        super().__init__()
        sizes = list(spec.cameras.values())
        self.model = Model.for_cameras(settings.kind.removeprefix(PRETRAINED), sizes)
        self.learning_rate = settings.learning_rate
        self._example_shape = (1, 3, *(self.model.size or sizes[0]))
        self.register_buffer("scaling", self.model.scaling())
        try:
            self.network = self._prepared(self.model.build())
            with torch.no_grad():
                self.map_shapes = {
                    camera: self(torch.zeros(1, 3 * spec.frame_stack, *size)).shape[1:]
                    for camera, size in spec.cameras.items()
                }
        except (AssertionError, RuntimeError, ValueError) as error:
            raise refusal(self.model.name, error) from error

    def forward(self, stacks: Tensor) -> Tensor:
        """Returns the features of all frames at each place, (batch, places, frames * channels)."""
        frames = stacks.unflatten(1, (-1, 3))
        maps = self._maps(frames.flatten(0, 1)).unflatten(0, (-1, frames.shape[1]))
        return maps.transpose(1, 2).flatten(2)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def take(self, published: dict[str, Tensor]) -> None:
        """Takes the weights as they were downloaded."""
        self.network.load_state_dict(self._prepared(self.model.build(published)).state_dict())

    def _prepared(self, network: nn.Module) -> nn.Module:
        return network

    def _maps(self, frames: Tensor) -> Tensor:
        """Returns (frames, places, channels)."""
        if self.model.size not in (None, frames.shape[2:]):
            frames = F.interpolate(frames, self.model.size, mode="bilinear")
        mean, deviation = self.scaling[:, :, None, None]
        (maps,) = self.network((frames - mean) / deviation)
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return (maps if channels_last else maps.permute(0, 2, 3, 1)).flatten(1, 2)


class Frozen(Backbone):
    """A backbone that never changes, so every copy of an encoder shares it.

    Its weights are buffers, which no gradient, optimiser or moving average reaches.
    """

    def forward(self, stacks: Tensor) -> Tensor:
        known = getattr(stacks, "frozen_features", None)
        return super().forward(stacks) if known is None else known

    def remember(self, stacks: Tensor) -> None:
        """Encodes stacks that will not change, once for all the networks that read them.

        The features go with the tensor and not with its view, so whatever a method makes from
        these pixels is encoded anew.
        """
        stacks.frozen_features = self(stacks)  # type: ignore[attr-defined]

    def equals(self, other: "Frozen") -> bool:
        pairs = zip(self.buffers(), other.buffers(), strict=True)
        return self.model == other.model and all(torch.equal(*pair) for pair in pairs)

    def share(self, other: "Frozen") -> None:
        """Drops its own tensors for those of another."""
        self.network, self.scaling = other.network, other.scaling

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _prepared(self, network: nn.Module) -> nn.Module:
        fold_batch_norms(network, torch.zeros(self._example_shape))
        for layer in network.modules():
            for name, parameter in list(layer.named_parameters(recurse=False)):
                delattr(layer, name)
                layer.register_buffer(name, parameter.detach())
        return network


class Adapted(nn.Module):
    """One camera's trunk: the backbone, and a layer that mixes its frames' features at each place.

    That layer keeps the projections small, and is what a method trains if the backbone is frozen.
    """

    def __init__(self, backbone: Backbone, camera: str, channels: int) -> None:
        super().__init__()
        places, features = backbone.map_shapes[camera]
        self.backbone, self.feature_size = backbone, places * channels
        self.adapter = nn.Sequential(linear(features, channels), nn.LayerNorm(channels), nn.ReLU())

    def forward(self, pixels: Tensor) -> Tensor:
        return self.adapter(self.backbone(pixels)).flatten(1)


def backbones_in(*modules: nn.Module | nn.Parameter) -> list[Backbone]:
    """Returns each backbone once."""
    layers = nn.ModuleList(each for each in modules if isinstance(each, nn.Module)).modules()
    return [layer for layer in layers if isinstance(layer, Backbone)]


def download_into(module: nn.Module) -> None:
    """Gives the published weights to a module's backbone, and to the copies of that."""
    if backbones := backbones_in(module):
        published = backbones[0].model.download()
        for backbone in backbones:
            backbone.take(dict(published))  # timm takes entries out of it.


def without_frozen(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if not name.startswith(FROZEN)}
