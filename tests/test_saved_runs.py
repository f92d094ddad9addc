"""Runs that released versions saved open whole. See saved/README.md."""

import csv
import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from unswayed import Agent
from unswayed.cli import main
from unswayed.settings.fields import flatten

SAVED = Path(__file__).parent / "saved"
RUNS = sorted(file.parent for file in SAVED.glob("*/*/command.txt"))


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def run(request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SAVED)
    monkeypatch.chdir(shutil.copytree(SAVED / "recordings", tmp_path / "recordings").parent)
    return shutil.copytree(request.param, tmp_path / "run")


def saved_settings(run):
    return json.loads((run / "config.json").read_text())["settings"]


def env_to_learn_on(run):
    """The env's name, if loading needs to be told it."""
    env = saved_settings(run)["env"]
    if env.startswith("procgen/") and not find_spec("envpool"):
        pytest.skip("needs the procgen extra")
    return env if ":" in env else None


def logged(run):
    """The cells of the CSV files that are not empty."""
    tables = {name: (run / f"{name}.csv").read_text().splitlines() for name in ("train", "eval")}
    return {
        name: [{key: cell for key, cell in row.items() if cell} for row in csv.DictReader(lines)]
        for name, lines in tables.items()
    }


def as_logged(history):
    return {
        name: [{key: str(value) for key, value in row.items()} for row in rows]
        for name, rows in history.items()
    }


def assert_acts_as_recorded(agent, run):
    inputs = dict(np.load(run / "recorded.npz"))
    actions, latents = inputs.pop("actions"), inputs.pop("latents")
    np.testing.assert_allclose(agent.predict(inputs)[0], actions, atol=1e-5)
    np.testing.assert_allclose(agent.encode(inputs), latents, atol=1e-4)


def assert_goes_on(before, after, frames):
    for table, rows in before.items():
        assert after[table][: len(rows)] == rows
        assert int(after[table][len(rows)]["frames"]) > int(rows[-1]["frames"])
        assert int(after[table][-1]["frames"]) >= frames
    assert int(after["train"][-1]["updates"]) > int(before["train"][-1]["updates"])


def test_it_loads_with_its_actions_history_and_settings_and_saves_them_again(run, tmp_path):
    Agent.load(run, device="cpu").save(tmp_path / "again")
    for path in (run, tmp_path / "again"):
        agent = Agent.load(path, device="cpu")
        assert_acts_as_recorded(agent, run)
        assert as_logged(agent.history) == logged(run)
        settings = flatten(agent.settings.model_dump(mode="json"))
        saved = flatten(saved_settings(run))
        assert saved.pop("trained_before", []) == []
        saved |= {n: str(tmp_path / "recordings") for n in ("data", "demos") if saved.get(n)}
        assert saved.items() <= settings.items()


def test_saving_it_in_todays_format_keeps_every_tensor(run, tmp_path):
    Agent.load(run, device="cpu").save(tmp_path / "again")
    before, after = load_file(run / "checkpoint.safetensors"), load_file(tmp_path / "again")
    before.pop("outline.json.zlib", None)  # It is all that is not a tensor, and may gain entries.
    torch.testing.assert_close({name: after[name] for name in before}, before, rtol=0, atol=0)


def test_it_goes_on_learning_from_python(run):
    with Agent.load(run, env_to_learn_on(run), "cpu") as agent:
        frames = agent.frames + 16
        assert_goes_on(logged(run), as_logged(agent.learn(16).history), frames)


def test_its_command_finds_it_finished_and_resumes_it_with_more_frames(run):
    env_to_learn_on(run)
    before, frames = logged(run), saved_settings(run)["frames"] + 16
    command = [*(run / "command.txt").read_text().split(), "--out", str(run)]
    assert main(command) == 0
    assert logged(run) == before
    command[command.index("--frames") + 1] = str(frames)
    assert main(command) == 0
    assert_goes_on(before, logged(run), frames)
    assert as_logged(Agent.load(run, device="cpu").history) == logged(run)
