"""Contrastive Unsupervised Representations for RL (Srinivas, Laskin and Abbeel, 2020).

Each view's latent must pick out another view of the same observation, among those of the batch.
"""

import torch
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Stage
from unswayed.nn.averaging import Momentum
from unswayed.nn.observations import Observation
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import CURLSettings


def contrastive_loss(queries: Tensor, form: Tensor, keys: Tensor, valid: Tensor) -> Tensor:
    """Returns the InfoNCE loss of the bilinear logits. Fillers are not used as negatives."""
    logits = (queries @ form @ keys.T).masked_fill(valid == 0, -1e9)
    return -logits.log_softmax(1).diagonal()


class ContrastiveHead(nn.Module):
    """Holds the bilinear form and the EMA key encoder, and computes the contrastive loss."""

    def __init__(self, encoder: nn.Module, latent_size: int, settings: CURLSettings) -> None:
        super().__init__()
        self.keys = Momentum(encoder, settings.key_rate)
        self.form = nn.Parameter(torch.rand(latent_size, latent_size))

    def forward(self, queries: Tensor, key_view: Observation, batch: Batch) -> Tensor:
        return batch.mean(contrastive_loss(queries, self.form, self.keys(key_view), batch.valid))


class CURL(Objective):
    Settings = CURLSettings
    settings: CURLSettings

    def __init__(self, parts: Parts, settings: CURLSettings) -> None:
        super().__init__(parts, settings)
        encoder = nn.Sequential(self.encoder, self.projection)
        self.contrast = ContrastiveHead(encoder, self.encoder.latent_size, settings)

    def stages(self) -> list[Stage]:
        s = self.settings
        stage = Stage(
            "curl",
            self.match,
            [self.encoder, self.projection, self.contrast],
            s.learning_rate,
            views={"query": self.strong(), "key": self.strong(draw=1)},
            after=self.contrast.keys.follow,
            after_period=s.key_period,
        )
        return [stage]

    def match(self, batch: Batch) -> Loss:
        return Loss(self.contrast(self.encode(batch.views["query"]), batch.views["key"], batch))
