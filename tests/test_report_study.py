"""Which runs count, and in which row and table."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reporting import CHASE, CHEETAH, RunWriter, rows, texts

from unswayed import UnswayedError
from unswayed.analysis.across_tasks import tasks_table
from unswayed.analysis.measures import GAP, RETURN
from unswayed.analysis.published import published_beside
from unswayed.analysis.ranking import rank, scales_of
from unswayed.analysis.report import conditions_tables
from unswayed.analysis.study import Study, training_curves
from unswayed.envs.families import settings_for
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.tables import last_frames

SAVED = Path(__file__).parent / "saved/0.3.0"


@pytest.fixture
def add(tmp_path):
    return RunWriter(tmp_path)


def scores(folder):
    """By training and test condition, the final returns of every run."""
    study = Study.of([folder])
    found = {(block.trained, block.tested): [] for block in study.blocks}
    for block, row, task in study.cells():
        found[block.trained, block.tested] += block.finals(row, task).tolist()
    return found


def rewrite(file, change):
    file.write_text(change(file.read_text("utf-8")), "utf-8")


def test_tables_take_the_final_evaluation_and_runs_as_the_sample(add, tmp_path):
    for seed, (seen, unseen) in enumerate([(400, 100), (500, 300), (600, 500)]):
        add(finals={"simple": seen, "photos": unseen}, seed=seed)
    study = Study.of([tmp_path])
    (returns,), (gaps,) = conditions_tables(study, RETURN), conditions_tables(study, GAP)
    assert texts(returns) == [
        ["method", "simple (seen)", "photos"],
        ["spd", "500 ± 100", "300 ± 200"],
    ]
    assert texts(gaps) == [["method", "photos"], ["spd", "200 ± 100"]]
    assert "after 11,000 frames" in returns.note
    assert "3 runs of 2 episodes" in returns.note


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


def test_an_axis_that_has_each_presets_own_value_gives_rows_with_both_tasks(add, tmp_path):
    small, large = (settings_for({"env": env}).frame_size for env in (CHASE, CHEETAH))
    assert small < large
    for env in CHASE, CHEETAH:
        add(env=env, frame_size=small, render_size=small * large)
        add(env=env, frame_size=large, render_size=small * large)
    assert rows(tmp_path) == {
        f"spd, frame_size={small}": ["run00", "run02"],
        f"spd, frame_size={large}": ["run01", "run03"],
    }


def test_a_run_that_two_rows_could_have_stays_in_the_plain_one(add, tmp_path):
    small = settings_for({"env": CHASE}).frame_size
    add()
    add(env=CHEETAH)
    add(env=CHEETAH, frame_size=small)
    assert rows(tmp_path) == {"spd": ["run00", "run01"], f"spd, frame_size={small}": ["run02"]}


def test_presets_learners_options_and_paths_make_short_labels(add, tmp_path):
    add(frames=900)
    add(frames=900, preset="paper", batch_size=7)
    add(frames=900, learner="td3", overlay="/data/a/pictures")
    add({"options.pace": 2}, frames=900, method="/home/me/own.py:Mine", overlay="/data/b/pictures")
    for seed in 0, 1:
        add(frames=900, seed=seed, start_from=f"/runs/base-seed{seed}")
    assert list(rows(tmp_path)) == [
        "own.py:Mine, pace=2, overlay=b/pictures",
        "spd",
        "spd on td3, overlay=a/pictures",
        "spd, paper",
        "spd, start_from=base",
    ]


def test_what_cannot_change_learning_makes_no_row(add, tmp_path):
    add(seed=0)
    add({"td3.noise": 0.9, "curl.learning_rate": 0.5}, seed=1, threads=3, eval_every=7)
    add({"encoder.kind": "impala"}, seed=0)
    add({"encoder.kind": "impala", "encoder.strides": [1]}, seed=1)
    old = add(seed=2) / "config.json"
    config = json.loads(old.read_text())
    del config["settings"]["spd"]["forward_model"], config["settings"]["rair"]
    old.write_text(json.dumps(config))
    assert rows(tmp_path) == {
        "spd": ["run00", "run01", "run04"],
        "spd, encoder.kind=impala": ["run02", "run03"],
    }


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
        "run02": "incomplete: its last evaluation has 1 of 2 episodes on photos",
    }
    shutil.rmtree(tmp_path / "run00")
    with pytest.raises(UnswayedError, match=r"no run is finished.*run00: missing"):
        Study.of([tmp_path])


@pytest.mark.parametrize("has_status", [True, False])
def test_an_eval_file_that_is_cut_anywhere_is_left_out(add, tmp_path, has_status):
    add()
    cut = RunFolder(add(finals={"simple": 500.25, "photos": 300.25}, seed=1))
    if not has_status:
        cut.status_file.unlink()
    text = cut.eval_log.read_text()
    for length in range(len(text) - 1):
        cut.eval_log.write_text(text[:length])
        assert list(Study.of([tmp_path]).left_out) == ["run01"], text[:length]
    cut.eval_log.write_text(text[:-1] if has_status else text)
    assert scores(tmp_path)["simple", "photos"] == [300, 300.25]


def test_a_run_with_no_update_or_that_is_still_going_is_left_out(add, tmp_path):
    add()
    RunFolder(add(seed=1)).write_status(Status(finished=True, updates=0))
    old = RunFolder(add(seed=2))
    old.status_file.unlink()
    rewrite(old.eval_log, lambda text: text.replace("adapted", "updates").replace(",,", ",0,"))
    RunFolder(add(seed=3)).write_status(Status(finished=False))
    reasons = [why.partition(":")[0] for why in Study.of([tmp_path]).left_out.values()]
    assert reasons == ["untrained", "untrained", "unfinished"]


GARBLED = {
    "cut": lambda text: text[:200],
    "a list": lambda text: "[]",
    "a word for a number": lambda text: text.replace('"frames": ', '"frames": "many", "x": '),
    "no such preset": lambda text: text.replace('"quick"', '"quack"'),
    "another test": lambda text: text.replace('"background": "simple"', '"background": "none"'),
    "another family": lambda text: text.replace(CHASE, "drive/highway"),
}


@pytest.mark.parametrize("change", GARBLED.values(), ids=GARBLED)
def test_a_run_with_only_a_garbled_config_is_left_out(add, tmp_path, change):
    add()
    rewrite(add(seed=1) / "config.json", change)
    assert Study.of([tmp_path]).left_out["run01"].startswith("unreadable")


def test_the_checkpoint_is_the_authority(tmp_path):
    run = shutil.copytree(SAVED / "td3", tmp_path / "run")
    config, expected = (run / "config.json").read_text(), scores(tmp_path)
    assert expected["simple", "photos"] == [51.143367277751565]
    for change in *GARBLED.values(), lambda text: text.replace('"drq"', '"spd"'):
        (run / "config.json").write_text(change(config))
        assert (rows(tmp_path), scores(tmp_path)) == ({"drq": ["run"]}, expected)
    (run / "config.json").unlink()
    assert scores(tmp_path) == expected


@pytest.mark.parametrize("returns", ["many", [1], {"simple": "high"}, {"simple": None}])
def test_a_garbled_status_is_passed_over(add, tmp_path, returns):
    RunFolder(add()).write_status(Status(True, 5, returns, exposure=returns))
    assert scores(tmp_path)["simple", "simple"] == [500]


RESAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    "semicolons": lambda text: text.replace(",", ";") + ";;;;\n",
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "capitals": str.upper,
    "spaces": lambda text: text.replace(",", ", "),
    "a title": lambda text: f"Returns by frames\n\n{text}",
    "sorted": lambda text: "\n".join(sorted(text.splitlines(), reverse=True)) + "\n",
}


@pytest.mark.parametrize("change", RESAVED.values(), ids=RESAVED)
def test_logs_that_were_saved_again_read_the_same(add, tmp_path, change):
    run = RunFolder(add(finals={"simple": 500.5, "NA": 300.25}, test_background=["/NA"]))
    run.train_log.write_text("frames,return\n10,1.5\n20,\n30,5.25\n")
    for file in run.eval_log, run.train_log:
        rewrite(file, change)
    assert scores(tmp_path) == {("simple", "simple"): [500.5], ("simple", "NA"): [300.25]}
    curves = training_curves(Study.of([tmp_path]).blocks[0].cells["spd", CHASE])
    np.testing.assert_equal(curves, ([10, 30], [[1.5, 5.25]]))
    assert last_frames(run.train_log) == 30


@pytest.mark.parametrize(("old", "new"), [("11000", "11.000"), ("507", '"1,507"')])
def test_a_number_that_reads_in_two_ways_is_named(add, tmp_path, old, new):
    rewrite(add() / "eval.csv", lambda text: text.replace(old, new))
    with pytest.raises(UnswayedError, match="can be read in two ways"):
        Study.of([tmp_path])


@pytest.mark.parametrize(
    ("shared", "key", "values", "message"),
    [
        ({}, "eval_steps", (100, 200), "eval_steps is 100 in run00 and 200 in run01"),
        (
            {"env": "drive/highway"},
            "reward",
            ("speed", "lane"),
            "reward is speed in run00 and lane",
        ),
        ({"env": "procgen/maze"}, "train_levels", (200, 500), "train_levels is 200"),
        ({"env": "drive/highway"}, "action_repeat", (2, 4), "action_repeat is 2 in run00"),
    ],
)
def test_mixed_protocols_are_refused(add, tmp_path, shared, key, values, message):
    names = {"drive/highway": ("changing", "dusk", "storm"), "procgen/maze": ("train", "test")}
    finals = dict.fromkeys(names.get(shared.get("env"), ()), 1)
    for method, value in zip(("spd", "rad"), values, strict=True):
        add(shared | {key: value}, finals, method=method)
    with pytest.raises(UnswayedError, match=message):
        Study.of([tmp_path])


KINETICS, DAVIS = "/data/kinetics/videos/test", "/data/davis/videos/test"


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ([(KINETICS, "k"), (DAVIS, "d")], {"kinetics/videos/test": [0], "davis/videos/test": [1]}),
        ([(KINETICS, ""), (DAVIS, "")], {"kinetics/videos/test": [0], "davis/videos/test": [1]}),
        ([(KINETICS, "k"), ("/scratch/held-out", "k"), (KINETICS, "")], {"test": [0, 1, 2]}),
        ([(KINETICS, "before"), (KINETICS, "after")], {"test@before": [0], "test@after": [1]}),
        (
            [("photos", ""), ("photos:colour", ""), ("photos:grey", "")],
            {"photos": [0, 1], "photos-grey": [2]},
        ),
        ([("photos", ""), ("/data/photos", "p")], {"photos": [0], "data/photos": [1]}),
    ],
)
def test_footage_is_known_by_its_digest_or_else_its_path(add, tmp_path, tests, expected):
    for seed, (test, digest) in enumerate(tests):
        finals = {"simple": 500, Path(test).name.replace(":", "-"): seed}
        add(
            finals=finals, footage={test: digest} if digest else {}, test_background=test, seed=seed
        )
    assert {b: finals for (_, b), finals in scores(tmp_path).items() if b != "simple"} == expected


def test_grey_footage_is_one_condition_however_it_was_asked_for(add, tmp_path):
    add(finals={"simple": 1, "photos": 2}, grey_footage=True)
    finals = {"simple-grey": 3, "photos-grey": 4}
    add(finals=finals, background="simple:grey", test_background="photos:grey", seed=1)
    assert scores(tmp_path) == {("simple", "simple"): [1, 3], ("simple", "photos-grey"): [2, 4]}


def test_training_footage_and_overlays_are_known_in_the_same_way(add, tmp_path):
    for seed, (path, digest) in enumerate([(KINETICS, "k"), ("/moved/clips", "k"), (DAVIS, "d")]):
        finals = {Path(path).name: seed, "photos": seed}
        add(finals=finals, footage={path: digest}, background=path, seed=seed)
        add(footage={path: digest}, overlay=path, seed=seed)
    found = scores(tmp_path)
    assert found["kinetics/videos/test", "photos"] == [0, 1]
    assert found["davis/videos/test", "photos"] == [2]
    assert rows(tmp_path)["spd, overlay=kinetics/videos/test"] == ["run01", "run03"]


def test_conditions_of_other_kinds_that_share_a_name_are_told_apart(add, tmp_path):
    add(finals={"train": 1, "test": 2}, env="procgen/maze")
    add(finals={"simple": 3, "test": 4}, test_background=KINETICS)
    for seed, env in enumerate(["near:make", "far:make"]):
        add(finals={"none": 5, "make": seed}, env="Id-v0", test_env=env, seed=seed)
    tested = {tested: finals for (_, tested), finals in scores(tmp_path).items()}
    assert (tested["test"], tested["test (videos)"]) == ([2], [4])
    assert (tested["make (near:make)"], tested["make (far:make)"]) == ([0], [1])


def test_different_python_envs_are_different_tasks(add, tmp_path):
    envs = ["own", "own/probes.Beacon()", "own/probes.Beacon(dark=True)"]
    for number, env in enumerate(envs):
        add(finals={"none": number}, env=env, frames=100 + number)
    (block,) = Study.of([tmp_path]).blocks
    assert {task: block.finals("spd", task).item() for task in block.tasks} == {
        env: number for number, env in enumerate(envs)
    }


def test_a_test_that_an_earlier_run_trained_on_is_marked(add, tmp_path):
    add()
    run = RunFolder(add(start_from="/runs/base"))
    run.write_status(replace(run.status(), exposure={"simple": "seen", "photos": "seen before"}))
    study = Study.of([tmp_path])
    (returns,), (gaps,) = conditions_tables(study, RETURN), conditions_tables(study, GAP)
    assert [line[1:] for line in texts(returns)[1:]] == [
        ["500 (7)", "300 (7)"],
        ["500 (7)", "300 (7), seen before"],
    ]
    assert "had seen photos before: spd, start_from=base." in returns.note
    assert texts(gaps)[2][-1] == "200, seen before"


def test_a_condition_that_chose_the_policy_is_no_test(add, tmp_path):
    add(name="last", validate_on="photos")
    add(name="chosen", validate_on="photos", stop_early=True)
    (table,) = conditions_tables(Study.of([tmp_path]), RETURN)
    assert "chose their policy on photos, so it is no test: chosen." in table.note


def test_published_figures_stand_beside_their_experiment_alone(add, tmp_path):
    tests = ["photos", "videos/test", "simple:colour", "videos/test+camera"]
    finals = dict.fromkeys(["simple", "photos", "test", "simple-colour", "test+camera"], 50)
    add(finals=finals, env=CHEETAH, test_background=tests, method="pad")
    blocks = {block.tested: block for block in Study.of([tmp_path]).blocks}
    assert {name for name, block in blocks.items() if published_beside(block)} == {"simple", "test"}
    table = tasks_table(blocks["test"], RETURN, with_published=True)
    head, measured, published = texts(table)
    assert (head[2], measured[2], published[2]) == ("pad (adapted)", "50.0", "298.3 ± 28.7")
    assert published[:2] == ["published", "2,000,000"]
    assert published[head.index("SPD")] == "328.7 ± 6.2"
    assert {cell.kind for cell in table.lines[2]} == {"published"}


def test_ranking_normalises_each_task_and_skips_rows_that_lack_one(add, tmp_path):
    ours = {CHEETAH: (250, 500), "Id-v0": (-10, 30), CHASE: (250, 500)}
    plain = {"background": "none", "test_background": []}
    for env, finals in ours.items():
        for method, final in zip(("none", "spd"), finals, strict=True):
            add(plain, {"none": final}, env=env, method=method)
    add(plain, {"none": 1000}, env=CHEETAH, method="rad")
    add(finals={"train": 6, "test": 7}, env="procgen/maze")
    study = Study.of([tmp_path])
    assert scales_of(study)["procgen/maze"][:2] == (5, 10)
    ranking = rank(study.blocks[0], scales_of(study), study.baseline)
    assert ranking.baseline == "sac"
    found = [(r.row, r.iqm.value, r.improvement and r.improvement.value) for r in ranking.ranks]
    assert found == [("spd", pytest.approx(2 / 3), 1), ("sac", pytest.approx(1 / 6), None)]


def test_curves_meet_at_the_budget_and_training_logs_are_read(add, tmp_path):
    for seed, (middle, end) in enumerate([(5500, 11_000), (5502, 11_003)]):
        folder = add(finals={"simple": 100 * seed}, seed=seed, test_background=[])
        text = (folder / "eval.csv").read_text()
        (folder / "eval.csv").write_text(
            text.replace("5500", str(middle)).replace("11000", str(end))
        )
        (folder / "train.csv").write_text(f"frames,return\n10,{seed}\n20,\n30,5\n")
    (block,) = Study.of([tmp_path]).blocks
    cell = block.cells["spd", CHASE]
    np.testing.assert_equal(RETURN.band(cell)[:2], ([5500, 11_000], [999, 50]))
    np.testing.assert_equal(training_curves(cell), ([10, 30], [[0, 5], [1, 5]]))
