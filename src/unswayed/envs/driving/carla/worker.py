"""An object that lives in a child process.

When a server dies, CARLA's client can abort its whole process from the Traffic Manager's thread,
or hang, and it cannot drop that Traffic Manager to connect again. A child can be killed and
replaced. It also outlives a killed parent for long enough to tidy the server's world.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from unswayed.errors import UnswayedError


class Worker:
    """Starts a child process, which builds its object with `make()` and closes it as it ends."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        assert self._process.stdin
        self._requests, self._replies = self._process.stdin, SimpleQueue[Any]()
        Thread(target=_listen, args=(self._process.stdout, self._replies), daemon=True).start()
        self._request(make)

    def call(self, method: str, *arguments: object, seconds: float) -> Any:
        """Calls a method in the child. Raises RuntimeError if the child is dead or too slow."""
        self._request((method, arguments))
        try:
            reply = self._replies.get(timeout=seconds)
        except Empty:
            self._process.kill()
            raise RuntimeError(f"its client gave no answer in {seconds:g} s") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self, seconds: float) -> None:
        self._request(None)
        try:
            with suppress(OSError):
                self._requests.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
        finally:
            self._process.kill()
            self._process.wait()

    def _request(self, message: object) -> None:
        with suppress(OSError):  # The listener reports a dead child.
            _send(message, self._requests)


def serve() -> None:
    # Ctrl-C and schedulers signal every process, and the parent needs this one while it stops.
    for stop in signal.Signals:
        if stop.name in {"SIGINT", "SIGTERM", "SIGHUP"}:
            signal.signal(stop, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The client logs to standard output.
    try:
        with suppress(EOFError, BrokenPipeError):
            _answer(sys.stdin.buffer, replies)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # The client's destructors would call on a server that may be gone.


def _answer(requests: IO[bytes], replies: IO[bytes]) -> None:
    try:
        served = pickle.load(requests)()
    except UnswayedError as error:
        _send(error, replies)
        return
    try:
        while request := pickle.load(requests):
            method, arguments = request
            try:
                reply = getattr(served, method)(*arguments)
            except (RuntimeError, UnswayedError) as error:
                reply = error
            _send(reply, replies)
    finally:
        served.close()


def _listen(pipe: IO[bytes], replies: SimpleQueue[Any]) -> None:
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))
    replies.put(RuntimeError("its client crashed"))


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
