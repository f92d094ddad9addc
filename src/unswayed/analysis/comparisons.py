"""Groups the scores that one table can hold across all their conditions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from unswayed.analysis.measures import Measure
from unswayed.analysis.published import known_range
from unswayed.analysis.study import Block, Score, Study, alike_tasks


@dataclass(frozen=True)
class Comparison:
    """Tasks that were trained in one scenery, and tested in much the same conditions."""

    measure: Measure
    blocks: list[Block]
    """One for each condition."""
    rows: dict[str, list[str]]
    """By task, the rows that have it."""

    @property
    def trained(self) -> str:
        return self.blocks[0].trained

    @property
    def title(self) -> str:
        first, *others = self.rows
        tasks = f"{len(self.rows)} tasks" if len(others) > 1 else " and ".join([first, *others])
        return f"{tasks}, trained on {self.trained}"

    @property
    def labels(self) -> list[str]:
        """The rows of all its tasks."""
        return list(dict.fromkeys(row for rows in self.rows.values() for row in rows))

    @property
    def headings(self) -> list[str]:
        return [block.tested + " (seen)" * block.seen for block in self.blocks]

    @property
    def all_cells(self) -> list[list[Score]]:
        return [cell for block in self.blocks for cell in block.cells.values()]

    @property
    def has_one_scale(self) -> bool:
        """Whether a number means the same on each of its tasks."""
        scales = {known_range(cell[0].run.setup.settings.env) for cell in self.all_cells}
        return self.measure.is_rate or (len(scales) == 1 and None not in scales)

    def cells(self, row: str, task: str) -> list[list[Score]]:
        """Returns a row's scores in each condition. They are empty where it was not tested."""
        return [block.cells.get((row, task), []) for block in self.blocks]

    def of_task(self, task: str) -> "Comparison":
        blocks = [own for block in self.blocks if (own := block.of_tasks([task])).cells]
        return Comparison(self.measure, blocks, {task: self.rows[task]})

    def file_name(self) -> str:
        return file_name(self.measure.name, next(iter(self.rows)), "on", self.trained)


def comparisons(study: Study, measure: Measure) -> Iterator[Comparison]:
    by_training: dict[str, list[Block]] = defaultdict(list)
    for block in measure.blocks(study):
        by_training[block.trained].append(block)
    for blocks in by_training.values():
        tested, held = defaultdict(list), {key for block in blocks for key in block.cells}
        for block in blocks:
            for task in block.tasks:
                tested[task].append(block.tested)
        for tasks in alike_tasks(tested):
            own = [part for block in blocks if (part := block.of_tasks(tasks)).cells]
            rows = {task: [row for row in study.rows if (row, task) in held] for task in tasks}
            yield Comparison(measure, own, rows)


def file_name(*parts: str) -> str:
    name = "-".join(part[:60] for part in parts)
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
