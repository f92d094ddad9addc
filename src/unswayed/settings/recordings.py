"""The settings of learning from recordings: cloning them, or taking them as demonstrations."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from unswayed.settings.learners import CorruptionKind
from unswayed.settings.section import Role, Section


class RecordedSettings(Section):
    data: Annotated[str | None, Role.IDENTITY | Role.TASK] = None
    """A LeRobot data set whose actions a student clones. It takes the place of an env."""
    data_keys: Annotated[tuple[str, ...] | None, Role.TASK] = None
    """With --data: the cameras and readings to use, such as observation.images.wrist. By default
    all but observation.environment_state."""
    held_out: Annotated[float, Role.PROTOCOL] = Field(default=0.15, ge=0, le=0.9)
    """With --data: the share of the episodes that are scored, and never trained on."""
    test_corruption: Annotated[tuple[CorruptionKind, ...], Role.MONITORING] = (
        "dark",
        "glare",
        "tint",
        "shadows",
    )
    """With --data: the changes to score those episodes under, at the audit's severity 2."""


class ImitationSettings(Section):
    """Settings of learning from reward with demonstrations, which --demos names."""

    clone_updates: NonNegativeInt = 1000
    """Updates on the demonstrations alone, before the env takes its first step."""
    actor_weight: NonNegativeFloat = 20.0
    """Weight of the demonstrated actions' error in the actor's loss, where the value has 1."""
    reading_noise: NonNegativeFloat = 1.0
    """Noise on the readings in that error, in their deviations, so that the policy has to look,
    and cannot just go on as its joints are moving."""
    kernel_learning_rate: NonNegativeFloat = 3e-3
    """Learning rate of the convolutions, which Muon trains. With 0, Adam trains them too."""
    encoder_weight: NonNegativeFloat = 1.0
    """Weight of that error in the loss that trains the encoder."""
