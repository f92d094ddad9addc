"""A flag for every setting. Parsing gives just the values that were named, as text."""

import re
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from unswayed.errors import UnswayedError, unknown
from unswayed.settings.fields import Settings, fields_of, flatten, is_list, nested
from unswayed.settings.section import Section

FIELDS = dict(fields_of(Settings))


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UnswayedError(f"{message}. `{self.prog} --help-all` lists the flags.")


def add_flags(parser: ArgumentParser, shown: Settings | None = None) -> None:
    """`shown` holds the values that the help gives as defaults."""
    values = flatten(shown.model_dump()) if shown else {}
    groups: dict[str, Any] = {"": parser}
    for name, field in FIELDS.items():
        if isinstance(field.default, Section):
            groups[name] = parser.add_argument_group(f"{name} options", type(field.default).__doc__)
            continue
        default = f" (default: {as_typed(values[name])})" if values.get(name) is not None else ""
        about = f"{field.description}{default}".replace("%", "%%")
        add = groups[name.rpartition(".")[0]].add_argument
        common = {"dest": name, "default": SUPPRESS}
        if field.annotation is bool:
            add(_flag(name), action="store_true", help=about, **common)
            add(_flag(name, "no-"), action="store_false", help="The opposite.", **common)
        elif get_origin(field.annotation) is dict or is_list(field):
            action = "store" if "." in name else "extend"
            add(
                _flag(name), nargs="*", action=action, metavar=_metavar(field), help=about, **common
            )
        else:
            add(_flag(name), metavar=_metavar(field), help=about, **common)


def parse_flags(parser: ArgumentParser, arguments: list[str]) -> tuple[dict[str, Any], Any]:
    """Returns the named settings, and a namespace that holds the parser's other flags."""
    flags, left = parser.parse_known_args(list(map(_for_argparse, arguments)))
    if left and left[0].startswith("--"):
        raise unknown("flag", left[0].partition("=")[0], _all_flags())
    if left:
        raise UnswayedError(f"{left[0].strip()!r} follows no flag that takes it")
    named = {name: _value(name, value) for name, value in vars(flags).items() if name in FIELDS}
    return nested(named), flags


def _for_argparse(word: str) -> str:
    if word.startswith("--"):
        flag, sign, value = word.partition("=")
        return flag.replace("_", "-") + sign + value
    # It takes a word such as -1e-3 for a flag, unless that holds a space.
    return f" {word}" if re.fullmatch(r"-[\d.]+e[-+]?\d+", word) else word


def _value(name: str, words: Any) -> Any:
    annotation = FIELDS[name].annotation
    if type(None) in get_args(annotation) and words in ("None", ["None"]):
        return None
    if get_origin(annotation) is not dict:
        return words
    length = 2 if get_origin(get_args(annotation)[1]) is tuple else 1
    if len(words) % (1 + length):
        raise UnswayedError(
            f"{_flag(name)} takes a key and {length} value(s), got {' '.join(words)}"
        )
    entries = (words[start : start + 1 + length] for start in range(0, len(words), 1 + length))
    return {key: values if length > 1 else values[0] for key, *values in entries}


def _flag(name: str, prefix: str = "") -> str:
    group, dot, last = name.replace("_", "-").rpartition(".")
    return f"--{group}{dot}{prefix}{last}"


def _all_flags() -> Iterator[str]:
    yield from ("--out", "--config", "--help-all")
    yield from (_flag(n) for n, field in FIELDS.items() if not isinstance(field.default, Section))


def _metavar(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return "|".join(get_args(field.annotation))
    return "WORD" if "str" in str(field.annotation) or "Literal" in str(field.annotation) else "N"


def as_typed(value: Any) -> str:
    return " ".join(map(str, value)) or "none" if isinstance(value, tuple) else str(value)
