"""`unswayed doctor`"""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict

from unswayed.checking.findings import Finding, guarded
from unswayed.cli.flags import beside_train
from unswayed.errors import UnswayedError


def main(arguments: list[str]) -> None:
    parser = beside_train(
        "doctor",
        "Check this machine and the run that train's flags describe, and say what to install or "
        "change. It fails only for what would stop that run.",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--steps",
        type=int,
        default=1000,
        metavar="N",
        help="the most random steps to wait for an episode's end: by default %(default)s",
    )
    own, train_flags = parser.parse_known_args(arguments)
    if own.steps < 2:
        raise UnswayedError(f"steps must be at least 2, got {own.steps}")
    findings, ours = [], sys.stdout
    with redirect_stdout(sys.stderr):  # Envs print too.
        for finding in guarded("run", "problem", examine(train_flags, own.steps)):
            findings.append(finding)
            if not own.json:
                print(f"{finding.level:8}{finding.check:12}{finding.found}", file=ours, flush=True)
                if finding.fix:
                    print(f"{'':20}{finding.fix}", file=ours)
    problems = [finding.check for finding in findings if finding.level == "problem"]
    if own.json:
        print(json.dumps({"ok": not problems, "findings": list(map(asdict, findings))}))
    elif not problems:
        print("Nothing here would stop this run.")
    if problems:
        raise UnswayedError(f"this run would stop. See: {', '.join(dict.fromkeys(problems))}")


def examine(train_flags: list[str], most_steps: int) -> Iterator[Finding]:
    from unswayed.checking.machine import check_machine
    from unswayed.checking.trial import check_run
    from unswayed.cli.train import parse

    try:
        settings, out = parse(train_flags)  # First, so that a mistyped flag is told at once.
    except UnswayedError as error:
        yield from check_machine()
        yield Finding("settings", "problem", str(error))
    else:
        yield from check_machine()
        yield from check_run(settings, out, most_steps)
