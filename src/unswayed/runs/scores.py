"""The returns and success rates in the rows of eval.csv, and how a line of text shows them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from unswayed.intervals import SuccessRate


@dataclass(frozen=True)
class Score:
    """The episodes of one evaluation in one condition."""

    returns: list[float]
    success: SuccessRate | None

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def deviation(self) -> float:
        return pstdev(self.returns)


def scores_by_condition(rows: Iterable[Mapping[str, Any]]) -> dict[str, dict[int, Score]]:
    """Returns the score of each evaluation, by condition and then by frames.

    Some envs say nothing unless they succeed. So if any episode of a condition reports on its
    success, those that do not have failed.
    """
    grouped: dict[str, dict[int, list[Mapping[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    reporting = set()
    for row in rows:
        grouped[row["condition"]][row["frames"]].append(row)
        if "success" in row:
            reporting.add(row["condition"])

    def score(condition: str, episodes: list[Mapping[str, Any]]) -> Score:
        outcomes = [row.get("success") for row in episodes] if condition in reporting else None
        return Score([row["return"] for row in episodes], SuccessRate.of(outcomes))

    return {
        condition: {frames: score(condition, episodes) for frames, episodes in by_frames.items()}
        for condition, by_frames in grouped.items()
    }


def latest_scores(rows: Iterable[Mapping[str, Any]]) -> dict[str, Score]:
    """Returns the scores of the last evaluation, by condition."""
    return {name: each[max(each)] for name, each in scores_by_condition(rows).items()}


def in_short(name: str, mean_return: float, success: SuccessRate | None) -> str:
    text = f"{name} {mean_return:.{0 if abs(mean_return) >= 100 else 1}f}"
    return f"{text}, success {success}" if success else text
