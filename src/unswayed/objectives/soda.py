"""Soft Data Augmentation (Hansen and Wang, 2021).

From an overlaid view, the encoder predicts what an EMA of itself makes of a weak one. The learner
never sees an overlay.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Stage
from unswayed.nn.averaging import Momentum
from unswayed.nn.heads import linear
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import SODASettings


def consistency_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Returns the squared distance between the two vectors, each scaled to unit length."""
    return (F.normalize(predicted, dim=1) - F.normalize(target, dim=1)).square().sum(1)


class ProjectionHead(nn.Sequential):
    def __init__(self, inputs: int, size: int) -> None:
        # It only ever sees whole minibatches, so it needs no running statistics.
        norm = nn.BatchNorm1d(size, track_running_stats=False)
        super().__init__(linear(inputs, size), norm, nn.ReLU(), linear(size, size))

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.float())


class SODA(Objective):
    Settings = SODASettings
    settings: SODASettings
    default_augmentations = ("overlay",)

    def __init__(self, parts: Parts, settings: SODASettings) -> None:
        super().__init__(parts, settings)
        size = settings.hidden_size
        self.projector = ProjectionHead(self.encoder.feature_size, size)
        self.predictor = ProjectionHead(size, size)
        self.target = Momentum(nn.Sequential(self.encoder, self.projector), settings.target_rate)

    def stages(self) -> list[Stage]:
        s = self.settings
        stage = Stage(
            "soda",
            self.predict,
            [self.encoder, self.projector, self.predictor],
            s.learning_rate,
            views={"weak": self.weak(), "strong": self.strong(draw=1)},
            period=s.period,
            after=self.target.follow,
            batch_size=s.batch_size,
        )
        return [stage]

    def predict(self, batch: Batch) -> Loss:
        predicted = self.predictor(self.projector(self.encoder(batch.views["strong"])))
        return Loss(batch.mean(consistency_loss(predicted, self.target(batch.views["weak"]))))
