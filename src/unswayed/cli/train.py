"""`unswayed train`"""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from unswayed.cli.scores import print_lateness, print_scores
from unswayed.cli.settings_flags import Parser, add_flags, parse_flags
from unswayed.cli.short_help import Flags, short_help
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import family_of, settings_for
from unswayed.envs.ids import label_of
from unswayed.envs.own.naming import add_training_env
from unswayed.envs.own.sources import Sources
from unswayed.own_code import short_name
from unswayed.runs.folder import RunFolder
from unswayed.runs.header import BEST_NAME, FILE_NAME, POLICY_NAME
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import FROM_STATE, RECORDED, Settings
from unswayed.settings.resolution import Values, merge, read_settings_file
from unswayed.training.configuration import configure
from unswayed.training.interrupts import Interrupted

if TYPE_CHECKING:
    from unswayed.agent import Agent


class Command(NamedTuple):
    """A command that takes every setting as a flag, and trains."""

    name: str
    description: str
    defaults: Values
    examples: Sequence[str]
    learning: Flags
    """The flags of its short help that say how it learns."""


TRAIN = Command(
    "train",
    "Train an agent from pixels and reward. The same command on the same folder resumes.",
    defaults={},
    examples=[
        "",
        "--env dmc/walker-walk --preset best --test-background videos/",
        "--env procgen/coinrun --method drac --seed 1",
        "--env CarRacing-v3 --method drq --frames 200000",
        "--start-from runs/first --background photos",
        "--env robot.py:make --demos demos/ --rate 10",
    ],
    learning={
        "--method NAME": "spd, rair, none, rad, drq, curl, soda, pad, svea, drac, ucb-drac, or "
        "your file.py:Class",
        "--learner NAME": "sac, td3 or ppo",
        "--augmentation NAME...": "in place of the method's own: crop, color-jitter, overlay and "
        "others, or your file.py:Class",
        "--demos FOLDER": "a LeRobot data set of demonstrations to start from and to learn beside",
        "--rate HZ": "act in real time, as a robot needs, while learning goes on",
        "--env-python COMMAND": "run your env in another Python",
        "--start-from RUN": "begin with the weights of a trained run",
    },
)


def main(arguments: list[str], command: Command = TRAIN) -> None:
    with closing(Sources()) as sources:
        settings, out = parse(arguments, sources, command)
        from unswayed.agent import Agent  # Torch loads only once the flags are known to be sound.

        with Agent(**settings.model_dump(), out=out, sources=sources) as agent:
            train(agent, out)


def train(agent: "Agent", out: Path) -> None:
    settings = agent.settings
    if agent.finished:
        RunFolder(out).rename(settings.name)
        print(f"{out} is finished, at {agent.frames:,} frames.")
    else:
        start = f"Resuming from frame {agent.frames:,}:" if agent.frames else "Training"
        print(f"{start} {settings.title} ({agent.plan}) in {out}", flush=True)
        if settings.teacher:
            print(f"The student sees only: {', '.join(agent.policy.spec.inputs)}", flush=True)
        try:
            agent.learn(progress=True)
        except Interrupted:
            teaching = settings.teacher and not agent.trainer.teacher
            saved = "The teacher is saved" if teaching else f"Saved at frame {agent.frames:,}"
            print(f"{saved}. The same command resumes.")
            raise
    print_scores(agent, folder := RunFolder(out))
    if settings.rate and folder.lateness_log.exists():
        print_lateness(folder.lateness_log)
    if (best := folder.status().best) and not (settings.stop_early or settings.data):
        print(
            f"The best policy on {best.condition} is from frame {best.frames:,}, with a return of "
            f"{best.mean_return:.1f}: {folder.best}"
        )
    if any(row.get("cut") for row in agent.history["eval"]):
        print("Some evaluation episodes had not ended, and were cut. --eval-steps says when.")
    if not agent.history["train"][-1]["updates"]:
        print("Nothing was learnt: the budget ended before the first update. Raise --frames.")
    if (teacher := folder.teacher).exists():
        print(f"Other students can learn from this teacher: --teacher {shlex.quote(str(teacher))}")
    clips = "" if settings.from_state else " clips,"
    print(f"The curve,{clips} logs, checkpoint and policy are in {out}")


