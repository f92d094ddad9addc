"""What our agents and other people's policies share: being scored in a condition."""

from abc import ABC, abstractmethod
from dataclasses import replace
from os import PathLike

from unswayed.envs.conditions import Condition, Conditions
from unswayed.envs.own.naming import add_scored_env
from unswayed.envs.own.sources import OwnEnv
from unswayed.errors import UnswayedError
from unswayed.settings.fields import Settings
from unswayed.training.corrupted import Corruption
from unswayed.training.evaluation import Evaluation, Evaluator
from unswayed.training.players import Player
from unswayed.training.threads import thread_share


class Evaluable(ABC):
    settings: Settings
    conditions: Conditions
    _evaluator: Evaluator

    def evaluate(
        self,
        background: str | PathLike[str] | None = None,
        episodes: int | None = None,
        *,
        env: str | OwnEnv | None = None,
        data: str | PathLike[str] | None = None,
        levels: str | None = None,
        weather: str | None = None,
        scenery: str | None = None,
        adapt: bool = True,
        corruption: Corruption | None = None,
    ) -> Evaluation:
        """Scores the policy, by default in the env and the scenery of its training.

        `scenery` stands for a background, levels or a weather, whichever the env takes. Actions
        are deterministic, except on Procgen. A method that adapts, as PAD does, adapts copies of
        the agent, unless `adapt` is False. A `corruption` changes what its cameras show.
        With `data`, it is shown those recordings, and each return is minus its actions' error.
        """
        s, conditions = self.settings, self.conditions
        episodes = (s.eval_episodes or 10) if episodes is None else episodes
        if episodes < 1:
            raise UnswayedError(f"episodes must be at least 1, got {episodes}")
        condition = self.find_condition(
            env, data, background=background, levels=levels, weather=weather, scenery=scenery
        )
        if s.from_state and condition.env == s.env and condition != conditions.seen:
            raise UnswayedError("this agent acts on the state, so no scenery changes its score")
        with thread_share(s.threads) as share:
            result = self._evaluator(self._player(adapt), condition, episodes, share, corruption)
        return replace(result, exposure=conditions.exposure_of(condition))

    def find_condition(
        self,
        env: str | OwnEnv | None = None,
        data: str | PathLike[str] | None = None,
        **sceneries: str | PathLike[str] | None,
    ) -> Condition:
        """Returns the condition that `evaluate` would play, given the same arguments."""
        s = self.settings
        if env is not None and data is not None:
            raise UnswayedError("a policy is scored in an env or on recordings. Name only one.")
        if data is not None:
            env = self.conditions.add_data(data)
        elif env is not None:
            env = add_scored_env(env, self.conditions.sources, [s.env, *s.test_env])
        named = {kind: str(each) for kind, each in sceneries.items() if each is not None}
        return self.conditions.find(env, **named)

    @abstractmethod
    def _player(self, adapt: bool) -> Player: ...
