"""Synthetic runs, and the report on them that is timed."""

from itertools import count, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from unswayed.bench.timing import Measured
from unswayed.bench.whole_runs import in_new_folders
from unswayed.envs.families import settings_for
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.header import Config
from unswayed.settings.fields import nested

TASKS = (
    *("cheetah-run", "walker-walk", "finger-spin", "hopper-hop", "reacher-easy"),
    *("cartpole-swingup", "hopper-stand", "walker-run", "walker-stand"),
)
METHODS = ("none", "drq", "curl", "soda", "pad", "spd")
EVALUATIONS = 20


def write_run(
    path: Path,
    settings: dict[str, Any],
    returns: dict[str, np.ndarray],
    footage: dict[str, str] | None = None,
) -> RunFolder:
    """Writes just the files that a report needs.

    `settings` are dotted changes to a preset, `returns` are (evaluations, episodes) for each
    condition, and `footage` holds digests by path.
    """
    episodes = next(iter(returns.values())).shape[1]
    s, folder = settings_for(nested(settings), {"eval_episodes": episodes}), RunFolder(path)
    path.mkdir(parents=True)
    folder.write_config(Config(s, footage or {}))
    adapted = "1" if s.method == "pad" else ""
    lines = [
        f'{s.frames * (time + 1) // len(values)},"{name}",{episode},{adapted},{value}\n'
        for name, values in returns.items()
        for (time, episode), value in np.ndenumerate(values)
    ]
    text = "".join(["frames,condition,episode,adapted,return\n", *lines])
    folder.eval_log.write_text(text, "utf-8")
    means = {name: float(values[-1].mean()) for name, values in returns.items()}
    folder.write_status(Status(finished=True, updates=s.frames, returns=means))
    return folder


def write_runs(folder: Path, runs: int, clips: Path | None = None, preset: str = "quick") -> None:
    """Writes the SPD paper's grid, with as many seeds as it takes. The returns are made up.

    Each run links to the `clips` of a run on `simple` and `photos`, if its folder is given.
    """
    rng = np.random.default_rng(0)
    grid = ((seed, *pair) for seed in count() for pair in product(TASKS, METHODS))
    progress = np.linspace(0, 1, EVALUATIONS + 1)[1:, None]
    for seed, task, method in islice(grid, runs):
        top = 200 + 120 * METHODS.index(method) + rng.normal(0, 50)
        seen = top * (1 - np.exp(-4 * progress)) + rng.normal(0, 40, (EVALUATIONS, 10))
        settings = {"env": f"dmc/{task}", "method": method, "seed": seed, "preset": preset}
        run = folder / f"{task}-{method}-seed{seed}"
        returns = {"simple": seen, "photos": seen * rng.uniform(0.6, 1)}
        write_run(run, settings | {"test_background": ["photos"]}, returns)
        for file in clips.glob("*.mp4") if clips else ():
            (run / file.name).symlink_to(file.absolute())


def timed(runs: int, with_checkpoints: bool, rounds: int) -> Measured:
    """Times the whole command, with its imports. The checkpoints are of the paper's size."""
    from unswayed.agent import Agent

    with TemporaryDirectory() as name:
        folder, trained = Path(name, "runs"), Path(name, "trained")
        if with_checkpoints:
            Agent("dmc/cheetah-run", preset="paper", frames=8, eval_episodes=1, out=trained).learn()
        write_runs(folder, runs, trained, "paper" if with_checkpoints else "quick")
        # A checkpoint says which run it is, so each of those that a report opens needs its own.
        for run in map(RunFolder, folder.glob(f"{TASKS[0]}-*-seed0") if with_checkpoints else ()):
            if config := run.config():
                with Agent(**config.settings.model_dump()) as agent:
                    agent.save_policy(run.policy)
        return in_new_folders(["-m", "unswayed", "report", str(folder), "--out", "report"], rounds)
