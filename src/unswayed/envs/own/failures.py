"""Turns what a user's env raises into one message, and closes envs that have failed.

Another interpreter runs this too: see `link/program.py`.
"""

import builtins
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from traceback import extract_tb, format_exception
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv

from unswayed.envs.own.opengl import take_opengl
from unswayed.errors import UnswayedError

OPENGL_HINT = " With no display, MuJoCo needs MUJOCO_GL=egl, or MUJOCO_GL=osmesa and libosmesa6."
FAILURES = (Exception, SystemExit)
"""What an env may raise. A driver that loses its device sometimes calls `sys.exit`."""
RELAYED_KINDS = {
    "ArithmeticError", "AssertionError", "AttributeError", "ConnectionError", "EOFError",
    "FileNotFoundError", "ImportError", "IndexError", "KeyError", "NotImplementedError", "OSError",
    "RuntimeError", "TimeoutError", "TypeError", "ValueError", "ZeroDivisionError",
}  # fmt: skip
LONGEST_MESSAGE = 20_000

_OURS, _GYMNASIUM = Path(__file__).parents[2], Path(gym.__file__).parent
_LIBRARIES = {sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")}


class Relayed(Exception):
    """Stands for an exception in another interpreter. Its traceback there is a note."""

    place: str
    by_gymnasium: bool

    def __str__(self) -> str:
        return str(self.args[0])


def relay(error: BaseException) -> dict[str, Any]:
    """Returns plain values from which `relayed` makes an exception like this one."""
    ours, kinds = isinstance(error, UnswayedError), type(error).__mro__
    return {
        "kind": None if ours else type(error).__name__,
        "built_in": [kind.__name__ for kind in kinds if kind.__module__ == "builtins"],
        "message": str(error)[:LONGEST_MESSAGE],
        "place": _place(error),
        "by_gymnasium": raised_by_gymnasium(error),
        "traceback": "".join(format_exception(None, error, error.__traceback__))[-LONGEST_MESSAGE:],
        "cause": relay(error.__cause__) if ours and error.__cause__ else None,
    }


def relayed(about: dict[str, Any]) -> Exception:
    """Returns an exception of the same name, and of the same built-in kind, as the env's."""
    if about["kind"] is None:
        ours = UnswayedError(about["message"])
        ours.__cause__ = about["cause"] and relayed(about["cause"])
        return ours
    kinds = [name for name in about["built_in"] if name in RELAYED_KINDS][:1]
    bases = Relayed, *(getattr(builtins, name) for name in kinds)
    error: Relayed = type(about["kind"], bases, {})(about["message"])
    error.place, error.by_gymnasium = str(about["place"]), bool(about["by_gymnasium"])
    error.add_note(f"In the env's interpreter: {about['traceback']}")
    return error


def blame(name: str, verb: str, error: BaseException) -> BaseException:
    """Returns what to raise for `error`, which stays reachable as its `__cause__`."""
    if isinstance(error, UnswayedError):
        return error
    cause = f"{type(error).__name__}: {error}".rstrip(": .")
    hint = OPENGL_HINT if "OpenGL" in cause or "gladLoadGL" in cause else ""
    blamed = UnswayedError(f"cannot {verb} {name}: {cause}{_place(error)}.{hint}")
    blamed.__cause__ = error
    return blamed


@contextmanager
def blaming(name: str, verb: str) -> Iterator[None]:
    """Raises whatever the env `name` raises within it as: cannot `verb` `name`."""
    try:
        yield
    except FAILURES as error:
        raise blame(name, verb, error)  # noqa: B904 (It has its cause.)


def raised_by_gymnasium(error: BaseException) -> bool:
    if isinstance(error, Relayed):
        return error.by_gymnasium
    return _within(extract_tb(error.__traceback__)[-1].filename, _GYMNASIUM)


def close(env: Any, name: str) -> None:
    """Closes an env. If a vector env cannot close, as after a hang, its workers are ended."""
    try:
        with blaming(name, "close"):
            if viewer := take_opengl(env):
                viewer.con.free()  # Left for later, it would free the textures of another env.
            env.close()
    except BaseException:
        if isinstance(vector := env.unwrapped, AsyncVectorEnv):
            vector.closed = True
            for process in vector.processes:
                process.kill()
                process.join()
        raise


def close_all(envs: Iterable[Any], name: str) -> None:
    with ExitStack() as closing:  # Each is closed, even if another fails to.
        for env in envs:
            closing.callback(close, env, name)


def _place(error: BaseException) -> str:
    """Names the last line of the user's code that led to `error`, or else of an installed env."""
    if isinstance(error, Relayed):
        return error.place
    if isinstance(error, SyntaxError):
        return ""  # Its message says where.
    frames = [f for f in extract_tb(error.__traceback__) if not f.filename.startswith("<frozen")]
    plumbing = [_OURS, *(_GYMNASIUM / part for part in ("core.py", "vector", "wrappers", "utils"))]
    theirs = [frame for frame in frames if not _within(frame.filename, *plumbing)]
    own = [frame for frame in theirs if not _within(frame.filename, *_LIBRARIES)]
    installed = [frame for frame in theirs if frame.name in ("step", "reset", "render", "close")]
    if not (found := own or installed):
        return ""
    return f" (in {found[-1].name}, at {found[-1].filename}:{found[-1].lineno})"


def _within(file: str, *places: str | Path) -> bool:
    return any(Path(place) in (Path(file), *Path(file).parents) for place in places)
