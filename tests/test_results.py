"""The runs in results/ are those of the sweep files, and give the figures in the docs."""

import csv
import re
import runpy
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
SCRIPT = runpy.run_path(str(ROOT / "scripts/update-tables"))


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


@pytest.mark.parametrize("page", SCRIPT["pages"](), ids=lambda page: page.name)
def test_the_docs_tables_are_those_that_report_makes(page):
    assert page.read_text("utf-8") == SCRIPT["updated"](page), "run scripts/update-tables"


def test_an_edited_table_is_made_again_and_one_without_a_command_is_refused(tmp_path):
    page, table = tmp_path / "page.md", "<!-- table -->\n| 999 |\n<!-- end of table -->\n"
    page.write_text(
        f"```sh\nunswayed report results/highway \\\n  --conditions dusk\n```\n\n{table}"
    )
    assert "999" not in (text := SCRIPT["updated"](page))
    assert "| spd-quick | 50.5 ± 27.8 |" in text
    page.write_text(table)
    with pytest.raises(ValueError, match="lacks its report command"):
        SCRIPT["updated"](page)


@pytest.mark.parametrize("task", TASKS)
def test_the_rankings_tables_have_every_variant_and_agree_with_the_logs(task):
    page = (ROOT / "docs/results.md").read_text("utf-8").replace("**", "")
    section = page.partition(f"### Ranking on {task}")[2].partition("\n#")[0]
    rows = dict(re.findall(r"^\| ([\w-]+)[ (a-z)]* \| (\d.*) \|$", section, re.MULTILINE))
    folder = ROOT / "results/ranking" / task
    assert set(rows) == {run.name.partition("_")[0] for run in folder.iterdir()}
    for name, cells in rows.items():
        conditions = ("simple", "photos", "train-colour", "test-grey", "test-colour")
        scores = [[final_return(run, c) for run in folder.glob(f"{name}_*")] for c in conditions]
        assert cells.split(" | ") == [f"{fmean(s):.0f} ± {stdev(s):.0f}" for s in scores]


def test_one_report_has_each_run_once_under_a_plain_label():
    study = Study.of([ROOT / "results"])
    logs = ROOT.glob("results/**/eval.csv")
    assert [run.folder.eval_log for run in study.runs] == sorted(logs, key=lambda f: str(f.parent))
    assert not [row for row in study.rows if "=" in row]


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
