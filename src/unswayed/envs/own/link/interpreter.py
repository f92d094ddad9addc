"""Starts the other interpreter, exchanges messages with it, and sees that it ends."""

import logging
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import Any

from unswayed.envs.own.link.boot import GREETING
from unswayed.envs.own.link.codec import Garbled, encode, receive, send
from unswayed.envs.own.link.program import ARGUMENTS, first_line
from unswayed.envs.own.link.server import CALL_SECONDS, CLOSE_SECONDS, EXIT_SECONDS
from unswayed.errors import UnswayedError

SHIELD = ("/bin/sh", "-c", 'trap "" INT TERM HUP; exec "$@"', "sh")
"""Ctrl-C must not end ssh before we have closed the env. A process group of its own would see to
that too, but there ssh could not ask for a password."""
LONGEST_BANNER = 2**20
PIPE_BYTES = 2**18
"""Enough for a few small frames to cross in one write."""
QUIET_SECONDS = 30
EXAMPLES = "such as robot/bin/python, 'ssh HOST python3' or 'docker run -i IMAGE python3'"


class Interpreter:
    """One process, which serves one env."""

    def __init__(self, command: str, name: str) -> None:
        """`name` is the env's."""
        self._command, self._name = command, name
        self.ready = False
        """Whether it awaits a call. After one that was cut short, it never does again."""
        pipe, words = subprocess.PIPE, [*SHIELD, *_words(command), *ARGUMENTS]
        self._process: Any = subprocess.Popen(words, stdin=pipe, stdout=pipe, bufsize=0)
        self._finalize = weakref.finalize(self, _end, self._process)
        try:
            _widen(self._process.stdout)
            self._greet()
        except BaseException:
            self._process.kill()  # It has no env yet.
            self.end()
            raise
        self.ready = True

    def call(self, method: str, *arguments: Any) -> Any:
        """Returns the server's answer."""
        message = encode((method, *arguments))
        if not self.ready:
            raise UnswayedError(f"cannot {method} {self._name}: its interpreter is gone. Reset it.")
        self.ready = False
        try:
            send(self._process.stdin, message)
            answer = receive(self._process.stdout)
            self.ready = True
        except (EOFError, BrokenPipeError, ConnectionError):
            raise UnswayedError(
                f"cannot {method} {self._name}: {self._command!r} {self._fate()}. The env has "
                "crashed, or the connection to it was lost. Anything that it printed is above."
            ) from None
        except Garbled as error:
            raise self.garbled(method, error) from None
        finally:
            if not self.ready:  # The other end then closes the env by itself.
                _hang_up(self._process)
        return answer

    def garbled(self, method: str, error: Exception) -> UnswayedError:
        return UnswayedError(
            f"cannot {method} {self._name}: {self._command!r} sent something that is no answer "
            f"({error}). Nothing that it starts beside Python may write to its standard output."
        )

    def end(self) -> None:
        """Hangs up, and waits for it to close its env and exit."""
        self.ready = False
        self._finalize()

    def _greet(self) -> None:
        with suppress(BrokenPipeError):  # Why it has ended is told below.
            send(self._process.stdin, first_line())
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            said = b""
            while b"\n" not in (lack := said.partition(GREETING)[2]):
                if not selector.select(QUIET_SECONDS):  # No limit: a person may be typing.
                    logging.getLogger("unswayed").warning("Waiting for %r to start.", self._command)
                said += (more := self._process.stdout.read(LONGEST_BANNER))
                if not more or len(said) > LONGEST_BANNER:
                    raise self._no_python("printed without end" if more else self._fate(), said)
        if lack.strip():
            reason = lack.decode(errors="replace").strip()[:1000]
            raise UnswayedError(f"cannot run {self._name} with {self._command!r}: {reason}")

    def _no_python(self, fate: str, said: bytes) -> UnswayedError:
        last = said.decode(errors="replace").strip().rpartition("\n")[2][-200:]
        printed = f" Its last line was {last!r}." if last else ""
        return UnswayedError(
            f"cannot run {self._name}: {self._command!r} {fate} before Python answered.{printed} "
            "--env-python must start Python 3.8 or later, and pass on its arguments and its "
            f"standard input, {EXAMPLES}."
        )

    def _fate(self) -> str:
        try:
            status = self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "hung up"
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"ended with status {status}"


def _words(command: str) -> list[str]:
    if os.name != "posix":
        raise UnswayedError("--env-python needs Linux or macOS")
    try:
        whole = os.path.isfile(os.path.expanduser(command))  # Its path may have spaces.
        program, *rest = [command] if whole else shlex.split(command) or [command]
    except ValueError as error:
        raise UnswayedError(f"cannot read --env-python {command!r}: {error}") from None
    if not shutil.which(program := os.path.expanduser(program)):
        fix = "To set a variable, begin with env." if "=" in program else f"Give one {EXAMPLES}."
        raise UnswayedError(f"--env-python names {program!r}, which is no program here. {fix}")
    return [program, *rest]


def _widen(pipe: Any) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _hang_up(process: Any) -> None:
    process.stdin.close()
    process.stdout.close()


def _end(process: Any) -> None:
    _hang_up(process)
    try:
        process.wait(2 * CALL_SECONDS + CLOSE_SECONDS + EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
