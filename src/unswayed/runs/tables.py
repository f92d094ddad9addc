"""The one reader of train.csv and eval.csv, as a run writes them or a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from math import nan
from pathlib import Path

import numpy as np

from unswayed.errors import UnswayedError

HEADER = re.compile(r'^(.*[,;\t|])?[ "]*frames[ "]*([,;\t|].*)?$', re.IGNORECASE | re.MULTILINE)
"""The line of column names, which may come after a title."""
GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 11,000, whose mark may be a decimal one or may set off thousands."""


class Log:
    """A log's columns by their names in lower case. What cannot be read raises `UnswayedError`."""

    def __init__(self, file: Path) -> None:
        self._name = file.name
        try:
            text = file.read_text("utf-8-sig")
            if not (header := HEADER.search(text)):
                raise UnswayedError(f"{file.name} has no line of column names with frames in it")
            self._delimiter = max(",;\t|", key=header[0].count)
            lines = io.StringIO(text[header.start() :])
            names, *rows = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        except OSError as error:
            raise UnswayedError(f"cannot read {file.name}: {error.strerror}") from None
        except (UnicodeError, csv.Error):
            raise UnswayedError(f"{file.name} is not CSV in UTF-8") from None
        rows = [row for row in rows if "".join(row).strip()]
        columns = [*zip_longest(names, *rows, fillvalue="")]
        if any(any(column) for column in columns[len(names) :]):
            raise UnswayedError(f"a row of {file.name} has more cells than there are column names")
        self._columns = {column[0].strip().lower(): column[1:] for column in columns}
        self.last_cell = rows[-1][-1] if rows and not text.endswith("\n") else None
        """The file's last cell if no line end follows it, as it may then have been cut."""

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def texts(self, column: str) -> list[str]:
        if column not in self:
            raise UnswayedError(f"{self._name} has no column called {column}")
        return [*map(str.strip, self._columns[column])]

    def numbers(self, column: str) -> np.ndarray:
        """Returns a column with NaN for each empty cell. A decimal mark may be a comma."""
        cells = self.texts(column)
        commas = [cell for cell in cells if "," in cell]
        doubtful = self._delimiter != ";" and all(map(GROUPED.fullmatch, commas))
        if commas and (doubtful or any("." in cell for cell in cells)):
            raise self._unclear(column, commas[0])
        return self._floats(column, [cell.replace(",", ".") for cell in cells] if commas else cells)

    def counts(self, column: str) -> np.ndarray:
        """Returns a column of whole numbers in the same way."""
        if grouped := [*filter(GROUPED.fullmatch, dict.fromkeys(self.texts(column)))]:
            raise self._unclear(column, grouped[0])
        return self.numbers(column)

    def _floats(self, column: str, cells: Sequence[str]) -> np.ndarray:
        try:
            return np.array([float(cell) if cell else nan for cell in cells])
        except ValueError as error:
            cell = str(error).partition(": ")[2]
            raise UnswayedError(f"{self._name} has {cell} under {column}: not a number") from None

    def _unclear(self, column: str, cell: str) -> UnswayedError:
        return UnswayedError(
            f"{self._name} has {cell!r} under {column}, which can be read in two ways. "
            "Save it with decimal points and no thousands separators."
        )


def last_frames(file: Path) -> int:
    """Returns the most frames in any row of a log, or 0 if it has no row or cannot be read."""
    with suppress(UnswayedError):
        frames = Log(file).counts("frames")
        return int(frames[np.isfinite(frames)].max(initial=0))
    return 0
