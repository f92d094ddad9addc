"""Which runs count, and in which row and table."""

import json
import shutil
from itertools import count

import numpy as np
import pytest

from unswayed import UnswayedError
from unswayed.analysis import defaults
from unswayed.analysis.labels import preset_settings
from unswayed.analysis.published import published_beside
from unswayed.analysis.ranking import rank, scales_of
from unswayed.analysis.records import dotted
from unswayed.analysis.results import gaps_table, returns_table
from unswayed.analysis.study import Study
from unswayed.bench.report import write_run
from unswayed.settings.resolution import resolve

CHASE, CHEETAH = "demo/chase", "dmc/cheetah-run"


@pytest.fixture
def add(tmp_path):
    """Writes a run whose first evaluation is its best. Returns its folder."""
    numbers = count()

    def write(settings=None, finals=None, **plain):
        folder = tmp_path / f"run{next(numbers):02}"
        finals = finals or {"simple": 500, "photos": 300}
        returns = {name: np.array([[999, 999], [x - 7, x + 7]]) for name, x in finals.items()}
        write_run(folder, (settings or {}) | plain, returns)
        return folder

    return write


def rows(folder):
    return {row: [run.name for run in runs] for row, runs in Study.of([folder]).rows.items()}


def texts(table):
    return [[cell.text for cell in line] for line in table.lines]


def test_the_recorded_defaults_are_current():
    assert defaults.recorded() == defaults.current(), "run: python -m unswayed.analysis.defaults"


@pytest.mark.parametrize("preset", ["quick", "paper"])
@pytest.mark.parametrize("env", [CHASE, CHEETAH, "procgen/bigfish", "drive/highway", "Id-v0"])
def test_a_preset_is_what_training_resolves_it_to(preset, env):
    named = {"preset": preset, "env": env, "method": "pad", "learner": "ppo"}
    resolved = dotted(resolve(named).model_dump(mode="json"))
    assert preset_settings(*named.values()) | named == resolved


def test_tables_take_the_final_evaluation_and_runs_as_the_sample(add, tmp_path):
    for seed, (seen, unseen) in enumerate([(400, 100), (500, 300), (600, 500)]):
        add(finals={"simple": seen, "photos": unseen}, seed=seed)
    study = Study.of([tmp_path])
    seen, unseen = study.blocks
    assert texts(returns_table(seen))[1][-1] == "500.0 ± 100.0 (3)"
    assert texts(returns_table(unseen))[1][-1] == "300.0 ± 200.0 (3)"
    assert texts(gaps_table(study, unseen))[1][-1] == "200.0 ± 100.0 (3)"


def test_a_variant_has_one_label_on_tasks_whose_presets_differ(add, tmp_path):
    variants = [{}, {"spd.schedule": "alternating"}, {"encoder.centre": False, "n_step": 7}]
    variants += [{"method": "rad", "augmentation": ["crop", "flip"]}, {"method": "none"}]
    for env in CHASE, CHEETAH:
        for variant in variants:
            add(variant, env=env, discount=0.5)
    assert rows(tmp_path) == {
        "sac": ["run04", "run09"],
        "rad, augmentation=crop+flip": ["run03", "run08"],
        "spd": ["run00", "run05"],
        "spd, encoder.centre=false, n_step=7": ["run02", "run07"],
        "spd, schedule=alternating": ["run01", "run06"],
    }


def test_a_change_that_one_preset_has_anyway_still_covers_both_tasks(add, tmp_path):
    usual = {
        env: preset_settings("quick", env, "spd", "sac")["frame_size"] for env in (CHASE, CHEETAH)
    }
    assert usual[CHASE] != usual[CHEETAH]
    for env in usual:
        add(env=env)
        add(env=env, frame_size=usual[CHASE], shift=9)
    add(env=CHEETAH, frame_size=usual[CHASE])
    assert rows(tmp_path) == {
        "spd": ["run00", "run02"],
        f"spd, frame_size={usual[CHASE]}": ["run00", "run04"],
        f"spd, frame_size={usual[CHASE]}, shift=9": ["run01", "run03"],
    }


def test_presets_learners_options_and_paths_make_short_labels(add, tmp_path):
    add(frames=900)
    add(frames=900, preset="paper", batch_size=7)
    add(frames=900, learner="td3", overlay="/data/a/pictures")
    add({"options.rate": 2}, frames=900, method="/home/me/own.py:Mine", overlay="/data/b/pictures")
    for seed in 0, 1:
        add(frames=900, seed=seed, start_from=f"/runs/base-seed{seed}")
    assert list(rows(tmp_path)) == [
        "own.py:Mine, rate=2, overlay=b/pictures",
        "spd",
        "spd on td3, overlay=a/pictures",
        "spd, paper",
        "spd, start_from=base",
    ]


def test_what_cannot_change_learning_makes_no_row(add, tmp_path):
    add(seed=0)
    add({"td3.noise": 0.9, "curl.learning_rate": 0.5}, seed=1, threads=3, eval_every=7)
    old = add(seed=2) / "config.json"
    config = json.loads(old.read_text())
    del config["settings"]["spd"]["forward_model"], config["settings"]["rair"]
    old.write_text(json.dumps(config))
    assert rows(tmp_path) == {"spd": ["run00", "run01", "run02"]}


def test_a_seed_counts_once(add, tmp_path):
    first = add()
    add(finals={"simple": 1, "photos": 1}, device="cuda")
    (tmp_path / "shortcut").symlink_to(tmp_path)
    study = Study.of([first, tmp_path, first])
    assert study.blocks[0].finals("spd", CHASE).tolist() == [500]
    assert study.left_out == {"run01": "the same settings and seed as run00"}


