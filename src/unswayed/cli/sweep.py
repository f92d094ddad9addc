"""`unswayed sweep`"""

import shlex
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import tyro

from unswayed.errors import UnswayedError
from unswayed.runs.folder import RunFolder
from unswayed.sweeps.grid import read_sweep
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.local import Machine
from unswayed.sweeps.on_ray import Ray
from unswayed.sweeps.on_slurm import Slurm
from unswayed.sweeps.planning import claimed, plan
from unswayed.training.interrupts import deferred_signals

Flag = Annotated[bool, tyro.conf.FlagCreatePairsOff]


def sweep(
    file: Path,
    /,
    out: Path | None = None,
    backend: Literal["local", "slurm", "ray"] = "local",
    dry_run: Flag = False,
    per_device: int | None = None,
    detach: Flag = False,
    ray_address: str | None = None,
) -> None:
    """Run a grid of settings. The same command again does only what is missing.

    Args:
        file: A TOML file with [settings], [axes] and [variants.NAME].
        out: The folder for the runs. By default the file's `out`, or runs/ and the file's name.
        backend: Where the runs are trained.
        dry_run: Check every run and list its state, but start none.
        per_device: Runs that share a GPU, or the CPU. By default local measures what is fastest,
            and Ray puts one on a GPU.
        detach: Slurm: submit the jobs, and do not wait for them.
        ray_address: Ray: a cluster's address, or auto. By default RAY_ADDRESS, or else a Ray
            that is started on this machine.
    """
    if per_device is not None and per_device < 1:
        raise UnswayedError(f"--per-device must be at least 1, got {per_device}")
    for flag, given, backends in (
        ("--per-device", per_device, ["local", "ray"]),
        ("--detach", detach, ["slurm"]),
        ("--ray-address", ray_address, ["ray"]),
    ):
        if given and backend not in backends:
            raise UnswayedError(f"{flag} is for --backend {' or '.join(backends)}")
    grid = read_sweep(file.expanduser(), out)
    jobs = plan(grid)
    for name, twin in grid.twins.items():
        print(f"Leaving out {name}. It differs from {twin} only in settings that have no effect.")
    missing = [job for job in jobs if not job.finished()]
    if dry_run:
        queued = Slurm(missing, grid.slurm).queued() if missing and backend == "slurm" else set()
        print_states(jobs, queued)
        return
    runner: Machine | Slurm | Ray | None = None
    if missing and backend == "local":
        runner = Machine(missing, per_device)
    elif missing:
        slurm = backend == "slurm"
        runner = Slurm(missing, grid.slurm) if slurm else Ray(missing, ray_address, per_device)
    with claimed(jobs):
        for job in filter(Job.finished, jobs):
            RunFolder(job.folder).rename(job.settings["name"])
        print(f"{len(missing)} of {len(jobs)} runs to do in {jobs[0].out}", flush=True)
        if detach and isinstance(runner, Slurm):
            runner.submit()
            return
        if runner:
            run(runner, missing)
    if failed := [job for job in missing if not job.finished()]:
        causes = "".join(f"\n{describe_failure(job)}" for job in failed)
        raise UnswayedError(
            f"{len(failed)} of {len(jobs)} runs failed. The same command tries them again.{causes}"
        )
    print(f"All are finished. Next: unswayed report {shlex.quote(str(grid.out))}")


def run(runner: Machine | Slurm | Ray, jobs: list[Job]) -> None:
    began, left = time.monotonic(), {job.name: share_left(job) for job in jobs}
    count = iter(range(1, len(jobs) + 1))

    def ended(job: Job) -> None:
        place = f"{next(count)} of {len(jobs)}"
        line = f"finished  {place}, {describe_finished(job)}"
        print(line if job.finished() else f"FAILED    {place}, {describe_failure(job)}", flush=True)

    def check() -> None:
        try:
            check_signals()
        except KeyboardInterrupt:
            print("Saving the runs. The same command resumes them.", flush=True)
            raise

    with deferred_signals() as check_signals:
        runner.run(ended, check)
    minutes = (time.monotonic() - began) / 60
    # A resumed run counts for the part of it that was done now.
    done = sum(left[job.name] - share_left(job) for job in jobs)
    print(f"{done:.1f} runs in {minutes:.1f} minutes: {60 * done / minutes:.1f} runs per hour.")


def share_left(job: Job) -> float:
    return max(0, 1 - job.frames() / job.settings["frames"])


def describe_finished(job: Job) -> str:
    return "  ".join([job.name, *job.scores()])


def describe_failure(job: Job) -> str:
    return f"{job.name}: {job.failure()}\n          log: {job.log}"


def print_states(jobs: list[Job], queued: set[str]) -> None:
    counts = Counter[str]()
    for job in jobs:
        state = job.state()
        state = "queued" if job.name in queued and state != "running" else state
        counts[state] += 1
        describe = {"failed": describe_failure, "finished": describe_finished}.get(state)
        name = describe(job) if describe else job.name
        print(f"{state:<9} {1 - share_left(job):>4.0%}  {name}")
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    print(f"{len(jobs)} runs in {jobs[0].out}: {summary}.")


def main(arguments: list[str]) -> None:
    tyro.cli(sweep, args=arguments, prog="unswayed sweep")
