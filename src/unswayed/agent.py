"""The Python interface, after Stable-Baselines3's."""

import logging
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from traceback import format_exception_only
from typing import Any, Self

import numpy as np

from unswayed.engine.hardware import find_device
from unswayed.envs.own.ids import is_built_in
from unswayed.envs.own.sources import Envs, OwnEnv, Source
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation, Spec
from unswayed.objectives.base import Objective
from unswayed.own_code import is_own, name_of
from unswayed.policies.inference import Policy, on_bytes
from unswayed.policies.spaces import check_fit, spec_of
from unswayed.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from unswayed.runs.conditions import Conditions
from unswayed.runs.folder import RunFolder
from unswayed.runs.given import OtherEnvs, as_test_env, sources_of_tests, training_source
from unswayed.runs.logs import History
from unswayed.runs.sceneries import conditions_of
from unswayed.settings.fields import Settings, validate
from unswayed.settings.resolution import resolve, unused
from unswayed.training.adaptation import AdaptingPolicy
from unswayed.training.evaluation import Evaluation, Evaluator
from unswayed.training.interrupts import Interrupted, Waiting, deferred_signals
from unswayed.training.methods import find_method, refusal
from unswayed.training.networks import Networks, plan_for
from unswayed.training.run import Run
from unswayed.training.stepping import Stepper
from unswayed.training.threads import thread_share
from unswayed.training.trainer import Training
from unswayed.training.warm_start import start_from

AnyPath = str | PathLike[str]


