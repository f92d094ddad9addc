"""The interface of a method. By itself it is `--method none`."""

from torch import nn

from unswayed.engine.stages import Stage


class Objective(nn.Module):
    """Its parameters and buffers are checkpointed with the agent."""

    shifts_learner: bool = False
    """Whether the learner reads shifted views, in place of clean frames."""

    def stages(self) -> list[Stage]:
        """What runs before the learner's stages in each update."""
        return []
