"""Stopping, resuming, and what is on disk in between."""

import csv
import os
import resource
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from probes import (
    Beacon,
    Painter,
    WithJoints,
    assert_same_weights,
    every_variant_if_slow,
    tiny_agent,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.runs.folder import RunFolder
from unswayed.training.evaluation import Evaluator
from unswayed.training.interrupts import Interrupted
from unswayed.training.threads import thread_share
from unswayed.training.trainer import Trainer

LOGGED = {"frames": 160, "eval_every": 60, "eval_episodes": 1, "replay_size": 50, "n_step": 2}


def rows(folder, table):
    with (folder / f"{table}.csv").open() as file:
        return [{k: v for k, v in row.items() if k != "seconds"} for row in csv.DictReader(file)]


def events(folder):
    reader = EventAccumulator(str(folder)).Reload()
    tags = set(reader.Tags()["scalars"]) - {"train/seconds"}
    return {tag: [(point.step, point.value) for point in reader.Scalars(tag)] for tag in tags}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def on_call(monkeypatch, owner, name, number, action):
    original, calls = getattr(owner, name), iter(range(1, 10**9))

    def hooked(*arguments):
        if next(calls) == number:
            action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, hooked)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return tiny_agent("demo/chase", out=folder, **LOGGED).learn(), folder


def assert_resumes_to(unbroken, folder):
    assert_same_weights(unbroken[0], tiny_agent("demo/chase", out=folder, **LOGGED).learn())
    for table in ("train", "eval"):
        assert rows(folder, table) == rows(unbroken[1], table)
    assert events(folder) == events(unbroken[1])
    assert contents(folder).keys() == contents(unbroken[1]).keys()


def test_the_logs_hold_each_row_once(unbroken):
    _, folder = unbroken
    train = rows(folder, "train")
    assert [(r["frames"], r["steps"], r["updates"]) for r in train] == [
        (str(n), str(n), str(n - 20)) for n in range(20, 161, 20)
    ]
    assert [r["frames"] for r in train if r["return"]] == ["60", "100", "160"]
    assert [(r["frames"], r["condition"]) for r in rows(folder, "eval")] == [
        (frames, condition) for frames in ("60", "120", "160") for condition in ("simple", "photos")
    ]
    assert [step for step, _ in events(folder)["eval/photos"]] == [60, 120, 160]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "call", "number"),
    [
        (Trainer, "step", 7, signal.SIGINT),
        (Trainer, "step", 50, signal.SIGTERM),
        (Trainer, "step", 133, signal.SIGTERM),
        (Evaluator, "__call__", 2, signal.SIGINT),
        (Evaluator, "__call__", 6, signal.SIGTERM),
    ],
    ids=["warm-up", "episode's end", "full replay", "evaluation", "last evaluation"],
)
def test_a_signal_saves_and_the_restart_is_exact(
    unbroken, tmp_path, monkeypatch, owner, name, call, number
):
    on_call(monkeypatch, owner, name, call, partial(signal.raise_signal, number))
    with pytest.raises(Interrupted):
        tiny_agent("demo/chase", out=tmp_path, **LOGGED).learn()
    if name == "step":
        assert Agent.load(tmp_path).frames == call
    assert_resumes_to(unbroken, tmp_path)


@pytest.mark.slow
def test_after_a_kill_the_rows_past_the_checkpoint_are_not_doubled(unbroken, tmp_path, monkeypatch):
    run, killed = tmp_path / "run", tmp_path / "as a kill would leave it"
    agent = tiny_agent("demo/chase", out=run, **LOGGED)
    on_call(monkeypatch, Trainer, "step", 45, partial(signal.raise_signal, signal.SIGTERM))
    on_call(monkeypatch, Trainer, "step", 130, partial(shutil.copytree, run, killed))
    with pytest.raises(Interrupted):
        agent.learn()
    agent.learn()
    assert (Agent.load(killed).frames, rows(killed, "eval")[-1]["frames"]) == (45, "120")
    assert_resumes_to(unbroken, killed)


@pytest.mark.slow
def test_a_saved_file_goes_on_exactly_with_several_dmc_envs(tmp_path):
    settings = {"num_envs": 2, "action_repeat": 90, "spd": {"schedule": "alternating"}}
    whole = tiny_agent("dmc/finger-turn_easy", **settings).learn(6000)
    part = tiny_agent("dmc/finger-turn_easy", **settings).learn(3000)
    part.save(tmp_path / "agent")
    assert_same_weights(
        whole, Agent.load(tmp_path / "agent", device="cpu").learn(6000 - part.frames)
    )


@every_variant_if_slow
def test_every_method_resumes_exactly(variant, tmp_path, monkeypatch):
    settings = {"frames": 44, "ppo": {"rollout_steps": 18}, "frame_size": 14, **variant}
    whole = tiny_agent("demo/chase", **settings).learn()
    # For PPO, the first stop falls among a rollout's updates and the second within a rollout.
    for call in (21, 28):
        on_call(monkeypatch, Trainer, "step", call, partial(signal.raise_signal, signal.SIGTERM))
    for _ in range(2):
        with pytest.raises(Interrupted):
            tiny_agent("demo/chase", out=tmp_path, **settings).learn()
    resumed = tiny_agent("demo/chase", out=tmp_path, **settings).learn()
    assert_same_weights(whole, resumed)
    for row in (*whole.history["train"], *resumed.history["train"]):
        del row["seconds"]
    assert resumed.history == whole.history


