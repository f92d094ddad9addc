"""What learners and objectives hand to the engine, and what they get back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torch import Tensor, nn

from unswayed.nn.observations import Observation

Moment = Literal["now", "next", "bootstrap"]
"""A transition's observation, the true one after it, and the one at the end of its n steps."""


class Transitions(NamedTuple):
    """A minibatch as a buffer gives it, with cameras in bytes."""

    observations: dict[Moment, Observation]
    action: Tensor
    reward: Tensor
    """The discounted sum over the steps up to the bootstrap observation."""
    discount: Tensor
    """The weight of that observation's value: zero after a termination."""
    valid: Tensor
    """One for a real transition, zero for a filler."""


@dataclass(frozen=True)
class View:
    """An observation, augmented. Equal views are made once per update and shared."""

    moment: Moment = "now"
    shift: bool = False
    strong: tuple[str, ...] = ()
    """Strong augmentations. Each update picks one, for all the views that list the same ones."""


class Batch(NamedTuple):
    """A minibatch as a loss gets it, with cameras in [0, 1]."""

    views: dict[str, Observation]
    shared: dict[str, Tensor]
    """What earlier stages of this update passed on, detached."""
    action: Tensor
    reward: Tensor
    discount: Tensor
    valid: Tensor

    def mean(self, per_sample: Tensor) -> Tensor:
        """The mean over valid samples."""
        return (per_sample * self.valid).sum() / self.valid.sum().clamp(min=1)


class Loss(NamedTuple):
    value: Tensor
    logs: Mapping[str, Tensor] = {}
    shared: Mapping[str, Tensor] = {}


@dataclass(frozen=True)
class Stage:
    """One loss and one Adam step.

    A loss is compiled and captured. It must not read a tensor back to the host, branch on one,
    change shapes, or draw randomness from anywhere but torch.
    """

    name: str
    loss: Callable[[Batch], Loss]
    moves: Sequence[nn.Module | nn.Parameter]
    learning_rate: float
    views: Mapping[str, View] = field(default_factory=dict)
    period: int = 1
    after: Callable[[], object] | None = None
    """Runs without gradients after the step, as for a momentum target."""
    after_period: int = 1

    def parameters(self) -> list[nn.Parameter]:
        groups = (m.parameters() if isinstance(m, nn.Module) else [m] for m in self.moves)
        return list(dict.fromkeys(parameter for group in groups for parameter in group))
