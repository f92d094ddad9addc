"""A policy: a spec and weights, with no env, no replay and nothing of its method."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unswayed.engine.hardware import Plan
from unswayed.errors import UnswayedError
from unswayed.learners.base import Learner
from unswayed.learners.dagger import DAgger
from unswayed.learners.ppo import PPO
from unswayed.learners.sac import SAC
from unswayed.learners.state_sac import StateSAC
from unswayed.learners.td3 import TD3
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import POLICY, Observation, Spec
from unswayed.nn.pretrained import FROZEN
from unswayed.nn.readings import Readings
from unswayed.policies.forward import forward_pass
from unswayed.seeding import derive_seed
from unswayed.settings.fields import Settings

LEARNERS: dict[str, type[Learner]] = {
    "sac": SAC,
    "td3": TD3,
    "ppo": PPO,
    "state-sac": StateSAC,
    "dagger": DAgger,
}


class Weights(nn.Module):
    """A module whose tensors are saved and loaded by name."""

    def weights(self) -> dict[str, Tensor]:
        """Returns each tensor once, though several modules may hold it."""
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def frozen_weights(self) -> dict[str, Tensor]:
        """Returns those of a frozen network, which are stored once beside any number of others."""
        return {name: tensor for name, tensor in self.weights().items() if name.startswith(FROZEN)}

    @torch.no_grad()
    def load_weights(self, saved: Mapping[str, Tensor], prefix: str = "") -> None:
        """Loads those of its tensors whose names begin with `prefix`."""
        for name, tensor in self.weights().items():
            if not name.startswith(prefix):
                continue
            if name not in saved or saved[name].shape != tensor.shape:
                raise UnswayedError(
                    f"the checkpoint has no {name} of shape {tuple(tensor.shape)}. "
                    "Has your class changed since it was saved?"
                )
            tensor.copy_(saved[name])


class Policy(Weights):
    """Making one downloads nothing. A pretrained network is filled by loading, or by `Networks`."""

    def __init__(self, spec: Spec, settings: Settings, plan: Plan) -> None:
        super().__init__()
        s, learner = settings, LEARNERS[settings.learner]
        if spec.discrete and not learner.takes_discrete:
            fix = "Clone the demonstrations with distill --data" if s.demos else "Use --learner ppo"
            raise UnswayedError(
                f"{s.learner} follows its critic's gradient with respect to the action, so it "
                f"needs continuous actions, and this env's are discrete. {fix}."
            )
        self.plan, self.whole_spec = plan, spec
        self.spec = spec.of_group(POLICY)
        """What it takes in order to act, which leaves out what only a critic or teacher sees."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(s.seed, "weights"))
            self.encoder = Encoder(spec, s.encoder, plan.winograd)
            readings = Readings(spec, s.normalise_readings)
            self.learner = learner(self.encoder, readings, spec, s.learner_settings)
            self.random_state = torch.get_rng_state()
            """Where the draws of its first weights ended. A method's go on from there."""
        self.to(plan.device, memory_format=plan.layout)  # type: ignore[call-overload]
        self.loaded = False
        """Whether its weights have come from a saved agent."""

    def load_weights(self, saved: Mapping[str, Tensor], prefix: str = "") -> None:
        super().load_weights(saved, prefix)
        self.loaded = True

    def predict(self, observation: Any, deterministic: bool = True) -> tuple[np.ndarray, None]:
        """Returns the action, in the env's bounds, for one stack of frames or for a batch."""
        act = partial(self.learner.act, deterministic=deterministic)
        return self.spec.to_env(self._on_raw(act, observation)), None

    def encode(self, observation: Any) -> np.ndarray:
        """Returns the latent that the policy reads, for what `predict` takes."""
        return self._on_raw(self.learner.latent, observation)

    def _on_raw(self, network: Callable[[Observation], Any], raw: Any) -> np.ndarray:
        spec, single = self.spec, self.spec.is_single(raw)
        if single:
            raw = {name: part[None] for name, part in spec.split(raw).items()}
        outputs = forward_pass(network, spec, self.plan)(spec.read(raw, spec.frame_stack))
        return outputs[0] if single else outputs
