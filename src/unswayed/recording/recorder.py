"""Plays episodes in rounds, one in each env, and hands them to a writer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from gymnasium import spaces

from unswayed.datasets import keys
from unswayed.datasets.takes import Take
from unswayed.datasets.writer import Writer
from unswayed.errors import UnswayedError
from unswayed.intervals import SuccessRate
from unswayed.recording.columns import Columns
from unswayed.seeding import derive_seed
from unswayed.training.players import Player
from unswayed.training.stepper import Stepper


@dataclass
class Recording:
    """What `record` wrote."""

    folder: Path
    returns: list[float] = field(default_factory=list)
    steps: int = 0
    outcomes: list[bool | None] = field(default_factory=list)
    """Whether each episode succeeded, also of those not kept. None where the env did not say."""
    cut: int = 0
    """How many of the kept episodes had not ended by the limit on their steps."""

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def played(self) -> int:
        return len(self.outcomes)

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def success(self) -> SuccessRate | None:
        """Of all that were played. None if the env does not say."""
        said = any(outcome is not None for outcome in self.outcomes)
        return SuccessRate.of(self.outcomes) if said else None


@dataclass
class _Episode:
    take: Take
    total: float = 0
    over: bool = False
    terminated: bool = False
    cut: bool = False
    success: bool | None = None


class Recorder:
    """Episodes are written in the order of their seeds, however many play at once."""

    def __init__(
        self, stepper: Stepper, player: Player, writer: Writer, wanted: int, only_successes: bool
    ) -> None:
        self._stepper, self._player, self._writer = stepper, player, writer
        self._wanted, self._only_successes = wanted, only_successes
        self._columns = Columns(stepper.envs.parts)
        self._round: list[_Episode] = []
        self.recording = Recording(writer.folder)

    def play(
        self, seed: int, tries: int, most_steps: int | None, each_step: Callable[[], None]
    ) -> None:
        """Plays until enough episodes are kept, or `tries` have been played."""
        count = self._stepper.envs.num_envs
        for first in range(0, tries, count):
            each_step()
            numbers = range(first, first + count)
            self._stepper.reset([derive_seed(seed, "recording", number) for number in numbers])
            self._player.reset(self._stepper)
            try:
                self._round = [_Episode(self._writer.begin()) for _ in numbers[: tries - first]]
                while running := [env for env, each in enumerate(self._round) if not each.over]:
                    each_step()
                    self._step(np.array(running), most_steps)
            finally:
                self.keep_finished()
            if self.recording.episodes == self._wanted:
                break

    def keep_finished(self) -> None:
        """Ends the round. Episodes that are under way are dropped."""
        episodes, self._round, recording = self._round, [], self.recording
        for episode in episodes:
            counts = episode.over and recording.episodes < self._wanted
            recording.outcomes += [episode.success] * counts
            if not counts or (self._only_successes and not episode.success):
                self._writer.drop(episode.take)
                continue
            self._writer.keep(episode.take, episode.terminated, episode.success)
            recording.returns.append(episode.total)
            recording.steps += episode.take.length
            recording.cut += episode.cut

    def _step(self, running: np.ndarray, most_steps: int | None) -> None:
        stepper, spec = self._stepper, self._stepper.spec
        seen = list(self._columns.rows(stepper.raw, running))  # A step may draw over these.
        actions = np.zeros((stepper.envs.num_envs, spec.action_size), np.float32)
        actions[running] = self._player.act(stepper.observation, running)
        if not np.isfinite(actions).all():
            raise UnswayedError("the policy gave an action that holds NaN or infinity")
        step = stepper.advance(actions)
        self._player.observe(step)
        executed = spec.to_env(step.action).astype(np.int64 if spec.discrete else np.float32)
        for env, action in step.takeovers.items():  # A clone's own range may be narrower.
            executed[env] = action.reshape(executed[env].shape)
        if isinstance(space := stepper.envs.single_action_space, spaces.Box):
            executed = executed.reshape(-1, *space.shape).clip(space.low, space.high).astype("f4")
        for env, (frames, readings) in zip(running.tolist(), seen, strict=True):
            episode, reward = self._round[env], step.reward[env]
            outcome = {keys.ACTION: executed[env], keys.REWARD: np.array(reward, np.float32)}
            episode.take.add(frames, readings | outcome)
            episode.total += float(reward)
            if "success" in (summary := step.summaries.get(env, {})):
                episode.success = bool(summary["success"])
            episode.terminated = bool(step.terminated[env])
            episode.cut = not step.ended[env] and episode.take.length == most_steps
            episode.over = bool(step.ended[env]) or episode.cut
        if not all(each.over for each in self._round):  # Or a robot would be reset twice.
            stepper.reset_ended(step)
