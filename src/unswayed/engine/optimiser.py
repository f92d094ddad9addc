"""A stage's optimiser: Adam, and if the stage asks for it, Muon for its convolutions' kernels."""

from typing import Any

import torch
from torch import Tensor

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Stage
from unswayed.nn.pretrained import backbones_in

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The coefficients of Jordan et al. (2024), which bring singular values near 1 in a few rounds."""
ROUNDS = 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """Returns the matrix with its singular vectors kept, and its singular values all about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-12)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimiser(torch.optim.Adam):
    """Muon moves a kernel as far along its rare directions as along its common ones.

    Torch's own takes matrices only. Its state has Adam's names, so that both are saved alike.
    """

    def __init__(self, stage: Stage, plan: Plan) -> None:
        self.moved, self._stage = stage.parameters(), stage
        # The rates that suit new weights would wipe out what a pretrained network knows.
        groups: list[dict[str, Any]] = [
            {"params": tuned, "lr": backbone.learning_rate}
            for backbone in backbones_in(*stage.moves)
            if (tuned := [p for p in backbone.parameters() if p.requires_grad])
        ]
        pretrained = {p for group in groups for p in group["params"]}
        new = [p for p in self.moved if p not in pretrained]
        self._kernels = [p for p in new if p.dim() == 4 and stage.kernel_learning_rate]
        others = [p for p in new if not any(p is kernel for kernel in self._kernels)]
        super().__init__(
            [{"params": others}, *groups],
            stage.learning_rate,
            eps=stage.adam_epsilon,
            weight_decay=stage.weight_decay,
            decoupled_weight_decay=bool(stage.weight_decay),
            fused=plan.tuned or None,
            capturable=plan.captured,
        )

    def step_all(self) -> None:
        """Takes Adam's step, and then Muon's."""
        self.step()
        with torch.no_grad():
            for kernel in self._kernels:
                if kernel.grad is not None:
                    self._step_kernel(kernel, kernel.grad)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.moved:
            parameter.grad = None

    def _step_kernel(self, kernel: Tensor, gradient: Tensor) -> None:
        state, rate = self.state[kernel], self._stage.kernel_learning_rate
        if not state:
            state["exp_avg"] = torch.zeros_like(kernel)
        ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov
        direction = orthogonalised(ahead.flatten(1))
        # This makes a step about as large as Adam's at the same rate.
        size = 0.2 * max(direction.shape) ** 0.5
        kernel.mul_(1 - rate * self._stage.weight_decay)
        kernel.sub_(direction.reshape(kernel.shape), alpha=rate * size)

    def _accelerator_graph_capture_health_check(self) -> None:
        """Torch's check starts CUDA even for weights on a CPU. The plan says what is captured."""
