"""The one training loop: act, update, step, store."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch

from unswayed.buffers.base import Buffer, Decision
from unswayed.buffers.replay import Replay
from unswayed.buffers.rollout import Rollout
from unswayed.engine.engine import Engine
from unswayed.engine.hardware import Plan
from unswayed.envs.driving.task import mean_summary
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.policies.inference import on_bytes, queued_on_bytes
from unswayed.runs.checkpoint import Checkpoint
from unswayed.runs.logs import Row
from unswayed.seeding import derive_seed
from unswayed.settings.fields import Settings
from unswayed.training.networks import Networks
from unswayed.training.randomness import RandomStream
from unswayed.training.stepping import Step, Stepper

HALF_UPDATED = "training stopped in the middle of an update"
HALF_STORED = "training stopped in the middle of storing a step"


@dataclass
class Tally:
    frames: int = 0
    steps: int = 0
    episodes: int = 0
    cut_episodes: int = 0
    """Episodes that a restart or an evaluation ended early, as their env could not be restored."""
    seconds: float = 0.0
    running_returns: list[float] = field(default_factory=list)
    recent_returns: list[float] = field(default_factory=list)
    """Of the episodes that ended since the last log row."""
    recent_summaries: list[dict[str, Any]] = field(default_factory=list)


class Training:
    """All that learning needs beyond the weights.

    It can be saved between any two `step`s, and after one that raised unless it has a `fault`.
    """

    def __init__(
        self, settings: Settings, spec: Spec, stepper: Stepper, networks: Networks, plan: Plan
    ) -> None:
        self._settings, self.stepper, self._method = settings, stepper, networks.method
        self.engine = networks.engine(networks.stages(), plan)
        self._action_shape = stepper.envs.num_envs, spec.action_size
        # What a rollout records must be what the update computes, so it is in the same precision.
        dtype = plan.dtype if networks.learner.on_policy else torch.float32
        self._explore = queued_on_bytes(networks.learner.explore, plan, dtype, fixed_batch=True)
        self.buffer = _open_buffer(settings, spec, stepper.envs.num_envs, networks, plan)
        self.tally = Tally()
        self.fault: str | None = None
        """Why it must not be saved or go on, if so."""
        self._random = RandomStream(plan.device, derive_seed(settings.seed, "torch"))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Call `step` within this."""
        self._started = time.perf_counter() - self.tally.seconds
        if not self.stepper.observation:
            self._begin_episodes()
        with self._random.in_use():
            yield

    def step(self) -> None:
        """One step of the envs or, while the buffer is full, one update."""
        if self.buffer.full:
            self._update()
        else:
            if self.stepper.displaced:
                self._cut_episodes()
            # On a GPU the updates queue behind the action, and run while the simulator steps.
            decided = self._decide()
            while self.engine.updates < self.buffer.updates_due(self.tally.steps):
                self._update()
            decision = self._checked(decided())
            step = self.stepper.advance(decision["action"])
            self.fault = HALF_STORED
            self.buffer.add(decision, step.reward, step.terminated, step.arrival, step.real)
            self._count(step)
            self.fault = None
            self.stepper.reset_ended(step)
            self._store_first_frames(step.began)
        self.tally.seconds = time.perf_counter() - self._started

    def position(self) -> Row:
        return {
            "frames": self.tally.frames,
            "steps": self.tally.steps,
            "updates": self.engine.updates,
        }

    def take_row(self) -> Row:
        """A row of the training log, with means since the last one."""
        tally = self.tally
        row = self.position() | {
            "seconds": round(tally.seconds, 2),
            "episodes": tally.episodes,
            "cut_episodes": tally.cut_episodes,
        }
        if tally.recent_returns:
            row["return"] = fmean(tally.recent_returns)
        if tally.recent_summaries:
            row |= {
                f"drive/{name}": mean for name, mean in mean_summary(tally.recent_summaries).items()
            }
        row |= self.engine.logs() | self.buffer.logs() | self._method.logs()
        tally.recent_returns, tally.recent_summaries = [], []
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
        }

    def load_state_dict(self, state: Checkpoint) -> None:
        self.tally = Tally(**state["tally"])
        self.engine.load_state_dict(state["engine"])
        self._load_buffer(state.part(self.buffer.name))
        self._method.memory = state.get("memory", {})
        self._random.load_state_dict(state["random"])
        observation = state["observation"]
        if observation and not self.stepper.restore(state["envs"], observation):
            self._cut_episodes()

    def _load_buffer(self, saved: Checkpoint) -> None:
        """The frames go straight from the file into their slots, as a copy might not fit."""
        self.buffer.load_state_dict({key: {} if key == "frames" else saved[key] for key in saved})
        saved.part("frames").read_into(self.buffer.state_dict()["frames"])

    def _decide(self) -> Callable[[], Decision]:
        steps = self.tally.steps
        # A policy that was trained before gathers better experience than chance.
        if steps < self.buffer.warmup_steps and not self._settings.start_from:
            draws = np.random.default_rng([steps, self._settings.seed])
            return lambda: {"action": draws.uniform(-1, 1, self._action_shape).astype(np.float32)}
        return self._explore(self.stepper.observation)

    def _checked(self, decision: Decision) -> Decision:
        if not all(np.isfinite(values).all() for values in decision.values()):
            self.fault = f"training diverged: the policy gave NaN at step {self.tally.steps}"
            self.engine.logs()  # Names the loss that diverged, if one did.
            raise UnswayedError(self.fault)
        return decision

    def _update(self) -> None:
        self.fault, updates = HALF_UPDATED, self.engine.updates
        try:
            self.engine.update(self.buffer.minibatch)
        except BaseException:
            # Memory mostly runs out in the first loss or its gradient, before any weight has moved.
            with suppress(RuntimeError):  # A GPU that has failed cannot say.
                if self.engine.updates == updates and not _has_stepped(self.engine):
                    for optimiser in self.engine.optimisers.values():
                        optimiser.zero_grad()
                    self.fault = None
            raise
        self.buffer.updated()
        self.fault = None

    def _cut_episodes(self) -> None:
        self._begin_episodes(cut=self.stepper.envs.num_envs)

    def _begin_episodes(self, cut: int = 0) -> None:
        count = self.stepper.envs.num_envs
        first = self.tally.cut_episodes + cut  # New streams after each cut.
        self.stepper.reset(
            [derive_seed(self._settings.seed, "training", first + env) for env in range(count)]
        )
        self.tally.cut_episodes, self.tally.running_returns = first, [0.0] * count
        self._store_first_frames(np.ones(count, bool))

    def _store_first_frames(self, began: np.ndarray) -> None:
        self.fault = HALF_STORED
        self.buffer.begin(self.stepper.showing, began)
        self.fault = None

    def _count(self, step: Step) -> None:
        tally = self.tally
        returns = tally.running_returns + step.reward
        tally.recent_returns += returns[step.ended].tolist()
        tally.recent_summaries += step.summaries.values()
        tally.running_returns = np.where(step.ended, 0.0, returns).tolist()
        tally.frames += int(step.frames.sum())
        tally.steps += int(step.real.sum())
        tally.episodes += int(step.ended.sum())


def _has_stepped(engine: Engine) -> bool:
    """Whether an optimiser has begun a step beyond those of the finished updates."""
    for name, optimiser in engine.optimisers.items():
        steps = [int(state["step"]) for state in optimiser.state.values() if state]
        finished = math.ceil(engine.updates / engine.stages[name].period)
        if 0 in steps or max(steps, default=0) != finished:
            return True
    return False


def _open_buffer(s: Settings, spec: Spec, num_envs: int, networks: Networks, plan: Plan) -> Buffer:
    if networks.learner.on_policy:
        return Rollout(
            spec,
            s.ppo.rollout_steps,
            num_envs,
            on_bytes(networks.learner.value, plan, plan.dtype),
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
        warmup_steps=s.warmup_steps,
        updates_per_step=s.updates_per_step,
    )
