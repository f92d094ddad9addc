"""Steps the stages, in order, on each minibatch."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unswayed.engine.graphs import on_device
from unswayed.engine.hardware import Plan, keep_freed_memory
from unswayed.engine.stages import Batch, Moment, Stage, Transitions, View
from unswayed.engine.views import ViewMaker
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation
from unswayed.seeding import derive_seed


class Variant(NamedTuple):
    """All that differs from one update to the next but the data. It selects a graph."""

    stages: tuple[str, ...]
    afters: tuple[str, ...]
    strong: tuple[str, ...]


class Engine:
    def __init__(self, stages: Sequence[Stage], plan: Plan, shift: int, seed: int) -> None:
        self.stages = {stage.name: stage for stage in stages}
        self.plan, self._seed = plan, seed
        self.updates = 0
        if plan.tuned and plan.device.type == "cpu":
            keep_freed_memory()
        self.optimisers = {
            stage.name: torch.optim.Adam(
                stage.parameters(),
                stage.learning_rate,
                fused=plan.tuned or None,
                capturable=plan.captured,
            )
            for stage in stages
        }
        views = [view for stage in stages for view in stage.views.values()]
        self.moments: list[Moment] = sorted({view.moment for view in views})
        self._strong_choices = sorted({view.strong for view in views if view.strong})
        self._losses = {s.name: s.loss if plan.winograd else plan.compile(s.loss) for s in stages}
        self._make_view = ViewMaker(plan, shift)
        self._run = on_device(self._run_stages, plan.device, plan.captured)
        # Logs are summed on the device and read rarely, since a read waits for the GPU.
        self._log_names: dict[str, list[str]] = {}
        self._log_sums: dict[str, Tensor] = {}
        self._log_counts: Counter[str] = Counter()

    def update(self, transitions: Transitions) -> None:
        """On a GPU this returns as soon as the work is queued."""
        due = [stage for stage in self.stages.values() if self.updates % stage.period == 0]
        variant = Variant(
            stages=tuple(stage.name for stage in due),
            afters=tuple(s.name for s in due if s.after and self.updates % s.after_period == 0),
            strong=tuple(
                kinds[derive_seed(self._seed, " ".join(kinds), self.updates) % len(kinds)]
                for kinds in self._strong_choices
            ),
        )
        self._run(variant, transitions)
        self._log_counts.update(variant.stages)
        self.updates += 1

    def logs(self) -> dict[str, float]:
        """Means since `clear_logs`. Raises if one is not finite."""
        means = {
            f"{stage}/{name}": total / self._log_counts[stage]
            for stage, names in self._log_names.items()
            if self._log_counts[stage]
            for name, total in zip(names, self._log_sums[stage].tolist(), strict=True)
        }
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise UnswayedError(f"training diverged: {name} is {mean} by update {self.updates}")
        return means

    def clear_logs(self) -> None:
        self._log_counts.clear()
        for sums in self._log_sums.values():
            sums.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {
            "updates": self.updates,
            "adam": {
                name: [optimiser.state[p] for p in self.stages[name].parameters()]
                for name, optimiser in self.optimisers.items()
            },
            "log_names": self._log_names,
            "log_sums": self._log_sums,
            "log_counts": dict(self._log_counts),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call it before the first update: graphs hold on to the tensors that it replaces."""
        device = self.plan.device
        self.updates = state["updates"]
        for name, optimiser in self.optimisers.items():
            parameters = self.stages[name].parameters()
            for parameter, saved in zip(parameters, state["adam"][name], strict=True):
                # Fused Adam walks memory in order, so moments need their parameter's layout.
                optimiser.state[parameter] = {
                    key: value.to(device if self.plan.tuned else "cpu", copy=True)
                    if key == "step"
                    else torch.empty_like(parameter).copy_(value)
                    for key, value in saved.items()
                }
        self._log_names = state["log_names"]
        self._log_sums = {name: s.to(device, copy=True) for name, s in state["log_sums"].items()}
        self._log_counts = Counter(state["log_counts"])

    def _run_stages(self, variant: Variant, transitions: Transitions) -> None:
        observations, *outcomes = transitions
        strong = dict(zip(self._strong_choices, variant.strong, strict=True))
        made: dict[View, Observation] = {}
        shared: dict[str, Tensor] = {}
        for name in variant.stages:
            stage, optimiser = self.stages[name], self.optimisers[name]
            for view in stage.views.values():
                if view not in made:
                    source = observations[view.moment]
                    made[view] = self._make_view(source, view.shift, strong.get(view.strong))
            views = {alias: made[view] for alias, view in stage.views.items()}
            loss = self._losses[name](Batch(views, shared, *outcomes))
            loss.value.backward(inputs=optimiser.param_groups[0]["params"])
            optimiser.step()
            optimiser.zero_grad()
            with torch.no_grad():
                if stage.after and name in variant.afters:
                    stage.after()
                self._log(name, {"loss": loss.value, **loss.logs})
            shared |= {key: value.detach() for key, value in loss.shared.items()}

    def _log(self, stage: str, logs: dict[str, Tensor]) -> None:
        values = torch.stack(list(logs.values()))
        if stage not in self._log_sums:
            self._log_names[stage], self._log_sums[stage] = list(logs), torch.zeros_like(values)
        self._log_sums[stage] += values
