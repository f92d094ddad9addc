"""Envs whose cameras are corrupted, while their episodes stay the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch

from unswayed.envs.own.masks import colour_cameras
from unswayed.envs.parts import Part, leaves, with_leaves
from unswayed.envs.protocol import Envs, Seeds, Summary
from unswayed.errors import UnswayedError, unknown
from unswayed.nn.corruptions import CORRUPTIONS, DRAWS, Episode
from unswayed.seeding import derive_seed
from unswayed.settings.learners import CorruptionKind

STRENGTHS = {1: 0.25, 2: 0.5, 3: 1.0}
"""By severity."""


@dataclass(frozen=True)
class Corruption:
    """One kind of corruption at a severity from 1 to 3, in one camera or by default in all."""

    kind: CorruptionKind
    severity: int
    camera: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in CORRUPTIONS:
            raise unknown("corruption", self.kind, get_args(CorruptionKind))
        if self.severity not in STRENGTHS:
            raise UnswayedError(f"severity must be 1, 2 or 3, got {self.severity!r}")

    def __str__(self) -> str:
        return f"{self.kind}-{self.severity}" + (f"@{self.camera}" if self.camera else "")

    def lenses(self, cameras: Mapping[str, Part], seeds: Sequence[int]) -> dict[str, "Lens"]:
        """Returns a lens for each camera that it changes, for episodes with these seeds."""
        if self.camera and self.camera not in cameras:
            raise unknown("camera", self.camera, cameras)
        names = [self.camera] if self.camera else cameras
        return {name: Lens(self, name, cameras[name], seeds) for name in names}


class Lens:
    """Corrupts one camera's frames through one episode of each env, and keeps their form."""

    def __init__(
        self, corruption: Corruption, name: str, camera: Part, seeds: Sequence[int]
    ) -> None:
        self._corruption, self._camera, self._step = corruption, camera, 0
        # Every severity gets the same draws, so that it differs from the others in degree alone.
        own = [derive_seed(seed, f"corruption of {name}") for seed in seeds]
        draws = np.stack([np.random.default_rng(seed).random(DRAWS, np.float32) for seed in own], 1)
        self._draws = torch.from_numpy(draws)[..., None, None, None, None]
        self._generator = torch.Generator().manual_seed(own[0])

    def __call__(self, frames: Any) -> Any:
        """Returns a copy of the envs' next frames, which are an array or a tensor."""
        camera, is_tensor = self._camera, isinstance(frames, torch.Tensor)
        result = frames.to("cpu", copy=True) if is_tensor else torch.from_numpy(frames.copy())
        planes = result.movedim(3, 1) if camera.channels == "last" else result
        planes = planes[:, :3] if camera.channels else planes[:, None]
        span = camera.high - camera.low
        unit = planes.to(torch.float32, copy=True).sub_(camera.low).div_(span)
        rgb = unit.expand(-1, 3, -1, -1)[:, None].contiguous()
        strength = STRENGTHS[self._corruption.severity]
        episode = Episode(strength, self._draws, torch.tensor(self._step), self._generator)
        rgb = CORRUPTIONS[self._corruption.kind](rgb, episode)[:, 0].clamp_(0, 1)
        levels = rgb if planes.shape[1] == 3 else rgb.mean(1, keepdim=True)
        levels.mul_(span).add_(camera.low)
        planes.copy_(levels if result.is_floating_point() else levels.round_())
        self._step += 1
        return result.to(frames.device) if is_tensor else result.numpy()


class Corrupted(Envs):
    """Plays episodes that all begin together, as an evaluation's do.

    A policy that reads an env's own observation finds these frames in it, with any background.
    """

    def __init__(self, envs: Envs, corruption: Corruption | None) -> None:
        spaces = envs.single_observation_space, envs.single_action_space
        super().__init__(envs.num_envs, *spaces)
        self.metadata, self.episode_limit = envs.metadata, envs.episode_limit
        self.recorded, self.rate = envs.recorded, envs.rate
        self._envs, self._corruption = envs, corruption
        self._cameras = colour_cameras(envs.parts)
        self._bare = next(iter(envs.parts))
        self._lenses: dict[str, Lens] = {}

    @property
    def parts(self) -> dict[str, Part]:
        return self._envs.parts

    def shrink(self, sizes: Mapping[str, Sequence[int]]) -> None:
        self._envs.shrink(sizes)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self._envs.reset(seed=seed, options=options)  # type: ignore[arg-type]
        if self._corruption and seed is not None:
            seeds = [each or 0 for each in self.to_reset(seed, None).values()]
            self._lenses = self._corruption.lenses(self._cameras, seeds)
        return self._seen(observation), info

    def step(self, actions: Any) -> Any:
        observation, *outcome, info = self._envs.step(actions)
        final = {"final_obs": self._seen(info["final_obs"])} if "final_obs" in info else {}
        return self._seen(observation), *outcome, info | final

    def own_observations(self) -> list[Any] | None:
        if (own := self._envs.own_observations()) is None:
            return None
        frames = {n: self._parts[n] for n in self._cameras if n in leaves(own[0])}
        for name, batch in frames.items():
            if np.shape(leaves(own[0])[name]) != batch.shape[1:]:
                raise UnswayedError(
                    f"the vector env stacks the frames of {name!r} itself, so they cannot be "
                    "changed one by one. Give a function that builds one env, unstacked."
                )
        return [
            with_leaves(each, {name: batch[env] for name, batch in frames.items()})
            for env, each in enumerate(own)
        ]

    def summarise(self, summaries: Sequence[Summary]) -> dict[str, float]:
        return self._envs.summarise(summaries)

    def _seen(self, observation: Any) -> Any:
        parts = leaves(observation, self._bare)
        self._parts = parts | {name: lens(parts[name]) for name, lens in self._lenses.items()}
        return with_leaves(observation, self._parts, self._bare)
