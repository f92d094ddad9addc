"""Steps the stages, in order, on each minibatch."""

import math
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.utils import clip_grad_norm_

from unswayed.engine.graphs import on_device
from unswayed.engine.hardware import Plan, keep_freed_memory
from unswayed.engine.optimiser import Optimiser
from unswayed.engine.stages import Batch, Loss, Moment, Stage, Transitions
from unswayed.engine.views import ViewMaker
from unswayed.errors import UnswayedError, unknown
from unswayed.nn.augmentations import Augmentation
from unswayed.nn.observations import Observation
from unswayed.seeding import derive_seed

Sampler = Callable[[int | None, list[Moment], bool], Transitions]
"""Gives the update's minibatch, or for a size another one of that size, with or without cameras."""

Draw = tuple[int | None, bool]
"""A stage's `batch_size` and `cameras`. Stages that agree in both share a minibatch."""


class Variant(NamedTuple):
    """All that differs from one update to the next but the data. It selects a graph."""

    stages: tuple[str, ...]
    afters: tuple[str, ...]
    strong: tuple[str, ...]


class Engine:
    def __init__(
        self,
        stages: Sequence[Stage],
        plan: Plan,
        augmentations: Mapping[str, Augmentation],
        cameras: Collection[str],
        seed: int,
        choose: Callable[[tuple[str, ...]], str | None] = lambda kinds: None,
        repaint: Callable[[Observation], Observation] = lambda observation: observation,
        remember: Callable[[Observation], None] = lambda view: None,
    ) -> None:
        """`choose` picks an update's augmentation from a view's list, or leaves it to chance.

        `repaint` changes each observation's scenery before any view is made of it. `remember` is
        given each view once, for the work on it that every stage would repeat.
        """
        _check(stages, augmentations)
        self.stages = {stage.name: stage for stage in stages}
        self.plan, self._seed, self._choose, self._repaint = plan, seed, choose, repaint
        self.updates = 0
        if plan.tuned and plan.device.type == "cpu":
            keep_freed_memory()
        self.optimisers = {stage.name: Optimiser(stage, plan) for stage in stages}
        views = [view for stage in stages for view in stage.views.values()]
        self._strong_choices = sorted({view.strong for view in views if view.strong})
        self._losses = {
            s.name: s.loss if plan.eager_losses else plan.compile(s.loss) for s in stages
        }
        # A compiled backward computes every gradient that it could, wanted or not.
        compiled = plan.compiled and not plan.eager_losses
        trained = {p for stage in stages for p in stage.parameters() if compiled}
        self._unmoved = {stage.name: trained - set(stage.parameters()) for stage in stages}
        self.view_maker = ViewMaker(plan, augmentations, cameras, remember)
        # A cycle would keep a dropped engine's memory and graphs until the next collection.
        run_stages = partial(Engine._run_stages, weakref.proxy(self))
        self._run = on_device(run_stages, plan)
        # Logs are summed on the device and read rarely, since a read waits for the GPU.
        self._log_names: dict[str, list[str]] = {}
        self._log_sums: dict[str, Tensor] = {}
        self._log_counts: Counter[str] = Counter()

    def update(self, sample: Sampler) -> None:
        """On a GPU this returns as soon as the work is queued."""
        due = [stage for stage in self.stages.values() if self.updates % stage.period == 0]
        variant = Variant(
            stages=tuple(stage.name for stage in due),
            afters=tuple(s.name for s in due if s.after and self.updates % s.after_period == 0),
            strong=tuple(
                self._choose(kinds) or self._draw(kinds) for kinds in self._strong_choices
            ),
        )
        moments: defaultdict[Draw, set[Moment]] = defaultdict(set)
        for stage in due:
            moments[stage.batch_size, stage.cameras] |= {v.moment for v in stage.views.values()}
        minibatches = {
            (size, cameras): sample(size, sorted(wanted, key=str), cameras)
            for (size, cameras), wanted in moments.items()
        }
        self._run(variant, minibatches)
        self._log_counts.update(variant.stages)
        self.updates += 1

    def logs(self) -> dict[str, float]:
        """Means since `clear_logs`. Raises if one is not finite."""
        means = {
            name if "/" in name else f"{stage}/{name}": total / self._log_counts[stage]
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

    def _draw(self, kinds: tuple[str, ...]) -> str:
        return kinds[derive_seed(self._seed, " ".join(kinds), self.updates) % len(kinds)]

    def _run_stages(self, variant: Variant, minibatches: dict[Draw, Transitions]) -> None:
        picks = dict(zip(self._strong_choices, variant.strong, strict=True))
        view_of = {}
        for (size, cameras), minibatch in minibatches.items():
            repaint = self._repaint if cameras else dict
            repainted = {moment: repaint(each) for moment, each in minibatch.observations.items()}
            view_of[size, cameras] = self.view_maker.views_of(repainted, picks)
        shared: dict[str, Tensor] = {}
        for name in variant.stages:
            stage = self.stages[name]
            draw = stage.batch_size, stage.cameras
            views = {alias: view_of[draw](view) for alias, view in stage.views.items()}
            with _frozen(self._unmoved[name]):
                loss = self._loss(name, Batch(views, shared, *minibatches[draw][1:]))
            logs = {"loss": loss.value, **loss.logs, **self._descend(stage, loss.value)}
            with torch.no_grad():
                if stage.after and name in variant.afters:
                    stage.after()
                self._log(name, logs)
            shared |= {key: value.detach() for key, value in loss.shared.items()}

    def _loss(self, name: str, batch: Batch) -> Loss:
        try:
            loss = self._losses[name](batch)
        except torch._dynamo.exc.TorchDynamoException as error:
            raise UnswayedError(
                f"the loss of stage {name!r} cannot be compiled: {str(error).splitlines()[0]}. "
                "A loss must not read a tensor back or branch on one. --engine.plain runs it as is."
            ) from error
        if not isinstance(loss, Loss) or any(x.dim() for x in (loss.value, *loss.logs.values())):
            raise UnswayedError(
                f"stage {name!r} must give a Loss whose value and logs are scalar tensors. "
                "batch.mean averages over samples."
            )
        return loss

    def _descend(self, stage: Stage, loss: Tensor) -> dict[str, Tensor]:
        optimiser, logs = self.optimisers[stage.name], {}
        parameters = optimiser.moved
        loss.backward(inputs=parameters)
        if stage.max_gradient_norm:
            logs["gradient_norm"] = clip_grad_norm_(parameters, stage.max_gradient_norm)
        optimiser.step_all()
        optimiser.zero_grad()
        return logs

    def _log(self, stage: str, logs: dict[str, Tensor]) -> None:
        values = torch.stack(list(logs.values()))
        if stage not in self._log_sums:
            self._log_names[stage], self._log_sums[stage] = list(logs), torch.zeros_like(values)
        self._log_sums[stage] += values


@contextmanager
def _frozen(parameters: set[Parameter]) -> Iterator[None]:
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


def _check(stages: Sequence[Stage], augmentations: Mapping[str, Augmentation]) -> None:
    names = Counter(stage.name for stage in stages)
    for stage in stages:
        if names[stage.name] > 1:
            raise UnswayedError(f"two stages are called {stage.name!r}. Rename yours.")
        if not stage.parameters():
            raise UnswayedError(f"stage {stage.name!r} moves no parameter that can be trained")
        for kind in (kind for view in stage.views.values() for kind in view.strong):
            if kind not in augmentations:
                raise unknown("augmentation", kind, augmentations)
