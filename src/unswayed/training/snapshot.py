"""An agent as its checkpoint or its policy file holds it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from unswayed.envs.family import Seen
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.objectives.base import Objective
from unswayed.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from unswayed.runs.header import Config
from unswayed.runs.logs import History
from unswayed.settings.fields import Settings
from unswayed.training.collector import Tally


@dataclass(frozen=True)
class Snapshot:
    """A policy file holds the first six fields. A checkpoint adds the history and the trainer."""

    config: Config
    spec: Spec
    weights: Mapping[str, Tensor]
    adapts: bool
    seen: Sequence[Seen]
    used: Sequence[str]
    """What training had beyond pixels and reward."""
    file: Checkpoint | None = None
    """What it was read from."""
    method: type[Objective] | None = None
    """The class of its method, unless that needs code of the user's that was not named."""

    @classmethod
    def read(cls, path: Path) -> Self:
        config, file = read_checkpoint(path)
        seen = [Seen(**entry) for entry in file["seen"]]
        seen = [_with_fingerprint(each, Tensor.numpy) for each in seen]
        spec = Spec(**file["spec"])
        used = used_in(spec, config.settings, file.get("used", ()))
        return cls(config, spec, file["weights"], file["adapts"], seen, used, file)

    def write(self, path: Path, history: History | None = None, training: Any = None) -> None:
        if broken := [name for name, tensor in self.weights.items() if not tensor.isfinite().all()]:
            raise UnswayedError(f"training diverged: {broken[0]} is not finite")
        state = {
            "spec": asdict(self.spec),
            "weights": dict(self.weights),
            "adapts": self.adapts,
            "used": list(self.used),
            "seen": [vars(_with_fingerprint(each, torch.tensor)) for each in self.seen],
        }
        if training is not None:
            state |= {"history": history, "training": self._without_repeats(training)}
        write_checkpoint(path, self.config, state)

    def history(self) -> History:
        if self.file is None or "history" not in self.file:
            return {"train": [], "eval": []}
        return self.file["history"]

    def tally(self) -> Tally:
        if self.file is None or "training" not in self.file:
            return Tally(frames=self.config.frames)
        return Tally(**self.training()["tally"])

    def training(self) -> Checkpoint:
        """Returns the trainer's state, with nothing read yet."""
        if self.file is None or "training" not in self.file:
            raise UnswayedError(
                "this agent came from a policy file, which has no replay and no optimisers. To "
                "train it further, begin a new run with start_from, or load the run's checkpoint."
            )
        return self.file.part("training")

    def _without_repeats(self, training: dict[str, Any]) -> dict[str, Any]:
        """Leaves out the frozen network that a teacher shares with its student."""
        teacher = training.get("teacher") or {}
        if "weights" not in teacher:
            return training
        own = {n: x for n, x in teacher["weights"].items() if x is not self.weights.get(n)}
        return training | {"teacher": teacher | {"weights": own}}


def used_in(spec: Spec, s: Settings, earlier: Collection[str] = ()) -> tuple[str, ...]:
    """Returns which of state, masks, teacher and demos a run, or `earlier` its teacher, used."""
    own = {
        "state": spec.has_true_state,
        "masks": spec.cutouts,
        "teacher": s.teacher,
        "demos": s.demos,
    }
    return tuple(name for name, used in own.items() if used or name in earlier)


def check_replaceable(file: Path, fault: str | None = None, policies_only: bool = False) -> None:
    """Refuses to replace anything but a file of ours, or a sound file by an unsound state."""
    if not file.exists():
        return
    _, saved = read_checkpoint(file)
    if policies_only and "training" in saved:
        raise UnswayedError(f"{file} is a whole checkpoint. Save the policy to another file.")
    if fault:
        raise UnswayedError(f"{file} is kept, as {fault}. Save to a new file.")


def _with_fingerprint(seen: Seen, convert: Any) -> Seen:
    return (
        seen if seen.fingerprint is None else replace(seen, fingerprint=convert(seen.fingerprint))
    )
