"""A data set as a run uses it: some of its parts, in episodes for training and for scoring."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from unswayed.datasets.data_set import DataSet, Episode
from unswayed.envs.parts import Part
from unswayed.envs.recorded.actions import RecordedActions
from unswayed.errors import UnswayedError, unknown

Size = tuple[int, int]


def spread(count: int, total: int) -> list[int]:
    """Returns `count` of the first `total` numbers, evenly spaced, since the light drifts."""
    return [(2 * index + 1) * total // (2 * count) for index in range(count)]


class Recordings:
    """Attributes:
    parts: The cameras and readings in use, by LeRobot's key, as they were recorded.
    training: The episodes to learn from.
    scored: The episodes that were held out, or all if none were.
    actions: The range and the spread of training's actions.
    budget: The most bytes that decoded frames may take.
    """

    def __init__(
        self, folder: str, keys: Sequence[str] | None, held_out: float, memory_gb: float
    ) -> None:
        """Without `keys`, it has all parts."""
        self.data = data = DataSet.open(Path(folder))
        self.parts = _chosen(data, keys)
        episodes, self.budget = data.episodes, round(memory_gb * 1e9)
        if held_out and len(episodes) < 2:
            raise UnswayedError(
                f"{folder} has one episode, so none can be held out. Record more, or give "
                "--held-out 0 to train on it with no scores."
            )
        count = min(math.ceil(round(held_out * len(episodes), 6)), len(episodes) - 1)
        held = set(spread(count, len(episodes)))
        self.training = [each for index, each in enumerate(episodes) if index not in held]
        self.scored = [episodes[index] for index in sorted(held)] or episodes
        self.actions = RecordedActions([each.action for each in self.training], data.discrete)
        self.reserve(0)

    def reserve(self, size: int) -> None:
        """Leaves this many bytes of the budget to the caller."""
        self._kept: dict[tuple[int, str, Size], np.ndarray] = {}
        self._room = self.budget - size

    def frames(self, episode: Episode, camera: str, size: Size) -> Iterator[np.ndarray]:
        """Yields an episode's frames. A scored one's are kept for next time, if there is room."""
        key, needed = (episode.number, camera, size), 3 * math.prod(size) * episode.length
        frames = self.data.frames(episode, camera, size)
        if key not in self._kept and needed <= self._room and episode in self.scored:
            self._kept[key] = np.fromiter(frames, np.dtype((np.uint8, (*size, 3))))
            self._room -= needed
        return iter(self._kept.get(key, frames))

    def sizes(self, wanted: Mapping[str, Sequence[int]]) -> dict[str, Size]:
        """Returns the size to decode each camera at: as wanted, but never above its own."""
        return {
            name: (min(height, self.parts[name].size[0]), min(width, self.parts[name].size[1]))
            for name, (height, width) in wanted.items()
        }


def _chosen(data: DataSet, keys: Sequence[str] | None) -> dict[str, Part]:
    parts = {key: Part("image", [*size, 3], "uint8", "last") for key, size in data.cameras.items()}
    parts |= {key: Part("vector", list(shape), "float32") for key, shape in data.readings.items()}
    for key in keys or ():
        if key not in parts:
            raise unknown("key of the data set", key, parts)
    chosen = parts.keys() if keys is None else keys
    if not any(parts[key].is_camera for key in chosen):
        raise UnswayedError(
            f"there is no camera among {', '.join(chosen) or 'the keys'} of {data.folder}. "
            f"Its keys are: {', '.join(parts)}"
        )
    return {key: part for key, part in parts.items() if key in chosen}
