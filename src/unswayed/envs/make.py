"""`unswayed.make`: one env, for any trainer."""

from collections.abc import Sequence
from typing import Any

from gymnasium import Env

from unswayed.envs.conditions import named_scenery, refuse_misplaced
from unswayed.envs.families import family_of
from unswayed.envs.own.sources import Sources
from unswayed.errors import UnswayedError
from unswayed.settings.fields import validate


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
    scenery: str | None = None,
    reward: str = "speed",
    carla: dict[str, Any] | None = None,
    observe: Sequence[str] | None = None,
    cameras: Sequence[str] | None = None,
    mujoco_renderer: str | None = None,
    read_as: dict[str, Any] | None = None,
    value_range: dict[str, tuple[float, float]] | None = None,
    env_python: str | None = None,
) -> Env[Any, Any]:
    """A Gymnasium env whose observations are the last `frame_stack` RGB frames, channels first.

    An env that is not ours keeps its own form, stacked along a new first axis.

    Args:
        env_id: `demo/chase`, `dmc/DOMAIN-TASK`, `procgen/GAME`, `procgen/GAME-hard`,
            `drive/highway`, `carla/town04`, a Gymnasium id or `module:factory`.
        background: For the first two: `none`, `simple` (the default), `photos`, or the path of a
            video, an image or a folder. The ending `:grey` or `:colour` sets its tone. An env of
            your own needs a mask for any but `none`, its default, unless we draw it.
        size: Height and width of a camera's frame: by default 84, and on Procgen always 64.
        frame_stack: Frames in an observation, oldest first: by default 3, or 1 on Procgen.
        action_repeat: Simulator frames per step. The default is the SPD paper's.
        device: Where frames are drawn.
        levels: On Procgen: `train` (the default), `validation`, `test` or `full`.
        weather: In driving: `changing` (the default), `dbc`, `clear`, `dusk` or `storm`.
        scenery: Any of those three, whichever the env takes.
        reward: In driving: `speed` or `lane`.
        carla: The server's `host`, `port` and other settings.
        observe: Of an env that is not ours: the keys of its observation to keep.
        cameras: Of a MuJoCo env that is not ours: the cameras to draw, by name or number.
        mujoco_renderer: What draws such an env: `unswayed`, or `env` for its own `render()`.
        read_as: What such a key is, where its shape leaves that open.
        value_range: The values of such an image's black and white, or near and far.
        env_python: A command that starts another Python, for an env that is not ours to run in.
    """
    counts = {"size": size, "frame_stack": frame_stack, "action_repeat": action_repeat}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UnswayedError(f"{name} must be at least 1, got {count}")
    given: dict[str, Any] = {
        "render_size": size,
        "frame_stack": frame_stack,
        "reward": reward,
        "carla": carla,
    }
    given |= {"observe": observe, "read_as": read_as, "value_range": value_range}
    given |= {"cameras": cameras, "mujoco_renderer": mujoco_renderer}
    named: dict[str, Any] = {"env": env_id, "action_repeat": action_repeat}
    named |= {name: value for name, value in given.items() if value}
    named |= {} if env_python is None else {"env_python": env_python}
    kind, sources = family_of(env_id), Sources()
    settings = validate(kind.defaults | named)
    refuse_misplaced(settings)
    sources.use_python(settings.env_python)
    sources.add(env_id, env_id)
    if renderer := kind(settings, sources).settled().get("mujoco_renderer"):
        named["mujoco_renderer"] = renderer
        settings = settings.model_copy(update={"mujoco_renderer": renderer})
    family, background = kind(settings, sources), background and str(background)
    chosen = named_scenery(
        family, {"background": background, "levels": levels, "weather": weather, "scenery": scenery}
    )
    chosen = family.sceneries()[0] if chosen is None else family.find(chosen)
    env: Any = family.single(chosen, device)
    # `Agent` reads these two, to train on envs like this one.
    env.unswayed_settings = named | settings.model_dump(include={"render_size", "frame_stack"})
    env.unswayed_scenery = chosen
    return env
