"""Checks every run of a sweep before any starts, and sizes its job."""

import json
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unswayed.agent import Agent
from unswayed.buffers.base import stored
from unswayed.envs.conditions import Conditions
from unswayed.envs.own.sources import Sources
from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing
from unswayed.runs.folder import RunFolder
from unswayed.settings.fields import Settings
from unswayed.settings.section import Role, Section
from unswayed.sweeps.grid import Sweep
from unswayed.sweeps.jobs import LOGS, NOTES, Job
from unswayed.training.configuration import check_resumable
from unswayed.training.methods import find_method, method_settings

BASE_MEMORY = 2 * 10**9
"""Allowed for torch, the simulator and the update, beside the buffer."""
OF_THE_SCENERY = {"env", "test_env", "validate_on", "render_size", "grey_footage", "num_envs"}
OF_THE_SCENERY |= Settings.names(Role.SCENERY | Role.FOOTAGE)
"""Runs that share these share one reading of their footage."""
NOT_SHAPE = {
    name for name, field in Settings.model_fields.items() if isinstance(field.default, Section)
}
NOT_SHAPE |= {"seed", "method", "options", "augmentation"}
NOT_SHAPE = NOT_SHAPE - {"encoder"} | Settings.names(Role.RESUMABLE | Role.MACHINE | Role.FOOTAGE)
"""Runs that differ only in these share one trial assembly."""


def plan(sweep: Sweep) -> list[Job]:
    """Raises on the first run that could not start. Writes nothing."""
    out = sweep.out.expanduser().absolute()
    if out.exists() and not out.is_dir():
        raise UnswayedError(f"{out} is a file. Choose another --out.")
    if (out / "config.json").exists():
        raise UnswayedError(f"{out} is one run's folder. Choose another --out.")
    jobs = [Job(name, out, s.model_dump(), Path.cwd()) for name, s in sweep.runs.items()]
    # What is quick to check is checked for all runs first.
    for job in jobs:
        with _naming(job):
            _check_settings(job, sweep.runs[job.name])
    sceneries: set[str] = set()
    step_bytes: dict[str, int] = {}
    for index, job in enumerate(jobs):
        if job.finished():
            continue
        s = sweep.runs[job.name]
        with _naming(job):
            if (scenery := s.model_dump_json(include=OF_THE_SCENERY)) not in sceneries:
                with closing(Conditions(s, _sources(s))) as conditions:
                    conditions.check()
                sceneries.add(scenery)
            if (shape := s.model_dump_json(exclude=NOT_SHAPE)) not in step_bytes:
                step_bytes[shape] = _bytes_per_step(s)
        steps = s.ppo.rollout_steps * s.num_envs if s.learner == "ppo" else s.replay_size
        family, memory = Conditions(s).family, BASE_MEMORY + steps * step_bytes[shape]
        jobs[index] = replace(
            job, memory=memory, server=family.exclusive(), side_by_side=family.side_by_side()
        )
    return jobs


@contextmanager
def claimed(jobs: list[Job]) -> Iterator[None]:
    """Makes this the only command that starts runs in the folder, and lists those to expect."""
    out = jobs[0].out
    for part in (NOTES, LOGS):
        (out / part).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / NOTES / "lock").acquire(blocking=False)
    except Timeout:
        raise UnswayedError(
            f"another sweep is working in {out}. --dry-run shows its state."
        ) from None
    with lock:
        with replacing(out / "sweep.json") as partial:
            partial.write_text(json.dumps({"runs": [job.name for job in jobs]}, indent=2) + "\n")
        yield


def _sources(s: Settings) -> Sources:
    """The sweep's file has named its env and its command, so they may be run."""
    sources = Sources()
    sources.use_python(s.env_python)
    sources.add(s.env, s.env)
    return sources


def _check_settings(job: Job, settings: Settings) -> None:
    method_settings(find_method(settings), settings)
    check_resumable(folder := RunFolder(job.folder), settings)
    if not job.finished():  # A finished run's checkpoint may have been deleted to save space.
        folder.check_trainable()


def _bytes_per_step(s: Settings) -> int:
    """Opens the env and builds the networks, which finds what the settings alone cannot show."""
    family = Conditions(s).family
    if family.exclusive():  # Its server may be in use, or on another machine.
        return family.aspect * 3 * s.frame_size**2
    modest: dict[str, Any] = {
        "device": "cpu",
        "render_device": None,
        "num_envs": min(s.num_envs, 2),
    }
    with Agent(**s.model_dump() | modest) as agent:
        return sum(math.prod(shape) * kind.itemsize for shape, kind in stored(agent.spec).values())


@contextmanager
def _naming(job: Job) -> Iterator[None]:
    try:
        yield
    except UnswayedError as error:
        raise UnswayedError(f"{job.name}: {error}") from None