def test_missing_and_unfinished_runs_are_listed(add, tmp_path):
    add()
    halfway, cut, broken = (add(seed=seed, frames=11_000) / "eval.csv" for seed in (1, 2, 3))
    lines = halfway.read_text().splitlines(keepends=True)
    halfway.write_text("".join(line for line in lines if not line.startswith("11000")))
    cut.write_text("".join(lines[:-1]))
    broken.write_text("".join(lines).replace("507", "nan"))
    (tmp_path / "sweep.json").write_text(json.dumps({"runs": ["run00", "run01", "later/run"]}))
    left_out = Study.of([tmp_path]).left_out
    assert left_out.pop("run03").startswith("unreadable")
    assert left_out == {
        "later/run": "missing",
        "run01": "unfinished: last evaluated at 5,500 of 11,000 frames",
        "run02": "unfinished: its last evaluation is cut short",
    }
    shutil.rmtree(tmp_path / "run00")
    with pytest.raises(UnswayedError, match=r"no run is finished.*run00: missing"):
        Study.of([tmp_path])


def test_files_saved_by_a_spreadsheet_or_on_windows_read_the_same(add, tmp_path):
    for file in add(finals={"simple": 500, "NA": 300}).iterdir():
        file.write_text(file.read_text() + "\n", "utf-8-sig", newline="\r\n")
    found = {block.tested: block.finals("spd", CHASE) for block in Study.of([tmp_path]).blocks}
    assert found == {"simple": [500], "NA": [300]}


@pytest.mark.parametrize(
    ("shared", "key", "values", "message"),
    [
        ({}, "frames", (100, 200), "frames is 100 in run00 and 200 in run01"),
        (
            {"env": "drive/highway"},
            "reward",
            ("speed", "lane"),
            "reward is speed in run00 and lane",
        ),
        ({"env": "procgen/maze"}, "train_levels", (200, 500), "train_levels is 200"),
        ({}, "test_background", (["/a/davis/x"], ["/a/kinetics/x"]), "x is davis/x in run00"),
    ],
)
def test_mixed_protocols_are_refused(add, tmp_path, shared, key, values, message):
    for method, value in zip(("spd", "rad"), values, strict=True):
        add(shared | {key: value}, method=method)
    with pytest.raises(UnswayedError, match=message):
        Study.of([tmp_path])


def test_grey_footage_is_another_condition_and_moved_footage_is_not(add, tmp_path):
    finals = {"simple": 500, "test": 300}
    add(finals=finals, test_background=["videos/test"])
    add(finals=finals, test_background=["/scratch/videos/test"], seed=1)
    add(finals=finals, test_background=["videos/test"], seed=2, grey_footage=True)
    counts = {b.tested: len(b.finals("spd", CHASE)) for b in Study.of([tmp_path]).blocks}
    assert counts == {"simple": 3, "test": 2, "test-grey": 1}


def test_published_figures_stand_beside_their_experiment_alone(add, tmp_path):
    tests = ["photos", "videos/test", "simple:colour", "videos/test+camera"]
    finals = dict.fromkeys(["simple", "photos", "test", "simple-colour", "test+camera"], 50)
    add(finals=finals, env=CHEETAH, test_background=tests, method="pad")
    blocks = {block.tested: block for block in Study.of([tmp_path]).blocks}
    assert {name for name, block in blocks.items() if published_beside(block)} == {"simple", "test"}
    table = returns_table(blocks["test"])
    head, measured, published = texts(table)
    assert (head[2], measured[2], published[2]) == ("pad (adapted)", "50.0 (1)", "298.3 ± 28.7")
    assert published[:2] == ["published", "2,000,000"]
    assert published[head.index("spd")] == "328.7 ± 6.2"
    assert {cell.kind for cell in table.lines[2]} == {"published"}


def test_ranking_normalises_each_task_and_skips_rows_that_lack_one(add, tmp_path):
    ours = {CHEETAH: (250, 500), "Id-v0": (-10, 30), "procgen/maze": (6.25, 7.5)}
    for env, finals in ours.items():
        for method, final in zip(("none", "spd"), finals, strict=True):
            add(finals={"train": final}, env=env, method=method)
    add(finals={"train": 1000}, env=CHEETAH, method="rad")
    study = Study.of([tmp_path])
    ranking = rank(study.blocks[0], scales_of(study), None)
    assert ranking.baseline == "sac"
    found = [(r.row, r.iqm.value, r.improvement and r.improvement.value) for r in ranking.ranks]
    assert found == [("spd", pytest.approx(2 / 3), 1), ("sac", pytest.approx(1 / 6), None)]


def test_curves_meet_at_the_budget_and_training_logs_are_read(add, tmp_path):
    for seed, (middle, end) in enumerate([(5500, 11_000), (5502, 11_003)]):
        folder = add(finals={"simple": 100 * seed}, seed=seed, frames=11_000)
        text = (folder / "eval.csv").read_text()
        (folder / "eval.csv").write_text(
            text.replace("5500", str(middle)).replace("11000", str(end))
        )
        (folder / "train.csv").write_text(f"frames,return\n10,{seed}\n20,\n30,5\n")
    (block,) = Study.of([tmp_path]).blocks
    np.testing.assert_equal(block.curves("spd", CHASE), ([5500, 11_000], [[999, 0], [999, 100]]))
    np.testing.assert_equal(block.training_curves("spd", CHASE), ([10, 30], [[0, 5], [1, 5]]))
