"""The interface of a learner."""

from typing import Any, ClassVar

from torch import Tensor, nn

from unswayed.engine.stages import Reading, Stage
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Observation, Spec
from unswayed.nn.readings import Readings


class Learner(nn.Module):
    on_policy: ClassVar[bool]
    """Whether it learns from rollouts, as opposed to a replay."""
    takes_discrete: ClassVar[bool] = False

    def __init__(self, encoder: Encoder, readings: Readings, spec: Spec, settings: Any) -> None:
        super().__init__()
        self.settings, self.readings = settings, readings

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        """The encoder and the projection that the reinforcement learning loss trains."""
        raise NotImplementedError

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        raise NotImplementedError

    def latent(self, observation: Observation) -> Tensor:
        """What the deterministic policy reads."""
        encoder, projection = self.trained_encoder()
        return projection(encoder(observation))

    def explore(self, observation: Observation) -> dict[str, Tensor]:
        """An `action` for training, and whatever its buffer must record with it."""
        return {"action": self.act(observation, deterministic=False)}

    def value(self, observation: Observation) -> Tensor:
        """Of an on-policy learner: what its rollout bootstraps from."""
        raise NotImplementedError

    def stages(self, reading: Reading) -> list[Stage]:
        """The first of them trains the encoder, and shares its `features`."""
        raise NotImplementedError

    def adopt_average(self) -> None:
        """Puts the weights that deterministic actions come from in place of the latest ones."""
