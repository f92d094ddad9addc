"""How far one sequence of actions is from another, on a scale that the recordings set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces


class RecordedActions:
    """The range and the spread of some episodes' actions."""

    def __init__(self, episodes: Sequence[np.ndarray], discrete: bool) -> None:
        actions, self._discrete = np.concatenate(episodes), discrete
        low, high = actions.min(0), actions.max(0)
        self._varies = (low < high).ravel()
        self._deviation = actions.std(0, dtype=float).ravel()[self._varies]
        choices, counts = np.unique(actions, axis=0, return_counts=True) if discrete else ((), ())
        self.typical = choices[np.argmax(counts)] if discrete else actions.mean(0)
        """The mean action, or the commonest discrete one."""
        self.space: Space[Any]
        if not discrete:
            self.space = spaces.Box(np.asarray(low, np.float32), np.asarray(high, np.float32))
        elif low.size == 1:
            self.space = spaces.Discrete(int(high.item() - low.item()) + 1, start=int(low.item()))
        else:
            self.space = spaces.MultiDiscrete(high - low + 1, start=low)

    def error(self, actions: np.ndarray, others: np.ndarray) -> float:
        """Returns the root mean square difference, in deviations of each number of an action.

        So always giving the mean action has an error of 1. Numbers that never vary are left out.
        For discrete actions, it is the share of the steps at which the two differ.
        """
        if not (len(actions) and self._varies.any()):
            return 0.0
        ours, theirs = (each.reshape(len(each), -1).astype(float) for each in (actions, others))
        if self._discrete:
            return float((ours != theirs).any(1).mean())
        return float(np.sqrt(np.square((ours - theirs)[:, self._varies] / self._deviation).mean()))
