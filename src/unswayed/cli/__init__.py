"""The `unswayed` command. Each subcommand is a module, imported only when it is named."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from unswayed.errors import UnswayedError

COMMANDS = {
    "train": "train an agent, or resume its run",
    "eval": "score a trained agent in the scenery that you name",
    "preview": "draw what the agent will see, in each condition and augmentation",
    "doctor": "check this machine and an env, and say what to install or change",
    "sweep": "run a grid of settings, here or on a cluster",
    "report": "make a page, tables and figures from runs",
    "export": "write a trained policy as an ONNX file",
    "distance": "measure how far driving agents' latents move with the scenery",
    "bench": "time the simulator, the learners and the methods against their references",
}


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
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
    except (UnswayedError, OSError, MemoryError) as error:
        print(f"unswayed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        return 128 + getattr(interrupt, "number", signal.SIGINT)
    return 0
