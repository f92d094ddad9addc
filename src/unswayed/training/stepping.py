"""Steps a vector env, giving the same transitions in each of Gymnasium's autoreset modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from unswayed.envs.own.osmesa import shield_triton
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation, Spec
from unswayed.training.interrupts import Waiting

LARGEST_REWARD = float(np.finfo(np.float32).max)


class Step(NamedTuple):
    """One step of every env. Each array has an entry per env."""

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
    summaries: dict[int, dict[str, Any]]
    """By env, what the task says about an episode that has ended."""


def stacked(
    before: Observation, newest: Observation, frames: int, began: np.ndarray
) -> Observation:
    """Each camera's stack with one more frame. Where an episode `began`, that frame fills it."""
    observation = dict(newest)
    for name, frame in newest.items():
        if frame.dim() == 4:
            observation[name] = frame.repeat(1, frames, 1, 1)
            if not began.all():
                going_on = torch.from_numpy(~began)
                observation[name][going_on, :-3] = before[name][going_on, 3:]
    return observation


class Stepper:
    """`showing` holds each env's newest frame, and `observation` its stack.

    The envs may have `state` and `restore`, and `displaced`. Their `info` may count each step's
    `frames`, and give a `summary` of each episode that ended.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any], spec: Spec) -> None:
        shield_triton()  # The envs are open now, and learning has not begun.
        self.envs, self._spec = envs, spec
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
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
        if state is None or not hasattr(self.envs, "restore"):
            return False
        self.raw = self.envs.restore(state)
        self.showing, self.observation = self._spec.read(self.raw), observation
        return all(
            torch.equal(newest, observation[name][:, -newest.shape[1] :])
            for name, newest in self.showing.items()
        )

    @property
    def displaced(self) -> bool:
        """Whether the episodes are gone, as the envs failed or an evaluation used their world."""
        return self._in_doubt or getattr(self.envs, "displaced", False)

    def state(self) -> Any:
        restorable = hasattr(self.envs, "restore") and not self._in_doubt
        return self.envs.state() if restorable else None  # type: ignore[attr-defined]

    def step(self, actions: np.ndarray) -> Step:
        """`actions` are in [-1, 1]."""
        step = self.advance(actions)
        self.reset_ended(step)
        return step

    def advance(self, actions: np.ndarray) -> Step:
        """The first half of `step`, whose transition holds even if the reset that follows fails."""
        self._in_doubt = True
        with Waiting():
            raw, reward, terminated, truncated, info = self.envs.step(self._spec.to_env(actions))
        real = ~self._resetting
        reward, terminated = np.where(real, reward, 0.0), real & terminated
        began = ended = terminated | (real & truncated)
        if not (usable := np.abs(reward) <= LARGEST_REWARD).all():
            raise UnswayedError(f"the env gave a reward of {reward[~usable][0]}")
        if self._mode is AutoresetMode.NEXT_STEP:
            began, self._resetting = self._resetting, ended
        if self._mode is AutoresetMode.NEXT_STEP or not ended.any():
            self._show(raw, began)
            arrival = self.showing
        elif self._mode is AutoresetMode.SAME_STEP:
            arrival = self._spec.read(self._with_final(raw, info["final_obs"], ended))
            self._show(raw, began)
        else:
            arrival = self._spec.read(raw)
        frames = real * info.get("frames", 1)
        summaries = {env: summary for env, summary in enumerate(info.get("summary", ())) if summary}
        return Step(arrival, reward, terminated, ended, frames, real, began, summaries)

    def reset_ended(self, step: Step) -> None:
        """The second half, which resets the envs that do not reset themselves."""
        if self._mode is AutoresetMode.DISABLED and step.ended.any():
            with Waiting():
                raw, _ = self.envs.reset(options={"reset_mask": step.ended})
            self._show(raw, step.ended)
        self._in_doubt = False

    def _show(self, raw: Any, began: np.ndarray) -> None:
        self.raw, self.showing = raw, self._spec.read(raw)
        self.observation = stacked(self.observation, self.showing, self._spec.frame_stack, began)

    def _with_final(self, raw: Any, finals: Sequence[Any], ended: np.ndarray) -> Any:
        single = self.envs.single_observation_space
        shown = iterate(self.envs.observation_space, raw)
        parts = [finals[i] if ended[i] else frame for i, frame in enumerate(shown)]
        batch: Any = create_empty_array(single, len(parts))
        return concatenate(single, parts, batch)
