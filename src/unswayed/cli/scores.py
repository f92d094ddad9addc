"""What `train` and `distill` print once a run is finished."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unswayed.intervals import SuccessRate
from unswayed.runs.folder import RunFolder
from unswayed.runs.scores import Score, latest_scores

if TYPE_CHECKING:
    from unswayed.agent import Agent
    from unswayed.runs.logs import Row

BASELINES = {"repeating the last action": "repeat_error", "one constant action": "constant_error"}


def print_scores(agent: "Agent", folder: RunFolder) -> None:
    rows, status, remarks = agent.history["eval"], folder.status(), agent.remarks
    scores = latest_scores(rows)
    if recorded := [row for row in rows if "repeat_error" in row]:
        errors = {n: scores.pop(n) for n in dict.fromkeys(row["condition"] for row in recorded)}
        _print_errors(errors, remarks, recorded)
    table = Table("condition", "", "return", "deviation", "episodes", box=box.SIMPLE_HEAD)
    if status.teacher_success or any(score.success for score in scores.values()):
        table.add_column("success (95% CI)")
    for column in table.columns[2:]:
        column.justify = "right"
    for name, score in scores.items():
        figures = f"{score.mean_return:.1f}", f"{score.deviation:.1f}", str(len(score.returns))
        table.add_row(Text(name), remarks[name], *figures, *_cell(score.success))
    if (taught := status.teacher_return) is not None:
        table.add_row("its teacher", "", f"{taught:.1f}", "", "", *_cell(status.teacher_success))
    if table.rows:
        Console().print(table)
    if table.rows and (used := [name for name in status.used if name in ("state", "masks")]):
        print(f"Training used {' and '.join(used)}, which the papers' methods do not.")


def _cell(success: SuccessRate | None) -> list[str]:
    return [str(success)] if success else []


def print_lateness(log: Path) -> None:
    late = np.loadtxt(log, delimiter=",", skiprows=1, usecols=1, ndmin=1)
    print(
        f"99% of the actions were at most {np.quantile(late, 0.99, method='higher'):.1f} ms late, "
        f"and the latest by {late.max():.1f} ms: {log}"
    )


def _print_errors(scores: dict[str, Score], remarks: dict[str, str], rows: "list[Row]") -> None:
    table = Table("held-out episodes", "", "error", "deviation", "episodes", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    for name, score in scores.items():
        figures = f"{-score.mean_return:z.3f}", f"{score.deviation:.3f}", str(len(score.returns))
        table.add_row(Text(name), remarks[name], *figures)
    for name, key in BASELINES.items():
        table.add_row(name, "", f"{fmean(row[key] for row in rows):.3f}")
    Console().print(table)
    print("Errors are in deviations of the recorded actions, or if those are discrete in shares.")
