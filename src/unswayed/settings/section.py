"""The base of every group of settings, and the marks that say what a setting is for."""

from enum import Flag, auto
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from pydantic import BaseModel, ConfigDict


class Role(Flag):
    """Marks a field, as in `Annotated[int, Role.RESUMABLE]`."""

    IDENTITY = auto()
    """A command that differs from a run in this, even by default, means another run."""
    RESUMABLE = auto()
    """It may change when a run is resumed."""
    MACHINE = auto()
    """It describes the machine. It may change too, and is never taken from a saved run."""
    SPEED = auto()
    """It changes speed and rounding only, so a warm start does not take it."""
    TASK = auto()
    """A warm start takes it even under another preset."""
    SCENERY = auto()
    """It names a condition. A warm start takes it only within one family of envs."""
    INPUT = auto()
    """It says how a user's env is read, and a warm start treats it as it does scenery."""
    PROTOCOL = auto()
    """Scores can be compared only if their runs share it."""
    MONITORING = auto()
    """It changes what is logged and evaluated, and not how the agent learns."""
    LABEL = auto()
    """It only names one run, so no other run takes it, and it never tells two runs apart."""
    FOOTAGE = auto()
    """It may hold paths of videos or images."""


class Only:
    """Marks a field that has an effect only while `setting` matches one of the glob `patterns`."""

    def __init__(self, setting: str, *patterns: str) -> None:
        self.setting, self.patterns = setting, patterns

    def value(self, settings: Any) -> str:
        return str(reduce(getattr, self.setting.split("."), settings))

    def holds(self, settings: Any) -> bool:
        return any(fnmatchcase(self.value(settings), pattern) for pattern in self.patterns)


class Section(BaseModel):
    # A field's docstring is its line in `--help-all`.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def names(cls, roles: Role) -> set[str]:
        """The fields that have any of these roles."""
        return {
            name
            for name, field in cls.model_fields.items()
            if any(isinstance(mark, Role) and mark & roles for mark in field.metadata)
        }
