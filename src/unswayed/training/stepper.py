"""Steps a vector env, giving the same transitions in each of Gymnasium's autoreset modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from unswayed.envs.own.opengl import shield_triton
from unswayed.envs.protocol import Envs, Summary
from unswayed.nn.observations import Observation, Spec
from unswayed.training.clock import Clock
from unswayed.training.interrupts import Waiting


class Step(NamedTuple):
    """One step of every env. Each array has an entry per env."""

    action: np.ndarray
    """What was executed, in the policy's units."""
    takeovers: dict[int, np.ndarray]
    """By env, the action that a person put in place of the policy's, in the env's units."""
    arrival: Observation
    """The frame that the action led to, even where a reset followed."""
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    frames: np.ndarray
    real: np.ndarray
    """False where the env spent this step on a reset."""
    began: np.ndarray
    """Where the frame now showing is an episode's first."""
    summaries: dict[int, Summary]
    """By env, for the episodes that have ended."""
    cut: np.ndarray
    """Where an episode ended only because the caller asked."""


def stacked(before: Observation, newest: Observation, spec: Spec, began: np.ndarray) -> Observation:
    """Returns each camera's stack with one more frame. Where an episode `began`, that fills it."""
    observation = dict(newest)
    for name in [*spec.cameras, *spec.cutouts] if spec.frame_stack > 1 else ():
        channels = newest[name].shape[1]
        if not began.any():
            observation[name] = torch.cat(
                [before[name][:, channels:], newest[name]], 1
            ).contiguous()
            continue
        observation[name] = newest[name].repeat(1, spec.frame_stack, 1, 1)
        if not began.all():
            going_on = torch.from_numpy(~began)
            observation[name][going_on, :-channels] = before[name][going_on, channels:]
    return observation


class Stepper:
    """`showing` holds each env's newest frame, and `observation` its stack."""

    def __init__(self, envs: Envs, spec: Spec) -> None:
        shield_triton()  # The envs are open now, and learning has not begun.
        self.envs, self.spec = envs, spec
        envs.shrink(spec.cameras)
        self.clock = Clock(envs.rate) if envs.rate else None
        self._resetting = np.zeros(envs.num_envs, bool)
        self.observation: Observation = {}
        self._in_doubt = False
        """Set during each call to the envs, so that it stays set if one fails."""

    def reset(self, seeds: Sequence[int]) -> None:
        self._in_doubt = True
        with Waiting():
            raw, _ = self.envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        self._resetting = np.zeros(self.envs.num_envs, bool)
        self._show(raw, ~self._resetting)
        self._in_doubt = False

    def restore(self, state: Any, observation: Observation) -> bool:
        """Returns to a saved point. False if the env can't, or then shows something else."""
        if state is None:
            return False
        self.raw = self.envs.restore(state)
        self.showing = self.spec.read(self.raw)
        self.observation = {n: x.to(self.showing[n].device) for n, x in observation.items()}
        return all(
            torch.equal(newest, self.observation[name][:, -newest.shape[1] :])
            for name, newest in self.showing.items()
        )

    @property
    def displaced(self) -> bool:
        """Whether the episodes are gone, as the envs failed, await a reset or were borrowed."""
        return self._in_doubt or self.envs.displaced

    def state(self) -> Any:
        return None if self._in_doubt else self.envs.state()

    def step(self, actions: np.ndarray) -> Step:
        """`actions` are in [-1, 1]."""
        step = self.advance(actions)
        self.reset_ended(step)
        return step

    def advance(self, actions: np.ndarray, cut: np.ndarray | bool = False) -> Step:
        """The first half of `step`, whose transition holds even if the reset that follows fails.

        The episodes that `cut` marks end here, unless the envs reset themselves.
        """
        self._in_doubt, in_env_units = True, self.spec.to_env(actions)
        with Waiting():
            if self.clock:
                self.clock.wait()
            raw, reward, terminated, truncated, info = self.envs.step(in_env_units)
        real = ~self._resetting
        reward, terminated = np.where(real, reward, 0.0), real & terminated
        ended, mode = terminated | (real & truncated), self.envs.metadata["autoreset_mode"]
        cut = ~ended & cut & (mode is AutoresetMode.DISABLED)
        began = ended = ended | cut
        if mode is AutoresetMode.NEXT_STEP:
            began, self._resetting = self._resetting, ended
        if mode is AutoresetMode.NEXT_STEP or not ended.any():
            self._show(raw, began)
            arrival = self.showing
        elif mode is AutoresetMode.SAME_STEP:
            arrival = self.spec.read(info["final_obs"])
            self._show(raw, began)
        else:
            arrival = self.spec.read(raw)
        taken = {env: a for env, a in enumerate(info.get("takeover", ())) if a is not None}
        executed = actions.copy() if taken else actions
        for env, action in taken.items():
            executed[env] = self.spec.from_env(action)
        frames = real * info.get("frames", 1)
        summaries = {env: summary for env, summary in enumerate(info.get("summary", ())) if summary}
        outcome = reward, terminated, ended, frames, real, began, summaries, cut
        return Step(executed, taken, arrival, *outcome)

    def reset_ended(self, step: Step) -> None:
        """The second half, which resets the envs that do not reset themselves."""
        if step.ended.any() and self.envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            with Waiting():
                raw, _ = self.envs.reset(options={"reset_mask": step.ended})
            self._show(raw, step.ended)
        self._in_doubt = False

    def _show(self, raw: Any, began: np.ndarray) -> None:
        if self.clock and began.all():
            self.clock.restart()
        self.raw, self.showing = raw, self.spec.read(raw)
        self.observation = stacked(self.observation, self.showing, self.spec, began)
