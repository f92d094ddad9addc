"""The types that learners and objectives exchange with the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from torch import Tensor, nn

from unswayed.nn.observations import Observation

Moment = Literal["now", "next", "bootstrap"] | int
"""Names one observation of a transition.

`now` is the one that was acted on, `next` the true one after it, and `bootstrap` the one at the end
of its n steps. A number is the observation that many steps on, or the last one that the episode has
so far.
"""


class Transitions(NamedTuple):
    """A minibatch as a buffer gives it, with cameras in bytes."""

    observations: dict[Moment, Observation]
    action: Tensor
    """The action in [-1, 1], or a one-hot vector if actions are discrete."""
    reward: Tensor
    """The discounted sum of rewards up to the bootstrap observation."""
    discount: Tensor
    """The factor on the bootstrap observation's value, which is zero after a termination."""
    valid: Tensor
    """One for a real transition, zero for a filler."""
    recorded: Mapping[str, Tensor] = {}
    """Extra tensors by name.

    A rollout gives `sample`, `log_prob` and `value` from the time of acting, and `advantage` and
    `return`. A student's replay gives the teacher's action as `label`.

    If a view has a numbered moment, there are also the `actions` up to the furthest one,
    (steps, batch, action), and whether each was `taken` within the episode, (steps, batch).
    """


@dataclass(frozen=True)
class View:
    """Describes an augmented observation. Equal views are made once per update and shared."""

    moment: Moment = "now"
    shift: bool = False
    strong: tuple[str, ...] = ()
    """Augmentations to follow the shift. Each update picks one for all views with this list."""
    draw: int = 0
    """Views of a moment share their shift, unless this number differs."""


@dataclass(frozen=True)
class Reading:
    """The views that a learner's loss reads. A policy learns from the first of `now`."""

    now: tuple[View, ...]
    bootstrap: tuple[View, ...]
    """The views of the bootstrap observation, over which a critic's target is averaged."""
    weight: float = 1.0
    """The weight of the critic's loss on each view in `now`."""

    @classmethod
    def of(cls, view: View) -> "Reading":
        """Returns the reading of one view, with the bootstrap observation augmented alike."""
        return cls((view,), (replace(view, moment="bootstrap"),))


class Batch(NamedTuple):
    """A minibatch as a loss gets it, with cameras in [0, 1]."""

    views: dict[str, Observation]
    shared: dict[str, Tensor]
    """The detached tensors that earlier stages of this update passed on."""
    action: Tensor
    reward: Tensor
    discount: Tensor
    valid: Tensor
    recorded: Mapping[str, Tensor] = {}

    def mean(self, per_sample: Tensor) -> Tensor:
        """Returns the mean over valid samples, which lie along the last axis."""
        return (per_sample * self.valid).sum(-1) / self.valid.sum().clamp(min=1)


class Loss(NamedTuple):
    """The scalar to minimise, numbers to log, and tensors to pass on to later stages."""

    value: Tensor
    logs: Mapping[str, Tensor] = {}
    shared: Mapping[str, Tensor] = {}


@dataclass(frozen=True)
class Penalty:
    """A term that is added to the loss with which a learner trains its encoder.

    `batch.shared["features"]` holds the encoder's output for the learner's first view, with its
    gradient, and `batch.views["now"]` that view.
    """

    name: str
    loss: Callable[[Batch], Loss]
    views: Mapping[str, View] = field(default_factory=dict)
    moves: Sequence[nn.Module | nn.Parameter] = ()
    after: Callable[[], object] | None = None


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
    """Runs without gradients after the step, for example to update an EMA target."""
    after_period: int = 1
    batch_size: int | None = None
    """If set, the stage gets a separate minibatch of this size."""
    cameras: bool = True
    """If False, it gets a separate minibatch of readings alone, which is much quicker to draw."""
    max_gradient_norm: float | None = None
    adam_epsilon: float = 1e-8
    weight_decay: float = 0.0
    """As in AdamW."""
    kernel_learning_rate: float = 0.0
    """If set, the kernels of convolutions are moved at this rate by Muon, in place of Adam."""

    def parameters(self) -> list[nn.Parameter]:
        """Returns the trainable parameters in `moves`, each once."""
        groups = (m.parameters() if isinstance(m, nn.Module) else [m] for m in self.moves)
        return list(dict.fromkeys(p for group in groups for p in group if p.requires_grad))

    def plus(self, penalty: Penalty) -> "Stage":
        """Returns this stage with the penalty added to its loss."""

        def loss(batch: Batch) -> Loss:
            own = self.loss(batch)
            added = penalty.loss(batch._replace(shared={**batch.shared, **own.shared}))
            logs = {"loss": added.value, **added.logs}
            named = {f"{penalty.name}/{name}": value for name, value in logs.items()}
            return Loss(own.value + added.value, {**own.logs, **named}, own.shared)

        def after() -> None:
            for step in (self.after, penalty.after):
                if step:
                    step()

        views, moves = {**penalty.views, **self.views}, [*self.moves, *penalty.moves]
        return replace(self, loss=loss, views=views, moves=moves, after=after)
