"""The header of a checkpoint, which says what run it is. Reading it needs no torch."""

import json
import zlib
from dataclasses import dataclass, field, replace
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, Self

from unswayed.errors import UnswayedError
from unswayed.runs import migrations
from unswayed.settings.fields import Settings, validate

FORMAT_VERSION = 2
FILE_NAME, POLICY_NAME = "checkpoint.safetensors", "policy.safetensors"
BEST_NAME = "best.safetensors"
MOST_BYTES = 10**8


@dataclass(frozen=True)
class Config:
    """What a run is. A checkpoint's header holds it, and config.json is a copy."""

    settings: Settings
    footage: dict[str, str] = field(default_factory=dict)
    """The digest of each path of footage in the settings, and of its `data` or `demos`."""
    frames: int = 0
    """How far it had been trained."""

    @classmethod
    def from_json(cls, saved: dict[str, Any], version: int) -> Self:
        saved = migrations.config(saved, version)
        return cls(validate(saved["settings"]), dict(saved["footage"]), saved.get("frames", 0))

    def named(self, name: str | None) -> Self:
        return replace(self, settings=self.settings.model_copy(update={"name": name}))

    def to_json(self) -> dict[str, Any]:
        return {"settings": self.settings.model_dump(mode="json"), "footage": self.footage}

    def to_metadata(self) -> dict[str, str]:
        text = json.dumps(self.to_json() | {"frames": self.frames})
        checksum = str(zlib.crc32(text.encode()))
        return {"unswayed_format": str(FORMAT_VERSION), "config": text, "config_checksum": checksum}


class Header:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        """Refuses a file that is not one of our checkpoints."""
        self.path = path
        try:
            length = int.from_bytes(file.read(8), "little")
            self.entries = dict(json.loads(file.read(length) if length < MOST_BYTES else ""))
            self.metadata: dict[str, str] = dict(self.entries.pop("__metadata__"))
            self.version = int(self.metadata["unswayed_format"])
        except (LookupError, TypeError, ValueError):
            raise UnswayedError(
                f"cannot read checkpoint {path}: it is damaged, or not an unswayed checkpoint. "
                f"Give a run folder, its {FILE_NAME} or {POLICY_NAME}, or a file from Agent.save."
            ) from None
        self.end = 8 + length
        if not 1 <= self.version <= FORMAT_VERSION:
            raise UnswayedError(
                f"{path} has format {self.version}, and this version reads formats up to "
                f"{FORMAT_VERSION}. Upgrade unswayed."
            )

    def config(self) -> Config:
        try:
            if self.version < FORMAT_VERSION:
                return Config.from_json(migrations.header_config(self.metadata), self.version)
            text = self.metadata["config"]
            if str(zlib.crc32(text.encode())) == self.metadata["config_checksum"]:
                return Config.from_json(json.loads(text), self.version)
        except (LookupError, TypeError, ValueError):
            pass
        raise self.damaged("its header cannot be read")

    def damaged(self, sign: str) -> UnswayedError:
        return UnswayedError(f"{self.path} is damaged: {sign}. Restore it from a copy.")


def open_checkpoint(path: Path) -> tuple[Header, BufferedReader]:
    """Takes a file or a run folder. A folder that has lost its checkpoint gives its policy file."""
    files = [path / FILE_NAME, path / POLICY_NAME] if path.is_dir() else [path]
    if not (found := next(filter(Path.exists, files), None)):
        raise UnswayedError(f"there is no checkpoint at {path}")
    try:
        file = found.open("rb")
    except OSError as error:
        raise UnswayedError(f"cannot read checkpoint {found}: {error.strerror}") from error
    try:
        return Header(found, file), file
    except BaseException:
        file.close()
        raise


def read_header(path: Path) -> Header:
    header, file = open_checkpoint(path)
    file.close()
    return header
