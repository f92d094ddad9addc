"""Success rates in reports."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from reporting import CHASE, CHEETAH, add_successes, texts
from scipy.stats import binomtest

from unswayed.analysis.measures import RETURN, SUCCESS, SUCCESS_GAP
from unswayed.analysis.report import conditions_tables
from unswayed.analysis.study import Study
from unswayed.bench.report import write_run
from unswayed.cli import main
from unswayed.intervals import SuccessRate


def add(folder, successes, episodes=10, failure=0, **settings):
    """Writes a run that fails at first, and then succeeds so many times in each condition."""
    returns = {
        name: np.array([np.zeros(episodes), np.arange(episodes) < count])
        for name, count in zip(("simple", "photos"), successes, strict=True)
    }
    run = write_run(folder, settings, returns)
    if failure is not None:
        add_successes(folder, lambda value: 1 if value else failure)
    return run


def wilson(successes, episodes):
    return tuple(binomtest(successes, episodes).proportion_ci(method="wilson"))


def test_a_rate_pools_the_episodes_of_all_runs_and_silence_is_failure(tmp_path):
    add(tmp_path / "a", (9, 4), seed=0)
    add(tmp_path / "b", (6, 2), seed=1, failure="")
    add(tmp_path / "c", (0, 0), seed=2, failure=None)
    add(tmp_path / "d", (5, 5), env=CHEETAH, failure=None)
    study = Study.of([tmp_path])
    (table,) = conditions_tables(study, SUCCESS)
    assert table.title == f"{CHASE}, trained on simple"
    assert texts(table)[1] == ["spd", "50% [33, 67]", "20% [10, 37]"]
    _, value, low, high = SUCCESS.band(study.blocks[1].cells["spd", CHASE])
    assert value.tolist() == [0, 20]
    assert np.transpose([low, high]) / 100 == pytest.approx(
        np.array([wilson(0, 30), wilson(6, 30)])
    )


@pytest.mark.parametrize(
    ("seen", "unseen", "episodes", "ends"), [(9, 3, 10, (17.05, 80.90)), (10, 0, 10, (60.75, 100))]
)
def test_the_interval_of_a_gap_is_newcombes(tmp_path, seen, unseen, episodes, ends):
    add(tmp_path / "a", (seen, unseen), episodes)
    gap, *found = SUCCESS_GAP.estimate(Study.of([tmp_path]).blocks[1].cells["spd", CHASE])
    assert gap == pytest.approx(100 * (seen - unseen) / episodes)
    assert found == pytest.approx(ends, abs=0.01)


def test_a_teachers_rate_stands_beside_its_students(tmp_path):
    for seed in 0, 1:
        run = add(tmp_path / str(seed), (5, 5), seed=seed, env=CHEETAH, teacher="state")
        taught = SuccessRate.of([True] * (8 + 2 * seed) + [False] * (2 - 2 * seed))
        run.write_status(replace(run.status(), teacher_success=taught))
    head, line = texts(conditions_tables(Study.of([tmp_path]), SUCCESS)[0])
    assert (head[-1], line[-1]) == ("teacher", "90% [70, 97]")


def test_a_success_that_is_no_number_is_named(tmp_path):
    add(tmp_path / "a", (1, 1))
    add(tmp_path / "b", (1, 1), failure="no", seed=1)
    study = Study.of([tmp_path])
    assert "'no' under success" in study.left_out["b"]
    assert len(conditions_tables(study, RETURN)) == 1


def test_rates_are_wherever_returns_are(tmp_path):
    add(tmp_path / "runs/a", (10, 7), method="drq")
    add(tmp_path / "runs/b", (9, 2), method="rad")
    out = tmp_path / "out"
    assert (
        main(["report", str(tmp_path / "runs"), "--out", str(out), "--conditions", "photos"]) == 0
    )
    names = {str(file.relative_to(out)) for file in out.glob("*/*")}
    assert names >= {
        "tables/success-demo-chase-on-simple.tex",
        "tables/success-gaps-demo-chase-on-simple.md",
        "figures/success-demo-chase-on-simple.pdf",
        "figures/success-curves-simple-to-photos.svg",
    }
    assert r"70% \[40, 89\]" in (out / "tables/ranking-simple-to-photos.md").read_text("utf-8")
    for name in "scores", "returns", "curves", "ranking":
        with (out / f"{name}.csv").open() as file:
            last = [line for line in csv.DictReader(file) if line["method"] == "drq"][-1]
        found = [float(last[f"success{end}"]) for end in ("", "_low", "_high")]
        assert found == pytest.approx([0.7, *wilson(7, 10)])
