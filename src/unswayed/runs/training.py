"""The one training loop: act, update, step, store."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from unswayed.buffers.replay import Replay
from unswayed.engine.engine import Engine
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.runs.logs import Row
from unswayed.runs.policy import Policy
from unswayed.runs.randomness import RandomStream
from unswayed.runs.stepping import Step, Stepper
from unswayed.seeding import derive_seed
from unswayed.settings import Settings


@dataclass
class Tally:
    frames: int = 0
    steps: int = 0
    episodes: int = 0
    cut_episodes: int = 0
    """Episodes that a restart ended early, because their env could not be restored."""
    seconds: float = 0.0
    running_returns: list[float] = field(default_factory=list)
    recent_returns: list[float] = field(default_factory=list)
    """Of the episodes that ended since the last log row."""


class Training:
    """All that learning needs beyond the weights. It can be saved between any two `step`s."""

    def __init__(
        self, settings: Settings, spec: Spec, stepper: Stepper, engine: Engine, policy: Policy
    ) -> None:
        self._settings, self.stepper, self.engine, self._policy = settings, stepper, engine, policy
        self._action_shape = stepper.envs.num_envs, spec.action_size
        self.replay = Replay(
            spec,
            settings.replay_size,
            stepper.envs.num_envs,
            settings.discount,
            settings.n_step,
            derive_seed(settings.seed, "replay"),
            engine.plan.device,
        )
        self.tally = Tally()
        self._random = RandomStream(engine.plan.device, derive_seed(settings.seed, "torch"))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Call `step` within this."""
        self._started = time.perf_counter() - self.tally.seconds
        if not self.stepper.observation:
            self._begin_episodes()
        with self._random.in_use():
            yield

    def step(self) -> None:
        s, steps = self._settings, self.tally.steps
        warmup = max(s.warmup_steps, 1)
        if steps < warmup:
            draws = np.random.default_rng([steps, s.seed])
            actions = draws.uniform(-1, 1, self._action_shape).astype(np.float32)
        else:
            actions = self._policy.act(self.stepper.observation)
            if not np.isfinite(actions).all():
                self.engine.logs()  # Names the loss that diverged, if one did.
                raise UnswayedError(f"training diverged: the policy gave NaN at step {steps}")
            # On a GPU these are only queued, and run while the simulator steps.
            while self.engine.updates < int((steps + 1 - warmup) * s.updates_per_step):
                self.engine.update(self.replay.sample(s.batch_size, self.engine.moments))
        step = self.stepper.step(actions)
        self.replay.add(actions, step.reward, step.terminated, step.arrival, step.real)
        self.replay.begin(self.stepper.showing, step.began)
        self._count(step)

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
        row |= self.engine.logs()
        tally.recent_returns = []
        self.engine.clear_logs()
        return row

    def state_dict(self) -> dict[str, Any]:
        return {
            "tally": asdict(self.tally),
            "engine": self.engine.state_dict(),
            "replay": self.replay.state_dict(),
            "envs": self.stepper.state(),
            "observation": self.stepper.observation,
            "random": self._random.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tally = Tally(**state["tally"])
        self.engine.load_state_dict(state["engine"])
        self.replay.load_state_dict(state["replay"])
        self._random.load_state_dict(state["random"])
        observation = {name: saved.clone() for name, saved in state["observation"].items()}
        if observation and not self.stepper.restore(state["envs"], observation):
            self.tally.cut_episodes += self.stepper.envs.num_envs
            self._begin_episodes()

    def _begin_episodes(self) -> None:
        count = self.stepper.envs.num_envs
        first = self.tally.cut_episodes  # New streams after each cut.
        self.stepper.reset(
            [derive_seed(self._settings.seed, "training", first + env) for env in range(count)]
        )
        self.replay.begin(self.stepper.showing, np.ones(count, bool))
        self.tally.running_returns = [0.0] * count

    def _count(self, step: Step) -> None:
        tally = self.tally
        returns = tally.running_returns + step.reward
        tally.recent_returns += returns[step.ended].tolist()
        tally.running_returns = np.where(step.ended, 0.0, returns).tolist()
        tally.frames += int(step.frames.sum())
        tally.steps += int(step.real.sum())
        tally.episodes += int(step.ended.sum())
        tally.seconds = time.perf_counter() - self._started
