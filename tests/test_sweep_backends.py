"""Real sweeps: in forked processes, on a Ray of their own, and under scripts/one-node-slurm."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch
from filelock import FileLock

from unswayed import Agent
from unswayed.cli import main
from unswayed.runs.checkpoint import read_checkpoint
from unswayed.sweeps.grid import read_sweep
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.planning import claimed, plan
from unswayed.sweeps.processes import Child, stop
from unswayed.training.interrupts import Interrupted, deferred_signals

# Importing it closes the logging handlers, and under capsys absl's would close pytest's stream.
with suppress(ImportError):
    import submitit  # noqa: F401

TINY = """
[settings]
device = "cpu"
test_background = []
frames = 100
warmup_steps = 20
batch_size = 4
replay_size = 200
log_every = 10
eval_every = 0
eval_episodes = 1
render_size = 14
frame_size = 14
encoder = { channels = 8, strides = [2, 1], latent_size = 16 }
sac.hidden_size = 16
spd.hidden_size = 16
"""
GRID = TINY + '[axes]\nmethod = ["spd", "drq"]\nseed = [0, 1, 2]\n'
FRAGILE = """
import multiprocessing, os, signal
from unswayed.objectives.regularisers import Plain

class Raises(Plain):
    def logs(self):
        raise ZeroDivisionError("out of luck")

class Dies(Plain):
    def logs(self):
        assert multiprocessing.parent_process()
        os.kill(os.getpid(), signal.SIGKILL)
"""

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
# Only the script sets this, so nothing is ever submitted to a real cluster.
PRIVATE = os.environ.get("UNSWAYED_TEST_SLURM", "unset") == os.environ.get("SLURM_CONF")
needs_slurm = pytest.mark.skipif(
    not (PRIVATE and find_spec("submitit")), reason="needs scripts/one-node-slurm and submitit"
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("RAY_", "SBATCH_", "SQUEUE_", "SLURM_CLUSTERS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())  # Or Ray writes one at home.
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1}')  # Each worker imports torch.


@pytest.fixture(autouse=True)
def one_test_at_a_time_on_slurm(request):
    with ExitStack() as stack:
        if "slurm" in request.node.name:
            stack.enter_context(FileLock(f"{os.environ['UNSWAYED_TEST_SLURM']}.lock"))
            stack.callback(subprocess.run, ["scancel", "--me"], check=True)
        yield


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The grid's runs, each trained in one go with no sweep involved."""
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "grid.toml").write_text(GRID)
    for name, settings in read_sweep(folder / "grid.toml").runs.items():
        Agent(**settings.model_dump(), out=folder / "runs/grid" / name).learn()
    return folder / "runs/grid"


def jobs_of(text):
    Path("grid.toml").write_text(text)
    grid = read_sweep(Path("grid.toml"))
    return [Job(n, grid.out.absolute(), s.model_dump(), Path.cwd()) for n, s in grid.runs.items()]


