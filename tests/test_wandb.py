"""The example callback, with the real Weights & Biases library and no network."""

from pathlib import Path
from statistics import fmean

import pytest
from probes import tiny_agent
from test_success import EveryThird

from unswayed.own_code import import_named

EXAMPLE = Path(__file__).parent.parent / "examples/wandb_callback.py"


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    # Its system monitor knows a cloud's metadata address, so that stays off as well.
    off = {f"x_disable_{part}": True for part in ("stats", "meta", "machine_info")}
    with wandb.init(settings=wandb.Settings(console="off", **off)) as run:
        yield run
    wandb.teardown()


def test_it_logs_what_the_runs_own_files_hold(run):
    callback = import_named(f"{EXAMPLE}:WandbCallback")(run)
    agent = tiny_agent(EveryThird, method="none", frames=30, eval_episodes=6)
    agent.learn(callback=callback).learn(10, callback=callback)
    assert run.settings.mode == "offline"
    assert (run.config["frames"], run.config["sac"]["hidden_size"]) == (40, 32)
    trained, episodes = agent.history["train"][-1], agent.history["eval"][-6:]
    expected = {
        "frames": 40,
        "train/return": trained["return"],
        "critic/loss": trained["critic/loss"],
        "eval/none": fmean(row["return"] for row in episodes),
        "eval_success/none": fmean(row["success"] for row in episodes),
    }
    assert {name: run.summary[name] for name in expected} == pytest.approx(expected)
