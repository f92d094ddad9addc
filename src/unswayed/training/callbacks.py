"""Code of your own that runs while an agent learns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from unswayed.errors import UnswayedError
from unswayed.runs.logs import Row
from unswayed.training.evaluation import Evaluation

if TYPE_CHECKING:
    from unswayed.agent import Agent
    from unswayed.training.run import Run


class Callback:
    """Override any of the `on_` methods. If one returns False, `learn` saves and returns."""

    agent: "Agent"
    """The agent that is learning. Its `frames`, `history`, `evaluate` and `save` are all of use."""
    _run: "Run"

    def on_training_start(self) -> bool | None:
        """Is called at the start of each `learn`."""
        return None

    def on_step(self) -> bool | None:
        """Is called after each step of the envs, and after each update on a rollout."""
        return None

    def on_log(self, row: Row) -> bool | None:
        """Is given each new row of train.csv."""
        return None

    def on_evaluation(self, results: dict[str, Evaluation]) -> bool | None:
        """Is given each logged evaluation, by the name of its condition."""
        return None

    def on_training_end(self) -> None:
        """Is called when `learn` is about to return, and not when it raises."""

    def record(self, name: str, value: float) -> None:
        """Adds a number to the next row of train.csv, as the column `callback/NAME`."""
        self._run.record(f"callback/{name}", float(value))

    def request_evaluation(self) -> None:
        """Asks for an evaluation, which is run and logged as those of `eval_every` are."""
        self._run.evaluation_wanted = True

    def attach(self, agent: "Agent", run: "Run") -> None:
        self.agent, self._run = agent, run


Callbacks = Callback | Callable[["Agent"], bool | None] | Sequence[Any]


class _OnStep(Callback):
    def __init__(self, function: Callable[["Agent"], bool | None]) -> None:
        self._function = function

    def on_step(self) -> bool | None:
        return self._function(self.agent)


def as_callbacks(given: Callbacks | None) -> list[Callback]:
    """Takes one callback or a list. A plain function is called with the agent at each step."""
    if given is None or isinstance(given, list | tuple):
        return [callback for each in given or () for callback in as_callbacks(each)]
    if isinstance(given, Callback):
        return [given]
    if isinstance(given, type) or not callable(given):
        raise UnswayedError(
            f"callback must be an instance of unswayed.Callback or a function, got {given!r}"
        )
    return [_OnStep(given)]
