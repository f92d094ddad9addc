"""Acting: from stacks of bytes to actions in [-1, 1]."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unswayed.engine.graphs import on_device
from unswayed.engine.hardware import Plan
from unswayed.engine.views import ViewMaker
from unswayed.nn.observations import Observation
from unswayed.runs.stepping import Step


class Policy:
    """Evaluation calls `reset` as episodes begin, then `act` and `observe` at each step."""

    def __init__(
        self,
        act: Callable[[Observation, bool], Tensor],
        plan: Plan,
        deterministic: bool,
        fixed_batch: bool = False,
    ) -> None:
        make_view = ViewMaker(Plan(plan.device, tuned=plan.tuned), shift=0)

        def forward(_: None, observation: Observation) -> Tensor:
            return act(make_view(observation, shift=False, strong=None), deterministic)

        self._forward = on_device(forward, plan.device, plan.captured and fixed_batch)

    def reset(self) -> None:
        """Forgets whatever was learnt within the last episodes."""

    @torch.no_grad()
    def act(self, observation: Observation) -> np.ndarray:
        return self._forward(None, observation).cpu().numpy()

    def observe(self, step: Step) -> None:
        """Sees where its actions led."""
