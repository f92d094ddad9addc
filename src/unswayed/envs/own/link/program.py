"""What we send to an interpreter that has no file of ours, so that it serves an env."""

from functools import cache
from importlib import import_module
from inspect import getsource

from unswayed.envs.own.link import boot
from unswayed.own_code import import_own

ARGUMENTS = ("-c", '"exec(*[input()])" #\rexec(*[input()])')
"""They make Python run the first line of its input, whether or not a shell reads them on the way,
as under ssh. A shell takes the quoted word, and drops the comment. Python skips the quoted word,
and ends the comment at the carriage return. The star stops Python 2, which would print the line."""

SENT = (
    "errors",
    "envs.ids",
    "envs.own.opengl",
    "envs.own.robotics",
    "envs.own.failures",
    "envs.own.factories",
    "envs.own.link.codec",
    "envs.own.link.spaces",
    "envs.own.link.server",
)
"""These modules run over there too, and each may import only those before it. But for their
annotations, they must keep to Python 3.8, Gymnasium 0.29 and NumPy 1."""

IMPORTS = "import os, sys\nfrom importlib import import_module\nfrom pathlib import Path\n"
"""What `import_own` needs. The rest of its module stays here."""


def modules() -> dict[str, str]:
    """Returns the text of each module that is sent, by name."""
    texts = {import_own.__module__: IMPORTS + getsource(import_own)}
    return texts | {(n := f"unswayed.{name}"): getsource(import_module(n)) for name in SENT}


@cache
def first_line() -> bytes:
    program = f"{getsource(boot)}\nstart({modules()!r})"
    return f"exec({program!a}, {{}})\n".encode()
