"""The one training loop: act, update, step, store."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from unswayed.buffers.base import BatchSource, Buffer, Decision
from unswayed.buffers.demonstrations import Demonstrations, Mix
from unswayed.buffers.replay import Replay
from unswayed.buffers.rollout import Rollout
from unswayed.engine.engine import Engine
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.nn.observations import CRITIC, Observation
from unswayed.policies.forward import forward_pass, queued_forward_pass
from unswayed.policies.spaces import check_fit
from unswayed.runs import migrations
from unswayed.runs.checkpoint import Checkpoint
from unswayed.runs.logs import History, Row
from unswayed.seeding import derive_seed
from unswayed.settings.fields import Settings
from unswayed.training.best import Best
from unswayed.training.collector import Collector, Tally
from unswayed.training.networks import Networks
from unswayed.training.randomness import RandomStream
from unswayed.training.recorded import open_mix
from unswayed.training.stepper import Stepper
from unswayed.training.teachers import Teacher

HALF_UPDATED = "training stopped in the middle of an update"
HALF_STORED = "training stopped in the middle of storing a step"


@dataclass(frozen=True)
class Schedule:
    """When to learn alongside the steps. A buffer that is `full` is learnt from in any case."""

    random_steps: int = 0
    """The first steps, whose actions are random."""
    first_update: int = 0
    """The step at which updates begin."""
    updates_per_step: float = 0
    handover_steps: int = 0
    """The steps over which a student takes the envs over from its teacher."""
    shortest_episode: int = 0
    """If set, episodes are cut at random from this many steps on."""
    offline_updates: int = 0
    """The updates on demonstrations that come before the first step."""

    @classmethod
    def of(cls, s: Settings, on_policy: bool) -> "Schedule":
        if on_policy:
            return cls()
        warmup = max(s.warmup_steps, 1)
        if s.teacher:
            return cls(
                0, warmup, s.updates_per_step, s.dagger.handover_steps, s.dagger.shortest_episode
            )
        # A policy that was trained before gathers better experience than chance.
        random_steps = 0 if s.start_from or s.demos else warmup
        cloning = s.imitation.clone_updates if s.demos and not s.start_from else 0
        return cls(random_steps, warmup, s.updates_per_step, offline_updates=cloning)

    def updates_due(self, steps: int) -> int:
        """Returns how many updates in all should have run alongside this many steps."""
        return self.offline_updates + int((steps + 1 - self.first_update) * self.updates_per_step)

    def teacher_share(self, steps: int) -> float:
        """Returns the chance that a step is the teacher's."""
        return 1 - (steps - self.first_update) / max(self.handover_steps, 1)

    def cut_chance(self, episode_steps: np.ndarray) -> np.ndarray:
        """Returns the chance that an episode is cut at this step of it, counted from 1.

        Half of the episodes that reach a length reach twice that. So most are short, which shows
        a student many starts and goals, while each doubling of the length gets as many steps.
        """
        return (episode_steps > (self.shortest_episode or np.inf)) / episode_steps


