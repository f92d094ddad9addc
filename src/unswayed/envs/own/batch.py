"""Several envs of the user's as one batch, or the one that training and evaluation share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AutoresetMode

from unswayed.envs.own.boundary import copied_whole
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.failures import close_all
from unswayed.envs.own.single import Adapted
from unswayed.envs.own.sources import Source
from unswayed.envs.parts import Part
from unswayed.envs.protocol import Envs, Seeds, Summary
from unswayed.scenery.backgrounds import Background

if TYPE_CHECKING:
    from unswayed.envs.own.drawn.pictures import Pictures


class OwnEnvs(Envs):
    """It closes the instances that it was given. With none, it borrows its source's main one."""

    fixed_size = True
    pictures: "Pictures | None" = None
    """Its family sets this, if we draw any of its cameras."""

    def __init__(
        self,
        source: Source,
        choice: Choice,
        owned: list[Any],
        count: int,
        fps: float,
        autoreset: AutoresetMode = AutoresetMode.DISABLED,
    ) -> None:
        super().__init__(count, choice.space, choice.action_space, fps, autoreset)
        self._source, self._choice, self._owned = source, choice, owned
        self.shared = not owned

    @property
    def parts(self) -> dict[str, Part]:
        return dict(self._choice.parts)

    @property
    def displaced(self) -> bool:
        return not self._owned and self._source.borrower is not self

    def own_observations(self) -> list[Any] | None:
        if not self._choice.for_student:
            return None
        return [copied_whole(each, self._choice.own_space) for each in self._own_observations()]

    def close_extras(self, **_: Any) -> None:
        close_all(self._owned, self._source.name)

    def _own_observations(self) -> list[Any]:
        raise NotImplementedError

    def _observation(self, parts: dict[str, Any], moved: Iterable[int]) -> Any:
        """Returns the envs' parts together with our pictures, of which some are drawn anew."""
        return self._choice.pack(parts | self.pictures.show(moved) if self.pictures else parts)

    def _instances(self) -> list[Any]:
        """Returns the envs to reset. The main instance may have been closed since the last time."""
        return self._owned or [self._source.lend(self)]

    def _summaries(self, succeeded: Iterable[Any], ended: Iterable[Any]) -> list[Summary | None]:
        """Returns each ended episode's success. Some envs say nothing unless they succeed."""
        return [
            {"success": int(bool(success))} if over and self._source.reports_success else None
            for success, over in zip(succeeded, ended, strict=True)
        ]


class OwnBatch(OwnEnvs):
    """Steps single envs one after another."""

    def __init__(
        self,
        source: Source,
        choice: Choice,
        background: Background,
        envs: list[Any] | None,
        repeat: int | None,
        episode_steps: int | None,
    ) -> None:
        super().__init__(source, choice, envs or [], len(envs or [0]), choice.fps / (repeat or 1))
        self.seeds_each_episode = not envs
        self._adapting = source.name, choice, background, repeat, episode_steps
        self._envs: list[Adapted] = []
        self._shown: list[Any] = [None] * self.num_envs

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        instances = self._instances()
        if not self._envs or self._envs[0].env is not instances[0]:
            self._envs = [Adapted(env, *self._adapting) for env in instances]
        for env, own_seed in (seeds := self.to_reset(seed, options)).items():
            self._shown[env], _ = self._envs[env].reset(seed=own_seed)
            if self.pictures:
                self.pictures.begin(env, instances[env], own_seed)
        return self._observation(self._stacked(), moved=seeds), {}

    def step(self, actions: Any) -> Any:
        results = [env.step(action) for env, action in zip(self._envs, actions, strict=True)]
        shown, reward, terminated, truncated, infos = zip(*results, strict=True)
        self._shown = list(shown)
        info: dict[str, Any] = {
            "frames": np.array([each["frames"] for each in infos]),
            "takeover": [env.takeover for env in self._envs],
        }
        if any(terminated) or any(truncated):
            succeeded = [env.success for env in self._envs]
            self._source.reports_success |= any(each is not None for each in succeeded)
            info["summary"] = self._summaries(succeeded, np.logical_or(terminated, truncated))
        observation = self._observation(self._stacked(), moved=range(self.num_envs))
        return observation, np.array(reward), np.array(terminated), np.array(truncated), info

    def _own_observations(self) -> list[Any]:
        return [env.own_observation for env in self._envs]

    def _stacked(self) -> dict[str, np.ndarray]:
        return {name: np.array([each[name] for each in self._shown]) for name in self._shown[0]}
