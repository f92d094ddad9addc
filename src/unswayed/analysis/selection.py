"""Chooses, orders and renames what a report shows, as its flags ask."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from unswayed.analysis.labels import Label, Rows
from unswayed.analysis.records import setups_of
from unswayed.errors import UnswayedError, unknown


@dataclass(frozen=True)
class Selection:
    rows: tuple[str, ...] = ()
    """The rows to show, in this order. By default all of them."""
    conditions: tuple[str, ...] = ()
    """The conditions to show, in this order. By default all of them."""
    tasks: tuple[str, ...] = ()
    """The tasks to show, where * stands for any text, as in 'dmc/*'. By default all of them."""
    rename: tuple[str, ...] = ()
    """OLD=NEW for each row, condition or task to rename. A row keeps its marks."""
    at: int | None = None
    """Score every run by its evaluation at this frame, and not at the end of its budget."""
    baseline: str | None = None
    """The row that the others are tested against. By default the first."""
    published: bool = True
    """Show the papers' figures beside experiments that repeat theirs."""

    def __post_init__(self) -> None:
        if self.at is not None and self.at < 1:
            raise UnswayedError(f"--at must be at least 1 frame, got {self.at}")


class Names:
    """Renames rows, conditions and tasks, and finds each by its old or its new name."""

    def __init__(self, rows: Rows, renames: Sequence[str]) -> None:
        setups = setups_of([run for runs in rows.values() for run in runs])
        tasks = dict.fromkeys(setup.task for setup in setups)
        conditions = dict.fromkeys(label for setup in setups for label in setup.labels.values())
        known = [*(label.name for label in rows), *map(str, rows), *conditions, *tasks]
        self._new = dict(_old_and_new(text, dict.fromkeys(known)) for text in renames)
        self._tasks = self._renamed("tasks", tasks)
        self._conditions = self._renamed("conditions", conditions)
        self._labels = {old: self._relabelled(old) for old in rows}
        self.rows = self._merged(rows)
        for setup in setups:
            setup.task = self._tasks[setup.task]
            setup.labels = {name: self._conditions[old] for name, old in setup.labels.items()}

    def rows_called(self, name: str, what: str = "row") -> list[Label]:
        """Returns the row with this label, or else all that have it but for their marks."""
        for pairs in [(new, new) for new in self.rows], self._labels.items():
            exact = [new for label, new in pairs if str(label) == name]
            if found := exact or [new for label, new in pairs if label.name == name]:
                return found
        raise unknown(what, name, map(str, self.rows))

    def condition_called(self, name: str) -> str:
        if name in self._conditions.values():
            return name
        if name in self._conditions:
            return self._conditions[name]
        raise unknown("condition", name, self._conditions.values())

    def tasks_matching(self, pattern: str) -> list[str]:
        # An env's id may hold brackets, which must not be read as a pattern's.
        fits = re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch
        if found := [new for old, new in self._tasks.items() if fits(old) or fits(new)]:
            return found
        raise unknown("task", pattern, self._tasks.values())

    def _relabelled(self, old: Label) -> Label:
        name = self._new.get(str(old)) or self._new.get(old.name, old.name)
        return Label(name.removesuffix(old.marks), old.marks)

    def _renamed(self, what: str, names: Iterable[str]) -> dict[str, str]:
        olds: dict[str, str] = {}
        for old in names:
            if (first := olds.setdefault(new := self._new.get(old, old), old)) != old:
                raise UnswayedError(f"the {what} {first} and {old} cannot both be called {new}")
        return {old: new for new, old in olds.items()}

    def _merged(self, rows: Rows) -> Rows:
        """Rows that get one name become one row, as long as they have no task in common."""
        merged: Rows = {}
        holders: dict[tuple[str, ...], Label] = {}
        for old, new in self._labels.items():
            for setup in setups_of(rows[old]):
                if (first := holders.setdefault((str(new), *setup.place), old)) != old:
                    raise UnswayedError(
                        f"the rows {str(first)!r} and {str(old)!r} cannot both be called "
                        f"{str(new)!r}, since each has runs of {setup.task}"
                    )
            merged.setdefault(new, []).extend(rows[old])
        return merged


def _old_and_new(text: str, known: Collection[str]) -> tuple[str, str]:
    """Splits OLD=NEW. Either may hold an = of its own, so OLD is the longest name that fits."""
    if "=" not in text or text in known:
        raise UnswayedError(f"--rename takes OLD=NEW, got {text!r}")
    if not (olds := [name for name in known if text.startswith(f"{name}=")]):
        raise unknown("row, condition or task", text.rpartition("=")[0], known)
    old = max(olds, key=len)
    if not (new := text[len(old) + 1 :].strip()) or not new.isprintable():
        raise UnswayedError(f"the new name of {old} must be one line of text, and not blank")
    return old, new
