"""`unswayed train`"""

from contextlib import closing
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unswayed.cli.settings_flags import Parser, add_flags, parse_flags
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import family_of, settings_for
from unswayed.envs.ids import label_of
from unswayed.envs.own.naming import add_training_env
from unswayed.envs.own.sources import Sources
from unswayed.runs.header import FILE_NAME, POLICY_NAME
from unswayed.runs.logs import latest_returns
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import Settings
from unswayed.settings.resolution import merge, read_settings_file
from unswayed.training.configuration import configure
from unswayed.training.interrupts import Interrupted

if TYPE_CHECKING:
    from unswayed.agent import Agent


def main(arguments: list[str]) -> None:
    with closing(Sources()) as sources:
        settings, out = parse(arguments, sources)
        from unswayed.agent import Agent  # Torch loads only once the flags are known to be sound.

        with Agent(**settings.model_dump(), out=out, sources=sources) as agent:
            train(agent, out)


def train(agent: "Agent", out: Path) -> None:
    settings = agent.settings
    if agent.finished:
        print(f"{out} is finished, at {agent.frames:,} frames.")
    else:
        start = f"Resuming from frame {agent.frames:,}:" if agent.frames else "Training"
        what = f"{settings.method} with {settings.learner} on {settings.env}"
        print(f"{start} {what} ({agent.plan}) in {out}", flush=True)
        try:
            agent.learn(progress=True)
        except Interrupted:
            print(f"Saved at frame {agent.frames:,}. The same command resumes.")
            raise
    print_returns(agent)
    if any(row.get("cut") for row in agent.history["eval"]):
        print("Some evaluation episodes had not ended, and were cut. --eval-steps says when.")
    if not agent.history["train"][-1]["updates"]:
        print("Nothing was learnt: the budget ended before the first update. Raise --frames.")
    print(f"The curve, clips, logs, checkpoint and policy are in {out}")


def parse(arguments: list[str], sources: Sources | None = None) -> tuple[Settings, Path]:
    """Returns the run's settings and its folder. An env that it opens stays open in `sources`."""
    if sources is None:
        with closing(Sources()) as own:
            return parse(arguments, own)
    named, flags = parse_flags(_parser(), arguments)
    named = merge(read_settings_file(flags.config.expanduser()) if flags.config else {}, named)
    if flags.help:
        _parser(settings_for(named)).print_help()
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


def _parser(shown: Settings | None = None) -> Parser:
    parser = Parser(
        "unswayed train",
        usage="%(prog)s [OPTIONS]",
        description="Train an agent. The same command on the same folder resumes.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-h", "--help", action="store_true", help="Show this, with the values of the named preset.")
    add("--out", type=Path, metavar="FOLDER", help="The run folder. By default one under runs/.")
    add(
        "--config", type=Path, metavar="FILE", help="A TOML file of settings, which flags override."
    )
    add_flags(parser, shown)
    return parser


def tuning_folder(named: dict[str, Any]) -> Path:
    """Names the folder after the command alone, so that it is found once the source is gone."""
    source = Path(str(named["start_from"])).expanduser().resolve()
    source = source.parent if source.name in (FILE_NAME, POLICY_NAME) else source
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
    method = s.method.rpartition(":")[2]
    parts = [family.env_label(s.env), method, *s.augmentation, *learner, s.preset, *scenery]
    return Path("runs", "-".join([*parts, f"seed{s.seed}"]))


def print_returns(agent: "Agent") -> None:
    table = Table("condition", "", "return", "deviation", "episodes", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    remarks = agent.remarks
    for name, returns in latest_returns(agent.history).items():
        figures = f"{fmean(returns):.1f}", f"{pstdev(returns):.1f}", str(len(returns))
        table.add_row(Text(name), remarks[name], *figures)
    if table.rows:
        Console().print(table)