class Agent:
    """An agent that learns from pixels.

    Args:
        env: An id such as `dmc/walker-walk`, `CarRacing-v3` or `module:factory`, an env from
            `unswayed.make`, a Gymnasium env or vector env, or a function that builds one.
        test_env: Other envs to evaluate on, given in those ways: one, a list, or a dict by name.
        out: A run folder for logs and checkpoints. If it holds this run already, the agent takes
            up from there. Without one, nothing is written.
        **settings: Any setting, with groups as dicts: `method="spd", sac={"hidden_size": 512}`.
            `method` and `encoder={"kind": ...}` also take a class of your own.
    """

    settings: Settings
    history: History
    """The rows of train.csv and eval.csv."""
    conditions: Conditions
    """The scenery of training (`seen`) and of the tests (`unseen`), and their envs."""
    _evaluator: Evaluator
    _folder: RunFolder | None
    _method: type[Objective] | None
    """None if it is the user's own, and `load` was not told to import it."""

    def __init__(
        self,
        env: str | OwnEnv | None = None,
        *,
        out: AnyPath | None = None,
        test_env: OtherEnvs | None = None,
        **settings: Any,
    ) -> None:
        described, source = training_source(env)
        tests = sources_of_tests(test_env)
        settings |= {} if test_env is None else {"test_env": list(tests)}
        out = None if out is None else Path(out).expanduser()
        resolved = resolve(described, settings, out=out, source=source)
        self._configure(resolved, tests | ({resolved.env: source} if source else {}))
        self._method = find_method(self.settings.method)
        if reason := refusal(self._method, self.settings):
            raise UnswayedError(reason)
        if out is not None:
            self._folder = RunFolder(out, self.settings)
            self._folder.check()
        self.conditions.check()
        file = self._folder.checkpoint if self._folder else None
        state = read_checkpoint(file) if file and file.exists() else None
        # With its own spec, a finished run needs no simulator.
        self._build(Spec(**state["spec"]) if state else spec_of(self._envs, self.settings))
        if state:
            self._restore(state)
        else:
            self._begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        def explain() -> None:
            first = format_exception_only(error) if isinstance(error, Exception) else []
            print(*first, "The env does not close.", sep="", file=sys.stderr)

        # After an error an env may well fail to close too, and the first error is the one to show.
        hidden = suppress(UnswayedError, Interrupted) if error else nullcontext()
        with hidden, deferred_signals(explain, after=error) as check_signals:
            with Waiting():
                self.close()
            check_signals()

    def close(self) -> None:
        """Closes the envs that it built, and leaves a CARLA server as it was found."""
        self.conditions.close()

    @classmethod
    def load(
        cls,
        path: AnyPath,
        env: str | OwnEnv | None = None,
        device: str = "auto",
        *,
        test_env: OtherEnvs | None = None,
        method: str | type | None = None,
        encoder: str | type | None = None,
        carla: Mapping[str, Any] | None = None,
    ) -> Self:
        """Opens a checkpoint or a run folder. It imports no code but that which you name here.

        Args:
            path: The file or the folder.
            env: The run's env, if it was an object or its name imports code. `predict` needs none.
            device: auto, cpu, cuda or cuda:N.
            test_env: Its test envs of those kinds. Only learning needs them.
            method: The run's method, if that was your own. Only learning needs it.
            encoder: The run's encoder, if that was your own.
            carla: Changes to the server's settings, such as its `port`.
        """
        state = read_checkpoint(Path(path).expanduser())
        values = state["settings"] | {"device": device, "render_device": None}
        values["carla"] = {**values.get("carla", {}), **(carla or {})}
        saved = validate(values)
        if env is not None and is_built_in(saved.env):
            raise UnswayedError(f"this run is on {saved.env}, so it loads without `env`")
        if is_own(saved.encoder.kind) and not encoder:
            raise _not_named("encoder", saved.encoder.kind)
        values["method"] = _renamed("method", saved.method, method)
        values["encoder"]["kind"] = _renamed("encoder", saved.encoder.kind, encoder)
        agent = cls.__new__(cls)
        named = sources_of_tests(test_env) | ({} if env is None else {saved.env: Source(env)})
        agent._configure(validate(values), named)
        left_out = is_own(saved.method) and not method
        agent._method = None if left_out else find_method(values["method"])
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

    @property
    def remarks(self) -> dict[str, str]:
        """For each condition: whether training saw it, and whether its scores are adapted."""
        adapted = ", adapted" if self._adapts else ""
        return {name: seen + adapted for name, seen in self.conditions.exposure().items()}

    def learn(self, frames: int | None = None, progress: bool = False) -> Self:
        """Trains for `frames` more frames, or by default to the end of the `frames` setting.

        If an error or a signal stops it, it saves to its run folder before it raises.
        """
        if frames is not None:
            if frames < 1:
                raise UnswayedError(f"frames must be at least 1, got {frames}")
            self.settings = validate(self.settings.model_dump() | {"frames": self.frames + frames})
        if self.finished:
            return self
        if fault := self.training.fault:
            raise UnswayedError(f"this agent cannot go on, as {fault}. Load its last checkpoint.")
        folder = self._folder
        run = Run(
            self.settings,
            self.training,
            self.conditions,
            self.remarks,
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
        act = partial(self.networks.learner.act, deterministic=deterministic)
        return self.spec.to_env(self._apply(act, observation)), None

    def encode(self, observation: Any) -> np.ndarray:
        """The latent that the policy reads, for what `predict` takes."""
        return self._apply(self.networks.learner.latent, observation)

    def evaluate(
        self,
        background: AnyPath | None = None,
        episodes: int | None = None,
        *,
        env: str | OwnEnv | None = None,
        levels: str | None = None,
        weather: str | None = None,
        adapt: bool = True,
    ) -> Evaluation:
        """Scores the policy, by default in the env and the scenery of its training.

        Actions are deterministic, except on Procgen. A method that adapts, as PAD does, adapts
        copies of the agent, unless `adapt` is False.
        """
        episodes = (self.settings.eval_episodes or 10) if episodes is None else episodes
        if episodes < 1:
            raise UnswayedError(f"episodes must be at least 1, got {episodes}")
        background = None if background is None else str(background)
        other = None if env is None else as_test_env(env, self.conditions)
        condition = self.conditions.find(
            other, background=background, levels=levels, weather=weather
        )
        with thread_share(self.settings.threads) as share:
            if adapt and self._adapts:
                self._need_method()
            result = self._evaluator(condition, episodes, share, self._policy(adapt))
        return replace(result, exposure=self.conditions.exposure_of(condition))

    def save(self, path: AnyPath) -> None:
        """Writes one file, from which `load` can predict or go on learning."""
        self._need_method()
        file = Path(path)
        if file.exists():
            read_checkpoint(file)  # Only a checkpoint may be replaced.
            if not self._saved and (fault := self.training.fault):
                raise UnswayedError(f"{file} is kept, as {fault}. Save to a new file.")
        weights = self.networks.weights()
        if not self._saved:
            self.training.engine.logs()  # Raises on a NaN loss, before it can replace a good file.
        if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UnswayedError(f"training diverged: {broken[0]} is not finite")
        state = {
            "settings": self.settings.model_dump(mode="json"),
            "spec": asdict(self.spec),
            "weights": weights,
            "adapts": self._adapts,
            "history": self.history,
            "training": self._saved.unread() if self._saved else self.training.state_dict(),
        }
        write_checkpoint(file, state)

    def _configure(self, settings: Settings, named: Mapping[str, Source]) -> None:
        self.conditions = conditions_of(settings, named)
        self.settings = self.conditions.settings
        self.history = {"train": [], "eval": []}
        self._device = find_device(settings.device)
        if settings.render_device:
            find_device(settings.render_device)
        self._folder = None
        self._folder_saved_at: int | None = None
        self._saved: Checkpoint | None = None

    def _build(self, spec: Spec) -> None:
        s = self.settings
        self.spec = spec
        self.plan = plan_for(spec, s, self._device, self._method or Objective)
        # The policy needs nothing of the method.
        built_with = s if self._method else s.model_copy(update={"options": {}})
        self.networks = Networks(spec, built_with, self.plan, self._method or Objective)
        self._adapts = bool(self.networks.method.adaptation())
        self._evaluator = Evaluator(self.conditions, spec, self._policy(True), s.seed, self._device)

    def _begin(self) -> None:
        """What a new run does before its first step."""
        s = self.settings
        if s.start_from:
            start_from(s.start_from, self.networks, self.spec, s)
        if s.eval_episodes and (s.test_env or not is_built_in(s.env)):
            for condition in self.conditions.unseen:
                self._evaluator.prepare(condition, s.eval_episodes)  # Refuses what does not fit.
        if idle := unused(s):
            logging.getLogger("unswayed").warning(
                "These settings have no effect with %s: %s", s.learner, ", ".join(idle)
            )

    def _apply(self, network: Callable[[Observation], Any], observation: Any) -> np.ndarray:
        single = self.spec.is_single(observation)
        if single:
            observation = {name: part[None] for name, part in self.spec.parts(observation).items()}
        outputs = on_bytes(network, self.plan)(self.spec.read(observation, self.spec.frame_stack))
        return outputs[0] if single else outputs

    def _policy(self, adapt: bool) -> Policy:
        deterministic = not self.conditions.sampled
        if adapt and self._adapts:
            return AdaptingPolicy(self.networks, self.plan, deterministic)
        return Policy(self.networks.learner, self.plan, deterministic)

    def _need_method(self) -> None:
        if self._method is None:
            raise _not_named("method", self.settings.method)

    def _restore(self, state: Checkpoint) -> None:
        self.networks.load_weights(state["weights"])
        self._adapts |= self._method is None and state["adapts"]
        self.history, self._saved = state["history"], state.part("training")
        self._folder_saved_at = self._folder.saved_at() if self._folder else None

    def _save_to_folder(self) -> None:
        if self._folder:
            self.save(self._folder.checkpoint)
            self._folder_saved_at = self._folder.saved_at()

    # Envs and replay are made on first use, so that a loaded agent predicts without them.

    @cached_property
    def _envs(self) -> Envs:
        return self.conditions.for_training()

    @cached_property
    def training(self) -> Training:
        self._need_method()
        check_fit(self.spec, self._envs, self.settings, self.settings.env)
        stepper = Stepper(self._envs, self.spec)
        training = Training(self.settings, self.spec, stepper, self.networks, self.plan)
        if self._saved:
            training.load_state_dict(self._saved)
            self._saved = None
        return training


def _not_named(what: str, name: str) -> UnswayedError:
    return UnswayedError(
        f"this run's {what} is {name!r}, and loading imports only code that you name. "
        f"If you trust it, name it with --{what}, or with Agent.load(path, {what}=...)."
    )


def _renamed(what: str, saved: str, given: str | type | None) -> str:
    """A user's class may have moved since the run was saved."""
    name = name_of(given) or saved
    if name != saved and not (is_own(saved) and is_own(name)):
        raise UnswayedError(f"this run's {what} is {saved}, so it cannot be loaded as {name}")
    return name
