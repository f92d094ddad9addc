"""Runs jobs as Ray tasks, on a cluster or on a Ray of its own that stays within this machine."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from unswayed.errors import UnswayedError, need
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.processes import POLL_SECONDS, Child, stop

RETRIES = 20
"""Of a task whose worker or node was lost. Each resumes from the run's checkpoint."""
OBJECT_STORE_BYTES = 80 * 2**20
"""Ray's least. Runs pass nothing through it, and by default it takes a third of the memory."""
DEVICE_SETTINGS = ("device", "render_device")


class Ray:
    def __init__(self, jobs: list[Job], address: str | None, per_device: int | None) -> None:
        self._jobs, self._per_device = jobs, per_device or 1
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        # Ray reads these as it is imported. Under `uv run` it would upload the working folder.
        os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
        if self._address == "local":
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Loopback only, on Linux too.
            os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        self._ray = need("ray", "ray")

    def run(self, ended: Callable[[Job], None], check: Callable[[], None]) -> None:
        ray, tasks = self._ray, {}
        self._connect()
        try:
            remote, resources = ray.remote(_in_ray), ray.cluster_resources()
            needs = [self._needs(job, resources) for job in self._jobs]
            for job, needed in zip(self._jobs, needs, strict=True):
                job.forget_failure()
                tasks[remote.options(name=job.name, **needed).remote(job)] = job
            while tasks:
                check()
                for task in ray.wait(list(tasks), timeout=0.5)[0]:
                    job = tasks.pop(task)
                    try:
                        ray.get(task)
                    except ray.exceptions.RayError as error:
                        job.fail(f"Ray lost it: {str(error).strip().splitlines()[-1]}")
                    ended(job)
        finally:
            for task in tasks:
                ray.cancel(task)
            while any(job.running() for job in tasks.values()):  # They are saving.
                time.sleep(POLL_SECONDS)
            ray.shutdown()

    def _connect(self) -> None:
        ray = self._ray
        # Ray would put its own handler on SIGTERM, which exits at once.
        with patch("ray._private.utils.set_sigterm_handler"):
            if self._address != "local":
                try:
                    ray.init(self._address, logging_level=logging.WARNING)
                except (ConnectionError, ValueError) as error:
                    raise UnswayedError(f"cannot reach Ray at {self._address}: {error}") from None
                return
            # Even with the dashboard and usage statistics off, Ray's API server asks three clouds'
            # metadata addresses where it is. No setting stops that, and tasks do not need it.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init(
                    "local",
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    logging_level=logging.WARNING,
                )

    def _needs(self, job: Job, resources: dict[str, float]) -> dict[str, Any]:
        gpu = bool(_asking_for_cuda(job)) or (
            job.settings["device"] == "auto" and "GPU" in resources
        )
        cores, memory = job.threads, job.memory
        if self._address == "local":  # A cluster may grow, but here a task would wait for ever.
            if gpu and "GPU" not in resources:
                raise UnswayedError(f"{job.name} needs a GPU, and Ray finds none here")
            cores, memory = min(cores, int(resources["CPU"])), min(memory, int(resources["memory"]))
        return {
            "num_cpus": cores,
            "num_gpus": gpu / self._per_device,
            "memory": memory,
            "max_retries": RETRIES,
            "retry_exceptions": [InterruptedError],
        }


def _asking_for_cuda(job: Job) -> list[str]:
    return [name for name in DEVICE_SETTINGS if str(job.settings[name]).startswith("cuda")]


def _in_ray(job: Job) -> None:
    """The run has a process of its own, so it saves even if Ray kills this one."""
    if not job.log.parent.is_dir():
        raise UnswayedError(f"this node does not see {job.out}. Put --out on a shared disk.")
    # Ray chooses the task's one GPU, and whichever that is, the task sees it as the first.
    job = replace(job, settings=job.settings | dict.fromkeys(_asking_for_cuda(job), "cuda:0"))
    child = Child(job, os.environ.get("CUDA_VISIBLE_DEVICES"))
    try:
        while child.alive():
            time.sleep(POLL_SECONDS)
    finally:
        stop([child])
    if child.saved_and_left:
        raise InterruptedError("a signal stopped it")
    child.record_end()
