"""What the trainer and the evaluator ask of a batch of envs."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from unswayed.envs.parts import MASK_ENDING, Part, describe, leaves

Seeds = int | Sequence[int | None] | None
Summary = dict[str, Any]
"""What a task says about an episode that has ended, such as its `success`."""


class Envs(VectorEnv[Any, Any, Any]):
    """A Gymnasium vector env whose results are taken on trust. A subclass defines `reset` and
    `step`, and may override anything below.

    An observation holds single frames, as arrays or as tensors on any device. The `info` of a step
    may have these keys, each with an entry for every env:

        frames      the simulator frames that the step took, by default 1
        summary     a `Summary` where an episode ended, and None elsewhere
        takeover    the action that a person put in place of ours, and None elsewhere
        final_obs   with same-step resets: the observation as it was before them
    """

    shared = False
    """Whether training and evaluation take turns with one simulator or robot."""
    seeds_each_episode = False
    """Whether training resets its one env with a new seed just before each episode, so that an
    evaluation in between changes nothing."""
    episode_limit: int | None = None
    """Steps after which evaluation cuts an episode, where episodes may never end."""
    fixed_size = False
    """Whether frames come at a size of the env's own, which may be too small for the encoder."""
    rate: float | None = None
    """The actions a second that it must be given, in real time."""
    recorded = 0
    """How many episodes there are, if they are recordings. A seed is then one's position."""

    def __init__(
        self,
        count: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        fps: float = 30,
        autoreset: AutoresetMode = AutoresetMode.DISABLED,
    ) -> None:
        """The spaces are those of one env."""
        self.num_envs = count
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, count)
        self.action_space = batch_space(action_space, count)
        self.metadata = {"autoreset_mode": autoreset, "render_fps": fps}

    @property
    def parts(self) -> dict[str, Part]:
        """What each part of an observation is, by name."""
        spaces = leaves(self.single_observation_space)
        parts = {n: describe(n, s) for n, s in spaces.items() if not n.endswith(MASK_ENDING)}
        masked = [name for name in parts if name + MASK_ENDING in spaces]
        return parts | {name + MASK_ENDING: parts[name].mask for name in masked}

    @property
    def displaced(self) -> bool:
        """Whether its episodes are gone, because another batch has used what it shares."""
        return False

    def shrink(self, sizes: Mapping[str, Sequence[int]]) -> None:
        """Is told the sizes to which its cameras will be averaged, in case that saves it work."""

    def own_observations(self) -> list[Any] | None:
        """Returns each env's latest observation as a user's env gave it, for a user's teacher.

        It is None unless these are the user's envs, and were opened for a student.
        """
        return None

    def scripted_actions(self) -> np.ndarray:
        """Returns what a scripted teacher would do now, if its family `has_scripted_teacher`."""
        raise NotImplementedError

    def state(self) -> Any:
        """Returns JSON values from which `restore` can go on, or None if it cannot."""
        return None

    def restore(self, state: Any) -> Any:
        """Goes back to a `state`, and returns the observation that was showing."""
        raise NotImplementedError

    def summarise(self, summaries: Sequence[Summary]) -> dict[str, float]:
        """Returns the columns of train.csv for these episodes: by default each number's mean."""
        names = dict.fromkeys(name for summary in summaries for name in summary)
        return {name: fmean(summary.get(name, 0) for summary in summaries) for name in names}

    def to_reset(self, seed: Seeds, options: dict[str, Any] | None) -> dict[int, int | None]:
        """Reads the arguments of `reset`, and returns the seed of each env that they name."""
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs))
        return {env: None if seeds is None else seeds[env] for env in np.flatnonzero(mask).tolist()}
