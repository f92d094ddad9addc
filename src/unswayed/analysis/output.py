"""Writes a report's files, replacing only those of an earlier report."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing

LIST_NAME = ".unswayed-report.json"
"""Names the files that a report wrote."""


def check_free(out: Path, names: Iterable[str]) -> set[str]:
    """Returns the files of an earlier report in `out`. Refuses if any other has one of `names`."""
    earlier = _earlier(out)
    for name in names:
        path = out / name
        taken = [p for p in path.parents if p.exists() and not p.is_dir()]
        taken += [path] if name not in earlier and (path.exists() or path.is_symlink()) else []
        if taken:
            raise UnswayedError(f"{taken[0]} is not from an earlier report. Choose another --out.")
    return earlier


def write_files(out: Path, files: Mapping[str, str | bytes]) -> None:
    earlier = check_free(out, files)
    _write(out / LIST_NAME, json.dumps(sorted({*earlier, *files})))  # In case we are cut off.
    for name, content in files.items():
        _write(out / name, content)
    for stale in earlier - set(files):
        (out / stale).unlink(missing_ok=True)
    _write(out / LIST_NAME, json.dumps(sorted(files), indent=0))


def _earlier(out: Path) -> set[str]:
    if not (file := out / LIST_NAME).exists():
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
