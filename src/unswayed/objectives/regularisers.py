"""Methods that only say which views the learner reads."""

from dataclasses import replace

from unswayed.engine.stages import Reading, View
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import SVEASettings


class Plain(Objective):
    """Trains the learner by itself, on clean frames."""

    default_augmentations = ()

    def reading(self) -> Reading:
        return Reading.of(View())


class RAD(Objective):
    """Trains the plain learner on one augmented view (Laskin et al., 2020)."""

    def reading(self) -> Reading:
        return Reading.of(self.augmented())


class DrQ(Objective):
    """Averages the target over two views and fits the critic on two (Kostrikov et al., 2020)."""

    needs = "critic"

    def reading(self) -> Reading:
        return Reading(
            now=(self.augmented("now"), self.augmented("now", draw=1)),
            bootstrap=(self.augmented("bootstrap"), self.augmented("bootstrap", draw=1)),
        )


class SVEA(Objective):
    """Fits the critic on a weak and a strong view to one weak target (Hansen et al., 2021)."""

    Settings = SVEASettings
    needs = "critic"
    default_augmentations = ()

    def __init__(self, parts: Parts, settings: SVEASettings) -> None:
        kinds = parts.augmentations or settings.augmentations
        super().__init__(replace(parts, augmentations=kinds), settings)

    def reading(self) -> Reading:
        return Reading((self.weak(), self.strong()), (self.weak("bootstrap"),), weight=0.5)