class Trainer:
    """All that learning needs beyond the weights.

    The `collector` fills the `buffer`, the `engine` learns from the `batches`, and the `schedule`
    says when. A student's `teacher` labels each step. It can be saved between any two steps, and
    after one that raised unless it has a `fault`.
    """

    def __init__(self, settings: Settings, networks: Networks, envs: Envs, tally: Tally) -> None:
        spec, plan, learner = networks.spec, networks.plan, networks.learner
        check_fit(spec, envs, settings, settings.env)
        self._seed, self._learner, self._method = settings.seed, learner, networks.method
        self._settings, self._networks = settings, networks
        self.tally, self.stepper = tally, Stepper(envs, spec)
        self.engine, self.buffer = networks.engine(networks.stages(), plan), self._open_buffer()
        self.batches: BatchSource = self.buffer
        self.collector = Collector(self.stepper, self.buffer, tally, settings.seed)
        self.schedule = Schedule.of(settings, learner.on_policy)
        self.teacher: Teacher | None = None
        self.best: Best | None = None
        self._exploration = learner.exploration_state(envs.num_envs)
        self._explored = [*spec.groups[CRITIC], *spec.cutouts]
        self._action_shape = envs.num_envs, spec.action_size
        # What a rollout records must be what the update computes, so it is in the same precision.
        dtype = plan.dtype if learner.on_policy else torch.float32
        # A student acts in the scenery that it learns in, or it would never meet its own mistakes.
        self._explore = queued_forward_pass(
            learner.explore, spec, plan, dtype, fixed_batch=True, repaint=networks.repaint
        )
        self._fault: str | None = None
        self._random = RandomStream(plan.device, derive_seed(settings.seed, "torch"))

    @property
    def fault(self) -> str | None:
        """Why it must not be saved or go on, if so."""
        return self._fault or (HALF_STORED if self.collector.storing else None)

    @property
    def offline(self) -> bool:
        """Whether it is learning from recordings alone, and leaves the envs as they are."""
        return self.engine.updates < self.schedule.offline_updates

    @property
    def may_pause(self) -> bool:
        """Whether a log row or a checkpoint would hold up no action that has to be on time."""
        return True

    def pause(self) -> None:
        """Returns once nothing else is changing the weights. They then rest until the next step."""

    def learn_from(self, teacher: Teacher) -> None:
        """Gives a student its teacher. Call it before the first update, and before loading."""
        teacher.check(self.stepper.envs, self._settings)
        assert isinstance(self.buffer, Replay)
        stages = teacher.join(self._networks.stages(), self.buffer, self._settings)
        self.teacher, self.engine = teacher, self._networks.engine(stages, self._networks.plan)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Call `step` within this."""
        self._started = time.perf_counter() - self.tally.seconds
        if not (self.stepper.observation or self.offline):
            self.collector.begin_episodes()
        with self._random.in_use():
            yield

    def step(self) -> None:
        """Takes one step of the envs or, while it is offline or the buffer is full, one update."""
        if not (self.engine.updates or self.tally.steps):
            self._observe_recordings()
        if self.offline:
            self._update()
        elif self.buffer.full:
            self._update()
            if not self.buffer.full:
                self._learner.readings.publish()
        else:
            observation = self.collector.observation()
            self._observe_readings(observation)
            # On a GPU the updates queue behind the action, and run while the simulator steps.
            decided = self._decide(observation)
            self._catch_up()
            if self.teacher:
                self._collect_labelled(self.teacher, self._checked(decided()))
            else:
                self.collector.collect(self._checked(decided()))
        self.tally.seconds = time.perf_counter() - self._started

    def keep_if_best(self, mean_return: float) -> None:
        """Takes the return that the present weights have just scored. A tie keeps the earlier."""
        if not self.best or mean_return > self.best.mean_return:
            now = self._networks.weights()
            weights = {name: tensor.detach().to("cpu", copy=True) for name, tensor in now.items()}
            self.best = Best(self.tally.frames, mean_return, weights)

    def position(self) -> Row:
        return {
            "frames": self.tally.frames,
            "steps": self.tally.steps,
            "updates": self.engine.updates,
        }

    def take_row(self) -> Row:
        """Returns a row of train.csv, with means since the last one."""
        row = self.position() | {"seconds": round(self.tally.seconds, 2)}
        losses = self.engine.logs() | self.buffer.logs() | self._method.logs()
        row |= self.collector.take_logs() | losses
        self.engine.clear_logs()
        return row

    def state_dict(self) -> dict[str, Any]:
        return {
            "tally": asdict(self.tally),
            "engine": self.engine.state_dict(),
            self.buffer.name: self.buffer.state_dict(),
            "memory": self._method.memory,
            "envs": self.stepper.state(),
            "observation": self.stepper.observation,
            "random": self._random.state_dict(),
            "exploration": self._exploration,
            "best": self.best.state_dict() if self.best else {},
            "teacher": self.teacher and self.teacher.state_dict(),
        }

    def load_state_dict(self, state: Checkpoint, history: History) -> None:
        before, count = len(self.tally.running_steps), self.stepper.envs.num_envs
        if before not in (0, count):
            raise UnswayedError(
                f"this run had {before} envs, and its vector env now has {count}. "
                "Build it with as many as before, or begin a new run with --start-from."
            )
        self.engine.load_state_dict(state["engine"])
        self._load_buffer(state.part(self.buffer.name))
        self._method.memory = state["memory"]
        self._random.load_state_dict(state["random"])
        self.best = Best.from_state(migrations.best(state.get("best", {}), history["eval"]))
        for name, tensor in self._exploration.items():
            tensor.copy_(state["exploration"][name])
        observation = state["observation"]
        if observation and not self.stepper.restore(state["envs"], observation):
            self.collector.begin_episodes()

    def _load_buffer(self, saved: Checkpoint) -> None:
        """The frames go straight from the file into their slots, as a copy might not fit."""
        self.buffer.load_state_dict({key: {} if key == "frames" else saved[key] for key in saved})
        saved.part("frames").read_into(self.buffer.state_dict()["frames"])

    def _open_buffer(self) -> Buffer:
        s, networks, count = self._settings, self._networks, self.stepper.envs.num_envs
        if s.demos:
            return open_mix(networks.spec, s, count, networks.plan.device)
        return _open_buffer(s, count, networks)

    def _catch_up(self) -> None:
        while self.engine.updates < self.schedule.updates_due(self.tally.steps):
            self._update()

    def _observe_recordings(self) -> None:
        recordings = self.buffer.demonstrations if isinstance(self.buffer, Mix) else self.buffer
        if isinstance(recordings, Demonstrations):
            self._learner.readings.observe(recordings.stored())
            self._learner.readings.publish()

    def _observe_readings(self, observation: Observation) -> None:
        self._learner.readings.observe(observation)
        # A rollout is learnt from as it was seen, except for the first, which has no scale yet.
        if not (self._learner.on_policy and self.engine.updates):
            self._learner.readings.publish()

    def _decide(self, observation: Observation) -> Callable[[], Decision]:
        if (steps := self.tally.steps) < self.schedule.random_steps:
            draws = np.random.default_rng([steps, self._seed])
            return lambda: {"action": draws.uniform(-1, 1, self._action_shape).astype(np.float32)}
        return self._explore({name: observation[name] for name in self._explored})

    def _collect_labelled(self, teacher: Teacher, decision: Decision) -> None:
        tally, schedule = self.tally, self.schedule
        lengths = np.array(tally.running_steps)
        label = teacher.label(self.stepper, began=lengths == 0)
        turn, cut = np.random.default_rng([tally.steps, self._seed]).random((2, len(lengths)))
        taught = turn[:, None] < schedule.teacher_share(tally.steps)
        labelled = {"action": np.where(taught, label, decision["action"]), "label": label}
        logged = len(tally.recent_returns)
        self.collector.collect(labelled, cut < schedule.cut_chance(lengths + 1))
        for episode_return in tally.recent_returns[logged:]:  # A student has no rollouts.
            self._method.rollout_ended(episode_return)

    def _checked(self, decision: Decision) -> Decision:
        if not all(np.isfinite(values).all() for values in decision.values()):
            self._fault = f"training diverged: the policy gave NaN at step {self.tally.steps}"
            self.engine.logs()  # Names the loss that diverged, if one did.
            raise UnswayedError(self._fault)
        return decision

    def _update(self) -> None:
        self._fault, updates = HALF_UPDATED, self.engine.updates
        try:
            self.engine.update(self.batches.minibatch)
        except BaseException:
            # Memory mostly runs out in the first loss or its gradient, before any weight has moved.
            with suppress(RuntimeError):  # A GPU that has failed cannot say.
                if self.engine.updates == updates and not _has_stepped(self.engine):
                    for optimiser in self.engine.optimisers.values():
                        optimiser.zero_grad()
                    self._fault = None
            raise
        self.buffer.updated()
        self._fault = None


def _has_stepped(engine: Engine) -> bool:
    """Whether an optimiser has begun a step beyond those of the finished updates."""
    for name, optimiser in engine.optimisers.items():
        steps = [int(state["step"]) for state in optimiser.state.values() if "step" in state]
        finished = math.ceil(engine.updates / engine.stages[name].period)
        if 0 in steps or max(steps, default=0) != finished:
            return True
    return False


def _open_buffer(s: Settings, num_envs: int, networks: Networks) -> Buffer:
    spec, plan = networks.spec, networks.plan
    if networks.learner.on_policy:
        return Rollout(
            spec,
            s.ppo.rollout_steps,
            num_envs,
            forward_pass(networks.learner.value, spec, plan, plan.dtype),
            derive_seed(s.seed, "rollout"),
            plan.device,
            batch_size=s.batch_size,
            epochs=s.ppo.epochs,
            discount=s.discount,
            gae_lambda=s.ppo.gae_lambda,
            scale_rewards=s.ppo.scale_rewards,
            scale_discount=s.ppo.scale_discount,
            when_full=networks.method.rollout_ended,
        )
    return Replay(
        spec,
        s.replay_size,
        num_envs,
        s.discount,
        s.n_step,
        derive_seed(s.seed, "replay"),
        plan.device,
        batch_size=s.batch_size,
        labelled=bool(s.teacher),
    )
