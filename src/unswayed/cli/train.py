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
from unswayed.envs.backgrounds import Background
from unswayed.runs.interrupts import Interrupted
from unswayed.runs.logs import History, latest_returns
from unswayed.settings import Settings, explain, read_settings_file, resolve


def main(arguments: list[str]) -> None:
    settings, out = parse(arguments)
    agent = Agent(**settings.model_dump(), out=out)
    if agent.finished:
        print(f"{out} is finished, at {agent.frames:,} frames.")
    else:
        start = f"Resuming from frame {agent.frames:,}:" if agent.frames else "Training"
        print(f"{start} {settings.method} on {settings.env} ({agent.plan}) in {out}", flush=True)
        try:
            agent.learn(progress=True)
        except Interrupted:
            print(f"Saved at frame {agent.frames:,}. The same command resumes.")
            raise
    print_returns(agent.history)
    print(f"The curve, clips, logs and checkpoint are in {out}")


def parse(arguments: list[str]) -> tuple[Settings, Path]:
    # The defaults of the other flags depend on these, so they are read first.
    early = argparse.ArgumentParser("unswayed train", add_help=False, allow_abbrev=False)
    early.add_argument("--env")
    early.add_argument("--preset")
    early.add_argument("--test-background", "--test_background", nargs="*", action="extend")
    early.add_argument("--config", type=Path)
    flags = vars(early.parse_known_args(arguments)[0])
    file = flags.pop("config")
    flags = {name: value for name, value in flags.items() if value is not None}
    defaults = resolve(read_settings_file(file) if file else {}, flags)

    def train(
        out: Path | None = None,
        config: Path | None = None,
        settings: Annotated[Settings, tyro.conf.arg(name="")] = defaults,
    ) -> tuple[Settings, Path]:
        """Train an agent. The same command on the same folder resumes.

        Args:
            out: The run folder. By default one under runs/, named after the main settings.
            config: A TOML file of settings. It overrides the preset, and flags override it.
        """
        settings = settings.model_copy(update={"test_background": defaults.test_background})
        return settings, out or default_folder(settings)

    try:
        return tyro.cli(train, args=arguments, prog="unswayed train")
    except ValidationError as error:
        raise explain(error) from None


def default_folder(s: Settings) -> Path:
    scenery = Background.parse(s.background).name
    return Path("runs", f"{s.env.replace('/', '-')}-{s.method}-{s.preset}-{scenery}-seed{s.seed}")


def print_returns(history: History) -> None:
    table = Table("condition", "", "return", "deviation", "episodes", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    for index, (name, returns) in enumerate(latest_returns(history).items()):
        figures = f"{fmean(returns):.1f}", f"{pstdev(returns):.1f}", str(len(returns))
        table.add_row(Text(name), "unseen" if index else "seen", *figures)
    if table.rows:
        Console().print(table)
