"""Someone else's policy, which is scored as our own agents are."""

from contextlib import ExitStack
from os import PathLike
from typing import Any, Self

import torch

from unswayed.envs.conditions import Condition, Conditions
from unswayed.envs.families import family_of
from unswayed.envs.own.family import Own
from unswayed.envs.own.naming import TrainingEnv
from unswayed.envs.own.sources import Sources
from unswayed.envs.parts import Part
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.policies.foreign import ForeignPolicy
from unswayed.settings.fields import validate
from unswayed.settings.resolution import merge
from unswayed.training.arguments import settings_named
from unswayed.training.evaluable import Evaluable
from unswayed.training.evaluation import Evaluator
from unswayed.training.players import Player, TeacherPlayer
from unswayed.training.teachers import ForeignTeacher


class ForeignAgent(Evaluable):
    """Its env is as `unswayed.make` gives it, but for the `settings` that are named."""

    frames, used = None, ()
    """Nothing is known of its training."""

    def __init__(
        self, policy: str | PathLike[str] | object, env: TrainingEnv | None, **settings: Any
    ) -> None:
        self.policy = ForeignPolicy.open(policy)
        about, sources = self.policy.about, Sources()
        if env is None and family_of(about.get("env", "")) is Own:
            raise UnswayedError(f"name the env that {self.policy.name} is to play, with --env")
        with ExitStack() as on_failure:
            on_failure.callback(sources.close)
            named = settings_named(about["env"] if env is None else env, None, settings, sources)
            usual = family_of(named["env"]).defaults | {"test_background": ()}
            s = validate(merge(usual, _as_exported(about), named))
            sources.use_python(s.env_python)
            self.policy.check_repeat(s.action_repeat)
            self.policy.stack(s.frame_stack)
            self.conditions = _Conditions(s, sources)
            self.settings = s = self.conditions.settings
            self._teacher = ForeignTeacher(self.policy, s)
            self._evaluator = Evaluator(self.conditions, None, s.seed, torch.device("cpu"))
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.conditions.close()

    def _player(self, adapt: bool) -> Player:
        return TeacherPlayer(self._teacher)


def _as_exported(about: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that one of our exports was trained with, as far as it says."""
    cameras = [p for form in about.get("inputs", {}).values() if (p := Part(**form)).is_camera]
    size = {"render_size": cameras[0].size[0]} if cameras else {}
    return {"action_repeat": about.get("action_repeat")} | size


class _Conditions(Conditions):
    def _for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        """Opens envs that keep their own observations, as they do for a student's teacher."""
        family = self.family_of(condition.env)
        return family.open_for_student(condition.scenery, count, device, state=False, masks=False)

    def exposure_of(self, condition: Condition) -> str:
        return "unchecked"
