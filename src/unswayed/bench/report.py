"""Synthetic runs, and the report on them that is timed."""

import json
import subprocess
import sys
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.analysis.labels import preset_settings

TASKS = (
    *("cheetah-run", "walker-walk", "finger-spin", "hopper-hop", "reacher-easy"),
    *("cartpole-swingup", "hopper-stand", "walker-run", "walker-stand"),
)
METHODS = ("none", "drq", "curl", "soda", "pad", "spd")
EVALUATIONS = 20


def write_run(folder: Path, settings: dict[str, Any], returns: dict[str, np.ndarray]) -> None:
    """Just the two files that a report needs. `settings` are dotted changes to a preset, and
    `returns` are (evaluations, episodes) for each condition."""
    named = {"preset": "quick", "env": "demo/chase", "method": "spd", "learner": "sac"} | settings
    flat = preset_settings(*(named[key] for key in ("preset", "env", "method", "learner"))) | named
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        group, _, name = key.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[name] = value
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"settings": nested}), "utf-8")
    adapted = "1" if flat["method"] == "pad" else ""
    lines = [
        f'{flat["frames"] * (time + 1) // len(values)},"{name}",{episode},{value},{adapted}\n'
        for name, values in returns.items()
        for (time, episode), value in np.ndenumerate(values)
    ]
    text = "".join(["frames,condition,episode,return,adapted\n", *lines])
    (folder / "eval.csv").write_text(text, "utf-8")


def write_runs(folder: Path, runs: int, trained: Path | None = None) -> None:
    """The SPD paper's grid, with as many seeds as it takes. The returns are made up.

    Given a `trained` run on `simple` and `photos`, each run links to its checkpoint and clips.
    """
    rng = np.random.default_rng(0)
    grid = ((seed, *pair) for seed in count() for pair in product(TASKS, METHODS))
    progress = np.linspace(0, 1, EVALUATIONS + 1)[1:, None]
    for seed, task, method in islice(grid, runs):
        top = 200 + 120 * METHODS.index(method) + rng.normal(0, 50)
        seen = top * (1 - np.exp(-4 * progress)) + rng.normal(0, 40, (EVALUATIONS, 10))
        settings = {"env": f"dmc/{task}", "method": method, "seed": seed}
        run = folder / f"{task}-{method}-seed{seed}"
        returns = {"simple": seen, "photos": seen * rng.uniform(0.6, 1)}
        write_run(run, settings | {"test_background": ["photos"]}, returns)
        for file in [*trained.glob("*.safetensors"), *trained.glob("*.mp4")] if trained else []:
            (run / file.name).symlink_to(file.absolute())


def run_report(runs: Path, out: Path) -> None:
    """The whole command, with its imports."""
    command = [sys.executable, "-m", "unswayed", "report", str(runs), "--out", str(out)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
