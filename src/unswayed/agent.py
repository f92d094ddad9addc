"""The Python interface, after Stable-Baselines3's."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np

from unswayed.engine.engine import Engine
from unswayed.engine.hardware import Plan, find_device
from unswayed.errors import UnswayedError
from unswayed.networks import Networks
from unswayed.nn.encoders import suits_winograd
from unswayed.nn.observations import Spec
from unswayed.runs.checkpoint import read_checkpoint, write_checkpoint
from unswayed.runs.conditions import OWN_ENV, Conditions, Envs, OwnEnv, settle_backgrounds
from unswayed.runs.evaluation import Evaluation, Evaluator
from unswayed.runs.folder import RunFolder
from unswayed.runs.logs import History
from unswayed.runs.policy import Policy
from unswayed.runs.run import Run
from unswayed.runs.stepping import Stepper
from unswayed.runs.threads import thread_share
from unswayed.runs.training import Training
from unswayed.settings import Settings, resolve, validate

AnyPath = str | PathLike[str]


class Agent:
    """An agent that learns from pixels.

    Args:
        env: An id such as `dmc/walker-walk`, an env from `unswayed.make`, your own Gymnasium env,
            or a function that builds one.
        out: A run folder for logs and checkpoints. If it holds this run already, the agent takes
            up from there. Without one, nothing is written.
        **settings: Any setting, with groups as dicts: `method="spd", sac={"hidden_size": 512}`.
    """

    settings: Settings
    history: History
    """The rows of train.csv and eval.csv."""
    _conditions: Conditions
    _evaluator: Evaluator
    _folder: RunFolder | None

    def __init__(
        self, env: str | OwnEnv = "demo/chase", *, out: AnyPath | None = None, **settings: Any
    ) -> None:
        described, own_env = _describe(env)
        self._configure(resolve(described, settings), own_env)
        self._conditions.check()
        if out is not None:
            self._folder = RunFolder(Path(out), self.settings)
            self._folder.check()
        spaces = self._envs.single_observation_space, self._envs.single_action_space
        self._build(Spec.of(*spaces, self.settings.frame_stack, self.settings.frame_size))
        if self._folder and self._folder.checkpoint.exists():
            self._restore(read_checkpoint(self._folder.checkpoint))

    @classmethod
    def load(cls, path: AnyPath, env: OwnEnv | None = None, device: str = "auto") -> Self:
        """Opens a checkpoint or a run folder. Pass `env` if the run used an env of your own."""
        state = read_checkpoint(Path(path))
        settings = validate(state["settings"] | {"device": device, "render_device": None})
        if env is not None and settings.env != OWN_ENV:
            raise UnswayedError(f"this run is on {settings.env}, so it loads without `env`")
        agent = cls.__new__(cls)
        agent._configure(settings, env)
        agent._build(Spec(**state["spec"]))
        agent._restore(state)
        return agent

    @property
    def frames(self) -> int:
        """Simulator frames trained on so far."""
        return self._saved["tally"]["frames"] if self._saved else self.training.tally.frames

    @property
    def finished(self) -> bool:
        """Whether the budget is spent and the run folder, if any, is complete."""
        return self.frames >= self.settings.frames and (
            not self._folder or self._folder.curve.exists()
        )

    def learn(self, frames: int | None = None, progress: bool = False) -> Self:
        """Trains for `frames` more frames, or by default to the end of the `frames` setting."""
        if frames is not None:
            if frames < 1:
                raise UnswayedError(f"frames must be at least 1, got {frames}")
            self.settings = validate(self.settings.model_dump() | {"frames": self.frames + frames})
        if self.finished:
            return self
        folder = self._folder
        run = Run(
            self.settings,
            self.training,
            self._conditions,
            self._evaluator,
            self.history,
            folder,
            self._save_to_folder,
        )
        with folder.claimed() if folder else nullcontext():
            if folder and folder.saved_at() != self._folder_saved_at:
                raise UnswayedError(
                    f"another run has written to {folder.path} since this one read it"
                )
            run.finish(progress)
        return self

    def predict(self, observation: Any, deterministic: bool = True) -> tuple[np.ndarray, None]:
        """The action, in the env's bounds, for one stack of frames or for a batch of stacks."""
        single = self.spec.is_single(observation)
        if single and isinstance(observation, Mapping):
            observation = {name: [part] for name, part in observation.items()}
        elif single:
            observation = [observation]
        policy = Policy(self.networks.learner.act, self.plan, deterministic)
        actions = self.spec.to_env(policy.act(self.spec.read(observation, self.spec.frame_stack)))
        return actions[0] if single else actions, None

    def evaluate(
        self, background: AnyPath | None = None, episodes: int | None = None
    ) -> Evaluation:
        """Scores the deterministic policy, by default on the training background."""
        episodes = (self.settings.eval_episodes or 10) if episodes is None else episodes
        if episodes < 1:
            raise UnswayedError(f"episodes must be at least 1, got {episodes}")
        conditions = self._conditions
        condition = conditions.seen if background is None else conditions.parse(str(background))
        with thread_share(self.settings.threads) as share:
            return self._evaluator(condition, episodes, share)

    def save(self, path: AnyPath) -> None:
        """Writes one file, from which `load` can predict or go on learning."""
        file = Path(path)
        if file.exists():
            read_checkpoint(file)  # Only a checkpoint may be replaced.
        weights = self.networks.weights()
        if not self._saved:
            self.training.engine.logs()  # Raises on a NaN loss, before it can replace a good file.
        if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UnswayedError(f"training diverged: {broken[0]} is not finite")
        state = {
            "settings": self.settings.model_dump(mode="json"),
            "spec": asdict(self.spec),
            "weights": weights,
            "history": self.history,
            "training": self._saved or self.training.state_dict(),
        }
        write_checkpoint(file, state)

    def _configure(self, settings: Settings, own_env: OwnEnv | None) -> None:
        self.settings = settle_backgrounds(settings)
        self.history = {"train": [], "eval": []}
        self._device = find_device(settings.device)
        if settings.render_device:
            find_device(settings.render_device)
        self._conditions = Conditions(self.settings, own_env)
        self._folder = None
        self._folder_saved_at: int | None = None
        self._saved: dict[str, Any] | None = None

    def _build(self, spec: Spec) -> None:
        s = self.settings
        self.spec = spec
        pixels = spec.frame_stack * sum(height * width for height, width in spec.cameras.values())
        self.plan = Plan.choose(
            s.engine, self._device, s.batch_size * pixels, suits_winograd(spec, s.encoder)
        )
        self.networks = Networks(spec, s, self.plan)
        policy = Policy(self.networks.learner.act, self.plan, deterministic=True)
        self._evaluator = Evaluator(self._conditions, spec, policy, s.seed, str(self._device))

    def _restore(self, state: dict[str, Any]) -> None:
        self.networks.load_weights(state["weights"])
        self.history, self._saved = state["history"], state["training"]
        self._folder_saved_at = self._folder.saved_at() if self._folder else None

    def _save_to_folder(self) -> None:
        if self._folder:
            self.save(self._folder.checkpoint)
            self._folder_saved_at = self._folder.saved_at()

    # Envs and replay are made on first use, so that a loaded agent predicts without them.

    @cached_property
    def _envs(self) -> Envs:
        return self._conditions.for_training()

    @cached_property
    def training(self) -> Training:
        s = self.settings
        engine = Engine(self.networks.stages(), self.plan, s.shift, s.seed)
        policy = Policy(self.networks.learner.act, self.plan, deterministic=False, fixed_batch=True)
        training = Training(s, self.spec, Stepper(self._envs, self.spec), engine, policy)
        if self._saved:
            training.load_state_dict(self._saved)
            self._saved = None
        return training


def _describe(env: str | OwnEnv) -> tuple[dict[str, Any], OwnEnv | None]:
    """The settings that `env` implies, and the env itself if they cannot rebuild it."""
    if isinstance(env, str):
        return {"env": env}, None
    if made_with := getattr(env, "unswayed_settings", None):
        return made_with, None
    if not isinstance(env, gym.Env) and not callable(env):
        raise UnswayedError(f"env must be an id, a Gymnasium env or a function, got {env!r}")
    return {"env": OWN_ENV, "background": "none"}, env
