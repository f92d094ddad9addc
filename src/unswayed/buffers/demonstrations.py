"""Recorded episodes as a source of minibatches: alone, or as half of each beside a replay."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from unswayed.buffers.base import Decision
from unswayed.buffers.replay import Replay
from unswayed.engine.stages import Moment, Transitions
from unswayed.nn.observations import Observation

OVER_STEPS = ("actions", "taken")
"""Of a minibatch's `recorded` tensors, these have the batch as their second axis."""


class Demonstrations(Replay):
    """Holds whole episodes of one env. A checkpoint leaves them out, as their files have them."""

    name, sized_by = "data set", "the number of episodes"
    steps = longest = 0

    def add_episode(
        self,
        observations: Iterable[Observation],
        columns: Mapping[str, np.ndarray],
        terminated: bool,
    ) -> None:
        """Takes the frames in pieces, and each step's `action`, `reward` and any `label`.

        A recording has no frame after its last step. So if that step is among the columns, the
        last frame stands for its arrival too.
        """
        start = end = int(self._written[0])
        for piece in observations:
            for name, part in piece.items():
                self._frames[name][end : end + len(part), 0] = part
            end += len(part)
        last = start + len(columns["action"])
        for frames in self._frames.values():
            frames[last] = frames[end - 1]
        for name, values in {**columns, "stepped": True}.items():
            self._columns[name][start:last, 0] = values
        self._columns["terminated"][last - 1] |= terminated
        self._columns["age"][start : last + 1, 0] = np.arange(last + 1 - start)
        self._written[0], self.steps = last + 1, self.steps + last - start
        self.longest = max(self.longest, last - start)

    def stored(self) -> Observation:
        """Returns every frame and reading."""
        return {name: frames[: self._written[0], 0] for name, frames in self._frames.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"frames": {}, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]


class Corrections(Replay):
    """Keeps copies of the steps in which a person acted, so that they outlast the replay's own."""

    name, sized_by = "replay of takeovers", "replay_size"
    steps = 0
    _last = (-1, -1)
    """The env and the position of the newest frame that was copied."""

    def copy(self, source: Replay, env: int) -> None:
        """Copies the step that `env` has just taken, with the frames that its stack needs."""
        arrival = int(source._written[env]) - 1
        if self._last == (env, arrival - 1):  # The takeover goes on, and its returns with it.
            self._written[0] -= 1
            earlier = 0
        else:
            age = source._columns["age"][(arrival - 1) % source._length, env]
            earlier = min(age, self._stack - 1)
        theirs = np.arange(arrival - 1 - earlier, arrival + 1) % source._length
        ours = (self._written[0] + np.arange(len(theirs))) % self._length
        for name, frames in self._frames.items():
            frames[ours.tolist(), 0] = source._frames[name][theirs.tolist(), env].to(self.device)
        for name, column in self._columns.items():
            column[ours, 0] = source._columns[name][theirs, env]
        self._columns["stepped"][ours[:earlier], 0] = False
        self._written[0] += len(theirs)
        self.steps, self._last = min(self.steps + 1, self._length), (env, arrival)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"steps": self.steps, "last": list(self._last)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.steps, self._last = state["steps"], tuple(state["last"])


class Mix(Replay):
    """A replay whose minibatches are half demonstrations and corrections (Ball et al., 2023).

    Until it has a step of its own, they are nothing else. A minibatch records whether the agent is
    `practising` yet, and which samples are `exemplary`: those, and its own steps that led to a
    success within the length of a demonstration.
    """

    marks = ("exemplary",)
    demonstrations: Demonstrations
    corrections: Corrections

    def add(self, decision: Decision, reward: np.ndarray, *outcome: Any) -> None:
        super().add({**decision, "exemplary": np.zeros_like(reward)}, reward, *outcome)

    def taken_over(self, envs: Sequence[int]) -> None:
        for env in envs:
            self.corrections.copy(self, env)

    def succeeded(self, envs: Sequence[int]) -> None:
        for env in envs:
            arrival = self._written[env] - 1
            steps = min(
                self._columns["age"][arrival % self._length, env], self.demonstrations.longest
            )
            self._columns["exemplary"][np.arange(arrival - steps, arrival) % self._length, env] = 1

    def minibatch(
        self, size: int | None, moments: Sequence[Moment], cameras: bool = True
    ) -> Transitions:
        size, practising = size or self._batch_size, self._columns["stepped"].any()
        own = size // 2 if practising else 0
        corrections, recorded = self.corrections.steps, self.demonstrations.steps
        corrected = int(self._rng.binomial(size - own, corrections / (corrections + recorded)))
        shares = {
            super().minibatch: own,
            self.corrections.minibatch: corrected,
            self.demonstrations.minibatch: size - own - corrected,
        }
        parts = [draw(count, moments, cameras) for draw, count in shares.items() if count]
        whole, exemplary = _joined(parts, self.device), torch.ones(size)
        exemplary[:own] = parts[0].recorded.get("exemplary", 1)
        marks = {"exemplary": exemplary, "practising": torch.full((size,), float(practising))}
        return whole._replace(recorded={**whole.recorded, **marks})

    def state_dict(self) -> dict[str, Any]:
        others = {"demonstrations": self.demonstrations, "corrections": self.corrections}
        return super().state_dict() | {name: each.state_dict() for name, each in others.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.demonstrations.load_state_dict(state["demonstrations"])
        self.corrections.load_state_dict(state["corrections"])


def _joined(parts: Sequence[Transitions], device: torch.device) -> Transitions:
    observations = {
        moment: {n: torch.cat([p.observations[moment][n].to(device) for p in parts]) for n in names}
        for moment, names in parts[0].observations.items()
    }
    action, reward, discount, valid = (torch.cat([p[i] for p in parts]) for i in range(1, 5))  # type: ignore[misc]
    recorded = {
        name: torch.cat([p.recorded[name] for p in parts], int(name in OVER_STEPS))
        for name in parts[-1].recorded
    }
    return Transitions(observations, action, reward, discount, valid, recorded)
