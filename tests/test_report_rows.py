"""Names, budgets, and the flags that choose, order and rename."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reporting import CHASE, CHEETAH, RunWriter, rows, texts

from unswayed import UnswayedError
from unswayed.analysis.across_tasks import tasks_tables
from unswayed.analysis.measures import GAP, RETURN
from unswayed.analysis.ranking import rank, ranking_table, scales_of
from unswayed.analysis.report import conditions_tables
from unswayed.analysis.run_tables import run_tables
from unswayed.analysis.selection import Selection
from unswayed.analysis.study import Study
from unswayed.runs.folder import RunFolder, Status


@pytest.fixture
def add(tmp_path):
    return RunWriter(tmp_path)


def table_of(folder, measure=RETURN, **selection):
    (table,) = conditions_tables(Study.of([folder], Selection(**selection)), measure)
    return texts(table)


def test_a_name_is_the_whole_label_and_the_runs_table_says_what_it_stands_for(add, tmp_path):
    add({"options.rate": 2}, name="Ours", method="own.py:Mine", discount=0.5)
    add(name="Ours", env=CHEETAH, preset="best")
    add(name="plain", method="none", discount=0.5)
    assert rows(tmp_path) == {"plain": ["run02"], "Ours": ["run00", "run01"]}
    study = Study.of([tmp_path])
    tasks, described = map(texts, run_tables(study, scales_of(study)))
    assert tasks[1][:3] == [CHASE, "simple", "discount=0.5"]
    assert described[2:] == [
        ["Ours", CHASE, "own.py:Mine on sac", "quick", "options.rate=2"],
        ["Ours", CHEETAH, "spd on sac", "best", "-"],
    ]


@pytest.mark.parametrize(
    ("other", "labels"),
    [
        ({"method": "drq"}, ["a, drq", "a, spd"]),
        ({"learner": "td3"}, ["a", "a, td3"]),
        ({"preset": "best"}, ["a", "a, best"]),
        ({"spd.horizon": 3}, ["a", "a, horizon=3"]),
        ({"frames": 9000}, ["a, frames=9000", "a, frames=11000"]),
    ],
)
def test_runs_of_one_name_and_task_that_differ_are_told_apart(add, tmp_path, other, labels):
    add(name="a", frames=11_000)
    add({"frames": 11_000} | other, name="a", seed=1)
    assert list(rows(tmp_path)) == labels


def test_an_unnamed_run_joins_a_name_only_if_it_was_trained_alike(add, tmp_path):
    add(name="spd")
    add(seed=1)
    add(name="drq", method="rad")
    add(method="drq", seed=1)
    assert rows(tmp_path) == {
        "drq": ["run02"],
        "drq (unnamed)": ["run03"],
        "spd": ["run00", "run01"],
    }


RUNS = st.fixed_dictionaries(
    {
        "name": st.sampled_from([None, None, "spd", "spd, n_step=3", "spd (unnamed)", "a"]),
        "env": st.sampled_from([CHASE, CHEETAH]),
        "method": st.sampled_from(["spd", "spd", "none"]),
        "learner": st.sampled_from(["sac", "sac", "td3"]),
        "n_step": st.sampled_from([1, 3]),
        "frames": st.sampled_from([8000, 9000]),
    }
)


@given(st.lists(RUNS, min_size=2, max_size=6))
def test_each_run_is_in_one_row_and_no_cell_pools_runs_that_differ(runs):
    with TemporaryDirectory() as folder:
        add = RunWriter(Path(folder))
        settings = {add(run, seed=seed).name: run for seed, run in enumerate(runs)}
        study = Study.of([Path(folder)])
    assert [run.name for run in study.runs] == list(settings)
    for block, row, task in study.cells():
        own = [settings[score.run.name] for score in block.cells[row, task]]
        assert all(run | {"name": 0} == own[0] | {"name": 0} for run in own)
        assert all(row.startswith(run["name"] or "") for run in own)


def test_rows_tasks_and_conditions_are_chosen_ordered_and_renamed(add, tmp_path):
    for number, method in enumerate(["none", "drq", "pad"]):
        for env in CHASE, CHEETAH:
            add(finals={"simple": 500, "photos": 100 + number}, method=method, env=env)
    flags = {
        "rename": ("pad=PAD (lr=1)", "sac=SAC", "photos=Photos", f"{CHEETAH}=Cheetah"),
        "rows": ("PAD (lr=1)", "sac"),
        "conditions": ("photos", "simple"),
        "tasks": ("dmc/*",),
    }
    assert table_of(tmp_path, **flags, published=False) == [
        ["method", "Photos", "simple (seen)"],
        ["PAD (lr=1) (adapted)", "102 (7)", "500 (7)"],
        ["SAC", "100 (7)", "500 (7)"],
    ]
    study = Study.of([tmp_path], Selection(**flags, baseline="sac"))
    assert (study.baseline, scales_of(study)["Cheetah"][:2]) == ("SAC", (0, 1000))
    assert ["SPD (published)", "2,000,000", "-", "333.8 ± 2.5"] in table_of(tmp_path, **flags)


def test_a_gap_needs_no_column_for_the_scenery_of_training(add, tmp_path):
    add()
    assert table_of(tmp_path, GAP, conditions=("photos",))[1] == ["spd", "200"]


def test_labels_that_hold_an_equals_sign_are_renamed_and_may_swap(add, tmp_path):
    add()
    add(n_step=7)
    swapped = rows(tmp_path, rename=("spd=spd, n_step=7", "spd, n_step=7=spd"), rows=("spd",))
    assert swapped == {"spd": ["run01"]}


def test_rows_of_different_tasks_merge_under_one_name_and_keep_their_marks(add, tmp_path):
    add(name="a")
    add(name="b", env=CHEETAH)
    RunFolder(add(name="c")).write_status(Status(finished=True, used=("state",)))
    assert rows(tmp_path, rename=("a=x", "b=x", "c=x")) == {
        "x": ["run00", "run01"],
        "x [state]": ["run02"],
    }
    with pytest.raises(UnswayedError, match="no run fits"):
        rows(tmp_path, rows=("a",), tasks=(CHEETAH,))


def test_budgets_stand_side_by_side_or_are_read_at_one_frame(add, tmp_path):
    add(method="drq", frames=4000)
    add(method="rad", frames=2000)
    add(method="curl", frames=3000)
    assert [line[:3] for line in table_of(tmp_path)] == [
        ["method", "frames", "simple (seen)"],
        ["rad", "2,000", "500 (7)"],
        ["curl", "3,000", "500 (7)"],
        ["drq", "4,000", "500 (7)"],
    ]
    study = Study.of([tmp_path])
    assert "different budgets" in ranking_table(rank(study.blocks[0], scales_of(study), "")).note
    assert table_of(tmp_path, at=2000)[1:] == [
        ["drq", "999 (0)", "999 (0)"],
        ["rad", "500 (7)", "300 (7)"],
    ]
    left_out = Study.of([tmp_path], Selection(at=2000)).left_out
    assert left_out == {"run02": "not evaluated at 2,000 frames: the nearest is at 1,500"}


def test_a_chosen_frame_takes_a_late_evaluation_and_a_run_that_is_still_going(add, tmp_path):
    add(frames=4000)
    going = RunFolder(add(frames=4008, seed=1))
    going.write_status(Status(finished=False, updates=0))
    going.eval_log.write_text(going.eval_log.read_text().rsplit("4008", 1)[0])
    (block, _) = Study.of([tmp_path], Selection(at=2000)).blocks
    assert block.finals("spd", CHASE).tolist() == [999, 999]
    assert RETURN.band(block.cells["spd", CHASE]).frames.tolist() == [2000]


def test_tasks_share_a_table_only_if_it_would_be_mostly_full(add, tmp_path):
    for env in CHASE, CHEETAH:
        for method, seed in ("drq", 0), ("rad", 0), ("rad", 1):
            add(env=env, method=method, seed=seed, frames=100)
    add(
        finals=dict.fromkeys(["simple", "a", "b"], 1),
        env="dmc/fish-swim",
        test_background=["/a", "/b"],
    )
    study = Study.of([tmp_path], Selection(published=False))
    assert [table.title for table in conditions_tables(study, RETURN)] == [
        f"{CHASE} and {CHEETAH}, trained on simple",
        "dmc/fish-swim, trained on simple",
    ]
    seen, _ = tasks_tables(study, RETURN)
    assert texts(seen) == [
        ["task", "frames", "drq", "rad"],
        [CHASE, "100", "500 (n=1)", "500 ± 0 (n=2)"],
        [CHEETAH, "100", "500 (n=1)", "500 ± 0 (n=2)"],
    ]
