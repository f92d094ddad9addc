"""The other interpreter's end. It answers calls to one env, and closes it whatever happens."""

import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from io import RawIOBase
from typing import Any

import gymnasium as gym
import numpy as np

from unswayed.envs.own.factories import build, factory_of, takes_render_mode
from unswayed.envs.own.failures import FAILURES, blaming, relay
from unswayed.envs.own.link.codec import Garbled, encode, receive, send
from unswayed.envs.own.link.spaces import described
from unswayed.errors import UnswayedError

CALL_SECONDS, CLOSE_SECONDS, EXIT_SECONDS = 1, 60, 5
"""After a hang-up, how long a call to the env may go on, then its `close`, and then the exit."""
LONGEST_TEXT = 1000


class Stopped(BaseException):
    """Ends a call to the env, so that it can be closed."""


class Server:
    def __init__(self, incoming: RawIOBase, outgoing: RawIOBase) -> None:
        self._incoming, self._outgoing, self._stderr = incoming, outgoing, os.dup(2)
        self._env: Any = None
        self._info_keys: list[str] = []
        self._stoppable, self._status = True, 0
        self._closing, self._closed = threading.Lock(), threading.Event()
        # Ctrl-C is for the trainer, which finishes its step, saves, and only then closes us.
        with suppress(OSError):
            os.setsid()
        signal.signal(signal.SIGINT, lambda *_: None)  # A container is sent it all the same.
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, self._stop)
        os.register_at_fork(after_in_child=self._leave)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def run(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            with suppress(EOFError, OSError, Garbled, Stopped):
                try:
                    while not self._closing.locked():
                        send(self._outgoing, self._answer(*receive(self._incoming)))
                finally:
                    self._stoppable = False
        finally:
            self._close_unasked()
        sys.exit(self._status)

    def build(self, env_id: str, arguments: dict[str, Any], info_keys: list[str]) -> Any:
        with blaming(env_id, "build"):
            factory = factory_of(env_id)
            env = build(factory, arguments)
        if isinstance(env, gym.vector.VectorEnv):
            self._env = env
            raise UnswayedError(
                f"{env_id} builds a vector env, which cannot run in another interpreter. Name one "
                "env, and set --num-envs."
            )
        if not isinstance(env, gym.Env):
            raise UnswayedError(
                f"{env_id} must give a Gymnasium env, and gave {type(env).__name__}. Wrap it in a "
                "subclass of gymnasium.Env."
            )
        self._env, self._info_keys = env, info_keys
        return {
            "observation_space": described(getattr(env, "observation_space", None)),
            "action_space": described(getattr(env, "action_space", None)),
            "metadata": env.metadata or {},
            "render_mode": env.render_mode,
            "time_limit": getattr(env.spec, "max_episode_steps", None),
            "takes_render_mode": takes_render_mode(factory),
        }

    def reset(self, arguments: dict[str, Any]) -> Any:
        return self._with_lean_info(self._env.reset(**arguments), 2)

    def step(self, action: Any) -> Any:
        return self._with_lean_info(self._env.step(action), 5)

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._stoppable = False
        if self._closing.acquire(blocking=False):
            try:
                if self._env is not None:
                    self._env.close()
            finally:
                self._closed.set()

    def _answer(self, method: str, *arguments: Any) -> bytes:
        try:
            return encode((None, getattr(self, method)(*arguments)))
        except FAILURES as error:
            return encode((relay(error), None))

    def _with_lean_info(self, result: Any, length: int) -> Any:
        """Drops what may be large and is not read. The trainer names a malformed result."""
        sound = isinstance(result, (tuple, list)) and len(result) == length
        if not (sound and isinstance(info := result[-1], Mapping)):
            return result
        keys = [key for key in info if isinstance(key, str)]
        lean = {key: info[key] for key in keys if key in self._info_keys or _is_small(info[key])}
        return (*result[:-1], lean)

    def _stop(self, number: int, _: object) -> None:
        if self._stoppable:
            self._stoppable, self._status = False, 128 + number
            raise Stopped

    def _watch(self) -> None:
        """Hears a hang-up even while the env is busy or stuck."""
        poll = select.poll()
        poll.register(self._incoming, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
        poll.poll()
        time.sleep(CALL_SECONDS)
        if not self._closing.locked():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
            time.sleep(CALL_SECONDS)
        if stuck := not self._closing.locked():  # As within C code.
            threading.Thread(target=self._close_unasked, daemon=True).start()
        if self._closed.wait(CLOSE_SECONDS) and not stuck:
            time.sleep(EXIT_SECONDS)  # Its threads may keep the interpreter from ending.
        os._exit(0)

    def _close_unasked(self) -> None:
        # Our output may have gone with the trainer, and a print that fails would cut `close` short.
        if not self._closing.locked():
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            self.close()
        except FAILURES:
            with suppress(OSError):
                os.write(self._stderr, traceback.format_exc().encode(errors="replace"))
        self._closed.wait()  # The other thread may be the one that is closing it.

    def _leave(self) -> None:
        """A forked worker of the env must not hide our death, nor answer signals as we do."""
        self._incoming.close()
        self._outgoing.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_small(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= LONGEST_TEXT
    if isinstance(value, int):
        return value.bit_length() <= 64
    return isinstance(value, (float, np.number, np.bool_))
