"""`unswayed report`"""

import sys
from pathlib import Path
from typing import Annotated

import tyro

from unswayed.analysis.choice import MOST_AGENTS, Request
from unswayed.analysis.report import PAGE, summary, write_report
from unswayed.analysis.selection import Selection
from unswayed.errors import UnswayedError

MOST_LISTED = 20
EVERYTHING = Selection()


def report(
    runs: list[Path],
    /,
    out: Path = Path("report"),
    selection: Annotated[Selection, tyro.conf.arg(name="")] = EVERYTHING,
    agents: int = MOST_AGENTS,
    task: str | None = None,
    env: str | None = None,
    encoder: str | None = None,
    env_python: str | None = None,
) -> None:
    """Compare finished runs in one HTML page, with CSV, Markdown and LaTeX tables and PDF figures.

    Args:
        runs: Run folders, or folders above some, such as a sweep's.
        out: The folder to write to. Only an earlier report's files are replaced.
        selection: What the tables and figures show.
        agents: How many checkpoints to open, for latents and maps of pixels. 0 skips those.
        task: Whose checkpoints to open. By default the task with the most rows.
        env: Their module:factory, if it is your own. A checkpoint alone imports no code.
        encoder: Their module:Class, if it is your own.
        env_python: The command that starts their env's Python, if they had one.
    """
    if agents < 0:
        raise UnswayedError(f"agents must be at least 0, got {agents}")
    study = write_report(
        runs, out.expanduser(), selection, Request(agents, task, env, encoder, env_python)
    )
    for name, why in list(study.left_out.items())[:MOST_LISTED]:
        print(f"left out {name}: {why}", file=sys.stderr)
    print(f"{summary(study)} Open {out / PAGE}")


def main(arguments: list[str]) -> None:
    tyro.cli(report, args=arguments, prog="unswayed report")
