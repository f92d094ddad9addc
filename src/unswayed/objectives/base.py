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
"""From the encoder's features and the vectors beside them to a policy and a state's value."""


@dataclass(frozen=True)
class Parts:
    """What an agent lends to its method."""

    spec: Spec
    encoder: Encoder
    projection: nn.Module
    """From features to the latent that the reinforcement learning loss trains."""
    augmentations: tuple[str, ...]
    """The kinds that the user chose, or else the method's own."""
    weak: View
    """Shifted for a learner with a replay. Clean for one that needs its rollout's own frames."""
    heads: Heads | None = None
    """Those of an on-policy learner."""


class Objective(nn.Module):
    """Its parameters, buffers and `memory` are checkpointed with the agent."""

    Settings: ClassVar[type[Section]] = Section
    default_augmentations: ClassVar[tuple[str, ...]] = ("shift",)
    grayscale_probability: ClassVar[float] = 1.0
    needs: ClassVar[Literal["critic", "heads"] | None] = None
    """A learner with a Q function and its target, or one with `Parts.heads`."""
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
        """The latent of a view's cameras, (batch, encoder.latent_size)."""
        return self.projection(self.encoder(view))

    def weak(self, moment: Moment = "now") -> View:
        return replace(self.parts.weak, moment=moment)

    def strong(self, moment: Moment = "now", draw: int = 0) -> View:
        """The weak view under one of the run's augmentations. Each `draw` is independent."""
        if self.parts.augmentations == ("shift",):
            # Another shift takes the place of the weak view's, and does not come on top of it.
            return View(moment, shift=True, draw=draw + 1)
        return replace(self.weak(moment), strong=self.parts.augmentations, draw=draw)

    def augmented(self, moment: Moment = "now", draw: int = 0) -> View:
        """The clean observation under one of the run's augmentations."""
        return View(moment, strong=self.parts.augmentations, draw=draw)

    def reading(self) -> Reading:
        """The views that the learner reads."""
        return Reading.of(self.weak())

    def stages(self) -> list[Stage]:
        """What runs before the learner's stages in each update."""
        return []

    def penalty(self) -> Penalty | None:
        """What is added to the learner's own loss."""
        return None

    def adaptation(self) -> list[Stage]:
        """What runs in evaluation after each step, on copies of that step's transition."""
        return []

    def rollout_ended(self, mean_return: float) -> None:
        """Hears the mean of a rollout's GAE returns, before anything is learnt from it."""

    def choose(self, kinds: tuple[str, ...]) -> str | None:
        """The augmentation for the next update. None leaves it to chance."""
        return None

    def logs(self) -> dict[str, float]:
        """Numbers for train.csv that come from no loss."""
        return {}
