"""Submits jobs to Slurm through submitit, and follows them with squeue, which every site has."""

import logging
import math
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from shutil import which
from typing import Any

from unswayed.errors import UnswayedError, need
from unswayed.sweeps.jobs import LOGS, SINGLE_THREADED, Job
from unswayed.sweeps.names import digest
from unswayed.sweeps.worker import work
from unswayed.training.interrupts import deferred_signals

ARRAY_SIZE = 1000
"""What Slurm allows by default."""
SLOWEST_POLL_SECONDS = 30
TRIES = 3
"""Submissions of a run that bring it no further."""
# Left to itself submitit adds --wckey=submitit, and a site that enforces keys refuses the job.
DEFAULTS: dict[str, Any] = {"time": 24 * 60, "signal_delay_s": 120, "wckey": None}
OURS = {"job_name", "nodes", "ntasks_per_node", "stderr_to_stdout", "use_srun"}
RESUBMITTED = {"PREEMPTED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "COMPLETED", "FORGOTTEN"}
ENDED = RESUBMITTED | {"CANCELLED", "FAILED", "OUT_OF_MEMORY", "DEADLINE"}


class Slurm:
    def __init__(self, jobs: list[Job], options: dict[str, Any]) -> None:
        self._jobs, self._options = jobs, options
        self._submitit, out = need("submitit", "slurm"), jobs[0].out
        if missing := [tool for tool in ("sbatch", "srun", "squeue") if not which(tool)]:
            raise UnswayedError(f"there is no {missing[0]} here. Run this on a Slurm login node.")
        if odd := re.search(r"""[%\\\n'"]""", str(out)):
            raise UnswayedError(
                f"Slurm cannot log to a path with {odd[0]!r}. Choose another --out."
            )
        if taken := options.keys() & OURS:
            raise UnswayedError(f"slurm.{min(taken)} is set by the sweep. Remove it.")
        minutes, warning = ((DEFAULTS | options)[key] for key in ("time", "signal_delay_s"))
        if not (isinstance(minutes, int) and isinstance(warning, int)):
            raise UnswayedError("slurm.time is whole minutes, and slurm.signal_delay_s seconds")
        if 60 * (minutes - 1) <= warning:  # Slurm may warn a minute early.
            raise UnswayedError(
                f"a job of {minutes} minutes would be told to save as it starts. "
                f"Raise slurm.time, or lower slurm.signal_delay_s from {warning}."
            )
        self._name, self._logs = f"unswayed-{digest(str(out.resolve()))}", out / LOGS / "slurm"
        self._executor(*_needs(jobs[0]))

    def queued(self) -> set[str]:
        """The runs that have a job in the queue, be it from an earlier command."""
        states = _states("--me", f"--name={self._name}")
        return {j.name for j in self._jobs if states.get(_id_of(j), "FORGOTTEN") not in ENDED}

    def submit(self) -> None:
        if queued := self.queued():
            print(f"{len(queued)} are in the queue already.", flush=True)
        self._submit([job for job in self._jobs if job.name not in queued and not job.finished()])

    def run(self, ended: Callable[[Job], None], check: Callable[[], None]) -> None:
        try:
            try:
                self.submit()
            finally:
                check()  # If Ctrl-C broke sbatch, that is the cause.
            self._follow(ended, check)
        except KeyboardInterrupt:
            _ask("scancel", "--me", f"--name={self._name}")
            while self.queued():  # They are saving.
                time.sleep(1)
            raise

    def _follow(self, ended: Callable[[Job], None], check: Callable[[], None]) -> None:
        jobs, tries, began = list(self._jobs), Counter[tuple[str, int]](), time.monotonic()
        while jobs:
            for _ in range(math.ceil(min(SLOWEST_POLL_SECONDS, (time.monotonic() - began) / 30))):
                time.sleep(1)
                check()
            try:
                states = _states("--me", f"--name={self._name}")
            except UnswayedError as error:  # A busy controller is no reason to leave the jobs.
                print(f"{error}. Trying again.", flush=True)
                continue
            again = []
            for job in list(jobs):
                if (state := states.get(_id_of(job), "FORGOTTEN")) not in ENDED:
                    continue
                if not (job.finished() or job.failure()):
                    tries[attempt := (job.name, job.frames())] += 1
                    if state in RESUBMITTED and tries[attempt] < TRIES:
                        again.append(job)
                        continue
                    job.fail(f"Slurm job {_id_of(job)} ended as {state}. See also {self._logs}")
                jobs.remove(job)
                ended(job)
            self._submit(again)

    def _submit(self, jobs: list[Job]) -> None:
        alike = defaultdict(list)
        for job in jobs:
            job.forget_failure()
            alike[_needs(job)].append(job)
        for needs, group in alike.items():
            executor = self._executor(*needs)
            for start in range(0, len(group), ARRAY_SIZE):
                array = group[start : start + ARRAY_SIZE]
                try:
                    submitted = executor.map_array(_in_slurm, array)
                except self._submitit.core.utils.FailedJobError as error:
                    raise UnswayedError(f"Slurm refused the jobs: {error}") from None
                for job, entry in zip(array, submitted, strict=True):
                    job.note("slurm").write_text(entry.job_id)
                    print(f"submitted {job.name} as job {entry.job_id}", flush=True)

    def _executor(self, threads: int, gigabytes: int, gpu: bool) -> Any:
        given = self._options
        options: dict[str, Any] = DEFAULTS | {"cpus_per_task": threads}
        if not any(key.startswith("mem") for key in given):
            options["mem"] = f"{gigabytes}G"
        if gpu and not any("gpu" in key or key == "gres" for key in given):
            options["gpus_per_node"] = 1
        executor = self._submitit.SlurmExecutor(self._logs)
        try:
            exports = [f"export {name}={value}" for name, value in SINGLE_THREADED.items()]
            # In Slurm 22.05 and 23.02, srun would give the run one core, whatever its job holds.
            exports.append("export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK")
            ours = {
                "job_name": self._name,
                "stderr_to_stdout": True,
                "setup": given.get("setup", []) + exports,
                "additional_parameters": {"requeue": True} | given.get("additional_parameters", {}),
            }
            executor.update_parameters(**options | given | ours)
        except (ValueError, TypeError, AssertionError) as error:
            raise UnswayedError(f"[slurm] does not suit submitit: {error}") from None
        return executor


def _in_slurm(job: Job) -> None:
    """submitit's own handler would requeue in mid-update, so this one lets the run save first."""
    number, start, warnings = _own_id(), job.frames(), []

    def time_is_short(*_: object) -> None:
        warnings.append(True)
        signal.raise_signal(signal.SIGTERM)

    logging.getLogger("submitit").disabled = True  # It would call a stopped run a success.
    with deferred_signals():
        signal.signal(signal.SIGUSR2, time_is_short)
        work(job)
        if job.failure():
            sys.exit(1)
        # Slurm deals with a job that it has cancelled or requeued. One that it warned still runs.
        if job.finished() or _states(f"--jobs={number}")[number] != "RUNNING":
            return
        if warnings and job.frames() == start and int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            job.fail("its time ran out before it had logged anything new. Raise slurm.time.")
        else:
            # Where a site forbids this, the sweep submits the run again.
            subprocess.run(["scontrol", "requeue", number], check=False)


def _own_id() -> str:
    """An array's last job has the array's own number, which alone would mean all of its jobs."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _needs(job: Job) -> tuple[int, int, bool]:
    """Slurm kills a job that passes its memory, so it asks for twice the estimate."""
    return job.threads, math.ceil(2 * job.memory / 2**30), job.settings["device"].startswith("cuda")


def _id_of(job: Job) -> str:
    return job.note("slurm").read_text() if job.note("slurm").exists() else ""


def _states(*which_jobs: str) -> dict[str, str]:
    flags = "--noheader", "--all", "--array", "--states=all", "--format=%i %T"
    return dict(re.findall(r"^(\S+) (\S+)$", _ask("squeue", *flags, *which_jobs), re.MULTILINE))


def _ask(*command: str) -> str:
    # A user's standing filters would hide jobs. In a session of its own, Ctrl-C does not reach it.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run(command, env=env, capture_output=True, text=True, start_new_session=True)
    if done.returncode:
        raise UnswayedError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