def parse(
    arguments: list[str], sources: Sources | None = None, command: Command = TRAIN
) -> tuple[Settings, Path]:
    """Returns the run's settings and its folder. An env that it opens stays open in `sources`."""
    if sources is None:
        with closing(Sources()) as own:
            return parse(arguments, own, command)
    named, flags = parse_flags(_parser(command), arguments)
    in_file = read_settings_file(flags.config.expanduser()) if flags.config else {}
    named = merge(command.defaults, in_file, named)
    if flags.help or flags.help_all:
        _print_help(command, settings_for(named), flags.help_all)
        raise SystemExit(0)
    if isinstance(env := named.get("env"), str):
        add_training_env(env, sources)
    if flags.out:
        out = flags.out.expanduser()
    elif named.get("start_from"):
        out = tuning_folder(named)
    else:
        out = default_folder(new := configure(named, sources))
        # A run may have begun before its preset named a weather.
        earlier = default_folder(new.model_copy(update={"weather": named.get("weather")}))
        out = earlier if earlier.exists() and not out.exists() else out
    return configure(named, sources, out), out


def _print_help(command: Command, shown: Settings, whole: bool) -> None:
    if whole:
        _parser(command, shown).print_help()
    else:
        about = command.name, command.description, command.examples, command.learning
        print(short_help(*about, shown))


def _parser(command: Command, shown: Settings | None = None) -> Parser:
    parser = Parser(
        f"unswayed {command.name}",
        usage="%(prog)s [OPTIONS]",
        description=command.description,
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-h", "--help", action="store_true", help="Show examples and the common flags.")
    add("--help-all", action="store_true", help="Show this, with the values of the named preset.")
    add("--out", type=Path, metavar="FOLDER", help="The run folder. By default one under runs/.")
    add(
        "--config", type=Path, metavar="FILE", help="A TOML file of settings, which flags override."
    )
    add_flags(parser, shown)
    return parser


def tuning_folder(named: dict[str, Any]) -> Path:
    """Names the folder after the command alone, so that it is found once the source is gone."""
    source = _run_of(Path(str(named["start_from"])).expanduser().resolve())
    words = {
        "env": lambda env: family_of(env).env_label(env),
        **dict.fromkeys(("preset", "method", "learner"), label_of),
        "background": lambda text: Background.parse(text).name,
        "weather": label_of,
        "seed": lambda seed: f"seed{seed}",
    }
    parts = [word(str(named[name])) for name, word in words.items() if name in named]
    return Path("runs", "-".join([source.name.removesuffix(".safetensors"), "tuned", *parts]))


def default_folder(s: Settings) -> Path:
    conditions, learner = Conditions(s), [] if s.learner == "sac" else [s.learner]
    family, seen = conditions.family, conditions.seen
    scenery = [seen.name] if family.training_on(seen.scenery) else []
    what = [*map(short_name, (s.method, *s.augmentation)), *learner, s.preset, *scenery]
    if s.from_state:
        what = [s.preset]
    elif s.teacher == RECORDED:
        what = ["cloned", *(word for word in what if word not in ("none", s.learner))]
    elif s.teacher:
        taught = [] if s.teacher == FROM_STATE else ["from", label_of(_teacher_name(s.teacher))]
        what = ["distilled", *taught, *(word for word in what if word not in ("none", s.learner))]
    parts = [family.env_label(s.env), *what, *["demos"] * bool(s.demos)]
    return Path("runs", "-".join([*parts, f"seed{s.seed}"]))


def _run_of(path: Path) -> Path:
    """Returns a path named after the run if the file is a run's own, and any other as it is."""
    if path.name == BEST_NAME:
        return Path(f"{path.parent}-best")
    return path.parent if path.name in (FILE_NAME, POLICY_NAME) else path


def _teacher_name(teacher: str) -> str:
    """Returns the name of a teacher's file or run, and not one that every run has."""
    path = _run_of(Path(teacher))
    return (
        f"{path.parent.name}-{path.name}" if path == RunFolder(path.parent).teacher else path.name
    )
