"""The runs in results/ are those of the sweep files, and give the figures in the docs."""

import csv
import re
from pathlib import Path
from statistics import fmean, stdev

import pytest

from unswayed.analysis.study import Study
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import settings_for
from unswayed.runs.folder import RunFolder
from unswayed.sweeps.grid import read_sweep

ROOT = Path(__file__).parent.parent
TASKS = ("chase", "walker-stand")


def final_return(run, condition):
    with (run / "eval.csv").open() as file:
        return fmean(
            float(r["return"]) for r in csv.DictReader(file) if r["condition"] == condition
        )


@pytest.mark.parametrize("task", TASKS)
def test_the_ranking_holds_each_run_of_its_sweep_file(task, monkeypatch):
    monkeypatch.chdir(ROOT)  # The footage's paths are relative.
    saved = {
        file.parent.name: Conditions(RunFolder(file.parent).config().settings).settings
        for file in ROOT.glob(f"results/ranking/{task}/*/config.json")
    }
    assert saved == read_sweep(ROOT / f"sweeps/ranking-{task}.toml").runs


@pytest.mark.parametrize("task", TASKS)
def test_the_docs_give_the_rankings_scores(task):
    page = (ROOT / "docs/results.md").read_text("utf-8")
    section = page.partition(f"### Ranking on {task}")[2].partition("\n#")[0]
    rows = dict(re.findall(r"^\| `([\w-]+)` \| (.*) \|$", section, re.MULTILINE))
    folder = ROOT / "results/ranking" / task
    assert set(rows) == {run.name.partition("_")[0] for run in folder.iterdir()}
    for name, cells in rows.items():
        conditions = ("simple", "photos", "train-colour", "test-grey", "test-colour")
        scores = [[final_return(run, c) for run in folder.glob(f"{name}_*")] for c in conditions]
        assert cells.split(" | ") == [f"{fmean(s):.0f} ± {stdev(s):.0f}" for s in scores]


def test_a_report_takes_all_of_them():
    study = Study.of([ROOT / "results"])
    assert not study.left_out
    assert len(study.runs) == len([*ROOT.glob("results/**/eval.csv")])
    assert [block.tested for block in study.blocks if block.trained == "simple"] == [
        *("simple", "photos", "test-colour", "test-grey", "train-colour")
    ]


def test_best_has_the_size_of_paper_but_on_the_demo():
    sizes = {"frame_size", "frame_stack", "batch_size", "action_repeat", "num_envs"}
    for env, base in {
        "demo/chase": "quick",
        "dmc/cheetah-run": "paper",
        "procgen/maze": "paper",
    }.items():
        best, other = (settings_for({"env": env, "preset": preset}) for preset in ("best", base))
        assert best.model_dump(include=sizes) == other.model_dump(include=sizes)
        assert not best.grey_footage
    assert settings_for({"env": "dmc/cartpole-swingup", "preset": "best"}).frames == 500_000
