"""Made-up minibatches for any agent, so that its updates can be checked without an env."""

import torch
import torch.nn.functional as F

from unswayed.buffers.base import stored
from unswayed.engine.engine import Sampler
from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Moment, Transitions
from unswayed.learners.base import Learner
from unswayed.nn.observations import Observation, Spec
from unswayed.policies.forward import forward_pass
from unswayed.training.randomness import RandomStream


class MadeUp:
    """Pictures of coloured blocks, the learner's own actions, and rewards that follow from both."""

    def __init__(self, spec: Spec, batch_size: int, learner: Learner, plan: Plan) -> None:
        self._spec, self._batch_size, self._device = spec, batch_size, plan.device
        learner.exploration_state(batch_size)
        self._explore = forward_pass(learner.explore, spec, plan)
        self._generator = torch.Generator().manual_seed(0)
        self._acting = RandomStream(plan.device, seed=0)

    def sampler(self) -> Sampler:
        """It is for one update, and gives the same minibatch to each engine that asks."""
        made: dict[int | None, Transitions] = {}

        def sample(size: int | None, moments: list[Moment], _cameras: bool) -> Transitions:
            if size not in made:
                made[size] = self._minibatch(size or self._batch_size, moments)
            return made[size]

        return sample

    def _minibatch(self, size: int, moments: list[Moment]) -> Transitions:
        observations = {moment: self._observation(size) for moment in ["now", *moments]}
        with self._acting.in_use():
            acted = {k: torch.from_numpy(v) for k, v in self._explore(observations["now"]).items()}
        action, ones = acted.pop("action"), torch.ones(size)
        first = observations["now"][next(iter(self._spec.cameras or self._spec.vectors))]
        reward = action[:, 0] + first.flatten(1)[:, 0].cpu() / 255
        steps = max([1, *(moment for moment in moments if isinstance(moment, int))])
        recorded = acted | {"advantage": reward, "return": reward, "label": action.roll(1, 0)}
        recorded |= {"actions": action.repeat(steps, 1, 1), "taken": ones.repeat(steps, 1)}
        return Transitions(observations, action, reward, 0.9 * ones, ones, recorded)

    def _observation(self, size: int) -> Observation:
        spec, generator = self._spec, self._generator
        observation = {
            name: torch.randn(size, length, generator=generator)
            for name, length in spec.vectors.items()
        }
        for name, ((channels, *sides), _) in stored(spec).items():
            if sides:
                shape = size, channels * spec.frame_stack, 5, 5
                blocks = torch.randint(256, shape, generator=generator)
                observation[name] = F.interpolate(blocks.float().to(self._device), sides).byte()
        return observation
