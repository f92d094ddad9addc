"""What labels a student's steps: one of our policies, an env's script, or a user's own policy."""

from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unswayed.buffers.replay import Replay
from unswayed.engine.stages import Stage
from unswayed.envs.conditions import Conditions
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.learners.critique import criticised
from unswayed.learners.state_sac import StateSAC
from unswayed.nn.observations import Observation, Spec
from unswayed.nn.pretrained import Frozen, backbones_in
from unswayed.own_code import is_own
from unswayed.policies.foreign import ForeignPolicy
from unswayed.policies.forward import queued_forward_pass
from unswayed.policies.policy import Policy
from unswayed.policies.spaces import check_fit
from unswayed.runs.header import FORMAT_VERSION, Config
from unswayed.settings.fields import FROM_STATE, RECORDED, Settings, validate
from unswayed.training.methods import not_named
from unswayed.training.networks import plan_for
from unswayed.training.snapshot import Snapshot, used_in
from unswayed.training.stepper import Stepper, stacked
from unswayed.training.teacher_settings import is_code, is_ours


class Teacher(ABC):
    saved: Snapshot | None = None
    """The run that it comes from, if it is one of ours."""
    acts_on_state = False
    """Whether it is known to need nothing but the state, so that its envs need not be drawn."""

    @abstractmethod
    def label(self, stepper: Stepper, began: np.ndarray) -> np.ndarray:
        """Returns its action for each env, in a policy's units. Call it once for each step.

        `began` marks the envs that show an episode's first frame.
        """

    def check(self, envs: Envs, s: Settings) -> None:  # noqa: B027
        """Refuses envs that it is known not to fit."""

    def join(self, stages: list[Stage], replay: Replay, s: Settings) -> list[Stage]:
        """Returns the student's stages, with whatever it adds to them beside its labels."""
        return stages

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Goes back to where `state_dict` was called."""


class ScriptedTeacher(Teacher):
    acts_on_state = True

    def label(self, stepper: Stepper, began: np.ndarray) -> np.ndarray:
        return _in_policy_units(stepper.envs.scripted_actions(), stepper.spec)


class ForeignTeacher(Teacher):
    def __init__(self, policy: ForeignPolicy, student: Settings) -> None:
        self._policy, self._taken_for_state = policy, student.dagger.state

    def label(self, stepper: Stepper, began: np.ndarray) -> np.ndarray:
        actions = self._policy.act(stepper.envs, stepper.raw, began)
        if self._taken_for_state and self._policy.sees_our_frames:
            raise UnswayedError(
                f"the teacher {self._policy.name} looks at the frames, whose scenery changes for "
                "the student of a teacher that reads the state. Give --dagger.no-state."
            )
        return _in_policy_units(actions, stepper.spec)

    def check(self, envs: Envs, s: Settings) -> None:
        self._policy.check_repeat(s.action_repeat)

    def state_dict(self) -> dict[str, Any]:
        return self._policy.state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._policy.restore(state)


class TrainedTeacher(Teacher):
    """One of our policies. A student's checkpoint holds all of it, so its file may go."""

    def __init__(self, saved: Snapshot, student: Settings, device: torch.device) -> None:
        self.saved: Snapshot = replace(saved, weights={})  # The policy holds them.
        s = saved.config.settings
        self.acts_on_state = s.from_state
        if is_own(s.encoder.kind) and s.encoder.kind != student.encoder.kind:
            raise not_named("encoder", s.encoder.kind)
        plan = plan_for(saved.spec, s, device, method=None)
        self._policy = policy = Policy(saved.spec, s, plan)
        # A student's checkpoint has one copy of a frozen network that both use. `join` takes it.
        frozen = policy.frozen_weights()
        self._lacks_frozen = frozen.keys().isdisjoint(saved.weights)
        policy.load_weights({**frozen, **saved.weights})
        self.spec, self._learner = policy.spec, policy.learner
        self._stack: Observation = {}
        self._act = queued_forward_pass(
            lambda seen: policy.learner.act(seen, True), self.spec, plan, fixed_batch=True
        )

    @classmethod
    def from_state_dict(
        cls, state: dict[str, Any], student: Settings, device: torch.device
    ) -> "TrainedTeacher":
        config, spec = Config.from_json(state["config"], state["format"]), Spec(**state["spec"])
        saved = Snapshot(config, spec, state["weights"], False, (), used_in(spec, config.settings))
        return cls(saved, student, device)

    def label(self, stepper: Stepper, began: np.ndarray) -> np.ndarray:
        began = began | (not self._stack)
        self._stack = stacked(self._stack, self.spec.read(stepper.raw), self.spec, began)
        return np.array(self._act(self._stack)())

    def check(self, envs: Envs, s: Settings) -> None:
        check_fit(self.spec, envs, s, s.env, whom="teacher")

    def join(self, stages: list[Stage], replay: Replay, s: Settings) -> list[Stage]:
        self._share_frozen(stages)
        if not (isinstance(self._learner, StateSAC) and s.dagger.value_weight):
            return stages
        replay.discount = self.saved.config.settings.discount  # Which its critics' values assume.
        return criticised(stages, self._learner, s.dagger.value_weight)

    def state_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "config": self.saved.config.to_json(),
            "spec": asdict(self.saved.spec),
            "weights": self._policy.weights(),
            "stack": self._stack,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stack = state["stack"]

    def _share_frozen(self, students: list[Stage]) -> None:
        own = self._policy.encoder.frozen
        for other in backbones_in(*(moved for stage in students for moved in stage.moves)):
            if own and isinstance(other, Frozen) and (self._lacks_frozen or own.equals(other)):
                own.share(other)


def open_teacher(
    given: object, saved: dict[str, Any] | None, conditions: Conditions, device: torch.device
) -> Teacher | None:
    """Returns a student's teacher, or None if that has yet to be trained.

    Args:
        given: What the caller named as the teacher, if anything.
        saved: The teacher's `state_dict`, if the student has begun. It is not loaded.
        conditions: The student's.
        device: Where one of our policies runs.
    """
    s = conditions.settings
    name = str(s.teacher)
    if saved and "weights" in saved:
        return TrainedTeacher.from_state_dict(saved, s, device)
    if isinstance(given, Snapshot) or is_ours(name):
        snapshot = given if isinstance(given, Snapshot) else Snapshot.read(Path(name))
        return TrainedTeacher(snapshot, s, device)
    if name in (FROM_STATE, RECORDED):
        return ScriptedTeacher() if conditions.family.has_scripted_teacher() else None
    if given is None and is_code(name):
        raise not_named("teacher", name)
    as_make_stacks = validate(conditions.family.defaults).frame_stack
    return ForeignTeacher(ForeignPolicy.open(given if is_code(name) else name, as_make_stacks), s)


def _in_policy_units(actions: np.ndarray, spec: Spec) -> np.ndarray:
    return np.array([spec.from_env(action) for action in actions], np.float32)
