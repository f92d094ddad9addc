"""`unswayed train`"""

import argparse
from pathlib import Path
from statistics import fmean, pstdev
from typing import Annotated

import tyro
from pydantic import ValidationError
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unswayed.agent import Agent
from unswayed.envs import scenery_of
from unswayed.envs.backgrounds import Background
from unswayed.envs.driving.weather import TRAINING_WEATHER
from unswayed.runs.interrupts import Interrupted
from unswayed.runs.logs import latest_returns
from unswayed.settings import Settings, explain, read_settings_file, resolve

LISTS = ("test_background", "test_levels", "test_weather", "augmentation")
"""Flags that add up when they are repeated."""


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
    if not agent.history["train"][-1]["updates"]:
        print("Nothing was learnt: the budget ended before the first update. Raise --frames.")
    print(f"The curve, clips, logs and checkpoint are in {out}")


def parse(arguments: list[str]) -> tuple[Settings, Path]:
    # The defaults of the other flags depend on these, so they are read first.
    early = argparse.ArgumentParser("unswayed train", add_help=False, allow_abbrev=False)
    for name in ("env", "preset", "method", "learner"):
        early.add_argument(f"--{name}")
    for name in LISTS:
        spellings = {f"--{name}", f"--{name.replace('_', '-')}"}
        early.add_argument(*spellings, dest=name, nargs="*", action="extend")
    early.add_argument("--config", type=Path)
    flags = vars(early.parse_known_args(arguments)[0])
    file = flags.pop("config")
    flags = {name: value for name, value in flags.items() if value is not None}
    defaults = resolve(read_settings_file(file) if file else {}, flags)

    def command(
        out: Path | None = None,
        config: Path | None = None,
        settings: Annotated[Settings, tyro.conf.arg(name="")] = defaults,
    ) -> tuple[Settings, Path]:
        """Train an agent. The same command on the same folder resumes.

        Args:
            out: The run folder. By default one under runs/, named after the main settings.
            config: A TOML file of settings. It overrides the preset, and flags override it.
        """
        settings = settings.model_copy(update={name: getattr(defaults, name) for name in LISTS})
        return settings, out or default_folder(settings)

    try:
        return tyro.cli(command, args=arguments, prog="unswayed train")
    except ValidationError as error:
        raise explain(error) from None


def default_folder(s: Settings) -> Path:
    learner = [] if s.learner == "sac" else [s.learner]
    names = {
        "background": [Background.parse(s.background).name],
        "weather": [s.weather or TRAINING_WEATHER],
    }
    scenery = names.get(scenery_of(s.env), [])
    method = s.method.rpartition(":")[2]
    parts = [s.env.replace("/", "-"), method, *s.augmentation, *learner, s.preset, *scenery]
    return Path("runs", "-".join([*parts, f"seed{s.seed}"]))


def print_returns(agent: Agent) -> None:
    table = Table("condition", "", "return", "deviation", "episodes", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    for name, returns in latest_returns(agent.history).items():
        figures = f"{fmean(returns):.1f}", f"{pstdev(returns):.1f}", str(len(returns))
        table.add_row(Text(name), agent.remarks[name], *figures)
    if table.rows:
        Console().print(table)
