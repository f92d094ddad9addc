"""Puts a learner and a method together around one encoder."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Stage, View
from unswayed.learners.sac import SAC
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Spec
from unswayed.objectives.base import Objective
from unswayed.objectives.spd import SPD
from unswayed.seeding import derive_seed
from unswayed.settings import Settings

METHODS: dict[str, Callable[[Encoder, Spec, Settings], Objective]] = {
    "none": lambda encoder, spec, settings: Objective(),
    "spd": lambda encoder, spec, settings: SPD(encoder, spec, settings.spd),
}


class Networks(nn.Module):
    def __init__(self, spec: Spec, settings: Settings, plan: Plan) -> None:
        super().__init__()
        self._n_step = settings.n_step
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(settings.seed, "weights"))
            # The method comes last, so that every method starts from the same learner.
            self.encoder = Encoder(spec, settings.encoder, plan.winograd)
            self.learner = SAC(self.encoder, spec, settings.sac)
            self.method = METHODS[settings.method](self.encoder, spec, settings)
        self.to(plan.device, memory_format=plan.layout)  # type: ignore[call-overload]

    def stages(self) -> list[Stage]:
        shift = self.method.shifts_learner
        # After one step the two moments coincide, and learner and method can share the view.
        bootstrap = View("next" if self._n_step == 1 else "bootstrap", shift)
        return self.method.stages() + self.learner.stages(View("now", shift), bootstrap)

    def weights(self) -> dict[str, Tensor]:
        """Each tensor once, though several modules hold the encoder."""
        return dict(self.named_parameters()) | dict(self.named_buffers())

    @torch.no_grad()
    def load_weights(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.weights().items():
            tensor.copy_(saved[name])
