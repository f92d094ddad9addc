"""The first code that the other interpreter runs. It loads our other modules from their text."""

import __future__

import os
import re
import sys
from types import ModuleType

GREETING = b"\0unswayed\0"
"""It ends whatever was printed before. A line follows, which is empty or says what is missing."""
OLDEST_PYTHON, OLDEST_GYMNASIUM = (3, 8), (0, 29)


def start(modules: "dict[str, str]") -> None:
    """Serves one env. `modules` has the text of each by its name, and the server's comes last."""
    # From here on, not even C code can print into our messages, or read them.
    incoming, outgoing = open(os.dup(0), "rb", 0), open(os.dup(1), "wb", 0)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.path[0] == "":  # A stray file in the current folder must hide no library.
        del sys.path[0]
    lack = _lack()
    server = None if lack else _load(modules).Server(incoming, outgoing)
    outgoing.write(GREETING + " ".join(lack.split()).encode(errors="replace") + b"\n")
    if server:
        server.run()


def _lack() -> str:
    if sys.version_info < OLDEST_PYTHON:
        return f"it is Python {sys.version.split()[0]}. Use 3.8 or later"
    fix = f"There, run: {sys.executable} -m pip install 'gymnasium>=0.29'"
    try:
        import gymnasium
    except Exception as error:
        return f"it cannot import Gymnasium ({type(error).__name__}: {error}). {fix}"
    if tuple(map(int, re.findall(r"\d+", gymnasium.__version__)[:2])) < OLDEST_GYMNASIUM:
        return f"its Gymnasium is {gymnasium.__version__}. {fix}"
    return ""


def _load(modules: "dict[str, str]") -> ModuleType:
    lazy = __future__.annotations.compiler_flag  # An old Python cannot evaluate our annotations.
    for name, text in modules.items():
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = f"/<link>/{name.replace('.', '/')}.py"
        exec(compile(text, module.__file__, "exec", lazy), vars(module))
    for name in modules:  # The env may import a whole unswayed of its own.
        del sys.modules[name]
    return module
