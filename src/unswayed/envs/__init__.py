"""Environments. Nothing in this package imports torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unswayed.envs.control.env import ControlEnv


def make(
    env_id: str = "demo/chase",
    background: str = "simple",
    *,
    size: int = 84,
    frame_stack: int = 3,
    action_repeat: int | None = None,
    device: str = "cpu",
) -> "ControlEnv":
    """A Gymnasium env whose observations are the last `frame_stack` RGB frames, channels first.

    Args:
        env_id: `demo/chase` or `dmc/DOMAIN-TASK`.
        background: `none`, `simple`, `photos`, or the path of a video, an image or a folder.
            The ending `:grey` or `:colour` sets its tone.
        size: Height and width of a frame.
        frame_stack: Frames in an observation, oldest first.
        action_repeat: Simulator frames per step. The default is the SPD paper's.
        device: Where frames are drawn.
    """
    from unswayed.envs.backgrounds import Background
    from unswayed.envs.control.env import ControlEnv

    scenery = Background.parse(str(background))
    return ControlEnv(env_id, scenery, size, frame_stack, action_repeat, device)
