"""Reads train.csv and eval.csv."""

import csv
from contextlib import suppress
from pathlib import Path


def last_frames(file: Path) -> int:
    """Returns the frames in a log's last row, or 0 if it has no row that can be read."""
    with suppress(OSError, ValueError, LookupError):
        header, *rows = file.read_text("utf-8-sig").splitlines()
        return int(next(csv.DictReader([header, rows[-1]]))["frames"])
    return 0
