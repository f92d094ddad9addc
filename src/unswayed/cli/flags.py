"""Flags that several commands take."""

from typing import Annotated, Any

import tyro

JsonFlag = Annotated[bool, tyro.conf.arg(name="json"), tyro.conf.FlagCreatePairsOff]


def server(host: str | None, port: int | None) -> dict[str, Any]:
    """The CARLA settings that these flags change."""
    return {
        name: value for name, value in {"host": host, "port": port}.items() if value is not None
    }
