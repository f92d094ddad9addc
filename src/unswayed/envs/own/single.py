"""One env of the user's, behind the boundary."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from unswayed.envs.own import boundary
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.failures import FAILURES, blame, blaming, close
from unswayed.envs.own.masks import MASK
from unswayed.envs.own.opengl import take_opengl
from unswayed.scenery.backgrounds import Background

if TYPE_CHECKING:
    from unswayed.envs.own.drawn.pictures import Pictures


class Adapted:
    """Gives the chosen parts in front of a background, and holds each action for `repeat` frames.

    It adds up their rewards, and `info["frames"]` counts them. What we draw is left to its caller,
    which can draw several envs at once.

    Attributes:
        success: Whether this episode has succeeded so far. None if no frame of it has said.
        takeover: The last action that a person put in place of ours in the latest step, if any.
        own_observation: For a student, a copy of the latest observation as the env gave it.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        name: str,
        choice: Choice,
        background: Background,
        repeat: int | None = None,
        episode_steps: int | None = None,
    ) -> None:
        self.env, self._name, self._choice = env, name, choice
        self._repeat, self._limit, self._steps = repeat or 1, episode_steps, 0
        self._compositor = choice.compositor(background)
        self.success: bool | None = None
        self.takeover: np.ndarray | None = None
        self.own_observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        with blaming(self._name, "reset"):
            take_opengl(self.env)
            observation, info = boundary.reset(self.env, seed, options)
            self._compositor.begin(seed)
            self._steps, self.success = 0, None
            return self._show(observation, info), dict(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:  # Unlike a with block, this costs a step nothing.
            take_opengl(self.env)
            total, frames, terminated, truncated = 0.0, 0, False, False
            self.takeover = None
            while frames < self._repeat and not (terminated or truncated):
                observation, reward, terminated, truncated, info = boundary.step(self.env, action)
                total, frames = total + reward, frames + 1
                if self.success and self._choice.success_at_end:
                    self.success = False
                if info:
                    self._note(info)
            self._steps += 1
            truncated = truncated or self._steps == self._limit
            shown = self._show(observation, info)
            return shown, total, terminated, truncated, {**info, "frames": frames}
        except FAILURES as error:
            raise blame(self._name, "step", error)  # noqa: B904 (It has its cause.)

    def _note(self, info: boundary.Info) -> None:
        if (success := boundary.success(info)) is not None:
            self.success = bool(self.success or success[0])
        if (action := boundary.takeover(info, self._choice.action_space.shape)) is not None:
            self.takeover = action

    def _show(self, observation: Any, info: boundary.Info) -> Any:
        if self._choice.for_student:
            self.own_observation = boundary.copied_whole(observation, self._choice.own_space)
        parts = self._choice.pick(observation, self.env.render() if self._choice.renders else None)
        self._compositor.paint(parts, info.get(MASK))
        return parts


class Alone(gym.Wrapper[Any, Any, Any, Any]):
    """What `unswayed.make` gives: one adapted env, with any pictures that we draw."""

    def __init__(
        self, adapted: Adapted, name: str, choice: Choice, pictures: "Pictures | None", fps: float
    ) -> None:
        super().__init__(adapted.env)
        self._adapted, self._name, self._choice, self._pictures = adapted, name, choice, pictures
        self.observation_space = choice.space
        self.metadata = {**adapted.env.metadata, "render_fps": fps}

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return "rgb_array" if self._pictures else self.env.render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        parts, info = self._adapted.reset(seed=seed, options=options)
        if self._pictures:
            self._pictures.begin(0, self.env, seed)
        return self._with_pictures(parts), info

    def step(self, action: Any) -> Any:
        parts, *outcome = self._adapted.step(action)
        return self._with_pictures(parts), *outcome

    def render(self) -> Any:
        if not self._pictures:
            return self.env.render()
        return np.hstack([frames[0] for frames in self._pictures.show(moved=()).values()])

    def close(self) -> None:
        close(self.env, self._name)

    def _with_pictures(self, parts: dict[str, Any]) -> Any:
        drawn = self._pictures.show([0]) if self._pictures else {}
        return self._choice.pack(parts | {name: frames[0] for name, frames in drawn.items()})
