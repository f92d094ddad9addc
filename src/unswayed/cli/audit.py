"""`unswayed audit`"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from unswayed.cli.policy_flags import PolicyFlags, parse
from unswayed.errors import UnswayedError

MOST_WORKERS = 8
"""By default, as each takes about a gigabyte."""


@dataclass(frozen=True)
class AuditFlags(PolicyFlags):
    """Play the same episodes clean and under graded changes, and say what breaks the policy."""

    out: Path = Path("audit")
    """A folder for the page, with a picture and a clip of each condition."""
    only: tuple[str, ...] = ()
    """The kinds of change to try, by default all: dark, glare, tint, shadows, blur, noise,
    compression, bump, occlusion and scenery."""
    test_background: tuple[str, ...] = ()
    """More backgrounds to try, such as your own videos."""
    test_weather: tuple[str, ...] = ()
    """In driving, more weathers to try."""
    workers: int | None = None
    """The most processes to play in. By default one for each core, up to 8."""


def main(arguments: list[str]) -> None:
    flags, subject = parse(AuditFlags, "audit", arguments)
    if flags.workers is not None and flags.workers < 1:
        raise UnswayedError(f"workers must be at least 1, got {flags.workers}")
    from unswayed.auditing.audit import run_audit
    from unswayed.auditing.page import PAGE
    from unswayed.training.threads import usable_cores

    out, more = flags.out.expanduser(), [*flags.test_background, *flags.test_weather]
    workers = flags.workers or min(len(usable_cores()), MOST_WORKERS)
    with redirect_stdout(sys.stderr):  # What an env or a policy prints must not spoil the JSON.
        found = run_audit(subject, flags.episodes, out, flags.only, more, workers, _progress)
    print(json.dumps(found.to_json()) if flags.as_json else found.text(page=out / PAGE))


def _progress(played: Iterator[Any], total: int) -> Iterable[Any]:
    console = Console(stderr=True)
    shown = console.is_terminal
    return track(played, "Playing", total, console=console, transient=True, disable=not shown)
