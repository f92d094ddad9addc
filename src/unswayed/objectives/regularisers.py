"""Methods that only say which views the learner reads."""

from dataclasses import replace

from unswayed.engine.stages import Reading, View
from unswayed.objectives.base import Objective, Parts
from unswayed.settings.methods import SVEASettings


class Plain(Objective):
    """The learner by itself, on clean frames."""

    default_augmentations = ()

    def reading(self) -> Reading:
        return Reading.of(View())


class RAD(Objective):
    """Laskin et al., 2020: the plain learner on one augmented view."""

    def reading(self) -> Reading:
        return Reading.of(self.augmented())


class DrQ(Objective):
    """Kostrikov et al., 2020: the target is a mean over two views, and the critic fits two more."""

    needs = "critic"

    def reading(self) -> Reading:
        return Reading(
            now=(self.augmented("now"), self.augmented("now", draw=1)),
            bootstrap=(self.augmented("bootstrap"), self.augmented("bootstrap", draw=1)),
        )


class SVEA(Objective):
    """Hansen et al., 2021: the critic fits one weak target on a weak and on a strong view."""

    Settings = SVEASettings
    needs = "critic"
    default_augmentations = ()

    def __init__(self, parts: Parts, settings: SVEASettings) -> None:
        kinds = parts.augmentations or settings.augmentations
        super().__init__(replace(parts, augmentations=kinds), settings)

    def reading(self) -> Reading:
        return Reading((self.weak(), self.strong()), (self.weak("bootstrap"),), weight=0.5)
