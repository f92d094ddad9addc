"""An env's name in the settings: `Id-v0`, `package:Id-v0` or `module:factory`, with arguments."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unswayed.errors import UnswayedError

OWN_ENV = "own"
"""The ids of Python objects begin with this: `own/CALL` for training, and `own/NAME` for a test."""
WORDS = {"true": True, "false": False, "none": None}
LONGEST_ID, LONGEST_LABEL = 4096, 80


def is_object(env_id: str) -> bool:
    return env_id.partition("/")[0] == OWN_ENV and ":" not in env_id.partition("(")[0]


@dataclass(frozen=True)
class EnvId:
    module: str | None
    """A module or a file to import first."""
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "EnvId":
        """Takes arguments as in a call: `Id-v0(size=8, task=lift)`. Nothing in them is run."""
        if len(text) > LONGEST_ID:
            raise UnswayedError(f"an env's name may have at most {LONGEST_ID} characters")
        call = re.fullmatch(r"(.+?)\s*\((\s*(?:\w+\s*=.*)?)\)", text.strip(), re.DOTALL)
        module, _, name = (call[1] if call else text.strip()).rpartition(":")
        if not name or "(" in name:
            raise _malformed(text)
        return cls(module or None, name, _arguments(call[2], text) if call else {})

    def stands_for(self, saved: "EnvId") -> bool:
        """Whether it names the env of a run, which may have been started in another folder."""
        if (self.name, self.arguments) != (saved.name, saved.arguments):
            return False
        if not (self.module and saved.module and self.name.isidentifier()):
            return True  # Whatever registers an id, it is the same env.
        ours, theirs = (
            Path(each.removesuffix(".py") + ".py") for each in (self.module, saved.module)
        )
        if ours.exists() and theirs.exists():
            return ours.samefile(theirs)
        return ours.name == theirs.name

    @property
    def label(self) -> str:
        """For logs and file names."""
        parts = [self.name, *(f"{key}={value}" for key, value in self.arguments.items())]
        return label_of("-".join(parts))


def label_of(text: str) -> str:
    plain = re.sub(r"[^\w.=]+", "-", text).strip("-=.")
    return plain.encode()[:LONGEST_LABEL].decode(errors="ignore") or OWN_ENV


def _arguments(listed: str, text: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"f({listed})", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or call.args:
            raise _malformed(text)
        return {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise _malformed(text) from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return WORDS.get(node.id.lower(), node.id)
    return ast.literal_eval(node)


def _malformed(text: str) -> UnswayedError:
    return UnswayedError(
        f"cannot read the env {text!r}. Give an id or module:factory, then any arguments by name: "
        "Id-v0(size=8, file='a.xml'). Values are numbers, words, quoted text, lists and dicts."
    )
