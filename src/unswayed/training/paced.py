"""Acts at a fixed rate, as a robot needs, while a second thread learns.

The threads share no tensors. The actor has its own copy of the policy, on the CPU, and passes its
steps on through a queue. The learner hands over new weights only once it has found them sound.
"""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from unswayed.buffers.base import CPU
from unswayed.engine.hardware import Plan
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation
from unswayed.nn.pretrained import without_frozen
from unswayed.policies.forward import queued_forward_pass
from unswayed.policies.policy import Policy
from unswayed.runs.checkpoint import Checkpoint
from unswayed.runs.logs import History, Row
from unswayed.settings.fields import Settings
from unswayed.training.collector import Collector, Tally
from unswayed.training.networks import Networks
from unswayed.training.threads import usable_cores
from unswayed.training.trainer import HALF_STORED, Trainer

HANDOVER_SECONDS = 1.0
SWITCH_SECONDS = 2e-4
"""How long the actor waits for Python's lock. It needs that again after each of torch's calls."""
LONG_EPISODE = 1000
"""Logs and checkpoints wait for an episode's end, unless it has had this many steps."""


class _Sound(NamedTuple):
    """A copy of all that updates change, from a moment at which it was finite."""

    weights: dict[str, Tensor]
    engine: dict[str, Any]


class _Deferred:
    """Stands in for an object, and queues the calls to its methods."""

    def __init__(self, target: object, queue: deque[Callable[[], object]]) -> None:
        self._target, self._queue = target, queue

    def __getattr__(self, name: str) -> Callable[..., None]:
        method = getattr(self._target, name)
        return lambda *arguments: self._queue.append(partial(method, *arguments))


class PacedTrainer(Trainer):
    """`updates_per_step` is the most that it makes. If the learner is slower, it makes fewer."""

    def __init__(self, settings: Settings, networks: Networks, envs: Envs, tally: Tally) -> None:
        super().__init__(settings, networks, envs, tally)
        assert self.stepper.clock
        self.clock = self.stepper.clock
        self._logged = 0
        """How many of the clock's steps train.csv has covered."""
        self._queue: deque[Callable[[], object]] = deque()
        deferred: Any = _Deferred(self.buffer, self._queue)
        self.collector = Collector(self.stepper, deferred, tally, settings.seed)
        plan = Plan(CPU, tuned=True, graphs=False)
        self._actor = Policy(networks.spec, settings, plan)
        self._exploration = self._actor.learner.exploration_state(envs.num_envs)
        self._explore = queued_forward_pass(self._actor.learner.explore, networks.spec, plan)
        self._turn = threading.Condition()
        self._allowed = self._busy = self._over = False
        self._failure: BaseException | None = None
        self._sound: _Sound | None = None
        self._acting_on: _Sound | None = None

    @property
    def may_pause(self) -> bool:
        return not 0 < max(self.tally.running_steps, default=0) < LONG_EPISODE

    @property
    def fault(self) -> str | None:
        self.pause()
        return super().fault

    def pause(self) -> None:
        with self._turn:
            self._allowed = False
            self._turn.wait_for(lambda: not self._busy)
        self._store_queued()
        if self._sound and not self._over:  # An evaluation must not act on unsound weights either.
            self._raise_any_failure()
            if self._sound.engine["updates"] != self.engine.updates:
                self._hand_over()

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active(), ExitStack() as undo:
            undo.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SWITCH_SECONDS)
            gc.freeze()  # A full collection would search all of torch, for a tenth of a second.
            undo.callback(gc.unfreeze)
            self._over, self._failure, self._sound = False, None, None
            self.clock.restart()
            learner = threading.Thread(target=self._learn, name="unswayed learner", daemon=True)
            learner.start()
            try:
                yield
            finally:
                with self._turn:
                    self._over = True
                    self._turn.notify_all()
                learner.join()
        self._raise_any_failure()

    def step(self) -> None:
        if self._sound is None and not self.offline:
            self._actor.load_weights(self._networks.weights())  # A frozen network comes only here.
            self._hand_over()
        if sound := self._sound:
            self._raise_any_failure()
            if sound is not self._acting_on:
                self._actor.load_weights(self._actor.frozen_weights() | sound.weights)
                self._acting_on = sound
            self._let_learn()
        super().step()
        if sound:
            self._let_learn()

    def take_row(self) -> Row:
        self.pause()
        late, self._logged = self.clock.logs(self._logged), len(self.clock.late_ms)
        return super().take_row() | late

    def state_dict(self) -> dict[str, Any]:
        late = torch.tensor(self.clock.late_ms, dtype=torch.float64)
        return super().state_dict() | {"late_ms": late, "late_logged": self._logged}

    def load_state_dict(self, state: Checkpoint, history: History) -> None:
        super().load_state_dict(state, history)
        if "late_ms" in state:  # It may have been loaded with a rate for the first time.
            self.clock.late_ms, self._logged = state["late_ms"].tolist(), state["late_logged"]

    def _observe_readings(self, observation: Observation) -> None:
        self._queue.append(partial(super()._observe_readings, observation))

    def _catch_up(self) -> None:
        """The learner's thread does."""

    def _let_learn(self) -> None:
        with self._turn:
            self._allowed = True
            self._turn.notify_all()

    def _raise_any_failure(self) -> None:
        if isinstance(error := self._failure, UnswayedError):
            raise error
        if error:
            raise UnswayedError(f"the learner failed: {error!r}") from error

    def _behind(self) -> bool:
        return self.engine.updates < self.schedule.updates_due(self.tally.steps)

    def _learn(self) -> None:
        """The learner's thread. It leaves a core to the actor and the env."""
        torch.set_num_threads(self._settings.threads or max(1, len(usable_cores()) - 1))
        handed_over = time.monotonic()
        try:
            while self._await_work():
                behind = self._behind()  # Asked first, so that its steps are all in the queue.
                self._store_queued()
                if behind:
                    self._update()
                if time.monotonic() - handed_over >= HANDOVER_SECONDS:
                    self._hand_over()
                    handed_over = time.monotonic()
            if self._sound:
                self._hand_over()
        except BaseException as error:
            self._failure = error
            self._go_back()
        finally:
            with self._turn:
                self._busy = False
                self._turn.notify_all()

    def _await_work(self) -> bool:
        """Returns False once the run is over."""
        with self._turn:
            self._busy = False
            self._turn.notify_all()
            self._turn.wait_for(
                lambda: self._over or (self._allowed and bool(self._queue or self._behind()))
            )
            self._busy = True
            return not self._over

    def _store_queued(self) -> None:
        while self._queue:
            before, self._fault = self._fault, HALF_STORED
            self._queue.popleft()()
            self._fault = before

    def _hand_over(self) -> None:
        self.engine.logs()  # Names a loss that has diverged.
        changing = without_frozen(self._networks.weights())
        weights, engine = tree_map(_copied, (changing, self.engine.state_dict()))
        if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UnswayedError(f"training diverged: {broken[0]} is not finite")
        self._sound = _Sound(weights, engine)

    def _go_back(self) -> None:
        """Undoes the last updates, so that the robot's steps can be saved with sound weights."""
        if not self._sound or self._fault == HALF_STORED:
            return
        self._fault = self._fault or "the learner has failed"
        self._networks.load_weights(self._sound.weights)
        self._networks.zero_grad()
        self.engine = self._networks.engine(list(self.engine.stages.values()), self.engine.plan)
        self.engine.load_state_dict(self._sound.engine)
        self._fault = None


def _copied(value: Any) -> Any:
    return value.detach().to(CPU, copy=True) if isinstance(value, Tensor) else value
