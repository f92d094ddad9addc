"""Data-regularised Actor-Critic, and its bandit over augmentations (Raileanu et al., 2021).

The learner reads clean frames. A penalty holds its policy and value the same on augmented ones.
"""

import math
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar

import torch
from torch import Tensor

from unswayed.engine.stages import Batch, Loss, Penalty
from unswayed.objectives.base import Objective, Parts
from unswayed.own_code import short_name
from unswayed.settings.methods import DrACSettings


def value_gap(clean: Tensor, augmented: Tensor) -> Tensor:
    return (clean - augmented).square() / 2


def upper_bound(returns: list[float], picks: int, time: int, exploration: float) -> float:
    """Returns Q + c sqrt(ln t / N). Counts start at one and values at zero, as in the paper."""
    return fmean(returns or [0]) + exploration * math.sqrt(math.log(1 + time) / (1 + picks))


class DrAC(Objective):
    Settings = DrACSettings
    settings: DrACSettings
    needs = "heads"
    default_augmentations: ClassVar[tuple[str, ...]] = ("crop",)

    def penalty(self) -> Penalty:
        return Penalty("drac", self.regularise, {"augmented": self.strong()})

    def regularise(self, batch: Batch) -> Loss:
        heads, augmented = self.parts.heads, batch.views["augmented"]
        assert heads is not None
        with torch.no_grad():
            clean_policy, clean_value = heads(batch.shared["features"], batch.views["now"])
        policy, value = heads(self.encoder(augmented), augmented)
        kl, gap = batch.mean(clean_policy.kl(policy)), batch.mean(value_gap(clean_value, value))
        return Loss(self.settings.weight * (kl + gap), {"policy": kl, "value": gap})


class UCBDrAC(DrAC):
    """DrAC with a bandit that picks one augmentation for each rollout's updates."""

    default_augmentations = ()

    def __init__(self, parts: Parts, settings: DrACSettings) -> None:
        kinds = parts.augmentations or settings.arms
        super().__init__(replace(parts, augmentations=kinds), settings)
        # By short name, as a user's class may have moved when the run resumes.
        arms: dict[str, Any] = {short_name(kind): {"returns": [], "picks": 0} for kind in kinds}
        self.memory = {"arms": arms, "chosen": None}

    def rollout_ended(self, mean_return: float) -> None:
        s, arms = self.settings, self.memory["arms"]
        # This rollout shows what the last updates were worth.
        if last := arms.get(self.memory["chosen"]):
            last["returns"] = [*last["returns"], mean_return][-s.window :]
            last["picks"] += 1
        time = sum(arm["picks"] for arm in arms.values())
        self.memory["chosen"] = max(
            arms, key=lambda kind: upper_bound(**arms[kind], time=time, exploration=s.exploration)
        )

    def choose(self, kinds: tuple[str, ...]) -> str | None:
        return next((kind for kind in kinds if short_name(kind) == self.memory["chosen"]), None)

    def logs(self) -> dict[str, float]:
        return {f"ucb/{kind}": arm["picks"] for kind, arm in self.memory["arms"].items()}
