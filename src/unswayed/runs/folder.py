"""A run's folder: who may write to it, and with which settings."""

import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unswayed.envs.own.ids import is_built_in
from unswayed.errors import UnswayedError
from unswayed.extras import installed
from unswayed.runs.checkpoint import FILE_NAME, FORMAT_VERSION
from unswayed.runs.files import SCRATCH_PREFIX, replacing
from unswayed.settings.fields import MAY_CHANGE, Settings, flatten, validate

LOCK_NAME = ".lock"
VERSIONS_OF = ("torch", "numpy", "gymnasium", "mujoco", "mujoco-warp", "dm-control")
EXTRAS = {"procgen": ["envpool"], "carla": ["carla"]}


class RunFolder:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self._settings = path, settings
        self.checkpoint, self._config = path / FILE_NAME, path / "config.json"
        self.curve = path / "curve.png"
        """Written last, so it also marks a finished run."""

    def check(self) -> None:
        """Refuses a folder that holds anything but a run with these settings. Writes nothing."""
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise UnswayedError(f"{self.path} is a file. Choose another --out.")
        if all(p.name.startswith((LOCK_NAME, SCRATCH_PREFIX)) for p in self.path.iterdir()):
            return
        try:
            config = json.loads(self._config.read_text("utf-8-sig"))
            saved = config["settings"] if "unswayed" in config["versions"] else None
        except (OSError, ValueError, KeyError, TypeError):
            saved = None
        if saved is None:
            raise UnswayedError(
                f"{self.path} is not empty and has no config.json of an unswayed run. "
                "Choose another --out."
            )
        if self.curve.exists() and not self.checkpoint.exists():
            raise UnswayedError(
                f"{self.path} holds a finished run without its checkpoint, and training there "
                "would replace its logs. Choose another --out."
            )
        theirs = flatten(validate(saved).model_dump(mode="json"))
        ours = flatten(self._settings.model_dump(mode="json"))
        differences = [
            f"{name} is {theirs.get(name)} there and {ours.get(name)} here"
            for name in ours | theirs
            if name not in MAY_CHANGE and theirs.get(name) != ours.get(name)
        ]
        if differences:
            raise UnswayedError(
                f"{self.path} holds a run with other settings: {'; '.join(differences)}. "
                "Repeat its settings to resume it, or choose another --out."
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
            self.check()
            for left_by_a_kill in self.path.glob(f"{SCRATCH_PREFIX}*"):
                shutil.rmtree(left_by_a_kill)
            yield

    def saved_at(self) -> int | None:
        return self.checkpoint.stat().st_mtime_ns if self.checkpoint.exists() else None

    def write_config(self, settings: Settings) -> None:
        family = settings.env.partition("/")[0] if is_built_in(settings.env) else ""
        packages = (*VERSIONS_OF, *EXTRAS.get(family, ()))
        config = {
            "format": FORMAT_VERSION,
            "settings": settings.model_dump(mode="json"),
            "versions": {"python": platform.python_version(), "unswayed": installed("unswayed")}
            | {package: version for package in packages if (version := installed(package))},
        }
        with replacing(self._config) as partial:
            partial.write_text(json.dumps(config, indent=2) + "\n")
