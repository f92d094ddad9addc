"""Flags that several commands take."""

from argparse import ArgumentParser
from typing import Annotated, Any

import tyro

JsonFlag = Annotated[bool, tyro.conf.arg(name="json"), tyro.conf.FlagCreatePairsOff]


def server(host: str | None, port: int | None) -> dict[str, Any]:
    """The CARLA settings that these flags change."""
    return {
        name: value for name, value in {"host": host, "port": port}.items() if value is not None
    }


def beside_train(command: str, description: str) -> ArgumentParser:
    """A parser for a command's own few flags. Those that it does not know are train's."""
    return ArgumentParser(
        f"unswayed {command}",
        usage="%(prog)s [OPTIONS] [the flags of unswayed train]",
        description=description,
        epilog="It also takes every setting that `unswayed train --help-all` lists.",
        allow_abbrev=False,
    )
