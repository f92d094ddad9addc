"""`unswayed report`"""

import sys
from pathlib import Path

import tyro

MOST_LISTED = 20


def report(runs: list[Path], /, out: Path = Path("report"), baseline: str | None = None) -> None:
    """Compare finished runs in one HTML page, with CSV, Markdown and LaTeX tables and PDF figures.

    Args:
        runs: Run folders, or folders above some, such as a sweep's.
        out: The folder to write to. Only an earlier report's files are replaced.
        baseline: The row that the others are tested against. By default the first.
    """
    from unswayed.analysis.report import PAGE, summary, write_report  # --help need not wait.

    study = write_report(runs, out.expanduser(), baseline)
    for name, why in list(study.left_out.items())[:MOST_LISTED]:
        print(f"left out {name}: {why}", file=sys.stderr)
    print(f"{summary(study)} Open {out / PAGE}")


def main(arguments: list[str]) -> None:
    tyro.cli(report, args=arguments, prog="unswayed report")
