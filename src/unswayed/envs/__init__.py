"""Environments. Nothing in this package imports torch."""

from typing import TYPE_CHECKING, Any

from unswayed.errors import UnswayedError

if TYPE_CHECKING:
    from unswayed.envs.single import SingleEnv


def make(
    env_id: str = "demo/chase",
    background: str | None = None,
    *,
    size: int | None = None,
    frame_stack: int | None = None,
    action_repeat: int | None = None,
    device: str = "cpu",
    levels: str | None = None,
) -> "SingleEnv":
    """A Gymnasium env whose observations are the last `frame_stack` RGB frames, channels first.

    Args:
        env_id: `demo/chase`, `dmc/DOMAIN-TASK`, `procgen/GAME` or `procgen/GAME-hard`.
        background: `none`, `simple` (the default), `photos`, or the path of a video, an image or a
            folder. The ending `:grey` or `:colour` sets its tone. Procgen keeps its own.
        size: Height and width of a frame: by default 84, and on Procgen always 64.
        frame_stack: Frames in an observation, oldest first: by default 3, or 1 on Procgen.
        action_repeat: Simulator frames per step. The default is the SPD paper's.
        device: Where frames are drawn.
        levels: On Procgen: `train` (the default), `validation`, `test` or `full`.
    """
    from unswayed.envs import procgen
    from unswayed.envs.backgrounds import Background
    from unswayed.envs.single import SingleEnv

    counts = {"size": size, "frame_stack": frame_stack, "action_repeat": action_repeat}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UnswayedError(f"{name} must be at least 1, got {count}")
    env: Any
    if procgen.is_procgen(env_id):
        procgen.check_fixed(background, size, action_repeat)
        chosen = procgen.Levels.named(levels or "train", env_id)
        env = SingleEnv(procgen.ProcgenBatch(env_id, chosen, 1), frame_stack or 1)
        env.unswayed_settings = {"env": env_id, "frame_stack": frame_stack or 1}
        env.unswayed_levels = chosen.name
        return env
    if levels is not None:
        raise UnswayedError(f"only Procgen has levels. {env_id} takes a background.")

    from unswayed.envs.control.batch import ControlBatch

    scenery = Background.parse("simple" if background is None else str(background))
    batch = ControlBatch(env_id, scenery, 1, size or 84, action_repeat, device)
    env = SingleEnv(batch, frame_stack or 3)
    env.physics = batch.simulators[0].env.physics
    env.unswayed_settings = {
        "env": env_id,
        "background": str(scenery),
        "render_size": size or 84,
        "frame_stack": frame_stack or 3,
        "action_repeat": action_repeat,
    }
    return env
