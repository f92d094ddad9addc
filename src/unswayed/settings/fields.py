"""Every setting of a run."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo

from unswayed.errors import UnswayedError, unknown
from unswayed.own_code import is_own, name_of, short_name
from unswayed.settings.envs import ControlSettings, DrivingSettings, OwnEnvSettings, ProcgenSettings
from unswayed.settings.learners import (
    DAggerSettings,
    EncoderSettings,
    EngineSettings,
    PPOSettings,
    SACSettings,
    StateSACSettings,
    TD3Settings,
)
from unswayed.settings.methods import (
    AugmentationKind,
    CURLSettings,
    DrACSettings,
    PADSettings,
    RAIRSettings,
    SODASettings,
    SPDSettings,
    SVEASettings,
)
from unswayed.settings.recordings import ImitationSettings, RecordedSettings
from unswayed.settings.section import Only, Role, Section

TEXTURES = "textures"
FROM_STATE = "state"
"""As a `teacher`: one that reads the simulator's state, and is trained first or is scripted."""
RECORDED = "recorded"
"""As a `teacher`: the actions of the data set that `data` names."""
OFF_POLICY = Only("learner", "sac", "td3", "state-sac", "dagger")

Options = dict[str, str | bool | int | float]


class RunSettings(Section):
    """The settings that every family of envs shares."""

    env: Annotated[str, Role.IDENTITY | Role.TASK] = "demo/chase"
    """demo/chase, dmc/DOMAIN-TASK, procgen/GAME, procgen/GAME-hard, drive/highway, carla/town04,
    a Gymnasium id, package:Id, module:factory or file.py:factory. The last four take arguments,
    as in 'Id-v0(size=8)'."""
    method: Annotated[str, Role.IDENTITY | Role.TASK] = "spd"
    """What is added to the learner: spd, rair, none, rad, drq, curl, soda, pad, svea, drac,
    ucb-drac, or your own module:Class. By default spd, or rair on Procgen."""
    learner: Annotated[Literal["sac", "td3", "ppo", "state-sac", "dagger"], Role.TASK] = "sac"
    """The learning algorithm. By default sac, ppo for discrete actions and DrAC, dagger for a
    student, or state-sac for a teacher."""
    augmentation: tuple[str, ...] = ()
    """In place of the method's own: shift, crop, grayscale, color-jitter, random-convolution,
    sigmoid-convolution, cutout, cutout-color, flip, vertical-flip, rotate, overlay,
    sliding-overlay, repaint, or your own module:Class. Given several, each update uses one."""
    preset: Annotated[str, Role.IDENTITY] = "quick"
    """quick for a CPU, paper for the published set-up, best for the highest scores on unseen
    scenery, or teacher to learn from the simulator's state."""
    name: Annotated[str | None, Role.LABEL | Role.RESUMABLE | Role.MONITORING] = None
    """A label for the run's row in reports. Seeds of one method share it."""
    start_from: str | None = None
    """A trained run whose weights, and by default settings, this run starts with."""
    teacher: Annotated[str | None, Role.IDENTITY | Role.TASK] = None
    """What a student imitates: state, for a teacher that reads the simulator's state, or a run
    folder, a checkpoint, a policy file, an ONNX file, module:function or file.py:function."""
    demos: str | None = None
    """A LeRobot data set of demonstrations with rewards. The policy starts as their clone, and
    they fill half of each minibatch, together with the steps in which a person takes over."""
    data_memory_gb: Annotated[PositiveFloat, Role.MACHINE] = 4
    """The most memory that the decoded frames of --data or --demos may take, in gigabytes."""
    rate: Annotated[float | None, Role.TASK] = Field(default=None, ge=0.01, le=1000)
    """Actions a second, in real time. Learning then goes on in a second thread, and holds no
    action up."""
    from_state: bool = False
    """Act on the simulator's state and draw nothing, as a teacher does."""
    test_env: Annotated[tuple[str, ...], Role.TASK | Role.MONITORING] = ()
    """Other envs to evaluate on, which have the same observations and actions."""
    overlay: Annotated[str, Role.FOOTAGE] = TEXTURES
    """What the overlay augmentation blends in, and a student's scenery is drawn from: textures,
    photos, or your own images or videos."""
    frames: Annotated[PositiveInt, Role.RESUMABLE | Role.PROTOCOL] = 500_000
    """The budget, in simulator frames."""
    stop_early: bool = False
    """End the run once its evaluations have stopped improving, and go back to the best policy."""
    seed: Annotated[NonNegativeInt, Role.IDENTITY] = Field(default=0, lt=2**63)
    """Fixes the weights, the episodes and every draw."""
    device: Annotated[str, Role.MACHINE] = "auto"
    """auto, cpu, cuda or cuda:N."""
    render_device: Annotated[str | None, Role.MACHINE] = None
    """Where frames are drawn. By default the CPU for training, and --device for evaluation."""
    threads: Annotated[PositiveInt | None, Role.MACHINE] = Field(default=None, le=1024)
    """CPU threads. By default an equal share among your runs on this machine."""

    action_repeat: PositiveInt | None = None
    """Frames that each action is held for. By default the SPD paper's for the domain, or 1."""
    render_size: int = Field(default=84, ge=8, le=2048)
    """Height and width at which each camera's frames are drawn."""
    frame_size: PositiveInt = 84
    """Height to which frames are averaged down for the agent."""
    frame_stack: PositiveInt = Field(default=3, le=64)
    """Frames in an observation."""
    num_envs: PositiveInt = Field(default=1, le=4096)
    """Envs that are stepped together. Your own env is opened once unless you raise this."""

    warmup_steps: Annotated[NonNegativeInt, OFF_POLICY] = 1000
    """With a replay: steps before the first update, whose actions are random or a teacher's."""
    updates_per_step: Annotated[PositiveFloat, OFF_POLICY] = Field(default=1.0, le=1000)
    """With a replay: updates for each step after that."""
    batch_size: PositiveInt = Field(default=128, le=65536)
    """Transitions in an update."""
    replay_size: Annotated[PositiveInt, OFF_POLICY] = Field(default=100_000, le=10**12)
    """Steps that the replay holds."""
    discount: float = Field(default=0.99, ge=0, le=1)
    """Per step."""
    n_step: Annotated[PositiveInt, OFF_POLICY] = Field(default=1, le=1000)
    """With a replay: steps of reward in the critic's target."""
    shift: NonNegativeInt = Field(default=4, le=2048)
    """The random shift's reach, in pixels."""
    side_shift: NonNegativeInt | None = Field(default=None, le=2048)
    """Its reach to the sides, where that differs."""

    eval_every: Annotated[NonNegativeInt, Role.MONITORING] = 50_000
    """Frames between evaluations. 0 evaluates only at the end."""
    eval_episodes: Annotated[NonNegativeInt, Role.MONITORING] = 10
    """Episodes in each condition. 0 turns evaluation off."""
    validate_on: Annotated[str | None, Role.TASK | Role.MONITORING] = None
    """The condition whose returns choose the best policy, by default training's. Name one of the
    test conditions to make it the validation set, which is then no longer called unseen."""
    eval_envs: Annotated[PositiveInt | None, Role.RESUMABLE | Role.MONITORING] = Field(
        default=None, le=4096
    )
    """The most envs that an evaluation opens. By default 32, but your own env takes turns with
    training unless this is set or --num-envs is above 1."""
    eval_steps: Annotated[PositiveInt | None, Role.PROTOCOL] = None
    """Steps after which evaluation cuts an episode. For your own env, by default 10,000 or its
    time limit if that is longer."""
    log_every: Annotated[PositiveInt, Role.MONITORING] = 2000
    """Frames between rows of train.csv."""
    checkpoint_seconds: Annotated[PositiveFloat, Role.MACHINE] = 300
    """Time between checkpoints."""

    encoder: EncoderSettings = EncoderSettings()
    sac: Annotated[SACSettings, Only("learner", "sac")] = SACSettings()
    td3: Annotated[TD3Settings, Only("learner", "td3")] = TD3Settings()
    ppo: Annotated[PPOSettings, Only("learner", "ppo")] = PPOSettings()
    state_sac: Annotated[StateSACSettings, Only("learner", "state-sac")] = StateSACSettings()
    dagger: Annotated[DAggerSettings, Only("learner", "dagger")] = DAggerSettings()
    imitation: Annotated[ImitationSettings, Only("demos", "/*")] = ImitationSettings()
    spd: Annotated[SPDSettings, Only("method", "spd")] = SPDSettings()
    rair: Annotated[RAIRSettings, Only("method", "rair")] = RAIRSettings()
    curl: Annotated[CURLSettings, Only("method", "curl")] = CURLSettings()
    soda: Annotated[SODASettings, Only("method", "soda")] = SODASettings()
    pad: Annotated[PADSettings, Only("method", "pad")] = PADSettings()
    svea: Annotated[SVEASettings, Only("method", "svea")] = SVEASettings()
    drac: Annotated[DrACSettings, Only("method", "drac", "ucb-drac")] = DrACSettings()
    options: Annotated[Options, Role.TASK] = {}  # noqa: RUF012 (Pydantic copies it.)
    """The settings of a method of your own, as NAME VALUE pairs."""
    env_options: Annotated[Options, Role.INPUT] = {}  # noqa: RUF012
    """The settings of an env family that have no flag of their own, as NAME VALUE pairs."""
    engine: Annotated[EngineSettings, Role.SPEED] = EngineSettings()

    _class_by_name = field_validator("method", mode="before")(name_of)

    @field_validator("augmentation", mode="before")
    @classmethod
    def _kinds_or_classes(cls, given: Any) -> list[str]:
        names = list(map(name_of, given if isinstance(given, list | tuple) else [given]))
        for name in names:
            if not isinstance(name, str):
                raise UnswayedError(f"an augmentation must be a name or a class, got {name!r}")
            if not (is_own(name) or name in get_args(AugmentationKind)):
                raise unknown("augmentation", name, [*get_args(AugmentationKind), "module:Class"])
            if any(other != name and short_name(other) == short_name(name) for other in names):
                raise UnswayedError(f"two augmentations are called {short_name(name)}. Rename one.")
        return names

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str | None) -> str | None:
        if name is not None and not (name.strip() and name.isprintable()):
            raise UnswayedError(f"setting name is {name!r}: it must be one line of text")
        return name

    @property
    def title(self) -> str:
        """What the run is, in a few words."""
        if self.teacher:
            method = "" if self.method == "none" else f" with {self.method}"
            return f"a {'clone' if self.teacher == RECORDED else 'student'}{method} on {self.env}"
        what = "a teacher" if self.from_state else self.method
        shown = " and demonstrations" if self.demos else ""
        return f"{what} with {self.learner}{shown} on {self.env}"

    @property
    def own_augmentations(self) -> list[str]:
        """Those that are the user's code, which a saved run alone must never import."""
        return list(dict.fromkeys(filter(is_own, self.augmentation)))

    @property
    def learner_settings(self) -> Section:
        return getattr(self, self.learner.replace("-", "_"))


