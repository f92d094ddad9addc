"""Makes further instances of a user's env, as copies of one."""

import copy
import gc
from contextlib import suppress
from multiprocessing.connection import Connection
from types import FunctionType, ModuleType

from unswayed.errors import UnswayedError


def copy_of[Env](env: Env, name: str) -> Env:
    """Returns a deep copy of an env, or refuses one that holds something that has no copy."""
    with suppress(Exception):  # A handle to a window, a process or a robot refuses in its own way.
        if not _holds_pipe(env):
            return copy.deepcopy(env)
    raise UnswayedError(
        f"cannot copy {name} to make several envs. Pass a function that builds it, or "
        "set num_envs=1 and leave eval_envs out."
    )


def _holds_pipe(env: object) -> bool:
    """Whether it holds a pipe, which lets itself be copied and then closes the original's file."""
    waiting, visited = [env], set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, Connection):
            return True
        if id(part) not in visited and not isinstance(part, type | FunctionType | ModuleType):
            visited.add(id(part))
            waiting += gc.get_referents(part)
    return False
