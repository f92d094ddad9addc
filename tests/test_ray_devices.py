"""Ray gives a task one GPU of its own choosing, which the task sees as `cuda:0`."""

import os
from unittest.mock import MagicMock, Mock

import pytest

from unswayed.sweeps import on_ray
from unswayed.sweeps.jobs import Job


@pytest.mark.parametrize(
    ("asked", "run_on", "gpus"),
    [
        (("cuda:1", None), ("cuda:0", None), 1),
        (("cuda:1", "cuda:3"), ("cuda:0", "cuda:0"), 1),
        (("cpu", "cuda:1"), ("cpu", "cuda:0"), 1),
        (("auto", "cpu"), ("auto", "cpu"), 1),
        (("cpu", None), ("cpu", None), 0),
    ],
)
def test_a_run_that_names_a_gpu_gets_one_and_uses_it(asked, run_on, gpus, tmp_path, monkeypatch):
    settings = {"device": asked[0], "render_device": asked[1], "threads": 1}
    job = Job("run", tmp_path, settings, tmp_path)
    job.log.parent.mkdir()
    ray = Mock()
    ray.cluster_resources.return_value = {"CPU": 4, "GPU": 4}
    ray.wait.side_effect = lambda tasks, timeout: (tasks, [])
    options = ray.remote.return_value.options
    options.return_value.remote = lambda job: ray.remote.call_args.args[0](job)
    start = Mock(return_value=Mock(saved_and_left=False, alive=lambda: False))
    for name, stand_in in [("need", lambda *_: ray), ("patch", MagicMock()), ("Child", start)]:
        monkeypatch.setattr(on_ray, name, stand_in)
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "2"})

    on_ray.Ray([job], "cluster.invalid:6379", None).run(lambda job: None, lambda: None)

    started, visible = start.call_args.args
    assert (started.settings["device"], started.settings["render_device"]) == run_on
    assert (options.call_args.kwargs["num_gpus"], visible) == (gpus, "2")
