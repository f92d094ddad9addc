"""A policy in any of the forms that we take, with the env and the scenery that it is to play."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unswayed.agent import Agent
from unswayed.envs.recorded.family import env_of_data
from unswayed.errors import UnswayedError
from unswayed.settings.fields import Settings
from unswayed.settings.section import Role
from unswayed.training.arguments import kept_by_run
from unswayed.training.foreign_agent import ForeignAgent
from unswayed.training.teacher_settings import DYNAMICS, is_ours

OF_THE_ENV = {"render_size", "grey_footage", "eval_envs", "eval_steps", "seed"}
OF_THE_ENV |= DYNAMICS | Settings.names(Role.INPUT) | {"train_levels", "carla", "env_python"}
OF_THE_ENV |= {"data_keys", "data_memory_gb"}
"""The settings that say how someone else's policy meets its env."""


@dataclass(frozen=True)
class Subject:
    """It opens nothing, so another process can open the same."""

    policy: Any
    env: Any = None
    scenery: Mapping[str, str] = field(default_factory=dict)
    """By its kind, as in `weather`. By default that of training."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Any of `OF_THE_ENV`."""
    method: str | type | None = None
    encoder: str | type | None = None
    device: str = "auto"
    data: str | os.PathLike[str] | None = None
    """Recordings to show it, in place of an env."""

    @property
    def path(self) -> str | None:
        """The policy's path or name, unless it is a Python object."""
        return os.fspath(self.policy) if isinstance(self.policy, str | os.PathLike) else None

    @property
    def name(self) -> str:
        return self.path or getattr(self.policy, "__name__", type(self.policy).__name__)

    @property
    def is_ours(self) -> bool:
        if self.path is None:
            return isinstance(self.policy, Agent)
        return is_ours(path := os.path.expanduser(self.path)) or os.path.isdir(path)

    @property
    def where(self) -> dict[str, Any]:
        """The arguments of `evaluate` that name its env and its scenery."""
        ours = {"env": self.env, "data": self.data}
        return {**self.scenery, **(ours if self.is_ours else dict.fromkeys(ours))}

    def open(self) -> Agent | ForeignAgent:
        settings = dict(self.settings)
        if others := settings.keys() - OF_THE_ENV:
            raise UnswayedError(f"{min(others)} is a setting of training, and has no effect here")
        if self.env is not None and self.data is not None:
            raise UnswayedError("a policy is scored in an env or on recordings. Name only one.")
        if not self.is_ours:
            settings |= {} if self.data is None else env_of_data(self.data)
            return ForeignAgent(self.policy, settings.pop("env", self.env), **settings)
        if not isinstance(self.policy, Agent):
            code: dict[str, Any] = {"method": self.method, "encoder": self.encoder}
            return Agent.load(self.policy, device=self.device, **code, **settings)
        if settings:
            raise kept_by_run(min(settings), self.name)
        return self.policy
