"""The user's own envs. Only one of them is open at a time, unless the user asks for more."""

from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.family import BackgroundFamily, Family, Seen, seen_background
from unswayed.envs.ids import OWN_ENV, EnvId, is_object, label_of
from unswayed.envs.own.batch import OwnBatch, OwnEnvs
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.simulators import is_simulator, usual_renderer
from unswayed.envs.own.single import Adapted, Alone
from unswayed.envs.own.sources import Source, Sources, python_not_named
from unswayed.envs.own.vector import OwnVector
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import BUILT_IN, Background
from unswayed.settings.envs import OwnEnvSettings
from unswayed.settings.fields import Settings
from unswayed.settings.section import Role

if TYPE_CHECKING:
    from unswayed.envs.own.drawn.pictures import Pictures

EVAL_STEPS = 10_000
"""Evaluation cuts an episode here, unless the env or the user allows more."""


class Own(BackgroundFamily):
    name = "own"
    Options = OwnEnvSettings
    defaults: ClassVar[dict[str, Any]] = {"background": "none"}
    packages = ("mujoco", "mujoco-warp")

    def __init__(self, settings: Settings, sources: Sources) -> None:
        super().__init__(settings, sources)
        self._opened = ExitStack()
        sources.take_turns &= not self.side_by_side()

    def open(self, scenery: str, count: int, device: str, training: bool) -> OwnEnvs:
        choice = self._trained_on() if training else self._choice
        return self._open(choice, scenery, count, device, training)

    def open_state(self, count: int, training: bool) -> OwnEnvs:
        choice = Choice(self._source, self.options)
        choice.add_state()
        return self._open(choice, "none", count, "cpu", training)

    def open_for_student(
        self, scenery: str, count: int, device: str, state: bool, masks: bool
    ) -> OwnEnvs:
        choice = self._trained_on().of_student()
        if state or (not choice.has_image and choice.readings):
            choice.add_state()
        if masks:
            choice.add_masks()
        return self._open(choice, scenery, count, device, training=True)

    def settled(self) -> dict[str, Any]:
        # Saved with the run, so that another machine cannot show its agent other pictures.
        renderer = self.settings.mujoco_renderer or usual_renderer()
        return super().settled() | {"mujoco_renderer": renderer}

    def seen(self, scenery: str) -> Seen:
        s = self.settings
        if s.vary and not s.from_state and self._choice.drawn:
            return super().seen(scenery)
        return seen_background(s, self.background(scenery))

    def default_tests(self, background: Background) -> tuple[str, ...]:
        # With no background, it may well have no mask.
        return () if background.source == "none" else super().default_tests(background)

    def alternatives(self, scenery: str) -> list[str]:
        if self.is_drawn():
            return super().alternatives(scenery)
        return [each for each in BUILT_IN if each != scenery] if self._choice.masked() else []

    def is_drawn(self) -> bool:
        """Whether we draw it, so that it takes any background. This opens the env."""
        return bool(self._choice.drawn)

    def eval_envs(self, device: str) -> int:
        return self.settings.num_envs

    def side_by_side(self) -> bool:
        return self.settings.num_envs > 1 or self.settings.eval_envs is not None

    def check(self) -> None:
        s = self.settings
        if s.env_python and all(map(is_object, (s.env, *s.test_env))):
            raise UnswayedError(
                "a Python object cannot move to the interpreter of env_python. Name the env by its "
                "id, or as file.py:function."
            )

    def single(self, scenery: str, device: str) -> gym.Env[Any, Any]:
        """Opens one env that keeps its own form, stacked along a new first axis."""
        s, choice, built = self.settings, self._trained_on(), self._source.another()
        if not isinstance(built, gym.Env):
            raise UnswayedError(f"make gives one env, and {self.env} builds a vector env")
        if "render_size" in s.model_fields_set and not choice.drawn:
            raise UnswayedError(f"{self.env} draws at its own size. Give it any as Id(NAME=VALUE).")
        adapted = Adapted(built, self.env, choice, self.background(scenery), s.action_repeat)
        pictures = self._pictures(choice, scenery, 1, device, training=True)
        env = Alone(adapted, self.env, choice, pictures, choice.fps / (s.action_repeat or 1))
        if scenery != "none":
            env.reset()  # Finds a missing mask.
        return gym.wrappers.FrameStackObservation(env, s.frame_stack) if s.frame_stack > 1 else env

    def close(self) -> None:
        self._opened.close()

    @classmethod
    def env_label(cls, env: str) -> str:
        named = EnvId.parse(env).label
        return label_of(named.removeprefix(f"{OWN_ENV}-")) if is_object(env) else named

    @classmethod
    def is_code(cls, env: str) -> bool:
        return is_object(env) or EnvId.parse(env).module is not None

    @classmethod
    def is_discrete(cls, env: str, sources: Sources) -> bool:
        kinds = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        return isinstance(sources.find(env).spaces()[1], kinds)

    @classmethod
    def is_simulated(cls, env: str, sources: Sources) -> bool:
        """Whether it is one MuJoCo simulation, of which its id or its function can build more."""
        source = sources.find(env)
        return source.builds and is_simulator(source.main())

    @classmethod
    def beside(cls, env: str, training: Family) -> dict[str, Any]:
        shared = {"action_repeat", "episode_steps", "grey_footage", "eval_envs"}
        shared |= {"render_size", "teacher", "dagger"}  # The last two may hide its readings.
        shared |= Settings.names(Role.INPUT) - {"env_options"}
        s = training.settings
        shared |= {"env_python"} if env in s.test_env else set()
        count = s.num_envs if isinstance(training, cls) else 1
        return s.model_dump(include=shared) | {"env": env, "num_envs": count}

    @property
    def _source(self) -> Source:
        source, saved = self.sources.find(self.env), self.settings.env_python
        if saved and not self.sources.python and isinstance(source.given, str):
            raise python_not_named(saved)
        return source

    @cached_property
    def _choice(self) -> Choice:
        s, choice = self.settings, Choice(self._source, self.options)
        choice.add_observed(s.render_size, cameras_only=bool(s.teacher and s.dagger.state))
        return choice

    def _trained_on(self) -> Choice:
        """A test env may do without the cameras, as the real robot of a simulation does."""
        if self.settings.cameras and not self._choice.drawn:
            raise UnswayedError(
                f"cameras has no effect, as we do not draw {self.env}. That takes an env with a "
                "MuJoCo model and data, --mujoco-renderer unswayed, no --env-python, and render "
                "among any keys of --observe."
            )
        return self._choice

    def _open(
        self, choice: Choice, scenery: str, count: int, device: str, training: bool
    ) -> OwnEnvs:
        s, source = self.settings, self._source
        background, env = self.background(scenery), source.main()
        limit = getattr(env.spec, "max_episode_steps", None) or 0
        batch: OwnEnvs
        if not isinstance(env, VectorEnv):
            borrows = count == 1 if training else not self.side_by_side()
            envs = None if borrows else [source.another() for _ in range(count)]
            batch = OwnBatch(source, choice, background, envs, s.action_repeat, s.episode_steps)
        elif (s.action_repeat or 1) > 1 or s.episode_steps:
            raise UnswayedError(
                "action_repeat and episode_steps cannot reach inside a vector env. "
                "Give a function that builds one env, and set num_envs."
            )
        else:
            another = source.another() if s.eval_envs and not training else None
            batch = OwnVector(source, choice, background, another)
        batch.pictures = self._pictures(choice, scenery, batch.num_envs, device, training)
        batch.episode_limit = max(EVAL_STEPS, limit, s.episode_steps or 0)
        batch.shared &= not s.eval_envs  # Evaluation then has instances of its own.
        self._opened.callback(batch.close)
        if choice.doubtful or scenery != "none":
            batch.reset(seed=0)  # Finds a wrong range or a missing mask before anything is written.
        return batch

    def _pictures(
        self, choice: Choice, scenery: str, count: int, device: str, training: bool
    ) -> "Pictures | None":
        if not choice.drawn:
            return None
        from unswayed.envs.own.drawn.pictures import Pictures  # A plain install has no MuJoCo.

        name, background = self._source.name, self.background(scenery)
        chances = self.chances(training)
        return Pictures(name, choice.drawn, choice.drawn_parts, count, background, chances, device)
