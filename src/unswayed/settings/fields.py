"""Every setting of a run."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from unswayed.engine.hardware import EngineSettings
from unswayed.envs.driving.simulator import CarlaSettings
from unswayed.envs.driving.task import Reward
from unswayed.envs.own.inputs import Reading
from unswayed.envs.procgen import RANGE, UnseenLevels
from unswayed.errors import UnswayedError, unknown
from unswayed.learners.ppo import PPOSettings
from unswayed.learners.sac import SACSettings
from unswayed.learners.td3 import TD3Settings
from unswayed.nn.augmentations import Kind
from unswayed.nn.encoders import EncoderSettings
from unswayed.objectives.curl import CURLSettings
from unswayed.objectives.drac import DrACSettings
from unswayed.objectives.pad import PADSettings
from unswayed.objectives.rair import RAIRSettings
from unswayed.objectives.regularisers import SVEASettings
from unswayed.objectives.soda import SODASettings
from unswayed.objectives.spd import SPDSettings
from unswayed.own_code import name_of
from unswayed.settings.section import Section

MAY_CHANGE = {"frames", "device", "render_device", "threads", "checkpoint_seconds"}
MAY_CHANGE |= {f"carla.{name}" for name in CarlaSettings.model_fields}
"""What may differ when a run is resumed."""
TEXTURES = "textures"
LISTS = ("test_background", "test_levels", "test_weather", "test_env", "augmentation", "observe")
OF_OWN_ENVS = ("observe", "read_as", "value_range", "action_range", "episode_steps")
OFF_POLICY = ("warmup_steps", "updates_per_step", "replay_size", "n_step")


class Settings(Section):
    env: str = "demo/chase"
    """demo/chase, dmc/DOMAIN-TASK, procgen/GAME, procgen/GAME-hard, drive/highway, carla/town04,
    a Gymnasium id, package:Id, module:factory or file.py:factory. The last four take arguments,
    as in 'Id-v0(size=8)'."""
    method: str = "spd"
    """What is added to the learner: spd, rair, none, rad, drq, curl, soda, pad, svea, drac,
    ucb-drac, or your own module:Class. By default spd, or rair on Procgen."""
    learner: Literal["sac", "td3", "ppo"] = "sac"
    """The learning algorithm. By default sac, or ppo for discrete actions and DrAC."""
    augmentation: tuple[Kind, ...] = ()
    """In place of the method's own. Given several, each update uses one."""
    preset: str = "quick"
    """quick for a CPU, paper for the published set-up, or best for the highest scores on unseen
    scenery."""
    start_from: str | None = None
    """A trained run whose weights, and by default settings, this run starts with."""
    trained_before: tuple[str, ...] = ()
    """Filled in by start_from: the envs and scenery that those weights have seen."""
    background: str = "simple"
    """none, simple, photos, or a video, an image or a folder. May end in :grey or :colour, and
    on demo/chase and dmc in +camera, +lighting or +objects. Your own env needs a mask."""
    test_background: tuple[str, ...] | None = None
    """Unseen backgrounds to evaluate on. By default photos, or simple if training on photos."""
    test_env: tuple[str, ...] = ()
    """Other envs to evaluate on, which have the same observations and actions."""
    grey_footage: bool = False
    """Show photos and videos in grey, unless their name ends in :colour."""
    train_levels: PositiveInt | None = Field(default=None, le=RANGE)
    """Procgen: how many levels to train on. By default 200, or 500 of a hard game."""
    test_levels: tuple[UnseenLevels, ...] | None = None
    """Procgen: the levels to evaluate on, beside those. By default test."""
    weather: str | None = None
    """Driving: changing, dbc, clear, dusk or storm. By default changing, or dbc under paper."""
    test_weather: tuple[str, ...] | None = None
    """Driving: unseen weathers to evaluate in. By default dusk and storm."""
    reward: Reward = "speed"
    """Driving: speed pays for progress, and lane for progress near a lane's centre."""
    overlay: str = TEXTURES
    """What the overlay augmentation blends in: textures, photos, or your own images or videos."""
    frames: PositiveInt = 500_000
    """The budget, in simulator frames."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """Fixes the weights, the episodes and every draw."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    render_device: str | None = None
    """Where frames are drawn. By default the CPU for training, and --device for evaluation."""
    threads: PositiveInt | None = Field(default=None, le=1024)
    """CPU threads. By default an equal share among your runs on this machine."""

    observe: tuple[str, ...] | None = None
    """Your own env: the observation's keys to use, and render for its render(). By default all
    keys, or render alone if none is an image."""
    read_as: dict[str, Reading] = {}  # noqa: RUF012
    """Your own env: what a key is, where its shape leaves that open, as KEY KIND pairs."""
    value_range: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    """Your own env: an image's black and white, or near and far, as KEY LOW HIGH."""
    action_range: tuple[float, float] | None = None
    """Your own env: bounds for continuous actions, where it has none or too wide ones."""
    episode_steps: PositiveInt | None = None
    """Your own env: a time limit for its episodes, in steps."""
    action_repeat: PositiveInt | None = None
    """Frames that each action is held for. By default the SPD paper's for the domain, or 1."""
    render_size: int = Field(default=84, ge=8, le=2048)
    """Height and width at which each camera's frames are drawn."""
    frame_size: PositiveInt = 84
    """Height to which frames are averaged down for the agent."""
    frame_stack: PositiveInt = Field(default=3, le=64)
    """Frames in an observation."""
    num_envs: PositiveInt = Field(default=1, le=4096)
    """Envs that are stepped together."""

    warmup_steps: NonNegativeInt = 1000
    """SAC and TD3: steps of random actions before the first update."""
    updates_per_step: PositiveFloat = Field(default=1.0, le=1000)
    """SAC and TD3: updates for each step after that."""
    batch_size: PositiveInt = Field(default=128, le=65536)
    """Transitions in an update."""
    replay_size: PositiveInt = Field(default=100_000, le=10**12)
    """SAC and TD3: steps that the replay holds."""
    discount: float = Field(default=0.99, ge=0, le=1)
    """Per step."""
    n_step: PositiveInt = Field(default=1, le=1000)
    """SAC and TD3: steps of reward in the critic's target."""
    shift: NonNegativeInt = Field(default=4, le=2048)
    """The random shift's reach, in pixels."""
    side_shift: NonNegativeInt | None = Field(default=None, le=2048)
    """Its reach to the sides, where that differs."""

    eval_every: NonNegativeInt = 50_000
    """Frames between evaluations. 0 evaluates only at the end."""
    eval_episodes: NonNegativeInt = 10
    """Episodes in each condition. 0 turns evaluation off."""
    eval_steps: PositiveInt | None = None
    """Steps after which evaluation cuts an episode. For your own env, by default 10,000 or its
    time limit if that is longer."""
    log_every: PositiveInt = 2000
    """Frames between rows of train.csv."""
    checkpoint_seconds: PositiveFloat = 300
    """Time between checkpoints."""

    encoder: EncoderSettings = EncoderSettings()
    sac: SACSettings = SACSettings()
    td3: TD3Settings = TD3Settings()
    ppo: PPOSettings = PPOSettings()
    spd: SPDSettings = SPDSettings()
    rair: RAIRSettings = RAIRSettings()
    curl: CURLSettings = CURLSettings()
    soda: SODASettings = SODASettings()
    pad: PADSettings = PADSettings()
    svea: SVEASettings = SVEASettings()
    drac: DrACSettings = DrACSettings()
    options: dict[str, str | bool | int | float] = {}  # noqa: RUF012 (Pydantic copies it.)
    """The settings of a method of your own, as NAME VALUE pairs."""
    carla: CarlaSettings = CarlaSettings()
    engine: EngineSettings = EngineSettings()

    _class_by_name = field_validator("method", mode="before")(name_of)

    @field_validator("background", "overlay", "start_from", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, PathLike) else value

    @field_validator(*LISTS, mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        value = [value] if isinstance(value, str | PathLike) else value
        return list(map(cls._path_as_text, value)) if isinstance(value, list | tuple) else value


def validate(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise explain(error) from None


def explain(error: ValidationError, known: Iterable[str] = (), prefix: str = "") -> UnswayedError:
    """`prefix` is the name of a group that was validated alone, and `known` its settings."""
    problem = error.errors()[0]
    name = prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        names = [prefix + key for key in known] if prefix else flatten(Settings().model_dump())
        return unknown("setting", name, names)
    return UnswayedError(f"setting {name} is {problem['input']!r}: {problem['msg']}")


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name, as in `sac.target_rate`."""
    return dict(_leaves(nested, ""))


def _leaves(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
