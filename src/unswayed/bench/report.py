"""Synthetic runs, and the report on them that is timed."""

import json
from itertools import count, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from unswayed.analysis.labels import preset_settings
from unswayed.bench.timing import Measured
from unswayed.bench.whole_runs import in_new_folders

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


def timed(runs: int, with_checkpoints: bool, rounds: int) -> Measured:
    """The whole command, with its imports. The checkpoints are of the paper's size."""
    from unswayed.agent import Agent

    with TemporaryDirectory() as name:
        trained = Path(name, "trained") if with_checkpoints else None
        if trained:
            Agent("dmc/cheetah-run", preset="paper", frames=8, eval_episodes=1, out=trained).learn()
        write_runs(folder := Path(name, "runs"), runs, trained)
        return in_new_folders(["-m", "unswayed", "report", str(folder), "--out", "report"], rounds)
