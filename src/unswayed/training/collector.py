"""Steps the training envs, stores what happened, and keeps count of it."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from unswayed.buffers.base import Buffer, Decision
from unswayed.intervals import SuccessRate
from unswayed.nn.observations import Observation
from unswayed.runs.logs import Row
from unswayed.seeding import derive_seed
from unswayed.training.stepper import Step, Stepper


@dataclass
class Tally:
    frames: int = 0
    steps: int = 0
    episodes: int = 0
    cut_episodes: int = 0
    """Episodes that a restart or an evaluation ended early, as their env could not be restored."""
    takeovers: int = 0
    """Steps in which a person acted in the policy's place."""
    seeds_used: int = 0
    seconds: float = 0.0
    running_returns: list[float] = field(default_factory=list)
    running_steps: list[int] = field(default_factory=list)
    recent_returns: list[float] = field(default_factory=list)
    """Of the episodes that ended since the last log row."""
    recent_summaries: list[dict[str, Any]] = field(default_factory=list)


class Collector:
    def __init__(self, stepper: Stepper, buffer: Buffer, tally: Tally, seed: int) -> None:
        self.stepper, self._buffer, self._tally, self._seed = stepper, buffer, tally, seed
        self.storing = False
        """Set while the buffer is being written, so that it stays set if that fails."""

    @property
    def can_pause(self) -> bool:
        """Whether an evaluation may run now. With a shared env, it waits for an episode's end."""
        envs, steps = self.stepper.envs, self._tally.running_steps
        if not (envs.shared and steps) or self.stepper.displaced:
            return True
        return min(steps) == 0 or max(steps) >= (envs.episode_limit or np.inf)

    def observation(self) -> Observation:
        """Returns what the envs show, after starting new episodes if theirs are gone."""
        if self.stepper.displaced or not self.stepper.observation:
            self.begin_episodes()
        return self.stepper.observation

    def collect(self, decision: Decision, cut: np.ndarray | bool = False) -> Step:
        """Takes one step in every env, and stores it with the action that was executed.

        The episodes that `cut` marks end with this step, and their returns are not logged.
        """
        step = self.stepper.advance(decision["action"], cut)
        self.storing = True
        executed = {**decision, "action": step.action}
        self._buffer.add(executed, step.reward, step.terminated, step.arrival, step.real)
        self._buffer.taken_over(list(step.takeovers))
        self._buffer.succeeded(_successes(step))
        self._count(step)
        self.storing = False
        if not (self.stepper.envs.seeds_each_episode and step.ended.all()):
            self.stepper.reset_ended(step)
            self._store_first_frames(step.began)
        return step

    def begin_episodes(self) -> None:
        """Resets every env with a seed that training has not used."""
        tally, count = self._tally, self.stepper.envs.num_envs
        indices = range(tally.seeds_used, tally.seeds_used + count)
        self.stepper.reset([derive_seed(self._seed, "training", index) for index in indices])
        tally.seeds_used += count
        tally.cut_episodes += int(np.count_nonzero(tally.running_steps))
        tally.running_returns, tally.running_steps = [0.0] * count, [0] * count
        self._store_first_frames(np.ones(count, bool))

    def recent_success(self) -> SuccessRate | None:
        """Returns the rate among the episodes that the next row will cover, if the env says."""
        outcomes = [summary.get("success") for summary in self._tally.recent_summaries]
        return SuccessRate.of(outcomes) if any(each is not None for each in outcomes) else None

    def take_logs(self) -> Row:
        """Returns its columns of train.csv, with means over the episodes since the last call."""
        tally = self._tally
        row: Row = {"episodes": tally.episodes, "cut_episodes": tally.cut_episodes}
        row |= {"return": fmean(tally.recent_returns)} if tally.recent_returns else {}
        if any(tally.recent_summaries):
            row |= self.stepper.envs.summarise(tally.recent_summaries)
        row |= success.columns() if (success := self.recent_success()) else {}
        row |= {"takeovers": tally.takeovers} if tally.takeovers else {}
        tally.recent_returns, tally.recent_summaries = [], []
        return row

    def _store_first_frames(self, began: np.ndarray) -> None:
        self.storing = True
        self._buffer.begin(self.stepper.showing, began)
        self.storing = False

    def _count(self, step: Step) -> None:
        tally = self._tally
        returns = tally.running_returns + step.reward
        ended = np.flatnonzero(step.ended & ~step.cut).tolist()
        tally.recent_returns += returns[ended].tolist()
        tally.recent_summaries += [step.summaries.get(env, {}) for env in ended]
        tally.running_returns = np.where(step.ended, 0.0, returns).tolist()
        tally.running_steps = np.where(step.ended, 0, tally.running_steps + step.real).tolist()
        tally.frames += int(step.frames.sum())
        tally.steps += int(step.real.sum())
        tally.episodes += int(step.ended.sum())
        tally.takeovers += len(step.takeovers)


def _successes(step: Step) -> list[int]:
    """Where an env does not say, an episode has succeeded if it terminates with a reward."""
    paid = step.terminated & (step.reward > 0)
    ended = np.flatnonzero(step.ended).tolist()
    return [env for env in ended if step.summaries.get(env, {}).get("success", paid[env])]
