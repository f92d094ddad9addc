"""`unswayed train`"""

import argparse
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from statistics import fmean, pstdev
from typing import Annotated, Any

import tyro
from pydantic import ValidationError
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unswayed.agent import Agent
from unswayed.envs import scenery_of
from unswayed.envs.driving.weather import TRAINING_WEATHER
from unswayed.envs.own.ids import EnvId, is_built_in, label_of
from unswayed.runs.checkpoint import FILE_NAME
from unswayed.runs.logs import latest_returns
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import LISTS, Settings, explain
from unswayed.settings.resolution import read_settings_file, resolve_as_new, resumed
from unswayed.training.interrupts import Interrupted

DECIDING = ("env", "preset", "method", "learner", "start_from", "background", "weather", "seed")
"""Flags that the defaults of the others, or the folder to find those in, depend on."""
BY_KEY = ("read_as", "value_range")


def main(arguments: list[str]) -> None:
    settings, out = parse(arguments)
    with Agent(**settings.model_dump(), out=out) as agent:
        train(agent, out)


def train(agent: Agent, out: Path) -> None:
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
    print(f"The curve, clips, logs and checkpoint are in {out}")


def parse(arguments: list[str]) -> tuple[Settings, Path]:
    # The defaults of the other flags depend on these, so they are read first.
    early = argparse.ArgumentParser("unswayed train", add_help=False, allow_abbrev=False)
    for name in (*DECIDING, *LISTS, *BY_KEY):
        spellings = {f"--{name}", f"--{name.replace('_', '-')}"}
        many: dict[str, Any] = {"nargs": "*", "action": "extend"} if name not in DECIDING else {}
        early.add_argument(*spellings, dest=name, **many)
    early.add_argument("--encoder.kind", dest="encoder", type=lambda kind: {"kind": kind})
    early.add_argument("--config", type=Path)
    early.add_argument("--out", type=Path)
    flags = vars(early.parse_known_args(arguments)[0])
    file, folder = flags.pop("config"), flags.pop("out")
    for name in BY_KEY:
        if words := flags.pop(name):  # Given again in one piece, as tyro keeps only the last.
            arguments = [*arguments, f"--{name}", *words]
    flags = {name: value for name, value in flags.items() if value is not None}
    named = (read_settings_file(file.expanduser()) if file else {}) | flags
    if not folder and named.get("start_from"):
        folder = tuning_folder(named)
    folder = folder and folder.expanduser()

    def over(saved: Mapping[str, Any]) -> Settings:
        return with_flags(resolve_as_new(saved, named, out=folder), arguments)

    new = over({})
    out = folder or default_folder(new)
    if not (folder or "weather" in named or out.exists()):
        # A run may have begun before its preset named a weather.
        earlier = default_folder(new.model_copy(update={"weather": None}))
        out = earlier if earlier.exists() else out
    return resumed(new, out, over), out


def with_flags(defaults: Settings, arguments: list[str]) -> Settings:
    def command(
        out: Path | None = None,
        config: Path | None = None,
        settings: Annotated[Settings, tyro.conf.arg(name="")] = defaults,
    ) -> Settings:
        """Train an agent. The same command on the same folder resumes.

        Args:
            out: The run folder. By default one under runs/, named after the main settings.
            config: A TOML file of settings. It overrides the preset, and flags override it.
        """
        settled = {name: getattr(defaults, name) for name in (*LISTS, "start_from")}
        return settings.model_copy(update=settled)

    # A group of settings is built within tyro, which would draw a box around pydantic's words.
    said = StringIO()
    try:
        with redirect_stderr(said):
            return tyro.cli(command, args=arguments, prog="unswayed train")
    except (ValidationError, SystemExit) as stop:
        cause: BaseException | None = stop
        while cause and not isinstance(cause, ValidationError):
            cause = cause.__context__
        if not isinstance(cause, ValidationError):
            sys.stderr.write(said.getvalue())
            raise
        groups = {type(group).__name__: f"{name}." for name, group in defaults}
        raise explain(cause, prefix=groups.get(cause.title, "")) from None


def tuning_folder(named: dict[str, Any]) -> Path:
    """Named after what was asked for alone, so that it is found again once the source is gone."""
    source = Path(str(named["start_from"])).expanduser().resolve()
    source = source.parent if source.name == FILE_NAME else source
    words = {
        "env": _env_label,
        "background": lambda text: Background.parse(text).name,
        "seed": lambda seed: f"seed{seed}",
    }
    asked = [name for name in DECIDING if name in named and name != "start_from"]
    parts = [words.get(name, label_of)(str(named[name])) for name in asked]
    return Path("runs", "-".join([source.name.removesuffix(".safetensors"), "tuned", *parts]))


def _env_label(env_id: str) -> str:
    return label_of(env_id) if is_built_in(env_id) else EnvId.parse(env_id).label


def default_folder(s: Settings) -> Path:
    learner = [] if s.learner == "sac" else [s.learner]
    names = {
        "background": [Background.parse(s.background).name],
        "weather": [s.weather or TRAINING_WEATHER],
    }
    scenery = names.get(scenery_of(s.env), [])
    method = s.method.rpartition(":")[2]
    parts = [_env_label(s.env), method, *s.augmentation, *learner, s.preset, *scenery]
    return Path("runs", "-".join([*parts, f"seed{s.seed}"]))


def print_returns(agent: Agent) -> None:
    table = Table("condition", "", "return", "deviation", "episodes", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    remarks = agent.remarks
    for name, returns in latest_returns(agent.history).items():
        figures = f"{fmean(returns):.1f}", f"{pstdev(returns):.1f}", str(len(returns))
        table.add_row(Text(name), remarks[name], *figures)
    if table.rows:
        Console().print(table)
