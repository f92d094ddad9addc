"""Policy Adaptation during Deployment (Hansen et al., 2021).

An inverse model shares the encoder. It needs no reward, so it can go on learning in new scenery.
"""

from dataclasses import replace

import torch

from unswayed.engine.stages import Batch, Loss, Stage
from unswayed.nn.distributions import action_error
from unswayed.nn.heads import mlp
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import PADSettings


class PAD(Objective):
    Settings = PADSettings
    settings: PADSettings

    def __init__(self, parts: Parts, settings: PADSettings) -> None:
        super().__init__(parts, settings)
        self.projection, hidden = self.encoder.projection(), settings.hidden_size
        latents, actions = 2 * self.encoder.latent_size, parts.spec.action_size
        self.inverse_model = mlp(latents, hidden, hidden, actions)

    def stages(self) -> list[Stage]:
        s, moves = self.settings, [self.encoder, self.projection, self.inverse_model]
        views = {"now": self.strong("now"), "next": self.strong("next")}
        return [Stage("pad", self.infer_action, moves, s.learning_rate, views, s.period)]

    def adaptation(self) -> list[Stage]:
        return [replace(self.stages()[0], period=1, batch_size=self.settings.adaptation_views)]

    def infer_action(self, batch: Batch) -> Loss:
        views = batch.views["now"], batch.views["next"]
        now, after = self.encoder.latents(self.projection, views)
        inferred = self.inverse_model(torch.cat([now, after], dim=1))
        return Loss(batch.mean(action_error(inferred, batch.action, self.parts.spec.discrete)))
