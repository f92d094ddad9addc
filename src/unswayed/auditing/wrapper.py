"""An audit's changes as a Gymnasium wrapper, for use in any trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from unswayed.envs.own.masks import MASK, Compositor, colour_cameras
from unswayed.envs.parts import Part, describe, is_readings, leaves, with_leaves
from unswayed.errors import UnswayedError, unknown
from unswayed.nn.corruptions import CORRUPTIONS
from unswayed.scenery.backgrounds import Background
from unswayed.training.corrupted import STRENGTHS, Corruption


@dataclass(frozen=True)
class Stack:
    """A camera's observation as frames along a first axis, of which there may be just one."""

    depth: int
    frame: Part

    @classmethod
    def of(cls, name: str, space: spaces.Box) -> "Stack":
        first, *rest = shape = space.shape
        if len(shape) == 4 or (len(shape) == 3 and first not in (1, 3) and first < min(rest)):
            joined = len(shape) == 3 and not first % 3  # As `unswayed.make` gives RGB frames.
            depth, shape = (first // 3, (3, *rest)) if joined else (first, tuple(rest))
        else:
            depth = 1
        low, high = (bound.reshape(depth, *shape)[-1] for bound in (space.low, space.high))
        return cls(depth, describe(name, spaces.Box(low, high, dtype=space.dtype.type)))

    def frames(self, observation: Any) -> np.ndarray:
        return np.array(observation).reshape(self.depth, *self.frame.shape)


class Corrupt(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Corrupts an env's cameras, and leaves its spaces, rewards and random numbers as they are.

    Each episode gets one corruption, which `info["corruption"]` names and the seed decides.

    Args:
        env: One env. Its frames may be stacked along their first axis.
        kinds: A kind of corruption such as `blur`, or several to draw from. By default all.
        severity: 1, 2 or 3. By default each episode draws one.
        camera: The key of the only camera to corrupt. By default all colour and grey ones.
        probability: The chance that an episode is corrupted at all.
        background: Shown in every episode where `info["background_mask"]` is true: `simple`,
            `photos`, or a video, an image or a folder.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        kinds: str | Sequence[str] = tuple(CORRUPTIONS),
        severity: int | None = None,
        *,
        camera: str | None = None,
        probability: float = 1,
        background: str | PathLike[str] = "none",
    ) -> None:
        given: Any = {"camera": camera, "probability": probability, "background": background}
        gym.utils.RecordConstructorArgs.__init__(self, kinds=kinds, severity=severity, **given)
        gym.Wrapper.__init__(self, env)
        if not 0 <= probability <= 1:
            raise UnswayedError(f"probability must be from 0 to 1, got {probability}")
        self._stacks = {
            name: Stack.of(name, space)
            for name, space in leaves(env.observation_space).items()
            if isinstance(space, spaces.Box) and not is_readings(space)
        }
        self._cameras = colour_cameras({name: s.frame for name, s in self._stacks.items()})
        if not self._cameras:
            raise UnswayedError("the env's observation has no colour or grey camera to corrupt")
        if camera and camera not in self._cameras:
            raise unknown("camera", camera, self._cameras)
        self._choices = [
            Corruption(kind, each, camera)  # type: ignore[arg-type]
            for kind in ([kinds] if isinstance(kinds, str) else kinds)
            for each in (STRENGTHS if severity is None else [severity])
        ]
        self._probability, self._rng = probability, np.random.default_rng()
        self._compositor = Compositor(Background.parse(fspath(background)), self._cameras)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng([2, seed])  # Not the stream of the env itself.
        self._corruption, self._lenses, self._shown = None, {}, dict[str, np.ndarray]()
        if self._choices and self._rng.random() < self._probability:
            self._corruption = chosen = self._choices[self._rng.integers(len(self._choices))]
            seeds = [int(self._rng.integers(2**31))]
            self._lenses = chosen.lenses(self._cameras, seeds)
        self._compositor.begin(seed)
        return self._seen(observation, info)

    def step(self, action: Any) -> Any:
        observation, *outcome, info = self.env.step(action)
        observation, info = self._seen(observation, info)
        return observation, *outcome, info

    def _seen(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Changes the newest frame of each stack. The older ones stay as they were shown."""
        parts = leaves(observation)
        frames = {name: self._stacks[name].frames(parts[name]) for name in self._cameras}
        newest = {name: stack[-1].copy() for name, stack in frames.items()}
        self._compositor.paint(newest, info.get(MASK))
        for name, stack in frames.items():
            shown = self._lenses[name](newest[name][None]) if name in self._lenses else newest[name]
            if name in self._shown:
                stack[:-1], stack[-1:] = self._shown[name][1:], shown
            else:  # Copies of the first frame fill a new stack, unless zeros do.
                stack[[np.array_equal(frame, stack[-1]) for frame in stack]] = shown
        self._shown = frames
        changed = {
            name: each.reshape(np.shape(parts[name])).copy() for name, each in frames.items()
        }
        named = {"corruption": str(self._corruption or "clean")}
        return with_leaves(observation, changed), info | named
