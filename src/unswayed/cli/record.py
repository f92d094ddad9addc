"""`unswayed record`"""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress

from unswayed.cli.policy_flags import PolicyFlags, parse

if TYPE_CHECKING:
    from unswayed.recording.recorder import Recording


@dataclass(frozen=True, kw_only=True)
class RecordFlags(PolicyFlags):
    """Play a policy, and write its episodes as a data set in LeRobot's format 3.0.

    Any policy takes --seed. One that acts on the state also takes --render-size and --cameras.
    """

    out: Path
    """A new or empty folder for the data set."""
    episodes: int = 10
    """How many to write."""
    only_successes: bool = False
    """Throw away the episodes that fail, and play on until enough have succeeded."""
    tries: int | None = None
    """With --only-successes, the most episodes to play. By default ten times --episodes."""
    task: str | None = None
    """What the episodes show, in words. By default the env's name."""


def main(arguments: list[str]) -> None:
    flags, subject = parse(RecordFlags, "record", arguments)
    from unswayed.recording.record import run_record

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Recording", total=flags.episodes)
    how = flags.out, flags.episodes, flags.only_successes, flags.tries, flags.task
    with redirect_stdout(sys.stderr), bar:  # What an env prints must not spoil the JSON.
        made = run_record(subject, *how, lambda so_far: bar.update(task, completed=so_far.episodes))
    print(json.dumps(_as_json(made)) if flags.as_json else _as_text(made))


def _as_json(made: "Recording") -> dict[str, Any]:
    names = "episodes", "steps", "played", "cut", "mean_return", "returns"
    values = {"out": str(made.folder)} | {name: getattr(made, name) for name in names}
    return values | (made.success.columns() if made.success else {})


def _as_text(made: "Recording") -> str:
    lines = [
        f"{made.folder}: episodes {made.episodes:,}, steps {made.steps:,}, "
        f"mean return {made.mean_return:.1f}"
    ]
    if made.success:
        lines.append(f"success {made.success} of the {made.played:,} played")
    if made.cut:
        lines.append(f"{made.cut} had not ended, and were cut. The setting eval_steps says when.")
    return "\n".join(lines)
