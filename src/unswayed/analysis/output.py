"""Writes the files of a report or an audit, replacing only those of an earlier one."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing

LIST_NAME = ".unswayed-{}.json"
"""Names the files that a report or an audit wrote."""


def check_free(out: Path, names: Iterable[str], kind: str = "report") -> set[str]:
    """Returns the files of an earlier `kind` in `out`. Refuses if any other has one of `names`."""
    earlier = _earlier(out, kind)
    for name in names:
        path = out / name
        taken = [p for p in path.parents if p.exists() and not p.is_dir()]
        taken += [path] if name not in earlier and (path.exists() or path.is_symlink()) else []
        if taken:
            raise UnswayedError(f"{taken[0]} is not from an earlier {kind}. Choose another --out.")
    return earlier


def write_files(out: Path, files: Mapping[str, str | bytes], kind: str = "report") -> None:
    earlier, listed = check_free(out, files, kind), out / LIST_NAME.format(kind)
    _write(listed, json.dumps(sorted({*earlier, *files})))  # In case we are cut off.
    for name, content in files.items():
        _write(out / name, content)
    for stale in earlier - set(files):
        (out / stale).unlink(missing_ok=True)
    _write(listed, json.dumps(sorted(files), indent=0))


def _earlier(out: Path, kind: str) -> set[str]:
    if not (file := out / LIST_NAME.format(kind)).exists():
        return set()
    try:
        names = json.loads(file.read_text("utf-8-sig"))
        return {name for name in names if out.resolve() in (out / name).resolve().parents}
    except (ValueError, TypeError):
        raise UnswayedError(f"{file} is not a list of files. Choose another --out.") from None


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )
