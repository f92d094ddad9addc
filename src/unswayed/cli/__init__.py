"""The `unswayed` command. Each subcommand is a module, imported only when it is named."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version

from unswayed.errors import UnswayedError

COMMANDS = {
    "distill": "learn a task from state, then teach a pixel policy that survives new scenery",
    "audit": "find what breaks any policy: light, blur, noise, a bumped camera, backgrounds",
    "train": "train an agent, or resume its run",
    "eval": "score any policy in the scenery that you name",
    "record": "play any policy, and write its episodes as a LeRobot data set",
    "preview": "draw what the agent will see, in each condition and augmentation",
    "doctor": "check this machine and an env, and say what to install or change",
    "sweep": "run a grid of settings, here or on a cluster",
    "report": "make a page, tables and figures from runs",
    "export": "write a trained policy as an ONNX file",
    "distance": "measure how far driving agents' latents move with the scenery",
    "bench": "time the simulator, the learners and the methods against their references",
}


def main(arguments: Sequence[str] | None = None) -> int:
    own_process = arguments is None
    if own_process:
        # Imports make millions of lasting objects, and searching them again and again takes 2 s.
        gc.set_threshold(50_000)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="unswayed",
        description="Train agents from pixels that keep working when the scenery changes.",
    )
    parser.add_argument("--version", action="version", version=version("unswayed"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    try:
        import_module(f"unswayed.cli.{command}").main(arguments[1:])
    except (UnswayedError, OSError, MemoryError, KeyboardInterrupt) as error:
        return _report(error, own_process)
    return 0


def _report(error: BaseException, own_process: bool) -> int:
    """Says why the command stopped, and gives its exit status."""
    from unswayed.training.interrupts import exit_soon, signal_behind

    lines = getattr(error, "__notes__", [])
    if not isinstance(error, KeyboardInterrupt):
        lines = [f"unswayed: {str(error) or repr(error)}", *lines]
    with suppress(OSError):
        sys.stderr.writelines(f"{line}\n" for line in lines)
    number = signal_behind(error)
    status = 128 + number if number and not isinstance(error, UnswayedError) else 1
    if own_process:
        _flush_output()
        if number:
            exit_soon(status)
    return status


def _flush_output() -> None:
    """Discards what a closed terminal or pipe refuses, or Python would fail on it as it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
