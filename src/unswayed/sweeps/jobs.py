"""One run of a sweep, and its state. That is read from files, so every back end agrees on it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unswayed.runs.folder import RunFolder
from unswayed.runs.scores import in_short

NOTES = ".sweep"
LOGS = "logs"
SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
"""The environment in which a run's process starts. It then gives torch its own `threads`."""


@dataclass(frozen=True)
class Job:
    """It travels to other machines, and opens there without importing torch."""

    name: str
    out: Path
    settings: dict[str, Any]
    working_folder: Path
    """Where the settings' relative paths and the user's modules are."""
    memory: int = 0
    """The bytes that it is expected to take."""
    server: str | None = None
    """The name of a server that only one run may use at a time."""
    side_by_side: bool = True
    """Whether its env is known to be safe beside another run's."""

    @property
    def folder(self) -> Path:
        return self.out / self.name

    @property
    def log(self) -> Path:
        return self.out / LOGS / f"{self.name}.log"

    @property
    def threads(self) -> int:
        return self.settings["threads"]

    def note(self, kind: str) -> Path:
        return self.out / NOTES / f"{self.name}.{kind}"

    def frames(self) -> int:
        """Returns how far its log has come."""
        return RunFolder(self.folder).logged_frames()

    def finished(self) -> bool:
        return RunFolder(self.folder).has_reached(self.settings["frames"])

    def scores(self) -> list[str]:
        """Returns, as text, a finished run's last score in each condition."""
        status = RunFolder(self.folder).status()
        rates = status.success or {}
        return [in_short(name, x, rates.get(name)) for name, x in (status.returns or {}).items()]

    def running(self) -> bool:
        if not self.note("lock").exists():
            return False
        with suppress(Timeout), FileLock(self.note("lock")).acquire(blocking=False):
            return False
        return True

    def failure(self) -> str | None:
        """Why its last attempt failed, if it did."""
        with suppress(FileNotFoundError):
            return self.note("failed").read_text("utf-8")
        return None

    def fail(self, cause: str) -> None:
        self.note("failed").write_text(cause, "utf-8", "replace")

    def forget_failure(self) -> None:
        self.note("failed").unlink(missing_ok=True)

    def state(self) -> str:
        if self.finished():
            return "finished"
        if self.running():
            return "running"
        if self.failure():
            return "failed"
        return "stopped" if self.frames() else "new"
