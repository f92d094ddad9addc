"""Flags that several commands take."""

from typing import Annotated

import tyro

JsonFlag = Annotated[bool, tyro.conf.arg(name="json"), tyro.conf.FlagCreatePairsOff]
