"""Reinforcement learning with Augmentation Invariant Representation (Nafi and Hsu, 2023).

Before each of the learner's steps, the encoder takes one of its own, which brings the latents of an
observation and of its augmented copy together. There are no negatives and no projector.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Penalty, Stage
from unswayed.nn.averaging import Momentum
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import RAIRSettings


def cosine_loss(clean: Tensor, augmented: Tensor) -> Tensor:
    """Returns one minus the cosine similarity (line 11 of algorithm 1)."""
    return 1 - F.cosine_similarity(clean, augmented, dim=1)


def l1_loss(clean: Tensor, augmented: Tensor) -> Tensor:
    return (clean - augmented).abs().mean(1)


def spread(latents: Tensor, batch: Batch) -> Tensor:
    """Returns the RMS distance of unit latents from their mean: 0 if collapsed, and at most 1."""
    directions = F.normalize(latents.detach(), dim=1)
    return batch.mean((directions - batch.mean(directions.T)).square().sum(1)).sqrt()


class RAIR(Objective):
    Settings = RAIRSettings
    settings: RAIRSettings
    default_augmentations = ("crop",)

    def __init__(self, parts: Parts, settings: RAIRSettings) -> None:
        super().__init__(parts, settings)
        encoder = nn.Sequential(self.encoder, self.projection)
        self.target = Momentum(encoder, settings.momentum_rate) if settings.momentum else None
        self._views = {"clean": self.weak(), "augmented": self.strong()}

    def stages(self) -> list[Stage]:
        s, moves = self.settings, [self.encoder, self.projection]
        if s.auxiliary:
            return []
        return [
            Stage("rair", self.align, moves, s.learning_rate, self._views, after=self._update_ema)
        ]

    def penalty(self) -> Penalty | None:
        if not self.settings.auxiliary:
            return None
        return Penalty("rair", self.align, self._views, after=self._update_ema)

    def align(self, batch: Batch) -> Loss:
        s = self.settings
        with torch.set_grad_enabled(not s.stop_gradient):
            if self.target:
                clean = self.target(batch.views["clean"])
            elif s.auxiliary:
                clean = self.projection(batch.shared["features"])
            else:
                clean = self.encode(batch.views["clean"])
        distance = cosine_loss if s.distance == "cosine" else l1_loss
        loss = batch.mean(distance(clean, self.encode(batch.views["augmented"])))
        weight = s.auxiliary_weight if s.auxiliary else 1
        return Loss(weight * loss, {"spread": spread(clean, batch)})

    def _update_ema(self) -> None:
        if self.target:
            self.target.follow()
