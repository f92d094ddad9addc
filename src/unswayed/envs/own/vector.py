"""A vector env that the user built, behind the boundary."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from unswayed.envs.own import boundary
from unswayed.envs.own.batch import OwnEnvs
from unswayed.envs.own.boundary import TAKEOVER_KEYS, Info, entry_of
from unswayed.envs.own.choice import Choice
from unswayed.envs.own.failures import FAILURES, blame, blaming
from unswayed.envs.own.masks import MASK
from unswayed.envs.own.simulators import instances_in
from unswayed.envs.own.sources import Source
from unswayed.envs.own.stacks import check_stack
from unswayed.envs.parts import STATE, leaves
from unswayed.envs.protocol import Seeds
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background

FINAL_KEYS = ("final_obs", "final_observation")
BUILD_OTHERWISE = "Build it with another autoreset_mode, or give a function that builds one env."

Parts = dict[str, Any]


class OwnVector(OwnEnvs):
    """If it gives tensors, they stay on their device, and it gets its actions there too."""

    def __init__(self, source: Source, choice: Choice, background: Background, env: Any) -> None:
        """With no `env`, it borrows the source's main one."""
        self._env = cast(Any, source.main() if env is None else env)
        count, mode = self._env.num_envs, _autoreset_mode(self._env)
        super().__init__(source, choice, [] if env is None else [env], count, choice.fps, mode)
        self._check_final_frames()
        self._compositors = [choice.compositor(background) for _ in range(count)]
        self._paints = self._compositors[0].paints
        self._ended, self._succeeded = np.zeros(count, bool), np.zeros(count, bool)
        self._shown: Parts = {}
        self._first_stacks: Parts = {}
        self._device: Any = None
        self._own: list[Any] = [None] * count

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        (self._env,), seeds = self._instances(), self.to_reset(seed, options)
        if seed is not None:
            takes_list = isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
            seed = list(seeds.values()) if takes_list else seeds[0]
        with blaming(self._source.name, "reset"):
            observations, info = boundary.reset(self._env, seed, options)
            before, self._shown = self._shown, self._pick(observations)
            self._keep(observations, seeds)
            self._first_stacks = self._stacks(observations) if len(seeds) == self.num_envs else {}
            for env in range(self.num_envs):
                if env in seeds:
                    self._begin(env, seeds[env])
                    self._paint(self._shown, info, env)
                else:
                    _set_row(self._shown, env, _row(before, env))
        self._ended[list(seeds)] = False
        return self._observation(self._shown, moved=seeds), {}

    def step(self, actions: Any) -> Any:
        try:  # Unlike a with block, this costs a step nothing.
            return self._step(actions)
        except FAILURES as error:
            raise blame(self._source.name, "step", error)  # noqa: B904 (It has its cause.)

    @property
    def _same_step(self) -> bool:
        return self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP

    def _step(self, actions: Any) -> Any:
        if self._device is not None:
            actions = sys.modules["torch"].as_tensor(actions, device=self._device)
        observations, *outcome, info = boundary.step(self._env, actions, self.num_envs)
        ended_before, ended = self._ended, outcome[1] | outcome[2]
        final = next((info[key] for key in FINAL_KEYS if info.get(key) is not None), None)
        if final is not None and ended.any() and not self._same_step:
            self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP  # Whatever it declared.
            self._check_final_frames()
        began = ended if self._same_step else ended_before
        self._ended = ended if self._same_step else ended & ~began
        self._shown = self._pick(observations)
        self._keep(observations, range(self.num_envs))
        self._check_stacks(observations, ~ended)
        last_info = self._last_info(info)
        ours = self._reports(info, last_info)
        arrival = self._arrival(final, last_info) if self._same_step and ended.any() else None
        for env in np.flatnonzero(began).tolist():
            self._begin(env, None)
        for env in range(self.num_envs) if self._paints else ():
            self._paint(self._shown, info, env)
            if arrival and not ended[env]:
                _set_row(arrival, env, _row(self._shown, env))
        if arrival:
            ours["final_obs"] = self._choice.pack(arrival)
        return self._observation(self._shown, moved=range(self.num_envs)), *outcome, ours

    def _pick(self, observations: Any) -> Parts:
        rendered = self._env.render() if self._choice.renders else None
        parts = self._choice.pick(observations, rendered, self.num_envs)
        given = [*parts.values(), *(leaves(observations).values() if STATE in parts else ())]
        self._device = next((x.device for x in given if boundary.is_tensor(x)), None)
        if self._paints:  # Backgrounds are drawn on the host.
            return {name: boundary.on_host(values) for name, values in parts.items()}
        if STATE in parts and self._device is not None:
            parts[STATE] = sys.modules["torch"].as_tensor(parts[STATE], device=self._device)
        return parts

    def _keep(self, observations: Any, envs: Iterable[int]) -> None:
        for env in envs if self._choice.for_student else ():
            self._own[env] = boundary.copied_whole(observations, self._choice.own_space, env)

    def _own_observations(self) -> list[Any]:
        return self._own

    def _last_info(self, info: Info) -> Info:
        """Returns the info that holds the last step of the episodes that have just ended."""
        final = info.get("final_info")
        return final if self._same_step and isinstance(final, Mapping) else info

    def _reports(self, info: Info, last_info: Info) -> dict[str, Any]:
        """Returns the `summary` and the `takeover` of this step, where there are any."""
        ended, reports = self._ended, dict[str, Any]()
        if self._choice.success_at_end:
            self._succeeded[:] = False
        for each, which in ((info, ~ended), (last_info, ended)):
            if (success := boundary.success(each, self.num_envs)) is not None:
                self._source.reports_success = True
                self._succeeded |= success & which
        if ended.any():
            reports["summary"] = self._summaries(self._succeeded, ended)
        if any(key in info or key in last_info for key in TAKEOVER_KEYS):
            shape = self.single_action_space.shape
            reports["takeover"] = [
                boundary.takeover(_takeover_of(last_info if over else info, env), shape)
                for env, over in enumerate(ended)
            ]
        return reports

    def _arrival(self, final: Any, last_info: Info) -> Parts:
        """Returns the observation as it was before this step's resets."""
        listed = isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object)
        ended = np.flatnonzero(self._ended).tolist()
        if final is None or (listed and any(final[env] is None for env in ended)):
            raise UnswayedError(
                "this vector env resets in the same step, and its step() gave no info['final_obs'] "
                f"for an episode that ended. Put the last observation there. {BUILD_OTHERWISE}"
            )
        arrival = {name: boundary.copied(values) for name, values in self._shown.items()}
        batch = {} if listed else self._choice.pick(final, None, self.num_envs)
        for env in ended:
            _set_row(arrival, env, self._choice.pick(final[env]) if listed else _row(batch, env))
            self._paint(arrival, last_info, env)
        return arrival

    def _begin(self, env: int, seed: int | None) -> None:
        self._compositors[env].begin(seed)
        if self.pictures:
            self.pictures.begin(env, instances_in(self._env)[env], seed)
        self._succeeded[env] = False

    def _paint(self, parts: Parts, info: Info, env: int) -> None:
        if self._paints:
            self._compositors[env].paint(_row(parts, env), entry_of(info, MASK, env).get(MASK))

    def _stacks(self, observations: Any) -> Parts:
        choice = self._choice
        return {
            name: choice.read(name, observations, None, self.num_envs) for name in choice.stacks
        }

    def _check_stacks(self, observations: Any, going_on: np.ndarray) -> None:
        """Checks any stacks in the first step after a reset of all envs."""
        before, self._first_stacks = self._first_stacks, {}
        for name, after in self._stacks(observations).items() if before else ():
            check_stack(name, before[name][going_on], after[going_on])

    def _check_final_frames(self) -> None:
        if (self._choice.renders or self._choice.drawn) and self._same_step:
            raise UnswayedError(
                "a vector env that resets in the same step cannot render an episode's last frame. "
                + BUILD_OTHERWISE
            )


def _autoreset_mode(env: Any) -> AutoresetMode:
    # The attribute comes first, as some envs write the mode into a dict that their class shares.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(mode or AutoresetMode.NEXT_STEP)
    except ValueError:
        raise UnswayedError(
            f"metadata['autoreset_mode'] must be a gymnasium.vector.AutoresetMode, got {mode!r}"
        ) from None


def _takeover_of(info: Info, env: int) -> Info:
    return {k: v for key in TAKEOVER_KEYS for k, v in entry_of(info, key, env).items()}


def _row(parts: Parts, env: int) -> Parts:
    return {name: values[env] for name, values in parts.items()}


def _set_row(parts: Parts, env: int, row: Parts) -> None:
    for name, batch in parts.items():
        convert = sys.modules["torch"].as_tensor if boundary.is_tensor(batch) else boundary.on_host
        batch[env] = convert(row[name])
