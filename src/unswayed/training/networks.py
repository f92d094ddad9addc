"""Puts a policy and a method together, and gives the stages that train them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unswayed.engine.engine import Engine
from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Stage, View
from unswayed.errors import UnswayedError
from unswayed.learners.imitation import imitating
from unswayed.learners.twin_critic import TwinCritic
from unswayed.nn.augmentations import OVERLAYS, augmentations
from unswayed.nn.observations import Observation, Spec
from unswayed.nn.own_augmentations import own_augmentation
from unswayed.nn.pretrained import download_into
from unswayed.nn.repainting import MANY_COLOURS, ONE_COLOUR, repainter, repainting
from unswayed.nn.textures import heaps, textures
from unswayed.nn.winograd import suits_winograd
from unswayed.objectives.base import Objective, Parts
from unswayed.own_code import find_class, is_own
from unswayed.policies.policy import Policy, Weights
from unswayed.scenery.backgrounds import Background
from unswayed.seeding import derive_seed
from unswayed.settings.fields import TEXTURES, Settings
from unswayed.training.methods import method_settings
from unswayed.training.randomness import RandomStream


def plan_for(spec: Spec, s: Settings, device: torch.device, method: type[Objective] | None) -> Plan:
    pixels = spec.frame_stack * sum(height * width for height, width in spec.cameras.values())
    own: list[type] = [method or Objective] if is_own(s.method) else []
    own += [find_class(s.encoder.kind, nn.Module)] if is_own(s.encoder.kind) else []
    if method:  # Without it, a saved run's augmentations have not been named either.
        kinds = s.augmentation or method.default_augmentations
        own += [find_class(kind, nn.Module) for kind in kinds if is_own(kind)]
    # A recording would silently freeze whatever a user's code draws or counts in Python.
    capturable = all(getattr(kind, "capturable", False) for kind in own)
    winograd = bool(pixels) and suits_winograd(spec, s.encoder)
    engine = s.engine if pixels else s.engine.model_copy(update={"precision": "float32"})
    if s.rate:  # The compiler patches every module while it works, also those of another thread.
        engine = engine.model_copy(update={"compile": "off"})
    return Plan.choose(engine, device, s.batch_size * pixels, winograd, capturable)


class Networks(Weights):
    """A policy's own encoder and learner, and the method that helps to train them."""

    def __init__(self, policy: Policy, settings: Settings, method: type[Objective]) -> None:
        super().__init__()
        self._settings = s = settings
        self.spec, self.plan = spec, plan = policy.whole_spec, policy.plan
        self._overlays = _Overlays(s.overlay, spec, plan.device)
        self.encoder, self.learner = policy.encoder, policy.learner
        if not (policy.loaded or s.start_from):  # Any other run has its weights from a file.
            download_into(policy)
        with torch.random.fork_rng(devices=[]):
            # The method comes last, so that every method starts from the same learner.
            torch.set_rng_state(policy.random_state)
            parts = Parts(
                spec,
                *self.learner.trained_encoder(),
                augmentations=s.augmentation or method.default_augmentations,
                weak=View(shift=not self.learner.on_policy),
                heads=getattr(self.learner, "heads", None),
            )
            self.method = method(parts, method_settings(method, s))
        self.to(plan.device, memory_format=plan.layout)  # type: ignore[call-overload]

    def load_weights(self, saved: Mapping[str, Tensor], prefix: str = "") -> None:
        """`saved` may leave out a frozen network, which the policy already has."""
        super().load_weights({**self.frozen_weights(), **saved}, prefix)

    def stages(self) -> list[Stage]:
        reading = self.method.reading()
        if self._settings.n_step == 1:
            # After one step the two moments coincide, and learner and method can share the view.
            sooner = tuple(replace(view, moment="next") for view in reading.bootstrap)
            reading = replace(reading, bootstrap=sooner)
        stages = self.learner.stages(reading)
        if self._settings.demos:
            assert isinstance(self.learner, TwinCritic)
            stages = imitating(stages, self.learner, self._settings.imitation)
        first, *others = stages
        penalty = self.method.penalty()
        return [*self.method.stages(), first.plus(penalty) if penalty else first, *others]

    @cached_property
    def repaint(self) -> Callable[[Observation], Observation]:
        """Gives a student's observations new scenery and corruptions, and leaves any other's."""
        s = self._settings
        if not (s.teacher and s.dagger.repaint):
            return dict
        if 2 * s.batch_size < 3 * len(s.dagger.corrupt):
            raise UnswayedError(f"batch_size {s.batch_size} is too small for so many corruptions")
        keying = MANY_COLOURS if s.data else ONE_COLOUR
        return repainter(self.spec, self._overlays.scenery, s.dagger.corrupt, keying)

    def engine(self, stages: list[Stage], plan: Plan, adapting: bool = False) -> Engine:
        """An engine that is `adapting` learns from the scenery as it is."""
        s, method = self._settings, self.method
        used = {kind for stage in stages for view in stage.views.values() for kind in view.strong}
        overlays = self._overlays.pictures if used.intersection(OVERLAYS) else None
        reach = s.shift, s.shift if s.side_shift is None else s.side_shift
        kinds = augmentations(reach, method.grayscale_probability, overlays)
        kinds["repaint"] = repainting(self._overlays.scenery)
        shapes = [(self.spec.frame_stack, 3, *size) for size in self.spec.cameras.values()]
        for name in filter(is_own, used):
            with RandomStream(plan.device, derive_seed(s.seed, "own augmentation")).in_use():
                kinds[name] = own_augmentation(name, shapes, plan.device)
        repaint = dict if adapting else self.repaint
        cameras, remember = self.spec.cameras, self.encoder.remember
        return Engine(stages, plan, kinds, cameras, s.seed, method.choose, repaint, remember)


class _Overlays:
    """Read on first use, so that an agent loads and predicts without them."""

    def __init__(self, source: str, spec: Spec, device: torch.device) -> None:
        self._source, self._device = source, device
        self._size = max(min(size) for size in spec.cameras.values() or [[1]])

    def __deepcopy__(self, memo: Any) -> "_Overlays":
        return self

    @cached_property
    def pictures(self) -> Tensor:
        return self._at(self._size).to(self._device)

    def scenery(self, size: int) -> Tensor:
        """Returns the pictures that a student's scenery is drawn from."""
        pictures = self._at(size)
        if self._source == TEXTURES:
            pictures = torch.cat([pictures[: len(pictures) // 3], heaps(size)])
        return pictures.to(self._device)

    def _at(self, size: int) -> Tensor:
        if self._source == TEXTURES:
            return textures(size)
        clips = Background.parse(self._source).clips(size)
        return torch.from_numpy(np.concatenate(clips)).permute(0, 3, 1, 2)