class Settings(
    RecordedSettings, DrivingSettings, ProcgenSettings, OwnEnvSettings, ControlSettings, RunSettings
):
    @field_validator("*", mode="before")
    @classmethod
    def _as_people_give_it(cls, value: Any, info: ValidationInfo) -> Any:
        """Takes a path for a text, and one text for a list of them."""
        if isinstance(value, str | PathLike) and is_list(cls.model_fields[str(info.field_name)]):
            value = [value]
        if isinstance(value, list | tuple):
            return [str(each) if isinstance(each, PathLike) else each for each in value]
        return str(value) if isinstance(value, PathLike) else value


def is_list(field: FieldInfo) -> bool:
    """Whether the field is a tuple, or an optional one."""
    return tuple in map(get_origin, (field.annotation, *get_args(field.annotation)))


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
    # A flag's number comes as text, and is shown without quotes if it is only out of range.
    shown = problem["input"] if "_than" in problem["type"] else repr(problem["input"])
    return UnswayedError(f"setting {name} is {shown}: {problem['msg']}")


def flatten(groups: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name, as in `sac.target_rate`."""
    return dict(_leaves(groups, ""))


def nested(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`. What follows a group's name may be a key that has dots itself."""
    groups: dict[str, Any] = {}
    for key, value in dotted.items():
        group, dot, name = key.partition(".")
        if dot and not isinstance(groups.setdefault(group, {}), dict):
            raise UnswayedError(f"{group} must be a table, headed [{group}], got {groups[group]!r}")
        (groups[group] if dot else groups)[name or group] = value
    return groups


def fields_of(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every field by its dotted name. A group comes just before its own fields."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        if isinstance(field.default, Section):
            yield from fields_of(type(field.default), f"{prefix}{name}.")


def _leaves(groups: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in groups.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
