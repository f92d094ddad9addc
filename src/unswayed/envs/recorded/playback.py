"""Plays recorded episodes to a policy, and scores its actions against the recorded ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from unswayed.datasets.data_set import Episode
from unswayed.envs.parts import Part
from unswayed.envs.protocol import Envs, Seeds, Summary
from unswayed.envs.recorded.recordings import Recordings
from unswayed.scenery.backgrounds import Background, EpisodeBackground

BLEND = 0.35
"""The weight of a background, which is laid over the whole frame, as recordings have no masks."""
DETAIL = 2
"""Frames are decoded at this many times the agent's size, so that noise and blur act as on a
camera's own pixels, before they are averaged."""


class Playback(Envs):
    """No action changes what comes next. An episode's only reward is minus its error, at its end.

    A seed is the position of an episode. One that has ended stays at its last frame, and its
    summary has the `actions` that it was given.
    """

    fixed_size = True

    def __init__(
        self,
        recordings: Recordings,
        episodes: Sequence[Episode],
        count: int,
        background: Background,
        full_size: bool,
    ) -> None:
        """With `full_size`, frames stay as they were recorded, for a policy from elsewhere."""
        parts = recordings.parts
        space = spaces.Dict([(key, _space(part)) for key, part in parts.items()])
        super().__init__(count, space, recordings.actions.space, recordings.data.fps)
        self.recordings, self.episodes, self.recorded = recordings, episodes, len(episodes)
        self._background, self._full_size = background, full_size
        self._sizes = recordings.sizes({n: p.size for n, p in parts.items() if p.is_camera})
        self._readings = [name for name, part in parts.items() if not part.is_camera]
        self._positions = [0] * count
        self._steps: list[Iterator[dict[str, np.ndarray]]] = [iter(())] * count
        self._shown: list[dict[str, np.ndarray]] = [{}] * count
        self._given: list[list[np.ndarray]] = [[]] * count

    @property
    def parts(self) -> dict[str, Part]:
        return dict(self.recordings.parts)

    def shrink(self, sizes: Mapping[str, Sequence[int]]) -> None:
        if not self._full_size:
            wanted = {name: [DETAIL * side for side in size] for name, size in sizes.items()}
            self._sizes = self.recordings.sizes(wanted)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        for env, position in self.to_reset(seed, options).items():
            if position is not None:
                self._positions[env], self._given[env] = position % len(self.episodes), []
                self._steps[env] = self._observations(self._episode(env))
                self._shown[env] = next(self._steps[env])
        return self._observation(), {}

    def step(self, actions: Any) -> Any:
        summaries: list[Summary | None] = [None] * self.num_envs
        for env, given in enumerate(self._given):
            if len(given) < (length := self._episode(env).length):
                given.append(np.array(actions[env]))
                self._shown[env] = next(self._steps[env], self._shown[env])
                summaries[env] = self._summary(env) if len(given) == length else None
        reward = np.array([-summary["error"] if summary else 0.0 for summary in summaries])
        ended = np.array([summary is not None for summary in summaries])
        return self._observation(), reward, np.zeros_like(ended), ended, {"summary": summaries}

    def own_observations(self) -> list[Any]:
        return [dict(each) for each in self._shown]

    def scripted_actions(self) -> np.ndarray:
        recorded = (self._episode(env).action for env in range(self.num_envs))
        pairs = zip(recorded, self._given, strict=True)
        return np.array([each[min(len(given), len(each) - 1)] for each, given in pairs])

    def _episode(self, env: int) -> Episode:
        return self.episodes[self._positions[env]]

    def _summary(self, env: int) -> Summary:
        recorded, scale = self._episode(env).action, self.recordings.actions
        given, typical = np.array(self._given[env]), np.broadcast_to(scale.typical, recorded.shape)
        return {
            "error": scale.error(given, recorded),
            "repeat_error": scale.error(recorded[:-1], recorded[1:]),
            "constant_error": scale.error(typical, recorded),
            "actions": given,
        }

    def _observation(self) -> dict[str, np.ndarray]:
        return {name: np.stack([each[name] for each in self._shown]) for name in self._shown[0]}

    def _observations(self, episode: Episode) -> Iterator[dict[str, np.ndarray]]:
        streams = {name: iter(episode.readings[name]) for name in self._readings}
        rng = np.random.default_rng(episode.number)
        for name, size in self._sizes.items():
            streams[name] = self.recordings.frames(episode, name, size)
            if sample := self._background.open(size):
                streams[name] = _overlaid(streams[name], sample(rng))
        for parts in zip(*streams.values(), strict=True):
            yield dict(zip(streams, parts, strict=True))


def _overlaid(frames: Iterator[np.ndarray], pictures: EpisodeBackground) -> Iterator[np.ndarray]:
    share = np.float32(BLEND)
    for step, frame in enumerate(frames):
        yield (frame * (1 - share) + pictures(step).transpose(1, 2, 0) * share + 0.5).astype("u1")


def _space(part: Part) -> spaces.Box:
    if part.is_camera:
        return spaces.Box(0, 255, tuple(part.shape), np.uint8)
    return spaces.Box(-np.inf, np.inf, tuple(part.shape), np.float32)
