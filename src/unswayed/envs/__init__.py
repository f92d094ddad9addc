"""Environments. Nothing in this package imports torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from unswayed.envs.own.ids import is_built_in
from unswayed.errors import UnswayedError

if TYPE_CHECKING:
    from gymnasium import Env

SCENERY = {"procgen": "levels", "drive": "weather", "carla": "weather"}


def scenery_of(env_id: str) -> str:
    """What tells this env's conditions apart: `background`, `levels` or `weather`."""
    family = env_id.partition("/")[0] if is_built_in(env_id) else None
    return SCENERY.get(family or "", "background")


def check_scenery(env_id: str, **given: object) -> None:
    for kind, value in given.items():
        absent = value is None or (kind, value) == ("background", "none")
        if not absent and kind != scenery_of(env_id):
            raise UnswayedError(
                f"{env_id} takes no {kind}. Its scenery is set by its {scenery_of(env_id)}."
            )


def make(
    env_id: str = "demo/chase",
    background: str | None = None,
    *,
    size: int | None = None,
    frame_stack: int | None = None,
    action_repeat: int | None = None,
    device: str = "cpu",
    levels: str | None = None,
    weather: str | None = None,
    reward: str = "speed",
    carla: dict[str, Any] | None = None,
    observe: Sequence[str] | None = None,
    read_as: dict[str, Any] | None = None,
    value_range: dict[str, tuple[float, float]] | None = None,
) -> "Env[Any, Any]":
    """A Gymnasium env whose observations are the last `frame_stack` RGB frames, channels first.

    An env that is not ours keeps its own form, stacked along a new first axis.

    Args:
        env_id: `demo/chase`, `dmc/DOMAIN-TASK`, `procgen/GAME`, `procgen/GAME-hard`,
            `drive/highway`, `carla/town04`, a Gymnasium id or `module:factory`.
        background: For the first two: `none`, `simple` (the default), `photos`, or the path of a
            video, an image or a folder. The ending `:grey` or `:colour` sets its tone. An env of
            your own needs a mask for any but `none`, its default.
        size: Height and width of a camera's frame: by default 84, and on Procgen always 64.
        frame_stack: Frames in an observation, oldest first: by default 3, or 1 on Procgen.
        action_repeat: Simulator frames per step. The default is the SPD paper's.
        device: Where frames are drawn.
        levels: On Procgen: `train` (the default), `validation`, `test` or `full`.
        weather: In driving: `changing` (the default), `dbc`, `clear`, `dusk` or `storm`.
        reward: In driving: `speed` or `lane`.
        carla: The server's `host`, `port` and other settings.
        observe: Of an env that is not ours: the keys of its observation to keep.
        read_as: What such a key is, where its shape leaves that open.
        value_range: The values of such an image's black and white, or near and far.
    """
    from unswayed.envs.single import SingleEnv

    counts = {"size": size, "frame_stack": frame_stack, "action_repeat": action_repeat}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UnswayedError(f"{name} must be at least 1, got {count}")
    check_scenery(env_id, background=background, levels=levels, weather=weather)
    reading = {"observe": observe, "read_as": read_as or {}, "value_range": value_range or {}}
    if not is_built_in(env_id):
        from unswayed.envs.own.opening import open_single

        if size:
            raise UnswayedError(f"{env_id} draws at its own size. Give it any as Id(NAME=VALUE).")
        return open_single(
            env_id, str(background or "none"), frame_stack or 3, action_repeat, reading
        )
    if any(reading.values()):
        raise UnswayedError(f"{env_id} has one camera, and takes no {', '.join(reading)}")
    kind = scenery_of(env_id)
    size = size or (64 if kind == "levels" else 84)
    frame_stack = frame_stack or (1 if kind == "levels" else 3)
    settings: dict[str, Any] = {"render_size": size, "frame_stack": frame_stack}
    env: Any
    if kind == "levels":
        from unswayed.envs.procgen import Levels, ProcgenBatch, check_fixed

        check_fixed(size, action_repeat)
        env = SingleEnv(
            ProcgenBatch(env_id, Levels.named(levels or "train", env_id), 1), frame_stack
        )
        env.unswayed_levels = levels or "train"
    elif kind == "weather":
        from unswayed.envs.driving import open_simulator
        from unswayed.envs.driving.batch import DrivingBatch
        from unswayed.envs.driving.simulator import CarlaSettings
        from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate

        climate, server = Climate.named(weather or TRAINING_WEATHER), CarlaSettings(**carla or {})
        simulator = open_simulator(env_id, 1, size, device, server)
        env = SingleEnv(DrivingBatch(simulator, climate, size, action_repeat, reward), frame_stack)
        env.simulator = simulator
        settings |= {"weather": climate.name, "reward": reward, "carla": server.model_dump()}
    else:
        from unswayed.envs.control.batch import ControlBatch
        from unswayed.scenery.backgrounds import Background

        scenery = Background.parse("simple" if background is None else str(background))
        batch = ControlBatch(env_id, scenery, 1, size, action_repeat, device)
        env = SingleEnv(batch, frame_stack)
        env.physics = batch.simulators[0].env.physics
        settings["background"] = str(scenery)
    env.unswayed_settings = settings | {"env": env_id, "action_repeat": action_repeat}
    return env
