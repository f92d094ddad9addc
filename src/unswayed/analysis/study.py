"""The scores of a set of runs, arranged for comparison."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from unswayed.analysis.curves import Curve, Evaluations, training_curve
from unswayed.analysis.labels import label_runs
from unswayed.analysis.records import Record, read_runs
from unswayed.analysis.selection import Names, Selection
from unswayed.analysis.setups import DISTILLED
from unswayed.errors import UnswayedError


class Score(NamedTuple):
    """One run in one condition."""

    run: Record
    logged: str
    """The condition's name in the run's own files."""

    @property
    def evaluations(self) -> Evaluations:
        return self.run.evaluations[self.logged]

    @property
    def episodes(self) -> int:
        return int(self.evaluations.episodes[-1])

    @property
    def final(self) -> float:
        return float(self.evaluations.returns[-1])

    @property
    def in_training_scenery(self) -> "Score":
        return Score(self.run, next(iter(self.run.evaluations)))


@dataclass
class Block:
    """The scores of runs that trained in one scenery, and were tested in one."""

    trained: str
    tested: str
    cells: dict[tuple[str, str], list[Score]] = field(default_factory=dict)
    """By row and task, in the order of the rows. Each is in the order of its seeds."""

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

    def where(self, wanted: Callable[[list[Score]], bool]) -> "Block":
        """Returns the block with only the cells that are `wanted`."""
        return replace(self, cells={key: cell for key, cell in self.cells.items() if wanted(cell)})

    def of_tasks(self, tasks: Collection[str]) -> "Block":
        return self.where(lambda cell: cell[0].run.setup.task in tasks)

    def finals(self, row: str, task: str) -> np.ndarray:
        return np.array([score.final for score in self.cells[row, task]])

    def examples(self) -> dict[str, Score]:
        """Returns one score for each task, from which to read what all of its runs share."""
        return dict(sorted({task: cell[0] for (_, task), cell in self.cells.items()}.items()))


@dataclass
class Study:
    rows: dict[str, list[Record]]
    blocks: list[Block]
    left_out: dict[str, str]
    """By a run's name, why it does not count."""
    baseline: str
    at: int | None
    """The frame at which every run was read, if not at its end."""
    shows_published: bool

    @classmethod
    def of(cls, folders: Sequence[Path], selection: Selection | None = None) -> Self:
        selection = selection or Selection()
        records, left_out = read_runs(folders, selection.at)
        _refuse_mixed(records)
        names = Names(label_runs(records), selection.rename)
        chosen = [label for name in selection.rows for label in names.rows_called(name)]
        conditions = [names.condition_called(name) for name in selection.conditions]
        tasks = {task for pattern in selection.tasks for task in names.tasks_matching(pattern)}
        rows: dict[str, list[Record]] = defaultdict(list)
        blocks: dict[tuple[str, str], Block] = {}
        for label in dict.fromkeys(chosen or names.rows):
            runs = [run for run in names.rows[label] if run.setup.task in tasks or not tasks]
            for run in sorted(runs, key=lambda run: (run.seed, run.name)):
                counted = _enter(run, str(label), blocks, conditions)
                if run in counted:
                    rows[str(label)].append(run)
                elif counted:
                    left_out[run.name] = f"the same settings and seed as {counted[0].name}"
        if not rows:
            raise UnswayedError("no run fits --rows, --tasks and --conditions together")
        baseline = next(iter(rows))
        if selection.baseline is not None:
            baseline = str(names.rows_called(selection.baseline, "baseline")[0])
            if baseline not in rows:
                raise UnswayedError(f"the baseline {baseline} is not among the rows that are shown")

        def place(block: Block) -> tuple[str, int]:
            return block.trained, conditions.index(block.tested) if conditions else not block.seen

        ordered, left_out = sorted(blocks.values(), key=place), dict(sorted(left_out.items()))
        return cls(dict(rows), ordered, left_out, baseline, selection.at, selection.published)

    @property
    def runs(self) -> list[Record]:
        return sorted((run for runs in self.rows.values() for run in runs), key=lambda r: r.name)

    @property
    def tasks(self) -> list[str]:
        return sorted({task for block in self.blocks for task in block.tasks})

    def cells(self) -> Iterator[tuple[Block, str, str]]:
        """Yields each block, with each row and task that it has scores for."""
        return ((block, *key) for block in self.blocks for key in block.cells)


def aligned(cell: Sequence[Score], values: Callable[[Evaluations], np.ndarray]) -> Curve:
    """Returns frames, and these values of each run's evaluations at them, (runs, frames)."""
    curves = [(score.evaluations.frames, values(score.evaluations)) for score in cell]
    return _interpolated(curves, cell[0].run)


def training_curves(cell: Sequence[Score]) -> Curve | None:
    """Returns the same for the returns of training, or None if a run lacks its train.csv."""
    if cell[0].run.setup.kind == DISTILLED:
        return None  # Its teacher plays in them too, and they are cut short.
    curves = [curve for score in cell if (curve := training_curve(score.run.folder))]
    return _interpolated(curves, cell[0].run) if len(curves) == len(cell) else None


def alike_tasks(parts: Mapping[str, Collection[str]]) -> list[list[str]]:
    """Groups tasks that have most of their `parts` in common, so that no table is half empty."""
    groups: list[tuple[list[str], set[str]]] = []
    for task in sorted(parts, key=lambda task: (-len(parts[task]), task)):
        own = set(parts[task])
        for tasks, shared in groups:
            if 3 * len(own & shared) >= 2 * len(own | shared):
                tasks.append(task)
                break
        else:
            groups.append(([task], own))
    return sorted(sorted(tasks) for tasks, _ in groups)


def _enter(
    run: Record, row: str, blocks: dict[tuple[str, str], Block], conditions: Sequence[str]
) -> list[Record]:
    """Adds a run's scores to the blocks. Returns the run that holds its seed's place in each."""
    holders = []
    for logged, tested in run.setup.labels.items():
        if tested in conditions or not conditions:
            key = run.setup.trained_on, tested
            cell = blocks.setdefault(key, Block(*key)).cells.setdefault((row, run.setup.task), [])
            if not cell or cell[-1].run.seed != run.seed:
                cell.append(Score(run, logged))
            holders.append(cell[-1].run)
    return holders


def _refuse_mixed(records: Sequence[Record]) -> None:
    """Refuses runs of one task and training scenery whose scores cannot be compared."""
    firsts: dict[tuple[str, str], Record] = {}
    for run in records:
        first = firsts.setdefault(run.setup.place, run)
        differences = [
            f"{key} is {theirs} in {first.name} and {ours} in {run.name}"
            for key, ours in run.setup.protocol.items()
            if (theirs := first.setup.protocol[key]) != ours
        ]
        if differences:
            raise UnswayedError(
                f"these runs of {run.setup.task} follow different protocols, so their scores "
                f"cannot be compared: {'; '.join(differences)}. Make a report of each kind."
            )


def _interpolated(curves: Sequence[Curve], run: Record) -> Curve:
    """Gives the curves shared frames, since runs are evaluated a few frames apart."""
    # A run that stopped early keeps its last return while the others go on.
    choose = max if run.setup.settings.stop_early else min
    shared = np.unique(np.minimum(choose((frames for frames, _ in curves), key=len), run.frames))
    return shared, np.array([_at(shared, *curve, run.frames) for curve in curves])


def _at(shared: np.ndarray, frames: np.ndarray, values: np.ndarray, end: int) -> np.ndarray:
    kept = frames.searchsorted(end) + 1  # The first that reaches the end stands for it.
    return np.interp(shared, np.minimum(frames[:kept], end), values[:kept])
