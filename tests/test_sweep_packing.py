"""The local back end's choices, on simulated runs and a simulated clock."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unswayed.sweeps import local
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.packing import Pace

GB = 10**9


class World:
    """`total(n)` is a device's throughput with n runs, in units of one run's when alone."""

    def __init__(self, total, gpus=0, cores=64, memory=1000, gpu_memory=80, noise=0.0):
        self.total, self.gpus, self.cores, self.noise = total, gpus, cores, noise
        self.memory, self.gpu_memory = memory * GB, gpu_memory
        self.now, self.runs, self.history, self.random = 0.0, [], [], random.Random(0)

    def start(self, job, gpus):
        self.runs.append(Run(self, job, gpus))
        return self.runs[-1]

    def living(self, gpus="any"):
        return [run for run in self.runs if run.alive() and gpus in ("any", run.gpus)]

    def sleep(self, _):
        self.now += 0.5
        assert self.now < 10_000
        working = [run for run in self.living() if not run.paused]
        self.history.append((len(working), len(self.living())))
        for run in working:
            count = sum(other.gpus == run.gpus for other in working)
            jitter = 1 + self.random.uniform(-self.noise, self.noise)
            if self.now - run.began > 3:  # Start-up.
                run.frames += 0.5 * run.job.settings["speed"] * self.total(count) / count * jitter

    def sweep(self, speeds=(100,) * 30, seconds=200, per_device=None, threads=1, device="auto"):
        """Gives the most runs that worked at once, and their number once the choice was made."""
        shared = {"threads": threads, "device": device}
        settings = [shared | {"speed": speed, "frames": speed * seconds} for speed in speeds]
        jobs = [Job(str(i), Path("none"), s, Path(), 4 * GB) for i, s in enumerate(settings)]
        ended, cuda = [], local.torch.cuda

        def gpu_memory(name):
            return (self.gpu_memory - 5 * len(self.living(name[-1]))) * GB, self.gpu_memory * GB

        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
            patch.setattr(local, "Child", self.start)
            patch.setattr(local, "time", self)
            patch.setattr(local, "usable_cores", lambda: range(self.cores))
            patch.setattr(local, "available_memory", lambda: self.memory)  # No replay has filled.
            patch.setattr(cuda, "is_available", lambda: bool(self.gpus))
            patch.setattr(cuda, "device_count", lambda: self.gpus)
            patch.setattr(cuda, "mem_get_info", gpu_memory)
            patch.setattr(Job, "finished", lambda job: True)
            local.Machine(jobs, per_device).run(ended.append, lambda: None)
        assert sorted(job.name for job in ended) == sorted(job.name for job in jobs)
        working = [count for count, _ in self.history]
        return max(working), working[min(300, len(working) // 2)]


class Run:
    def __init__(self, world, job, gpus):
        self.world, self.job, self.gpus, self.began = world, job, gpus, world.now
        self.pace, self.frames, self.paused = Pace(), 0.0, False

    def alive(self):
        return self.frames < self.job.settings["frames"]

    def pause(self, paused):
        self.paused = paused

    def read_pace(self):
        self.pace.note(self.world.now, int(self.frames), int(self.frames))

    def memory_to_come(self):
        return self.job.memory

    def record_end(self):
        pass


@pytest.mark.parametrize(
    ("total", "tried", "kept"),
    [
        (lambda n: 1, 2, 1),  # The device takes turns.
        (lambda n: min(n, 3), 4, 3),
        (lambda n: n if n <= 4 else 1, 6, 4),  # It thrashes.
        (lambda n: min(n, 9), 13, 9),
    ],
)
@pytest.mark.parametrize("gpus", [0, 1])
def test_it_adds_runs_while_throughput_rises(total, tried, kept, gpus):
    world = World(total, gpus, noise=0.1)
    assert world.sweep((100,) * 14) == (tried, kept)


def test_a_cheaper_method_is_not_taken_for_a_gain():
    assert World(lambda n: 1).sweep((100, 1000, 5000, 9000)) == (2, 1)


def test_each_gpu_gets_its_own_runs():
    world = World(lambda n: min(n, 2), gpus=2)
    assert world.sweep((100,) * 8) == (6, 4)
    assert sorted(run.gpus for run in world.runs) == [*"0000", *"1111"]


def test_a_run_that_names_its_device_stays_on_it():
    world = World(lambda n: 1, gpus=2)
    assert world.sweep((100,) * 3, device="cuda:1")[1] == 1
    assert {run.gpus for run in world.runs} == {None}


def test_a_full_gpu_takes_no_more():
    assert World(lambda n: n, gpus=1, gpu_memory=17).sweep((100,) * 8) == (3, 3)


def test_the_flag_fixes_the_number():
    assert World(lambda n: 1, cores=2).sweep((100,) * 10, 20, per_device=5) == (5, 5)


def test_runs_too_short_to_time_still_fill_the_cores():
    assert World(lambda n: n, cores=4).sweep(seconds=2)[0] == 4


@given(st.integers(1, 8), st.integers(1, 3), st.integers(1, 30))
def test_cores_and_memory_are_never_overdrawn(cores, threads, memory):
    world = World(lambda n: n, cores=cores, memory=memory)
    most, _ = world.sweep((100,) * 9, 100, threads=threads)
    assert most == max(1, min(cores // threads, memory // 4))


def test_pace_spans_whole_rollouts_and_ignores_an_evaluation():
    pace, now, frames, updates = Pace(), 0, 0, 0
    for rollout in range(8):
        for tick in range(100):  # Two seconds of acting, then eight of updates.
            now, frames, updates = now + 0.1, frames + 50 * (tick < 20), updates + (tick >= 20)
            pace.note(now, frames, updates)
        now += 60 * (rollout == 5)
    assert pace.rate == pytest.approx(100)
