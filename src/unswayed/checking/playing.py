"""Random play, which is the same whenever its number is."""

from collections.abc import Iterator

import numpy as np

from unswayed.nn.observations import Spec
from unswayed.seeding import derive_seed
from unswayed.training.stepper import Step, Stepper


def play(stepper: Stepper, spec: Spec, seed: int, number: int = 0) -> Iterator[Step]:
    """Resets the envs now, and gives their steps without end."""
    count, seed = stepper.envs.num_envs, derive_seed(seed, "random play", number)
    stepper.reset([derive_seed(seed, "env", env) for env in range(count)])
    draws = np.random.default_rng(seed)

    def steps() -> Iterator[Step]:
        while True:
            yield stepper.step(draws.uniform(-1, 1, (count, spec.action_size)).astype(np.float32))

    return steps()
