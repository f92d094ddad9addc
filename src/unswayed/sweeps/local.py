"""Runs jobs on this machine, sharing its cores, its memory and its GPUs."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch

from unswayed.engine.hardware import find_device
from unswayed.memory import available_memory
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.packing import Packing
from unswayed.sweeps.processes import POLL_SECONDS, Child, stop
from unswayed.training.threads import usable_cores

LOOK_AHEAD = 256
"""How many waiting jobs are considered at a time."""


@dataclass
class Device:
    name: str
    packing: Packing
    children: list[Child] = field(default_factory=list)

    @property
    def at_work(self) -> list[Child]:
        return [child for child in self.children if not child.paused]

    def visible_as(self, job: Job) -> str | None:
        """A run that names no particular GPU sees only the one that it is given."""
        if self.name == "cpu" or ":" in job.settings["device"]:
            return None
        index, visible = self.name.partition(":")[2], os.environ.get("CUDA_VISIBLE_DEVICES")
        return visible.split(",")[int(index)].strip() if visible else index

    def room(self) -> float:
        """How many more runs like its present ones its own memory would hold."""
        if self.name == "cpu" or not self.children:
            return float("inf")
        free, total = torch.cuda.mem_get_info(self.name)
        return free // max(1, (total - free) // len(self.children))


class Machine:
    def __init__(self, jobs: list[Job], per_device: int | None) -> None:
        # A run that an earlier command still has would only wait for it, so it goes last.
        self._waiting = sorted(jobs, key=Job.running)
        self._choices = {name: _devices_for(name) for name in {j.settings["device"] for j in jobs}}
        if per_device is None and not all(job.side_by_side for job in jobs):
            print(
                "Your env may be one robot, so runs take turns. --per-device N runs more at once."
            )
            per_device, self._choices = 1, {name: each[:1] for name, each in self._choices.items()}
        names = sorted({name for choices in self._choices.values() for name in choices})
        self._devices = [Device(name, Packing(per_device)) for name in names]
        self._cores = float("inf") if per_device else len(usable_cores())

    def run(self, ended: Callable[[Job], None], check: Callable[[], None]) -> None:
        try:
            while self._waiting or self._children:
                check()
                for device in sorted(self._devices, key=lambda device: len(device.children)):
                    self._collect(device, ended)
                    self._fill(device)
                    self._measure(device)
                time.sleep(POLL_SECONDS)
        finally:
            stop(self._children)

    @property
    def _children(self) -> list[Child]:
        return [child for device in self._devices for child in device.children]

    def _collect(self, device: Device, ended: Callable[[Job], None]) -> None:
        for child in [child for child in device.children if not child.alive()]:
            device.children.remove(child)
            child.record_end()
            if child.job.finished():
                device.packing.run_finished(child.pace, max(0, self._room(device) - 1))
            ended(child.job)

    def _fill(self, device: Device) -> None:
        """The oldest runs work, and those that a trial found to be too many wait their turn."""
        for index, child in enumerate(device.children):
            child.pause(index >= device.packing.limit)
        if len(device.children) < device.packing.limit and (jobs := self._startable(device)):
            self._waiting.remove(jobs[0])
            device.children.append(Child(jobs[0], device.visible_as(jobs[0])))
            print(f"started   {jobs[0].name} on {device.name}", flush=True)

    def _measure(self, device: Device) -> None:
        for child in device.at_work:
            child.read_pace()
        paces = [child.pace for child in device.at_work]
        if finding := device.packing.review(paces, partial(self._room, device)):
            print(f"On {device.name}, {finding}.", flush=True)

    def _room(self, device: Device) -> int:
        return int(min(len(self._startable(device)), device.room()))

    def _startable(self, device: Device) -> list[Job]:
        """The waiting jobs that cores and memory allow. An idle machine takes any one."""
        cores = self._cores - sum(c.job.threads for c in self._children if not c.paused)
        memory = available_memory()
        memory -= sum(child.memory_to_come() for child in self._children)
        jobs: list[Job] = []
        for job in self._waiting[:LOOK_AHEAD]:
            fits = job.threads <= cores and job.memory <= memory
            first = not (jobs or self._children)
            if device.name in self._choices[job.settings["device"]] and (fits or first):
                jobs.append(job)
                cores, memory = cores - job.threads, memory - job.memory
        return jobs


def _devices_for(setting: str) -> list[str]:
    device = find_device(setting)
    if device.type == "cuda" and ":" not in setting:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(device)]
