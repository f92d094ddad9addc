"""The scores of a set of runs, arranged for comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from unswayed.analysis.curves import Curve, training_curve
from unswayed.analysis.labels import label_runs
from unswayed.analysis.records import Record, read_runs
from unswayed.analysis.setups import DISTILLED
from unswayed.errors import UnswayedError

ADAPTED_MARK = " (adapted)"


class Score(NamedTuple):
    """One run in one condition."""

    run: Record
    logged: str
    """The condition's name in the run's own files."""

    @property
    def curve(self) -> Curve:
        return self.run.curves[self.logged]

    @property
    def final(self) -> float:
        return float(self.curve[1][-1])


@dataclass
class Block:
    """The scores of runs that trained in one scenery, and were tested in one."""

    trained: str
    tested: str
    cells: dict[tuple[str, str], dict[int, Score]] = field(default_factory=dict)
    """By row and task, then by seed."""

    @property
    def seen(self) -> bool:
        return self.trained == self.tested

    @property
    def title(self) -> str:
        if self.seen:
            return f"Trained and tested on {self.trained}"
        return f"Trained on {self.trained}, tested on {self.tested}"

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.cells))

    @property
    def tasks(self) -> list[str]:
        return sorted({task for _, task in self.cells})

    def finals(self, row: str, task: str) -> np.ndarray:
        """Returns the final returns of a cell's runs, in the order of their seeds."""
        return np.array([score.final for _, score in sorted(self.cells[row, task].items())])

    def curves(self, row: str, task: str) -> Curve:
        """Returns frames, and the evaluation returns at them, (seeds, frames)."""
        scores = [score for _, score in sorted(self.cells[row, task].items())]
        return _aligned([score.curve for score in scores], scores[0].run)

    def training_curves(self, row: str, task: str) -> Curve | None:
        """Returns the same for the episodes of training, or None if a run lacks its train.csv."""
        runs = [score.run for _, score in sorted(self.cells[row, task].items())]
        if runs[0].setup.kind == DISTILLED:
            return None  # Its teacher plays in them too, and they are cut short.
        curves = [curve for run in runs if (curve := training_curve(run.folder))]
        return _aligned(curves, runs[0]) if len(curves) == len(runs) else None

    def seen_before(self, row: str, task: str) -> bool:
        """Whether any of a cell's runs started from one that had trained on the test condition."""
        return any(own.logged in own.run.seen_before for own in self.cells[row, task].values())

    def teacher_returns(self, row: str, task: str) -> np.ndarray:
        """Returns the return of each teacher of a cell's runs, where a run has recorded one."""
        runs = (score.run for score in self.cells.get((row, task), {}).values())
        return np.array([run.teacher_return for run in runs if run.teacher_return is not None])

    def budgets(self) -> dict[str, dict[str, int]]:
        """Returns the frames of each kind of run, by task. Plain runs come first."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for (_, task), cell in self.cells.items():
            setup = next(iter(cell.values())).run.setup
            found[setup.kind][task] = setup.settings.frames
        return dict(sorted(found.items()))

    def examples(self) -> dict[str, Score]:
        """Returns one score for each task, from which to read what all of its runs share."""
        found = {task: next(iter(cell.values())) for (_, task), cell in self.cells.items()}
        return dict(sorted(found.items()))


@dataclass
class Study:
    rows: dict[str, list[Record]]
    blocks: list[Block]
    left_out: dict[str, str]
    """By a run's name, why it does not count."""

    @classmethod
    def of(cls, folders: Sequence[Path]) -> Self:
        records, left_out = read_runs(folders)
        _refuse_mixed(records)
        rows: dict[str, list[Record]] = defaultdict(list)
        blocks: dict[tuple[str, str], Block] = {}
        for label, runs in label_runs(records).items():
            for run in runs:
                row = label + ADAPTED_MARK if run.adapted else label
                trained, task, seed = run.setup.trained_on, run.setup.task, run.seed
                counted = []
                for logged in run.curves:
                    key = trained, run.setup.labels[logged]
                    cell = blocks.setdefault(key, Block(*key)).cells.setdefault((row, task), {})
                    counted.append(cell.setdefault(seed, Score(run, logged)).run)
                if run in counted:
                    rows[row].append(run)
                else:
                    left_out[run.name] = f"the same settings and seed as {counted[0].name}"
        ordered = sorted(blocks.values(), key=lambda b: (b.trained, not b.seen, b.tested))
        return cls(dict(rows), ordered, dict(sorted(left_out.items())))

    @property
    def runs(self) -> list[Record]:
        return sorted({run for runs in self.rows.values() for run in runs}, key=lambda r: r.name)

    @property
    def tasks(self) -> list[str]:
        return sorted({task for block in self.blocks for task in block.tasks})

    def cells(self) -> Iterator[tuple[Block, str, str]]:
        """Yields each block, with each row and task that it has scores for."""
        return ((block, *key) for block in self.blocks for key in sorted(block.cells))

    def gaps(self, block: Block, row: str, task: str) -> np.ndarray:
        """Returns each run's return in the scenery of training less that in this block's."""
        seen = next(b for b in self.blocks if b.seen and b.trained == block.trained).cells[
            row, task
        ]
        return np.array([seen[s].final - own.final for s, own in block.cells[row, task].items()])


def _refuse_mixed(records: Sequence[Record]) -> None:
    """Refuses runs of one task and training scenery whose scores cannot be compared.

    Frames mean something else to a student and to a teacher, so each kind has its own budget.
    """
    firsts: dict[tuple[str, ...], Record] = {}
    for run in records:
        setup, differences = run.setup, []
        for key, ours in setup.protocol.items():
            kind = setup.kind if key == "frames" else ""
            first = firsts.setdefault((key, setup.task, setup.trained_on, kind), run)
            if (theirs := first.setup.protocol[key]) != ours:
                differences.append(f"{key} is {theirs} in {first.name} and {ours} in {run.name}")
        if differences:
            raise UnswayedError(
                f"these runs of {run.setup.task} follow different protocols, so their scores "
                f"cannot be compared: {'; '.join(differences)}. Make a report of each kind."
            )


def _aligned(curves: Sequence[Curve], run: Record) -> Curve:
    """Interpolates the curves at shared frames, since runs are evaluated a few frames apart."""
    budget = run.setup.settings.frames
    curves = [(np.minimum(frames, budget), returns) for frames, returns in curves]
    # A run that stopped early keeps its last return while the others go on.
    choose = max if run.setup.settings.stop_early else min
    frames = np.unique(choose((frames for frames, _ in curves), key=len))
    return frames, np.array([np.interp(frames, *curve) for curve in curves])
