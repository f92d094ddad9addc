"""Chooses the clips that a report's page carries."""

from typing import NamedTuple

from unswayed.analysis.marks import footnote
from unswayed.analysis.study import Study

MOST_CLIPS, MOST_BYTES = 24, 16 * 2**20


class Reel(NamedTuple):
    """One run's clips."""

    title: str
    clips: dict[str, bytes]
    """MP4 files, by condition."""


def reels_of(study: Study) -> tuple[list[Reel], str]:
    """Returns the clips of the lowest seed of each row and task, as many as fit, and a note."""
    chosen, tested = {}, {block.tested for block in study.blocks}
    for row, runs in study.rows.items():
        for run in sorted(runs, key=lambda run: run.seed):
            labels = {name: label for name, label in run.setup.labels.items() if label in tested}
            files = {label: run.folder.clip(name) for name, label in labels.items()}
            key = run.setup.task, row
            if key not in chosen and (files := {n: f for n, f in files.items() if f.is_file()}):
                chosen[key] = run, files
    reels, count, size = [], 0, 0
    for (task, row), (run, files) in sorted(chosen.items(), key=lambda item: item[0][0]):
        weight = sum(file.stat().st_size for file in files.values())
        if count + len(files) <= MOST_CLIPS and size + weight <= MOST_BYTES:
            count, size = count + len(files), size + weight
            clips = {name: file.read_bytes() for name, file in files.items()}
            reels.append(Reel(f"{row} on {task}, seed {run.seed}", clips))
    if not chosen:
        return [], "Skipped: no run has a clip."
    note = "The first episodes of the last evaluation, for the lowest seed of each row."
    if len(reels) < len(chosen):
        note += (
            f" The page holds at most {MOST_CLIPS} clips and {MOST_BYTES >> 20} MB of them, so it "
            f"shows {len(reels)} of {len(chosen)} runs. The rest are in their run folders."
        )
    return reels, note + footnote(reel.title for reel in reels)
