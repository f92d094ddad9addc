"""An on-policy buffer: it fills, is learnt from for a few epochs, and starts again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from unswayed.buffers.base import CPU, Buffer, Decision, floats
from unswayed.buffers.reward_scale import RewardScale
from unswayed.engine.stages import Moment, Transitions
from unswayed.nn.observations import Observation, Spec

RECORDED = ("sample", "log_prob", "value", "advantage", "return")


def generalised_advantages(
    reward: np.ndarray,
    value: np.ndarray,
    terminated: np.ndarray,
    stepped: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Schulman et al., 2016, along axis 0. A frame with no step from it only lends its value."""
    advantage = np.zeros_like(value)
    for t in reversed(range(len(value) - 1)):
        later = np.where(terminated[t], 0, value[t + 1] + gae_lambda * advantage[t + 1])
        advantage[t] = np.where(stepped[t], reward[t] + discount * later - value[t], 0)
    return advantage


class Rollout(Buffer):
    """It is full at `steps` real steps per env on average. An env's filler steps are not stored."""

    name, sized_by = "rollout", "ppo.rollout_steps, num_envs"

    def __init__(
        self,
        spec: Spec,
        steps: int,
        num_envs: int,
        value: Callable[[Observation], np.ndarray],
        seed: int,
        device: torch.device = CPU,
        *,
        batch_size: int,
        epochs: int,
        discount: float,
        gae_lambda: float,
        scale_rewards: bool,
        scale_discount: float | None = None,
        when_full: Callable[[float], None] = lambda mean_return: None,
    ) -> None:
        # An episode of one step takes two slots. Those that are never reached take no memory.
        slots = 2 * steps + spec.frame_stack + 4, num_envs
        columns = {name: (spec.action_size,) if name == "sample" else () for name in RECORDED}
        super().__init__(spec, slots, columns, seed, device)
        self._size, self._value, self._when_full = steps * num_envs, value, when_full
        self._batch_size, self._epochs = min(batch_size, self._size), epochs
        self._discount, self._gae_lambda = discount, gae_lambda
        scale_discount = discount if scale_discount is None else scale_discount
        self._scale = RewardScale(scale_discount, [0.0] * num_envs) if scale_rewards else None
        self._order = np.empty((0, self._batch_size), np.int64)
        """The flat slots of each minibatch still to come, with -1 where the last one is short."""
        self._logs: dict[str, float] = {}

    @property
    def full(self) -> bool:
        return len(self._order) > 0

    def begin(self, first: Observation, which: np.ndarray) -> None:
        # A restart may cut an episode before its first step. That frame's slot is used again.
        newest = self._written - 1, np.arange(len(which))
        self._written -= which & (self._written > 0) & (self._columns["age"][newest] == 0)
        super().begin(first, which)
        if self._scale:
            self._scale.restart(which)

    def add(
        self,
        decision: Decision,
        reward: np.ndarray,
        terminated: np.ndarray,
        arrival: Observation,
        which: np.ndarray,
    ) -> None:
        reward = self._scale(reward, which) if self._scale else reward
        super().add(decision, reward, terminated, arrival, which)
        if np.count_nonzero(self._columns["stepped"]) >= self._size:
            self._estimate_advantages()
            self._shuffle()

    def minibatch(
        self, size: int | None, moments: Sequence[Moment], cameras: bool = True
    ) -> Transitions:
        columns = self._columns
        slots = (
            self._rng.choice(np.flatnonzero(columns["stepped"]), size) if size else self._order[0]
        )
        valid = slots >= 0
        rows, envs = at = np.divmod(np.where(valid, slots, slots[0]), len(self._written))
        discount = np.where(columns["terminated"][at], 0, self._discount)
        observations, onward = self._moments(rows, envs, moments, 1, cameras)
        return Transitions(
            observations,
            floats(columns["action"][at]),
            floats(columns["reward"][at]),
            floats(discount),
            floats(valid),
            {name: floats(columns[name][at]) for name in RECORDED} | onward,
        )

    def updated(self) -> None:
        self._order = self._order[1:]
        if not self.full:
            self._start_again()

    def logs(self) -> dict[str, float]:
        return self._logs

    def state_dict(self) -> dict[str, Any]:
        scale = asdict(self._scale) if self._scale else None
        progress = {"order": torch.from_numpy(self._order), "scale": scale, "logs": self._logs}
        return super().state_dict() | progress

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._order, self._logs = state["order"].numpy().copy(), state["logs"]
        self._scale = RewardScale(**state["scale"]) if state["scale"] else None

    def _estimate_advantages(self) -> None:
        c = {name: column[: self._written.max()] for name, column in self._columns.items()}
        stepped, value = c["stepped"], c["value"]
        # The policy never acted on the frame at a time limit, or on the newest one.
        before, envs = np.nonzero(stepped[:-1] & ~c["terminated"][:-1] & ~stepped[1:])
        for start in range(0, len(envs), self._batch_size):
            part = slice(start, start + self._batch_size)
            at = before[part] + 1, envs[part]
            value[at] = self._value(self._observations(*at))
        advantage = generalised_advantages(
            c["reward"], value, c["terminated"], stepped, self._discount, self._gae_lambda
        )[stepped]
        c["return"][stepped] = returns = advantage + value[stepped]
        c["advantage"][stepped] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        explained = 1 - advantage.var() / (returns.var() + 1e-8)
        self._logs = {"rollout/explained_variance": float(explained)}
        if self._scale:
            self._logs["rollout/reward_divisor"] = self._scale.deviation
        self._when_full(float(returns.mean()))

    def _shuffle(self) -> None:
        """The last step of several envs can overfill a rollout. Each epoch then leaves some out."""
        slots = np.flatnonzero(self._columns["stepped"])
        per_epoch = math.ceil(self._size / self._batch_size)
        order = np.full((self._epochs, per_epoch * self._batch_size), -1)
        for epoch in order:
            epoch[: self._size] = self._rng.permutation(slots)[: self._size]
        self._order = order.reshape(-1, self._batch_size)

    def _start_again(self) -> None:
        """Keeps only the frames of each env's current stack."""
        kept = np.maximum(self._written - np.arange(self._stack, 0, -1)[:, None], 0)
        envs = np.arange(len(self._written))
        stores: list[Any] = [*self._frames.values(), self._columns["age"]]
        for store in stores:
            store[: self._stack] = store[kept, envs]
        self._columns["stepped"][:] = False
        self._written[:] = self._stack
