"""The interface of a method, for ours and for yours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from unswayed.engine.stages import Moment, Penalty, Reading, Stage, View
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Observation, Spec
from unswayed.settings.section import Section

Heads = Callable[[Tensor, Observation], tuple[Any, Tensor]]
"""Maps the encoder's features and the observation's vectors to a policy and a state value."""


@dataclass(frozen=True)
class Parts:
    """The networks and choices that an agent gives to its method."""

    spec: Spec
    encoder: Encoder
    projection: nn.Module
    """Maps features to the latent that the reinforcement learning loss trains."""
    augmentations: tuple[str, ...]
    """The augmentations that the user chose, or else the method's defaults."""
    weak: View
    """The weak view: shifted for an off-policy learner, and clean for an on-policy one."""
    heads: Heads | None = None
    """The policy and value heads of an on-policy learner, or else None."""


class Objective(nn.Module):
    """The base class of a method. Its parameters, buffers and `memory` are checkpointed."""

    Settings: ClassVar[type[Section]] = Section
    default_augmentations: ClassVar[tuple[str, ...]] = ("shift",)
    grayscale_probability: ClassVar[float] = 1.0
    needs: ClassVar[Literal["critic", "heads"] | None] = None
    """What the learner must have: a Q function with a target, or `Parts.heads`."""
    capturable: ClassVar[bool] = False
    """Set it in your own class if its losses and `after` steps keep no state outside tensors.

    They may then be compiled, and recorded once and replayed without running their Python.
    """

    def __init__(self, parts: Parts, settings: Any) -> None:
        super().__init__()
        self.parts, self.settings = parts, settings
        self.encoder, self.projection = parts.encoder, parts.projection
        self.memory: dict[str, Any] = {}
        """JSON values that change between updates, and that no loss reads."""

    def encode(self, view: Observation) -> Tensor:
        """Returns the latent of a view's cameras, (batch, encoder.latent_size)."""
        return self.projection(self.encoder(view))

    def weak(self, moment: Moment = "now") -> View:
        """Returns the view that the learner reads by default, at `moment`."""
        return replace(self.parts.weak, moment=moment)

    def strong(self, moment: Moment = "now", draw: int = 0) -> View:
        """Returns the weak view under one of the run's augmentations. Draws are independent."""
        if self.parts.augmentations == ("shift",):
            # Another shift takes the place of the weak view's, and does not come on top of it.
            return View(moment, shift=True, draw=draw + 1)
        return replace(self.weak(moment), strong=self.parts.augmentations, draw=draw)

    def augmented(self, moment: Moment = "now", draw: int = 0) -> View:
        """Returns the clean observation under one of the run's augmentations."""
        return View(moment, strong=self.parts.augmentations, draw=draw)

    def reading(self) -> Reading:
        """Returns the views that the learner reads."""
        return Reading.of(self.weak())

    def stages(self) -> list[Stage]:
        """Returns the stages that run before the learner's in each update."""
        return []

    def penalty(self) -> Penalty | None:
        """Returns a term to add to the learner's own loss, or None."""
        return None

    def adaptation(self) -> list[Stage]:
        """Returns the stages that run after each evaluation step, on copies of its transition."""
        return []

    def rollout_ended(self, mean_return: float) -> None:
        """Is called with the mean GAE return of each rollout, before any update on it.

        A student has no rollouts, so it calls this with the return of each whole episode.
        """

    def choose(self, kinds: tuple[str, ...]) -> str | None:
        """Returns the augmentation for the next update, or None to pick one at random."""
        return None

    def logs(self) -> dict[str, float]:
        """Returns extra columns for train.csv, beside those that the losses log."""
        return {}
