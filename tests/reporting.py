"""What the tests of reports share: made-up runs, and a plain view of rows and tables."""

import numpy as np

from unswayed.analysis.selection import Selection
from unswayed.analysis.study import Study
from unswayed.bench.report import write_run

CHASE, CHEETAH = "demo/chase", "dmc/cheetah-run"


class RunWriter:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def __call__(self, settings=None, finals=None, footage=None, **plain):
        """Writes a run that scores 999 halfway and its `finals` at the end. Returns its folder."""
        folder = self.folder / f"run{self.count:02}"
        self.count += 1
        finals = finals or {"simple": 500, "photos": 300}
        returns = {name: np.array([[999, 999], [x - 7, x + 7]]) for name, x in finals.items()}
        write_run(folder, (settings or {}) | plain, returns, footage)
        return folder


def add_successes(folder, succeeds):
    """Adds the column to eval.csv. `succeeds` takes an episode's return, and gives its cell."""
    head, *lines = (folder / "eval.csv").read_text().splitlines()
    lines = [f"{line},{succeeds(float(line.rpartition(',')[2]))}\n" for line in lines]
    (folder / "eval.csv").write_text("".join([f"{head},success\n", *lines]))


def rows(*folders, **selection):
    study = Study.of(folders, Selection(**selection))
    return {row: sorted(run.name for run in runs) for row, runs in study.rows.items()}


def texts(table):
    return [[cell.text for cell in line] for line in table.lines]
