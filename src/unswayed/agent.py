"""The Python interface, after Stable-Baselines3's."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from traceback import format_exception_only
from typing import Any, Self

import numpy as np

from unswayed.engine.hardware import find_device
from unswayed.envs.conditions import Condition, Conditions
from unswayed.envs.own.naming import TestEnvs, TrainingEnv
from unswayed.envs.own.sources import OwnEnv, Sources
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own
from unswayed.policies.policy import Policy
from unswayed.policies.spaces import spec_of
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.header import Config
from unswayed.runs.moving import data_digest, digests, recorded_digests
from unswayed.settings.fields import validate
from unswayed.training.arguments import Classes, arguments_for_loading, settings_named
from unswayed.training.best import at_its_best
from unswayed.training.callbacks import Callbacks, as_callbacks
from unswayed.training.cloner import Cloner
from unswayed.training.collector import Tally
from unswayed.training.configuration import check_resumable, configure, warn_of_idle_settings
from unswayed.training.evaluable import Evaluable
from unswayed.training.evaluation import Evaluation, Evaluator
from unswayed.training.interrupts import Interrupted, Waiting, deferred_signals
from unswayed.training.methods import find_method, method_not_named
from unswayed.training.networks import Networks, plan_for
from unswayed.training.paced import PacedTrainer
from unswayed.training.players import AdaptingPlayer, Player
from unswayed.training.run import Run
from unswayed.training.snapshot import Snapshot, check_replaceable, used_in
from unswayed.training.stopping import early_end
from unswayed.training.teacher_settings import for_new_teacher
from unswayed.training.teachers import Teacher, TrainedTeacher, open_teacher
from unswayed.training.threads import thread_share
from unswayed.training.trainer import Trainer
from unswayed.training.warm_start import warm_start

AnyPath = str | PathLike[str]


class Agent(Evaluable):
    """An agent that learns from pixels.

    Args:
        env: An id such as `dmc/walker-walk`, `CarRacing-v3` or `module:factory`, an env from
            `unswayed.make`, a Gymnasium env or vector env, or a function that builds one. A dict
            of one entry gives such an env a name.
        test_env: Other envs to evaluate on, given in those ways: one, a list, or a dict by name.
        out: A run folder for logs and checkpoints. If it holds this run already, the agent takes
            up from there. Without one, nothing is written.
        teacher: Makes it a student, which imitates this: `"state"` for a teacher that reads the
            simulator's state, another agent, a saved run, an ONNX file, a function of the env's
            own observation, or an object with `predict`.
        sources: The user's envs, if the caller has opened some already.
        saved: What `load` has read. It takes the place of all settings.
        **settings: Any setting, with groups as dicts: `method="spd", sac={"hidden_size": 512}`.
            `method`, `augmentation` and `encoder={"kind": ...}` also take a class of your own.

    Attributes:
        settings: All of its settings.
        conditions: The condition of training (`seen`) and those of the tests (`unseen`).
        policy: Its spec and weights, which are all that `predict` needs.
        history: The rows of train.csv and eval.csv.
    """

    def __init__(
        self,
        env: TrainingEnv | None = None,
        *,
        out: AnyPath | None = None,
        test_env: TestEnvs | None = None,
        teacher: object = None,
        sources: Sources | None = None,
        saved: Snapshot | None = None,
        **settings: Any,
    ) -> None:
        sources = sources or Sources()
        self._named_teacher = teacher._snapshot() if isinstance(teacher, Agent) else teacher
        settings |= {} if teacher is None else {"teacher": self._named_teacher}
        self._folder = folder = None if out is None else RunFolder(Path(out).expanduser())
        self._saved_at = folder.saved_at() if folder else None
        self._new_teacher: Agent | None = None
        with ExitStack() as on_failure:
            on_failure.callback(_close_quietly, sources)
            if saved:
                self.settings, self._method = saved.config.settings, saved.method
            else:
                named = settings_named(env, test_env, settings, sources)
                self.settings = configure(named, sources, folder.path if folder else None)
                self._method = find_method(self.settings)
                saved = self._take_up(folder) if folder else None
            self._saved = saved
            self.conditions = Conditions(self.settings, sources, saved.seen if saved else ())
            on_failure.callback(_close_quietly, self.conditions)
            self._build(saved, checked=bool(folder or not saved))
            on_failure.pop_all()

    @classmethod
    def load(
        cls,
        path: AnyPath,
        env: str | OwnEnv | None = None,
        device: str = "auto",
        *,
        test_env: TestEnvs | None = None,
        method: str | type | None = None,
        encoder: str | type | None = None,
        augmentation: Classes | None = None,
        teacher: object = None,
        carla: Mapping[str, Any] | None = None,
        env_python: str | None = None,
        **settings: Any,
    ) -> Self:
        """Opens a run folder, a checkpoint or a policy file. It imports only code that you name.

        Args:
            path: The file or the folder.
            env: The run's env, if it was an object or its name imports code. `predict` needs none.
            device: auto, cpu, cuda or cuda:N.
            test_env: Its test envs of those kinds. Only learning needs them.
            method: The run's method, if that was your own. Only learning needs it.
            encoder: The run's encoder, if that was your own.
            augmentation: Those of its augmentations that were your own. Only learning needs them.
            teacher: A student's teacher, if that was your own code. Only learning needs it.
            carla: Changes to the server's settings, such as its `port`.
            env_python: The command that starts its env's Python. `predict` needs none.
            **settings: Another `rate`. A clone also takes those that describe an env to play.
        """
        machine = {"device": device, "render_device": None, "carla": carla or {}, **settings}
        machine |= {} if env_python is None else {"env_python": env_python}
        saved, sources = arguments_for_loading(
            Path(path).expanduser(), machine, env, test_env, method, encoder, augmentation
        )
        return cls(saved=saved, teacher=teacher, sources=sources)

    @property
    def frames(self) -> int:
        """Simulator frames trained on so far."""
        return self._tally.frames

    @property
    def budget(self) -> int:
        """The frames at which training ends: the `frames` setting, unless it stops early."""
        s = self.settings
        early = s.stop_early and early_end(self.history, self.conditions)
        return min(early or s.frames, s.frames)

    @property
    def used(self) -> tuple[str, ...]:
        """What training has beyond pixels and reward: any of state, masks, teacher and demos."""
        return used_in(self.spec, self.settings, self._used_earlier)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent and the run folder, if any, is complete."""
        spent = self.frames >= self.budget
        return spent and (not self._folder or self._folder.status().finished)

    @property
    def remarks(self) -> dict[str, str]:
        """For each condition: whether training saw it, and whether its scores are adapted."""
        adapted = ", adapted" if self._adapts else ""
        return {name: seen + adapted for name, seen in self.conditions.exposure().items()}

    def learn(
        self, frames: int | None = None, progress: bool = False, callback: Callbacks | None = None
    ) -> Self:
        """Trains for `frames` more frames, or by default to the end of the `frames` setting.

        The last evaluation comes at the end of that budget, which grows if you train past it. If
        an error or a signal stops it, it saves to its run folder before it raises.

        Args:
            frames: How many more frames to train for.
            progress: Whether to show the speed and the latest returns.
            callback: A `Callback`, a function of the agent to call at each step, or a list.
        """
        callbacks, folder = as_callbacks(callback), self._folder
        if frames is not None and frames < 1:
            raise UnswayedError(f"frames must be at least 1, got {frames}")
        until = self.settings.frames if frames is None else self.frames + frames
        if until > self.settings.frames:
            self.settings = validate(self.settings.model_dump() | {"frames": until})
        if self.finished:
            if folder:
                folder.rename(self.settings.name)
            return self
        if fault := self.trainer.fault:
            raise UnswayedError(f"this agent cannot go on, as {fault}. Load its last checkpoint.")
        run = Run(self, self._evaluator, self._player(True), folder, self._save_run, callbacks)
        with folder.claimed() if folder else nullcontext():
            if folder and folder.saved_at() != self._saved_at:
                raise UnswayedError(
                    f"another run has written to {folder.path} since this one read it"
                )
            if self.settings.teacher and not self.trainer.teacher:
                self._train_teacher(progress)
            run.train(until, progress)
        return self

    def predict(self, observation: Any, deterministic: bool = True) -> tuple[np.ndarray, None]:
        """Returns the action, in the env's bounds, for one stack of frames or for a batch."""
        return self.policy.predict(observation, deterministic)

    def encode(self, observation: Any) -> np.ndarray:
        """Returns the latent that the policy reads, for what `predict` takes."""
        return self.policy.encode(observation)

    def find_condition(self, env: Any = None, data: Any = None, **sceneries: Any) -> Condition:
        s = self.settings
        if s.data and data is not None and env is None:
            # A copy of its own data set must not show it the episodes that it was trained on.
            data = None if data_digest(data) == self._footage.get("data") else data
        condition = super().find_condition(env, data, **sceneries)
        if s.data and condition.env == s.env:
            recorded_digests(s, self._footage)  # If they have changed, others would be held out.
        return condition

    def evaluate_teacher(self, episodes: int | None = None) -> Evaluation:
        """Scores a student's teacher, on the episodes that `evaluate` plays by default."""
        s = self.settings
        if not (s.teacher and self.trainer.teacher):
            raise UnswayedError("this agent has no teacher, or has not trained one yet")
        # A new one, as training's own is in the middle of its episodes.
        teacher = self._open_teacher(self.trainer.teacher.state_dict())
        assert teacher
        with thread_share(s.threads) as share:
            return self._evaluator.of_teacher(teacher, episodes or s.eval_episodes or 10, share)

    def save(self, path: AnyPath) -> None:
        """Writes one file, from which `load` can predict or go on learning."""
        file = Path(path)
        check_replaceable(file, None if self._saved else self.trainer.fault)
        if self._saved:  # No trainer has been built, so its state is still in that file.
            training = self._saved.training().unread()
        else:
            self._pause()
            self.trainer.engine.logs()  # Raises on a NaN loss, before it can replace a good file.
            training = self.trainer.state_dict()
        self._snapshot().write(file, self.history, training)

    def save_policy(self, path: AnyPath, best: bool = False) -> None:
        """Writes the latest policy, or the `best` so far, as a small file with no replay."""
        check_replaceable(Path(path), policies_only=True)
        now = self._snapshot()
        (at_its_best(now, self.trainer.best) if best else now).write(Path(path))

    def config(self) -> Config:
        """Returns what its checkpoint says about which run it is."""
        return Config(self.settings, self._footage, self.frames)

    def close(self) -> None:
        """Closes the envs that it built, and leaves a CARLA server as it was found."""
        with closing(self.conditions):
            self._close_new_teacher()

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

    # The method, the envs and the replay are made on first use, as a policy needs none of them.

    @cached_property
    def networks(self) -> Networks:
        """The policy's networks together with the method's."""
        if self._method is None:
            raise method_not_named(self.settings)
        networks = Networks(self.policy, self.settings, self._method)
        if self._saved:
            networks.load_weights(self._saved.weights, prefix="method.")
        return networks

    @cached_property
    def trainer(self) -> Trainer:
        state, networks = self._saved and self._saved.training(), self.networks
        kind = Cloner if self.settings.data else PacedTrainer if self.settings.rate else Trainer
        trainer = kind(self.settings, networks, self._envs, self._tally)
        if self.settings.teacher:
            taught = state["teacher"] if state else None
            self._take_teacher(trainer, self._open_teacher(taught), taught)
        if state:
            recorded_digests(self.settings, self._footage)
            trainer.load_state_dict(state, self.history)
        self.conditions.remember()
        self._saved = None  # Or its file would take up the disk until this process ends.
        return trainer

    @cached_property
    def _envs(self) -> Any:
        return self.conditions.for_training()

    def _open_teacher(self, saved: dict[str, Any] | None) -> Teacher | None:
        return open_teacher(self._named_teacher, saved, self.conditions, self.plan.device)

    def _take_teacher(
        self, trainer: Trainer, teacher: Teacher | None, saved: dict[str, Any] | None = None
    ) -> None:
        if not teacher:
            return
        self._used_earlier |= set(teacher.saved.used if teacher.saved else ())
        if saved:
            teacher.load_state_dict(saved)
        elif teacher.saved and not teacher.acts_on_state:
            self.conditions.memory += [replace(seen, earlier=True) for seen in teacher.saved.seen]
        trainer.learn_from(teacher)

    def _train_teacher(self, progress: bool) -> None:
        """Trains a teacher from state, as a run of its own within this one's folder."""
        s, folder = self.settings, self._folder
        out = folder.teacher if folder else None
        if not self._new_teacher:
            sources = self.conditions.sources
            named = for_new_teacher(s)
            named["env_python"] = sources.python  # Never a saved command.
            self._new_teacher = Agent(**named, out=out, sources=sources)
        teacher = self._new_teacher
        if folder:
            folder.write_config(self.config())
            folder.write_status(Status(finished=False, used=self.used))
        if progress and not teacher.finished:
            print("The teacher learns from state, until it stops improving.", flush=True)
        teacher.learn(progress=progress)
        self._take_teacher(self.trainer, TrainedTeacher(teacher._snapshot(), s, self.plan.device))
        self._close_new_teacher()
        if progress:
            print("The student learns from pixels.", flush=True)

    def _close_new_teacher(self) -> None:
        teacher, self._new_teacher = self._new_teacher, None
        if teacher:
            teacher.close()

    def _take_up(self, folder: RunFolder) -> Snapshot | None:
        check_resumable(folder, self.settings)
        folder.check_trainable()
        return Snapshot.read(folder.checkpoint) if folder.checkpoint.exists() else None

    def _build(self, saved: Snapshot | None, checked: bool) -> None:
        s, device = self.settings, find_device(self.settings.device)
        find_device(s.render_device or "cpu")
        if checked:
            self.conditions.check()
        self._footage = saved.config.footage if saved else {}
        if checked:
            self._footage = self._footage | digests(s) | recorded_digests(s, self._footage)
        self.history = saved.history() if saved else {"train": [], "eval": []}
        self._used_earlier = set(saved.used if saved else ())
        self._tally = saved.tally() if saved else Tally()
        # With its own spec, a finished run needs no simulator.
        self.spec = saved.spec if saved else spec_of(self._envs, s)
        self.plan = plan_for(self.spec, s, device, self._method)
        self.policy = Policy(self.spec, s, self.plan)
        self._evaluator = Evaluator(self.conditions, self.policy.spec, s.seed, device)
        if saved:
            self.policy.load_weights(saved.weights)
        # A user's class may have changed since it was saved, so it is built and checked at once.
        if saved and not (self._method and is_own(s.method)):
            self._adapts = saved.adapts
        else:
            self._adapts = bool(self.networks.method.adaptation())
        if saved:
            return
        if s.teacher or s.demos:
            self.trainer  # noqa: B018 (It refuses a teacher or recordings that do not fit.)
        if s.start_from:
            self.conditions.memory += warm_start(self.networks, s)
        for condition in self.conditions.unseen if s.eval_episodes else ():
            if condition.env != s.env or self._envs.fixed_size:
                self._evaluator.prepare(condition, s.eval_episodes)  # Refuses what does not fit.
        warn_of_idle_settings(s)

    def _player(self, adapt: bool) -> Player:
        self._pause()
        deterministic = not self.conditions.family.samples_actions
        if adapt and self._adapts:
            return AdaptingPlayer(self.networks, deterministic)
        return Player(self.policy, deterministic)

    def _pause(self) -> None:
        """A callback may read the weights while a learner's thread is changing them."""
        if trainer := vars(self).get("trainer"):
            trainer.pause()

    def _snapshot(self) -> Snapshot:
        self._pause()
        weights = self._saved.weights if self._saved else {}
        built = vars(self).get("networks", self.policy)
        seen = self.conditions.memory
        return Snapshot(
            self.config(), self.spec, {**weights, **built.weights()}, self._adapts, seen, self.used
        )

    def _save_run(self) -> None:
        if self._folder:
            self.save(self._folder.checkpoint)
            self._saved_at = self._folder.saved_at()
            if clock := self.trainer.stepper.clock:
                clock.write(self._folder.lateness_log)


def _close_quietly(envs: Sources | Conditions) -> None:
    with suppress(UnswayedError):
        envs.close()
