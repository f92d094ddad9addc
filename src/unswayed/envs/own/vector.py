"""A vector env that the user built, behind the boundary."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from unswayed.envs.own import boundary
from unswayed.envs.own.batch import OwnEnvs
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.failures import FAILURES, blame, blaming
from unswayed.envs.own.masks import MASK, Compositor
from unswayed.envs.own.sources import Source
from unswayed.envs.protocol import Seeds
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background

FINAL_KEYS = ("final_obs", "final_observation")
BUILD_OTHERWISE = "Build it with another autoreset_mode, or give a function that builds one env."


class OwnVector(OwnEnvs):
    """If it gives tensors, they stay on their device, and it gets its actions there too."""

    def __init__(self, source: Source, choice: Choice, background: Background, env: Any) -> None:
        """With no `env`, it shares the source's main one."""
        self._env: Any
        self._env = source.main() if env is None else env
        mode = AutoresetMode(self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        count = self._env.num_envs
        super().__init__(source, choice, [] if env is None else [env], count, choice.fps, mode)
        if choice.renders and mode is AutoresetMode.SAME_STEP:
            raise UnswayedError(
                "a vector env that resets in the same step cannot render an episode's last frame. "
                + BUILD_OTHERWISE
            )
        self._compositors = [Compositor(background, choice.parts) for _ in range(count)]
        self._ended, self._success = np.zeros(count, bool), np.full(count, np.nan)
        self._shown: dict[str, Any] = {}
        self._device: Any = None

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        (self._env,), seeds = self._instances(), self.to_reset(seed, options)
        if seed is not None:
            takes_list = isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
            seed = list(seeds.values()) if takes_list else seeds[0]
        with blaming(self._source.name, "reset"):
            observations, info = boundary.reset(self._env, seed, options)
            before, self._shown = self._shown, self._pick(observations)
        for env in range(self.num_envs):
            if env in seeds:
                self._begin(env, seeds[env])
                self._paint(self._shown, info, env)
            else:
                _copy_row(self._shown, before, env)
        self._ended[list(seeds)] = False
        return self._choice.pack(self._shown), {}

    def step(self, actions: Any) -> Any:
        try:  # Unlike a with block, this costs a step nothing.
            return self._step(actions)
        except FAILURES as error:
            raise blame(self._source.name, "step", error)  # noqa: B904 (It has its cause.)

    def _step(self, actions: Any) -> Any:
        if self._device is not None:
            actions = sys.modules["torch"].tensor(actions, device=self._device)
        observations, *outcome, info = boundary.step(self._env, actions, self.num_envs)
        began, self._ended = self._ended, outcome[1] | outcome[2]
        self._shown, ours = self._pick(observations), dict[str, Any]()
        self._choice.check_stacks(observations, began | self._ended)
        final = next((info[key] for key in FINAL_KEYS if info.get(key) is not None), None)
        if final is not None and self._ended.any():  # Whatever its metadata said.
            self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
        same_step = self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
        final_info = info.get("final_info") if same_step else info
        final_info = final_info if isinstance(final_info, Mapping) else {}
        ours["summary"] = self._summaries(info, final_info)
        if same_step and (began := self._ended).any():
            ours["final_obs"] = arrival = self._arrival(final, final_info)
        for env in np.flatnonzero(began).tolist():
            self._begin(env, None)
        for env in range(self.num_envs) if self._compositors[0].shows else ():
            self._paint(self._shown, info, env)
            if "final_obs" in ours and not self._ended[env]:
                _copy_row(arrival, self._shown, env)
        if "final_obs" in ours:
            ours["final_obs"] = self._choice.pack(arrival)
        if boundary.TAKEOVER_KEY in info:
            ours["takeover"] = self._takeovers(info)
        return self._choice.pack(self._shown), *outcome, ours

    def _pick(self, observations: Any) -> dict[str, Any]:
        rendered = self._env.render() if self._choice.renders else None
        parts = self._choice.pick(observations, rendered, self.num_envs)
        self._device = next((x.device for x in parts.values() if boundary.is_tensor(x)), None)
        if self._compositors[0].shows:  # Backgrounds are drawn on the host.
            return {name: boundary.on_host(values) for name, values in parts.items()}
        return parts

    def _arrival(self, final: Any, final_info: boundary.Info) -> dict[str, Any]:
        """Returns the observation as it was before this step's resets."""
        if final is None:
            raise UnswayedError(
                "this vector env resets in the same step, and its step() gave no info['final_obs'] "
                f"for an episode that ended. Put the last observation there. {BUILD_OTHERWISE}"
            )
        arrival = {
            n: x.clone() if boundary.is_tensor(x) else x.copy() for n, x in self._shown.items()
        }
        listed = isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object)
        finals = None if listed else self._choice.pick(final, None, self.num_envs)
        for env in np.flatnonzero(self._ended).tolist():
            last = (
                {n: x[env] for n, x in finals.items()} if finals else self._choice.pick(final[env])
            )
            for name, values in last.items():
                _assign(arrival[name], env, values)
            self._paint(arrival, final_info, env)
        return arrival

    def _summaries(self, info: boundary.Info, final_info: boundary.Info) -> list[Any]:
        for source, which in ((info, ~self._ended), (final_info, self._ended)):
            if (success := boundary.success(source, self.num_envs)) is not None:
                self._success[which] = np.fmax(self._success, success)[which]
        reported = self._ended & ~np.isnan(self._success)
        return [
            {"success": int(s)} if r else None for s, r in zip(self._success, reported, strict=True)
        ]

    def _takeovers(self, info: boundary.Info) -> list[Any]:
        key, shape = boundary.TAKEOVER_KEY, self.single_action_space.shape
        taken = zip(info[key], info.get(f"_{key}", [True] * self.num_envs), strict=True)
        return [boundary.takeover(action, shape) if given else None for action, given in taken]

    def _begin(self, env: int, seed: int | None) -> None:
        self._compositors[env].begin(seed)
        self._success[env] = np.nan

    def _paint(self, parts: dict[str, Any], info: boundary.Info, env: int) -> None:
        if self._compositors[env].shows:
            masks = info.get(MASK)
            if isinstance(masks, Mapping):
                masks = {camera: mask[env] for camera, mask in masks.items()}
            elif masks is not None:
                masks = masks[env]
            self._compositors[env].paint({name: x[env] for name, x in parts.items()}, masks)


def _copy_row(parts: dict[str, Any], source: dict[str, Any], env: int) -> None:
    for name, values in parts.items():
        values[env] = source[name][env]


def _assign(batch: Any, env: int, values: Any) -> None:
    tensor = boundary.is_tensor(batch)
    batch[env] = sys.modules["torch"].as_tensor(values) if tensor else boundary.on_host(values)