@contextmanager
def sweeping(*flags):
    """The real command, where torch would take two threads if it were left to itself."""
    command = [sys.executable, "-m", "unswayed", "sweep", "grid.toml", *flags]
    sweep = psutil.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, start_new_session=True)
    try:
        yield sweep
    finally:
        if sweep.poll() is None:
            for process in (*sweep.children(recursive=True), sweep):
                with suppress(psutil.Error):
                    process.kill()


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def gone(*processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def starts(job):
    """The frame at which each attempt began."""
    return [int(frame) for frame in re.findall(r"From frame (\d+)", job.log.read_text())]


def freeze_one(jobs, sweep):
    """Holds a run in mid-training, so that it is still there when a slow signal arrives."""

    def midway():
        assert sweep.poll() is None
        return next((job for job in jobs if 30 <= job.frames() <= 60), None)

    job = until(midway)
    process = psutil.Process(int(re.findall(r"process (\d+)", job.log.read_text())[-1]))
    process.suspend()
    return job, process


def tables(runs, out):
    assert main(["report", str(runs), "--out", str(out)]) == 0
    return {file.name: file.read_text().replace(str(runs), "") for file in out.glob("**/*.csv")}


def assert_same_results(jobs, unbroken):
    for job in jobs:
        folders = job.folder, unbroken / job.name
        assert len({(folder / "eval.csv").read_text() for folder in folders}) == 1
        weights = (read_checkpoint(folder)[1]["weights"] for folder in folders)
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    ours, theirs = tables(jobs[0].out, Path("ours")), tables(unbroken, Path("theirs"))
    assert ours
    assert ours == theirs


@pytest.mark.parametrize("backend", ["local", pytest.param("ray", marks=needs_ray)])
@pytest.mark.slow
def test_killed_halfway_and_run_again_gives_the_same_results(backend, unbroken):
    jobs = jobs_of(GRID)
    with sweeping("--backend", backend) as sweep:
        until(lambda: sum(map(Job.finished, jobs)) >= 2 or sweep.poll() is not None)
        held, process = freeze_one(jobs, sweep)
        family, owner = sweep.children(recursive=True), process.parent().parent()
        addresses = {c.laddr.ip for p in family if not gone(p) for c in p.net_connections()}
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert not [p for p in family if not gone(p) and "dashboard.py" in " ".join(p.cmdline())]
        sweep.kill()
        until(lambda: gone(owner))
        process.resume()
        until(lambda: gone(*family))
    done = {job.name: job.log.read_text() for job in jobs if job.finished()}
    if backend == "local":  # Which spares a start-up. Ray is better kept out of this process.
        assert main(["sweep", "grid.toml"]) == 0
    else:
        with sweeping("--backend", backend) as sweep:
            assert sweep.wait(600) == 0
    assert 30 <= starts(held)[1] < 100
    assert done.items() <= {job.name: job.log.read_text() for job in jobs}.items()
    assert_same_results(jobs, unbroken)


@needs_slurm
def test_slurm_jobs_outlive_the_sweep_and_resume_after_preemption_and_timeout(unbroken, capsys):
    jobs = jobs_of(GRID + "[slurm]\ncpus_per_task = 2\n")
    with sweeping("--backend", "slurm") as sweep:
        preempted, _ = freeze_one(jobs, sweep)
        # Slurm wakes the run, and sends it SIGTERM.
        subprocess.run(["srun", "--partition=urgent", "--cpus-per-task=2", "true"], check=True)
        warned, process = freeze_one([job for job in jobs if job is not preempted], sweep)
        process.send_signal(signal.SIGUSR2)  # As Slurm does before a time limit.
        process.resume()
        sweep.kill()
        sweep.wait()
    numbers = [job.note("slurm").read_text() for job in jobs]
    assert main(["sweep", "grid.toml", "--backend", "slurm", "--dry-run"]) == 0
    assert "queued" in capsys.readouterr().out
    assert main(["sweep", "grid.toml", "--backend", "slurm"]) == 0
    assert [job.note("slurm").read_text() for job in jobs] == numbers
    for job in jobs:
        resumed = [30 <= frame < 100 for frame in starts(job)[1:]]
        assert resumed == ([True] if job in (preempted, warned) else [])
    assert_same_results(jobs, unbroken)


@pytest.mark.parametrize(
    "backend",
    ["local", pytest.param("ray", marks=needs_ray), pytest.param("slurm", marks=needs_slurm)],
)
def test_ctrl_c_saves_and_leaves_nothing_behind(backend):
    (job,) = jobs_of(TINY.replace("frames = 100", "frames = 100_000"))
    with sweeping("--backend", backend) as sweep:
        until(lambda: job.frames() >= 30 or sweep.poll() is not None)
        family = sweep.children(recursive=True)
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(300) == 130
    assert job.state() == "stopped"
    assert read_checkpoint(job.folder)[1]["training"]["tally"]["frames"] >= job.frames()
    until(lambda: gone(*family), 60)
    if backend == "slurm":
        assert not subprocess.check_output(["squeue", "--noheader"])


def test_a_failed_run_is_named_and_stops_no_other(capsys):
    Path("fragile.py").write_text(FRAGILE)
    raises, dies, sound = jobs_of(
        TINY + '[axes]\nmethod = ["fragile:Raises", "fragile:Dies", "none"]'
    )
    assert main(["sweep", "grid.toml", "--per-device", "2"]) == 1
    out, err = capsys.readouterr()
    assert "2 of 3 runs failed" in err
    assert f"{raises.name}: ZeroDivisionError: out of luck\n          log: {raises.log}" in err
    assert f"{dies.name}: its process was killed by SIGKILL" in err
    assert "Traceback" in raises.log.read_text()
    assert sound.finished()
    assert "runs per hour" in out


def test_a_paused_run_waits_and_a_second_job_for_it_does_nothing():
    jobs_of(TINY.replace("frames = 100", "frames = 200"))
    (job,) = plan(read_sweep(Path("grid.toml")))
    with claimed([job]):
        children = [first := Child(job)]
    try:
        until(lambda: first.read_pace() or first.pace.learning)
        first.pause(True)
        children.append(Child(job))
        time.sleep(2)
        frames = job.frames()
        time.sleep(1)
        assert (job.frames(), job.state()) == (frames, "running")
        first.pause(False)
        until(lambda: not any(child.alive() for child in children))
    finally:
        stop(children)
    assert (job.finished(), job.failure(), starts(job)) == (True, None, [0])


def test_a_signal_before_training_begins_is_not_lost():
    with deferred_signals():
        signal.raise_signal(signal.SIGTERM)
        with deferred_signals() as check, pytest.raises(Interrupted):
            check()
    with deferred_signals() as check:
        check()
