"""An audit's scores, as text and as JSON."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import stdtrit

from unswayed.auditing.trials import CLEAN, Played, Trial
from unswayed.intervals import SuccessRate

NOTABLE = 0.05
"""The share of the clean return, or of the episodes that succeed, whose loss breaks a policy."""


class Mean(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """At 95%. One episode gives none."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Mean":
        """Uses Student's t."""
        mean, count = float(values.mean()), len(values)
        if count < 2:
            return cls(mean, None)
        reach = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)
        return cls(mean, (mean - reach, mean + reach))

    def text(self, form: str) -> str:
        ends = self.interval and " ({:{form}} to {:{form}})".format(*self.interval, form=form)
        return f"{self.value:{form}}{ends or ''}"


@dataclass(frozen=True)
class TrialScore:
    """How a policy did in one condition."""

    trial: Trial
    played: Played
    exposure: str
    mean_return: Mean
    loss: Mean
    """The clean return less this one, paired by episode."""
    success: SuccessRate | None

    @classmethod
    def of(cls, trial: Trial, played: Played, clean: Played, exposure: str) -> "TrialScore":
        returns = np.array(played.evaluation.returns)
        # An env that reports only its successes may have had none in this condition.
        failures = clean.evaluation.successes and [False] * len(returns)
        rate = SuccessRate.of(played.evaluation.successes or failures)
        loss = Mean.of(clean.evaluation.returns - returns)
        return cls(trial, played, exposure, Mean.of(returns), loss, rate)

    def breaks(self, clean: "TrialScore") -> bool:
        fails = self.success and clean.success and clean.success.rate - self.success.rate
        return self.loss.value > NOTABLE * abs(clean.mean_return.value) or (fails or 0) > NOTABLE

    @property
    def seen(self) -> str:
        """Its mark in a table."""
        return "seen" if self.exposure.startswith("seen") else ""

    def measures(self) -> dict[str, Any]:
        result = self.played.evaluation
        values = {
            "mean_return": self.mean_return.value,
            "return_interval": self.mean_return.interval,
            "loss": self.loss.value,
            "loss_interval": self.loss.interval,
            "returns": result.returns,
            "cut": result.cut,
        }
        return values | (self.success.columns() if self.success else {})

    def to_json(self) -> dict[str, Any]:
        corruption, scenery = self.trial.corruption, self.played.evaluation.condition
        change = vars(corruption) if corruption else {"scenery": scenery}
        return self.measures() | {"exposure": self.exposure} | change


@dataclass(frozen=True)
class Audit:
    """What `unswayed.audit` found. Printing it gives the command's own text.

    Attributes:
        conditions: Each condition's score by name: `clean` first, and then the worst.
        used: What the policy's training had beyond pixels and reward, if it is one of ours.
        hardening: The command, or the Python, that would harden the policy.
    """

    policy: str
    env: str
    conditions: dict[str, TrialScore]
    used: tuple[str, ...]
    hardening: str = ""
    note: ClassVar[str] = (
        "Every condition plays the same episodes. A loss is the clean return less that "
        "condition's, and its interval is over the paired episodes. A change is marked as seen if "
        "training had it, or one like it."
    )

    @property
    def episodes(self) -> str:
        count = len(self.clean.played.evaluation.returns)
        return f"{count} episode{'s' * (count > 1)}"

    @property
    def clean(self) -> TrialScore:
        return self.conditions[CLEAN.name]

    @property
    def broken(self) -> dict[str, TrialScore]:
        """The conditions that cost the policy a notable share, worst first."""
        return {name: each for name, each in self.conditions.items() if each.breaks(self.clean)}

    @property
    def summary(self) -> str:
        result, changed = self.clean.played.evaluation, len(self.conditions) - 1
        text = (
            f"{self.policy} on {self.env}, {self.episodes} in each condition. "
            f"Of {changed} changes, {len(self.broken) or 'none'} cost it more than {NOTABLE:.0%}."
        )
        if all(s.played.evaluation.returns == result.returns for s in self.conditions.values()):
            text += " No change moved any return, so check that it acts on its cameras at all."
        if result.adapted:
            text += " It adapts within each episode, so these scores are not zero-shot."
        if self.used:
            text += f" Its training used more than pixels and reward: {', '.join(self.used)}."
        if cut := sum(score.played.evaluation.cut for score in self.conditions.values()):
            text += f" {cut} episodes had not ended, and were cut."
        return text

    def lines(self, scores: dict[str, TrialScore]) -> list[list[str]]:
        """Returns a table of these scores, with its header."""
        largest = max(abs(score.mean_return.value) for score in self.conditions.values())
        form = ".0f" if largest >= 100 else ".1f" if largest >= 10 else ".2f"
        lines = [["condition", "", "return", "loss (95% interval)", "success"]]
        for name, score in scores.items():
            loss = "" if score is self.clean else score.loss.text(f"z{form}")
            success = str(score.success or "")
            lines.append([name, score.seen, f"{score.mean_return.value:z{form}}", loss, success])
        succeeds = any(score.success for score in self.conditions.values())
        return [line[: 4 + succeeds] for line in lines]

    def to_json(self) -> dict[str, Any]:
        about = {"policy": self.policy, "env": self.env, "used": self.used}
        conditions = {name: score.to_json() for name, score in self.conditions.items()}
        return about | {
            "conditions": conditions,
            "broken": list(self.broken),
            "hardening": self.hardening,
        }

    def __str__(self) -> str:
        return self.text()

    def text(self, page: object = None) -> str:
        lines = self.lines({CLEAN.name: self.clean} | self.broken)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = "\n".join(
            "   ".join(
                f"{cell:{'<' if index < 2 else '>'}{width}}"
                for index, (cell, width) in enumerate(zip(line, widths, strict=True))
                if width
            ).rstrip()
            for line in lines
        )
        harmless = sorted(self.conditions.keys() - self.broken.keys() - {CLEAN.name})
        parts = [fill(self.summary, 100, break_long_words=False, break_on_hyphens=False), table]
        if harmless:
            parts.append(fill(f"It withstands {', '.join(harmless)}.", 100, break_on_hyphens=False))
        parts += [f"The pictures and clips are in {page}"] if page else []
        return "\n\n".join([*parts, f"To harden it:\n  {self.hardening}"])
