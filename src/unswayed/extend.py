"""All that an objective of your own imports."""

from unswayed.engine.stages import Batch, Loss, Penalty, Reading, Stage, View
from unswayed.nn.averaging import Momentum
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.section import Section

__all__ = [
    "Batch",
    "Loss",
    "Momentum",
    "Objective",
    "Parts",
    "Penalty",
    "Reading",
    "Section",
    "Stage",
    "View",
]
