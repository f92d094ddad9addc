"""A user's env or vector env, showing the chosen parts in front of a background."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from unswayed.envs.own.choice import Choice
from unswayed.envs.own.failures import FAILURES, blame, blaming, close
from unswayed.envs.own.masks import MASK, Backdrop
from unswayed.envs.own.sources import Envs, Source
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background


class _View:
    def __init__(self, choice: Choice, background: Background) -> None:
        self._choice, shown = choice, str(background) != "none"
        self._backdrop = Backdrop(background, choice.inputs) if shown else None

    def begin(self, seed: int | None) -> None:
        if self._backdrop:
            self._backdrop.begin(seed)

    def show(self, observation: Any, rendered: Any, masks: Any) -> Any:
        parts = self._choice.pick(observation, rendered)
        return self._choice.pack(self._backdrop.paint(parts, masks) if self._backdrop else parts)


class Adapted(gym.Wrapper[Any, Any, Any, Any]):
    """Holds each action for `repeat` frames, adding up their rewards. `info["frames"]` counts."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        choice: Choice,
        background: Background,
        repeat: int = 1,
        episode_steps: int | None = None,
    ) -> None:
        super().__init__(env)
        self.observation_space, self.metadata = choice.space, dict(env.metadata)
        self.metadata["render_fps"] = (env.metadata.get("render_fps") or 30) / repeat
        self._view, self._renders = _View(choice, background), choice.renders
        self._repeat, self._limit, self._steps = repeat, episode_steps, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._take_opengl()
        observation, info = self.env.reset(seed=seed, options=options or None)
        self._view.begin(seed)
        self._steps = 0
        return self._show(observation, info), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._take_opengl()
        rewards: list[float] = []
        terminated = truncated = False
        while len(rewards) < self._repeat and not (terminated or truncated):
            observation, reward, terminated, truncated, info = self.env.step(action)
            rewards.append(np.asarray(reward, float).item())
        self._steps += 1
        truncated = bool(truncated) or self._steps == self._limit
        shown = self._show(observation, info)
        return shown, sum(rewards), bool(terminated), truncated, info | {"frames": len(rewards)}

    def close(self) -> None:
        if viewer := self._take_opengl():
            viewer.con.free()  # Left for later, it would free the textures of another env.
        super().close()

    def _show(self, observation: Any, info: dict[str, Any]) -> Any:
        rendered = self.env.render() if self._renders else None
        return self._view.show(observation, rendered, info.get(MASK))

    def _take_opengl(self) -> Any:
        """Gymnasium's MuJoCo envs draw in whichever context is current, even a closed one."""
        viewer = getattr(getattr(self.unwrapped, "mujoco_renderer", None), "viewer", None)
        if viewer:
            viewer.make_context_current()
        return viewer


class OwnBatch(VectorEnv[Any, Any, Any]):
    """What training and evaluation step. Of the env's own `info`, it passes nothing on."""

    def __init__(self, envs: Envs, choice: Choice, source: Source, borrowed: bool) -> None:
        self.envs, self.inputs, self._source, self._borrowed = envs, choice.inputs, source, borrowed
        self.num_envs, self.metadata = envs.num_envs, dict(envs.metadata)
        self.single_observation_space = choice.space
        self.observation_space = batch_space(choice.space, self.num_envs)
        self.single_action_space, self.action_space = envs.single_action_space, envs.action_space

    @property
    def displaced(self) -> bool:
        """Whether its episodes are gone, as another batch has used the same instance."""
        return self._borrowed and self._source.last_user is not self

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        with blaming(self._source.name, "reset"):
            return self._reset(seed, options)

    def step(self, actions: Any) -> Any:
        try:  # Unlike a with block, this costs a step nothing.
            return self._step(actions)
        except FAILURES as error:
            raise blame(self._source.name, "step", error)  # noqa: B904 (It has its cause.)

    def close_extras(self, **_: Any) -> None:
        if not self._borrowed:
            close(self.envs, self._source.name)

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> Any:
        if self._borrowed:
            self._source.last_user = self
        if seed and not isinstance(self.envs.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            seed = seed[0]  # Other vector envs take one seed for all.
        return self.envs.reset(seed=seed, options=options)

    def _step(self, actions: Any) -> Any:
        *outcome, info = self.envs.step(actions)
        return *outcome, {"frames": info["frames"]}


class AdaptedVector(OwnBatch):
    """For a vector env that the user built."""

    def __init__(
        self, envs: Envs, choice: Choice, source: Source, borrowed: bool, background: Background
    ) -> None:
        super().__init__(envs, choice, source, borrowed)
        self._views = [_View(choice, background) for _ in range(self.num_envs)]
        self._renders, self._shown = choice.renders, [None] * self.num_envs
        self._mode = AutoresetMode(self.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._ended = np.zeros(self.num_envs, bool)
        if self._renders and self._mode is AutoresetMode.SAME_STEP:
            raise UnswayedError(
                "a vector env that resets in the same step cannot render an episode's last frame. "
                "Build it with another autoreset_mode, or give a function that builds one env."
            )

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> Any:
        chosen = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))).tolist()
        observations, info = super()._reset(seed, options)
        for env in chosen:
            self._views[env].begin(seed[env] if seed else None)
        self._ended[chosen] = False
        return self._show(observations, info, chosen), {}

    def _step(self, actions: Any) -> Any:
        observations, reward, terminated, truncated, info = self.envs.step(actions)
        began, self._ended = self._ended, np.logical_or(terminated, truncated)
        finals = {}
        if self._mode is AutoresetMode.SAME_STEP:
            began = self._ended
            for env in np.flatnonzero(began).tolist():
                masks = _masks_of(info.get("final_info", {}), env)
                finals[env] = self._views[env].show(info["final_obs"][env], None, masks)
        for env in np.flatnonzero(began).tolist():
            self._views[env].begin(None)
        shown = self._show(observations, info, list(range(self.num_envs)))
        return shown, reward, terminated, truncated, {"final_obs": finals}

    def _show(self, observations: Any, info: dict[str, Any], changed: list[int]) -> Any:
        each = list(iterate(self.envs.observation_space, observations))
        frames: Any = self.envs.render() if self._renders else [None] * self.num_envs
        for env in changed:
            self._shown[env] = self._views[env].show(each[env], frames[env], _masks_of(info, env))
        batch: Any = create_empty_array(self.single_observation_space, self.num_envs)
        return concatenate(self.single_observation_space, self._shown, batch)


def _masks_of(info: dict[str, Any], env: int) -> Any:
    masks = info.get(MASK)
    if isinstance(masks, Mapping):
        return {camera: mask[env] for camera, mask in masks.items()}
    return None if masks is None else masks[env]