def test_a_run_saved_in_format_1_scores_the_same_and_goes_on(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "saved/format-1", tmp_path / "run")
    agent = Agent.load(run, device="cpu")
    assert agent.evaluate().returns == pytest.approx([agent.history["eval"][0]["return"]], rel=1e-3)
    command = (
        f"train --out {run} --frames 30 --warmup-steps 16 --eval-episodes 1 --frame-size 14 "
        "--encoder.channels 4 --encoder.strides 2 2 --encoder.latent-size 4 --sac.hidden-size 4 "
        "--spd.hidden-size 4 --device cpu"
    )
    assert main(command.split()) == 0
    assert [(row["frames"], row["updates"]) for row in rows(run, "train")] == [
        ("24", "7"),
        ("30", "13"),
    ]


def test_an_env_that_cannot_be_restored_has_its_cut_episode_recorded(tmp_path):
    tiny_agent(partial(Painter, [4]), out=tmp_path, frames=10).learn()
    row = tiny_agent(partial(Painter, [4]), out=tmp_path, frames=18).learn().history["train"][-1]
    assert (row["episodes"], row["cut_episodes"], row["return"]) == (4, 1, 1 + 2 + 3 + 4)


def test_a_finished_run_is_left_as_it_is(unbroken):
    before = contents(unbroken[1])
    assert tiny_agent("demo/chase", out=unbroken[1], **LOGGED).learn().frames == 160
    assert contents(unbroken[1]) == before


@pytest.mark.slow
def test_a_kill_while_saving_leaves_the_last_checkpoint(tmp_path):
    tiny_agent(Beacon, out=tmp_path, frames=25).learn()
    code = f"""
import os, pathlib, probes, unswayed.runs.checkpoint as checkpoint
def die_halfway(path, tensors, metadata):
    pathlib.Path(path).write_bytes(b"half")
    os.kill(os.getpid(), 9)
checkpoint.write_tensors = die_halfway
probes.tiny_agent(probes.Beacon, out={str(tmp_path)!r}, frames=30).learn()
"""
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=os.path.dirname(__file__)).returncode == -9
    )
    agent = tiny_agent(Beacon, out=tmp_path, frames=30)
    assert agent.frames == 25
    agent.learn()
    assert not list(tmp_path.glob(".unswayed-*"))


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    agent = tiny_agent(Beacon).learn(25)
    agent.save(tmp_path / "agent")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    agent.learn(5)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["agent"]) // 2, limits[1]))
    try:
        with pytest.raises(UnswayedError, match="cannot write"):
            agent.save(tmp_path / "agent")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("reward", "joint", "cause"),
    [
        (np.nan, 0, "reward of nan"),
        (0, np.nan, "'joints' holds NaN"),
        (1e30, 0, "critic/loss is inf"),
    ],
)
def test_a_nan_stops_the_run_with_its_cause_and_leaves_a_good_checkpoint(
    tmp_path, reward, joint, cause
):
    class Breaking(WithJoints):
        steps = 0

        def step(self, action):
            self.steps += 1
            outcome = super().step(action)
            if self.steps < 30:
                return outcome
            return outcome[0] | {"joints": np.float32([joint])}, reward, *outcome[2:]

    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(Breaking, out=tmp_path, frames=200, checkpoint_seconds=1e-9).learn()
    saved = Agent.load(tmp_path)
    assert 29 <= saved.frames < 60
    assert all(tensor.isfinite().all() for tensor in saved.networks.weights().values())


def test_two_writers_cannot_share_a_folder(tmp_path):
    first, second = (tiny_agent(Beacon, out=tmp_path) for _ in range(2))
    with (
        RunFolder(tmp_path).claimed(),
        pytest.raises(UnswayedError, match="is writing"),
    ):
        second.learn(5)
    first.learn(5)
    with pytest.raises(UnswayedError, match="has written"):
        second.learn(5)


def test_other_settings_are_refused_by_name(unbroken):
    before = contents(unbroken[1])
    with pytest.raises(
        UnswayedError, match=r"seed is 0 there and 1 here; sac\.hidden_size is 32 there"
    ):
        tiny_agent("demo/chase", out=unbroken[1], seed=1, sac={"hidden_size": 8}, **LOGGED)
    assert contents(unbroken[1]) == before


def test_the_logs_of_a_run_whose_checkpoint_was_deleted_are_kept(tmp_path):
    tiny_agent(Beacon, out=tmp_path, frames=5).learn()
    (tmp_path / "checkpoint.safetensors").unlink()
    with pytest.raises(UnswayedError, match="without its checkpoint"):
        tiny_agent(Beacon, out=tmp_path)


def test_save_replaces_nothing_but_a_checkpoint(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(UnswayedError, match=r"thesis\.tex"):
        tiny_agent(Beacon).save(tmp_path / "thesis.tex")
    assert contents(tmp_path) == {"thesis.tex": b"years of work"}


def test_runs_side_by_side_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.training.threads.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr("unswayed.training.threads.RECOUNT_SECONDS", 0)
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda self: range(6), raising=False)
    torch.set_num_threads(6)
    try:
        with thread_share(None) as adjust:
            assert torch.get_num_threads() == 6
            (next(tmp_path.glob("running/*")) / "1_0_killed").touch()
            with thread_share(1):
                assert torch.get_num_threads() == 1
                adjust()
                assert torch.get_num_threads() == 3
            adjust()
            assert torch.get_num_threads() == 6
    finally:
        torch.set_num_threads(1)
