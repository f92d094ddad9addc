"""The best policy of a run so far. `Conditions.validation` is where it is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.nn.pretrained import without_frozen
from unswayed.training.snapshot import Snapshot


@dataclass(frozen=True)
class Best:
    frames: int
    mean_return: float
    weights: Mapping[str, Tensor]
    """All but those of a frozen network, which are the same in the latest policy."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", without_frozen(self.weights))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self | None:
        return cls(state["frames"], state["return"], state["weights"]) if state else None

    def state_dict(self) -> dict[str, Any]:
        return {"frames": self.frames, "return": self.mean_return, "weights": dict(self.weights)}


def at_its_best(agent: Snapshot, best: Best | None) -> Snapshot:
    """Returns the agent as it was when `best` was taken."""
    if not best:
        raise UnswayedError("there is no best policy yet, as no evaluation of training chose one")
    weights = {**agent.weights, **best.weights}
    return replace(agent, weights=weights, config=replace(agent.config, frames=best.frames))
