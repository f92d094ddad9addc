"""An audit on recordings. They give no return, so it measures how far the actions drift."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unswayed.auditing.results import Audit, Mean, TrialScore
from unswayed.auditing.trials import Played
from unswayed.envs.recorded.actions import RecordedActions

NOTABLE = 0.1
"""The drift that breaks a policy, in deviations of the recorded actions."""


@dataclass(frozen=True)
class DriftScore(TrialScore):
    """Its `loss` is the drift: how far its actions are from those on the clean frames."""

    @classmethod
    def beside(cls, score: TrialScore, clean: Played, recorded: RecordedActions) -> "DriftScore":
        pairs = score.played.evaluation.actions, clean.evaluation.actions
        drift = Mean.of(np.array(list(map(recorded.error, *pairs))))
        return cls(score.trial, score.played, score.exposure, score.mean_return, drift, None)

    @property
    def error(self) -> float:
        """How far its actions are from the recorded ones."""
        return self.played.evaluation.means["error"]

    def breaks(self, clean: TrialScore) -> bool:
        return self.loss.value > NOTABLE

    def measures(self) -> dict[str, Any]:
        drift = {"drift": self.loss.value, "drift_interval": self.loss.interval}
        return drift | {"error": self.error, "mean_return": self.mean_return.value}


@dataclass(frozen=True)
class DriftAudit(Audit):
    conditions: dict[str, DriftScore]  # type: ignore[assignment]
    note: ClassVar[str] = (
        "Every condition shows the same recordings. The drift is how far the policy's actions are "
        "from its own on the clean frames, and the error how far they are from the recorded ones. "
        "Both are in deviations of the recorded actions, or for discrete actions shares of the "
        "steps. A change is marked as seen if training had it, or one like it."
    )

    @property
    def summary(self) -> str:
        result = self.clean.played.evaluation
        text = (
            f"{self.policy} on {self.episodes} of {self.env}. Of {len(self.conditions) - 1} "
            f"changes, {len(self.broken) or 'none'} moved its actions by more than {NOTABLE:g}, "
            "in deviations of the recorded ones. Repeating the last recorded action has an error "
            f"of {result.means['repeat_error']:.2f}."
        )
        if not any(score.loss.value for score in self.conditions.values()):
            text += " No change moved any action, so check that it acts on its cameras at all."
        return text

    def lines(self, scores: dict[str, DriftScore]) -> list[list[str]]:  # type: ignore[override]
        lines = [["condition", "", "error", "drift (95% interval)"]]
        for name, score in scores.items():
            drift = "" if score is self.clean else score.loss.text("z.2f")
            lines.append([name, score.seen, f"{score.error:.2f}", drift])
        return lines
