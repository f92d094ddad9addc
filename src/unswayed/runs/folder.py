"""The one reader of run folders, and the lock that gives each one writer. It needs no torch."""

import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from unswayed.envs.families import family_of
from unswayed.errors import UnswayedError
from unswayed.extras import installed
from unswayed.intervals import SuccessRate
from unswayed.runs import migrations
from unswayed.runs.files import SCRATCH_PREFIX, replacing
from unswayed.runs.header import (
    BEST_NAME,
    FILE_NAME,
    FORMAT_VERSION,
    POLICY_NAME,
    Config,
    read_header,
)
from unswayed.runs.tables import last_frames

LOCK_NAME = ".lock"
VERSIONS_OF = ("unswayed", "torch", "numpy", "gymnasium")
UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, UnswayedError)


@dataclass(frozen=True)
class BestPolicy:
    """When the best policy was taken, and the score that it was chosen for."""

    frames: int
    condition: str
    mean_return: float


@dataclass(frozen=True)
class Status:
    """What status.json says. It is written as a run starts, and again after all else."""

    finished: bool
    updates: int | None = None
    returns: dict[str, float] | None = None
    """The mean return in each condition of the last evaluation."""
    exposure: dict[str, str] | None = None
    """How much of each condition training saw, as `Conditions.exposure` gives it."""
    used: tuple[str, ...] = ()
    """What training had beyond pixels and reward: any of state, masks, teacher and demos."""
    teacher_return: float | None = None
    """Of a student's teacher, over the episodes on which the student is evaluated."""
    success: dict[str, SuccessRate] | None = None
    """The success rate of the last evaluation, in each condition whose env reports one."""
    teacher_success: SuccessRate | None = None
    best: BestPolicy | None = None


_STATUS = TypeAdapter(Status)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint, self.policy = path / FILE_NAME, path / POLICY_NAME
        self.best = path / BEST_NAME
        self.config_file, self.status_file = path / "config.json", path / "status.json"
        self.train_log, self.eval_log = path / "train.csv", path / "eval.csv"
        self.lateness_log = path / "lateness.csv"
        self.curve = path / "curve.png"
        self.teacher = path / "teacher"
        """The run folder of the teacher that a student's run trains first."""

    def clip(self, condition: str) -> Path:
        return self.path / f"clip-{condition}.mp4"

    def config(self) -> Config | None:
        """Returns what run it holds. The checkpoint is the authority, and config.json stands in.

        Only the name always comes from config.json, so that it can change on a finished run.
        """
        copy = self._config_copy()
        try:
            config = read_header(self.path).config()
        except UnswayedError:
            return copy
        return config.named(copy.settings.name) if copy else config

    def rename(self, name: str | None) -> None:
        """Changes the label of a finished run, and nothing else."""
        if (copy := self._config_copy()) and copy.settings.name != name:
            with self.claimed():
                saved = self._read_config_file()
                _write(self.config_file, saved | {"settings": saved["settings"] | {"name": name}})

    def status(self, config: Config | None = None) -> Status:
        """Pass its `config` if you have read that already."""
        if self.status_file.exists():
            with suppress(*UNREADABLE):
                return _STATUS.validate_json(self.status_file.read_text("utf-8-sig"))
        if not (config := config or self.config()):
            return Status(finished=False)
        log = self.eval_log if config.settings.eval_episodes else self.train_log
        return Status(migrations.was_finished(config.settings.frames, last_frames(log)))

    def has_begun(self) -> bool:
        """Whether it holds any work. A run that failed at its first step leaves none."""
        saved = self.checkpoint.exists() or self.policy.exists()
        return saved or bool(self.logged_frames() or last_frames(self.eval_log))

    def logged_frames(self) -> int:
        return last_frames(self.train_log)

    def saved_frames(self) -> int:
        """Returns the frames from which it would resume, or at which it ended."""
        config = self.config()
        return config.frames if config and self.checkpoint.exists() else 0

    def has_reached(self, budget: int) -> bool:
        """Whether it is finished, and a run with this budget would have nothing to add."""
        if not self.status().finished:
            return False
        if (self.logged_frames() or self.saved_frames()) >= budget:
            return True
        config = self.config()
        return bool(config and config.settings.stop_early and config.settings.frames >= budget)

    def saved_at(self) -> int | None:
        return self.checkpoint.stat().st_mtime_ns if self.checkpoint.exists() else None

    def check(self) -> None:
        """Refuses a folder that holds anything but a run."""
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise UnswayedError(f"{self.path} is a file. Choose another --out.")
        empty = all(p.name.startswith((LOCK_NAME, SCRATCH_PREFIX)) for p in self.path.iterdir())
        if not (empty or (self.config_file.exists() and self.config())):
            raise UnswayedError(
                f"{self.path} is not empty and has no config.json of an unswayed run. "
                "Choose another --out."
            )

    def check_trainable(self) -> None:
        """Refuses a finished run without its checkpoint, whose logs training would replace."""
        if not self.checkpoint.exists() and (self.policy.exists() or self.status().finished):
            raise UnswayedError(
                f"{self.path} holds a finished run without its checkpoint, and training there "
                "would replace its logs. Choose another --out."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes this process the folder's only writer."""
        self.check()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / LOCK_NAME).acquire(blocking=False)
        except Timeout:
            raise UnswayedError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise UnswayedError(f"cannot write to {self.path}: {error.strerror}") from error
        with lock:
            for left_by_a_kill in self.path.glob(f"{SCRATCH_PREFIX}*"):
                shutil.rmtree(left_by_a_kill)
            yield

    def write_config(self, config: Config) -> None:
        packages = (*VERSIONS_OF, *family_of(config.settings.env).packages)
        versions = {"python": platform.python_version()}
        versions |= {package: version for package in packages if (version := installed(package))}
        _write(
            self.config_file, {"format": FORMAT_VERSION, **config.to_json(), "versions": versions}
        )

    def write_status(self, status: Status) -> None:
        _write(self.status_file, asdict(status))

    def _config_copy(self) -> Config | None:
        with suppress(*UNREADABLE):
            saved = self._read_config_file()
            if "unswayed" in saved["versions"]:
                return Config.from_json(saved, saved.get("format", 1))
        return None

    def _read_config_file(self) -> dict[str, Any]:
        return json.loads(self.config_file.read_text("utf-8-sig"))


def _write(file: Path, values: dict[str, Any]) -> None:
    with replacing(file) as partial:
        partial.write_text(json.dumps(values, indent=2) + "\n")
