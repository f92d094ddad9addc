"""The settings of each family of envs. A run's settings hold all of them, side by side."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from unswayed.settings.section import Only, Role, Section

LEVEL_RANGE = 2**29
"""Procgen's level seeds are split into ranges of this length: for training, validation and test."""

UnseenLevels = Literal["validation", "test", "full"]
Change = Literal["camera", "floor", "lighting", "objects"]
Reward = Literal["speed", "lane"]
MujocoRenderer = Literal["unswayed", "env"]
ReadAs = Literal["vector", "grey", "depth", "channels-first", "channels-last"]


class BackgroundSettings(Section):
    background: Annotated[str, Role.SCENERY | Role.FOOTAGE] = "simple"
    """none, simple, photos, or a video, an image or a folder. May end in :grey or :colour, and
    on demo/chase, dmc and your own MuJoCo env in +camera, +lighting, +objects or +floor. Any other
    env of yours needs a mask."""
    test_background: Annotated[tuple[str, ...] | None, Role.SCENERY | Role.FOOTAGE] = None
    """Unseen backgrounds to evaluate on. By default photos, or simple if training on photos."""
    vary: tuple[Change, ...] = ()
    """Changes that training makes to some of its episodes, where we draw the env ourselves."""
    vary_probability: float = Field(default=0.5, gt=0, le=1)
    """The chance that a training episode has each of them."""
    grey_footage: bool = False
    """Show photos and videos in grey, unless their name ends in :colour."""


class ControlSettings(BackgroundSettings):
    visible_state: Annotated[bool, Role.TASK] = True
    """dmc: a teacher's state leaves out touch, and which end of finger-spin's spinner is which."""


class ProcgenSettings(Section):
    train_levels: Annotated[PositiveInt | None, Role.SCENERY | Role.PROTOCOL] = Field(
        default=None, le=LEVEL_RANGE
    )
    """Procgen: how many levels to train on. By default 200, or 500 of a hard game."""
    test_levels: Annotated[tuple[UnseenLevels, ...] | None, Role.SCENERY] = None
    """Procgen: the levels to evaluate on, beside those. By default test."""


class CarlaSettings(Section):
    """The CARLA server, which you start yourself."""

    host: str = "localhost"
    """Its name or address."""
    port: int = Field(default=2000, ge=1, le=65535)
    """Its RPC port. It also uses the next two."""
    traffic_port: int = Field(default=8000, ge=1, le=65535)
    """The Traffic Manager's port. Runs on one machine each need their own."""
    connect_timeout: PositiveFloat = Field(default=10, le=3600)
    """Seconds to wait for its first answer."""
    load_timeout: PositiveFloat = Field(default=120, le=3600)
    """Seconds to wait for the map."""
    timeout: PositiveFloat = Field(default=30, le=3600)
    """Seconds to wait for anything else."""


class DrivingSettings(Section):
    weather: Annotated[str | None, Role.SCENERY] = None
    """Driving: changing, dbc, clear, dusk or storm. By default changing, or dbc under paper."""
    test_weather: Annotated[tuple[str, ...] | None, Role.SCENERY] = None
    """Driving: unseen weathers to evaluate in. By default dusk and storm."""
    reward: Annotated[Reward, Role.PROTOCOL] = "speed"
    """Driving: speed pays for progress, and lane for progress near a lane's centre."""
    carla: Annotated[CarlaSettings, Role.MACHINE, Only("env", "carla/*")] = CarlaSettings()


class OwnEnvSettings(BackgroundSettings):
    env_python: Annotated[str | None, Role.MACHINE] = Field(default=None, min_length=1)
    """Your own env: a command that starts the Python to run it in, such as robot/bin/python or
    'ssh HOST python3'. That Python needs only Gymnasium and NumPy."""
    observe: Annotated[tuple[str, ...] | None, Role.INPUT] = None
    """Your own env: the observation's keys to use, and render for its render(). By default all
    keys, or render alone if none is an image."""
    cameras: Annotated[tuple[str, ...], Role.INPUT] = ()
    """Your own MuJoCo env: the cameras that we draw, by name or number, or a free one such as
    'free(distance=2, azimuth=90)'. By default its track camera, or the view of its render()."""
    mujoco_renderer: Annotated[MujocoRenderer | None, Role.INPUT] = None
    """Your own MuJoCo env: whether we draw it, or its own render() does. By default we do, if the
    dmc extra is installed when the run begins."""
    privileged: Annotated[tuple[str, ...], Role.INPUT] = ()
    """Your own env: keys of readings that only the critic gets, so the policy never needs them."""
    read_as: Annotated[dict[str, ReadAs], Role.INPUT] = {}  # noqa: RUF012 (Pydantic copies it.)
    """Your own env: what a key is, where its shape leaves that open, as KEY KIND pairs."""
    value_range: Annotated[dict[str, tuple[float, float]], Role.INPUT] = {}  # noqa: RUF012
    """Your own env: an image's black and white, or near and far, as KEY LOW HIGH."""
    action_range: Annotated[tuple[float, float] | None, Role.INPUT] = None
    """Your own env: bounds for continuous actions, where it has none or too wide ones."""
    episode_steps: Annotated[PositiveInt | None, Role.PROTOCOL] = None
    """Your own env: a time limit for its episodes, in steps."""
    success_at_end: Annotated[bool, Role.INPUT | Role.PROTOCOL] = False
    """Your own env: an episode succeeds only if its last step reports success, and not if any
    step does."""
    normalise_readings: Annotated[bool, Role.TASK] = True
    """Your own env: scale each reading by its running mean and deviation."""
