"""The interface of a learner."""

from typing import Any, ClassVar

from torch import Tensor, nn

from unswayed.engine.stages import Reading, Stage
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Observation, Spec
from unswayed.nn.readings import Readings


class Learner(nn.Module):
    """A reinforcement learning algorithm: a policy, and the stages that train it."""

    on_policy: ClassVar[bool]
    """Whether it learns from rollouts, as opposed to a replay."""
    takes_discrete: ClassVar[bool] = False

    def __init__(self, encoder: Encoder, readings: Readings, spec: Spec, settings: Any) -> None:
        super().__init__()
        self.settings, self.readings = settings, readings

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        """Returns the encoder and the projection that the reinforcement learning loss trains."""
        raise NotImplementedError

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        """Returns a batch of actions in [-1, 1], or one-hot if actions are discrete."""
        raise NotImplementedError

    def latent(self, observation: Observation) -> Tensor:
        """Returns the latent that the deterministic policy reads."""
        encoder, projection = self.trained_encoder()
        return projection(encoder(observation))

    def exploration_state(self, envs: int) -> dict[str, Tensor]:
        """Makes whatever `explore` carries from step to step in so many envs, and returns it."""
        return {}

    def explore(self, observation: Observation) -> dict[str, Tensor]:
        """Returns an exploratory `action`, and whatever the buffer must record with it."""
        return {"action": self.act(observation, deterministic=False)}

    def value(self, observation: Observation) -> Tensor:
        """Returns the state value that a rollout bootstraps from. Only on-policy learners do."""
        raise NotImplementedError

    def stages(self, reading: Reading) -> list[Stage]:
        """Returns the stages of an update. The first trains the encoder and shares `features`."""
        raise NotImplementedError

    def adopt_average(self) -> None:
        """Replaces the latest policy weights with their average, if it keeps one."""
