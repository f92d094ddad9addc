"""Reports on students, on teachers, and on other runs that used more than pixels and reward."""

import csv
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from unswayed import UnswayedError
from unswayed.analysis.marks import NOTE
from unswayed.analysis.ranking import rank, scales_of
from unswayed.analysis.results import returns_table
from unswayed.analysis.study import Study
from unswayed.analysis.tables import as_latex, as_markdown
from unswayed.bench.report import write_run
from unswayed.cli import main

WALKER = "dmc/walker-walk"
STUDENT = {"teacher": "state", "method": "none", "frames": 900}
EVERYTHING = ("state", "masks", "teacher")
MARKED = "distilled [state, masks]"


def add(folder, settings=(), final=500, used=(), taught=None, tests=("photos",)):
    returns = {name: np.full((2, 2), float(final)) for name in ("simple", *tests)}
    run = write_run(folder, {"env": WALKER, "frames": 4000, **dict(settings)}, returns)
    run.write_status(replace(run.status(), used=used, teacher_return=taught))
    return run


def rows(*folders):
    return {row: [run.name for run in runs] for row, runs in Study.of(folders).rows.items()}


def add_students_and_plain_runs(folder):
    for seed in 0, 1:
        add(folder / f"plain{seed}", {"seed": seed, "method": "none"}, 300)
        settings = STUDENT | {"seed": seed}
        add(folder / f"student{seed}", settings, 900 + 20 * seed, EVERYTHING, 950 + 10 * seed)


def test_runs_that_used_different_things_never_share_a_row(tmp_path):
    add(tmp_path / "a", STUDENT, used=EVERYTHING)
    add(tmp_path / "b", STUDENT | {"seed": 1}, used=("teacher", "masks", "state"))
    add(tmp_path / "c", STUDENT, used=("state", "teacher"))
    add(tmp_path / "d", STUDENT | {"method": "svea"}, used=EVERYTHING)
    add(tmp_path / "e")
    add(tmp_path / "f", used=("masks",))
    assert list(rows(tmp_path).items()) == [
        ("spd", ["e"]),
        (MARKED, ["a", "b"]),
        ("distilled [state]", ["c"]),
        ("distilled with svea [state, masks]", ["d"]),
        ("spd [masks]", ["f"]),
    ]


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"privileged": ["pose"]}, "spd [state]"),
        ({"from_state": True}, "spd [state]"),
        (STUDENT, "distilled [state]"),
        (STUDENT | {"teacher": "/their/policy.onnx"}, "distilled [teacher]"),
    ],
)
def test_the_settings_mark_a_run_that_has_no_status(tmp_path, settings, label):
    run = write_run(tmp_path / "run", settings | {"env": "Id-v0"}, {"none": np.ones((1, 2))})
    run.status_file.unlink()
    assert rows(tmp_path) == {label: ["run"]}


def test_students_of_one_teachers_seeds_share_a_row(tmp_path):
    teachers = ["/runs/ppo-seed0", "/runs/ppo-seed1/policy.safetensors", "/runs/a/teacher"]
    for seed, teacher in enumerate(teachers):
        add(tmp_path / str(seed), STUDENT | {"teacher": teacher, "seed": seed})
    assert rows(tmp_path) == {
        "distilled, teacher=ppo [teacher]": ["0", "1"],
        "distilled, teacher=a/teacher [teacher]": ["2"],
    }


def test_what_training_varies_makes_a_row(tmp_path):
    add(tmp_path / "a")
    add(tmp_path / "b", {"vary": ["camera", "floor"]})
    assert rows(tmp_path) == {"spd": ["a"], "spd, vary=camera+floor": ["b"]}


def test_a_student_has_its_own_budget_and_its_teacher_beside_it(tmp_path):
    add_students_and_plain_runs(tmp_path)
    study = Study.of([tmp_path])
    table = returns_table(study.blocks[0])
    head, measured, published = ([cell.text for cell in line] for line in table.lines)
    assert list(zip(head, measured, published, strict=True))[1:6] == [
        ("frames", "4,000", "1,000,000"),
        ("frames, distilled", "900", "-"),
        ("sac", "300.0 ± 0.0 (2)", published[3]),
        (MARKED, "910.0 ± 14.1 (2)", "-"),
        ("its teacher", "955.0 ± 7.1 (2)", "-"),
    ]
    assert [cell.text for cell in table.lines[1] if cell.kind == "best"] == [measured[4]]
    assert rank(study.blocks[0], scales_of(study), None).baseline == "sac"
    add(tmp_path / "student2", STUDENT | {"frames": 950, "seed": 2})
    with pytest.raises(UnswayedError, match="frames is 900 in student0 and 950 in student2"):
        Study.of([tmp_path])


def test_every_table_and_figure_has_the_mark_and_says_what_it_means(tmp_path, capsys):
    add_students_and_plain_runs(tmp_path / "runs")
    out = tmp_path / "out"
    assert main(["report", str(tmp_path / "runs"), "--out", str(out)]) == 0
    assert f"more than pixels and reward: {MARKED}." in capsys.readouterr().out
    tables, figures = list(out.glob("tables/*")), list(out.glob("figures/*.svg"))
    assert (len(tables), len(figures)) == (12, 4)
    for file in tables:
        text, written = file.read_text("utf-8"), as_latex if file.suffix == ".tex" else as_markdown
        assert written(MARKED) in text
        assert text.count(written(NOTE)) == 1
    for file in figures:
        assert MARKED in ElementTree.parse(file).getroot().itertext()
    assert (out / "index.html").read_text("utf-8").count("Brackets mark") == 6 + 4
    for name in "curves", "ranking":
        assert MARKED in (out / f"{name}.csv").read_text("utf-8")
    for name, taught in ("scores", "950"), ("returns", "955"):
        with (out / f"{name}.csv").open() as file:
            lines = [(x["method"], x["used"], x["teacher_return"]) for x in csv.DictReader(file)]
        assert {("sac", "", ""), (MARKED, "state masks teacher", taught)} <= set(lines)


def test_teachers_that_stopped_early_count_once_they_are_finished(tmp_path):
    for seed, returns in enumerate([[100, 900], [100, 300, 500, 700], [100, 200]]):
        settings = {"preset": "teacher", "frames": 1000 * len(returns), "seed": seed}
        run = write_run(tmp_path / str(seed), settings, {"simple": np.array(returns)[:, None]})
        config = run.config()
        run.write_config(
            replace(config, settings=config.settings.model_copy(update={"frames": 9000}))
        )
        run.write_status(replace(run.status(), finished=seed < 2))
    study = Study.of([tmp_path])
    assert study.left_out == {"2": "unfinished: last evaluated at 2,000 of 9,000 frames"}
    frames, returns = study.blocks[0].curves("state-sac [state]", "demo/chase")
    assert frames.tolist() == [1000, 2000, 3000, 4000]
    assert returns.tolist() == [[100, 900, 900, 900], [100, 300, 500, 700]]
    assert "stops early" in returns_table(study.blocks[0]).note


def test_a_table_with_no_mark_has_no_footnote(tmp_path):
    add(tmp_path / "run")
    assert "Brackets" not in returns_table(Study.of([tmp_path]).blocks[0]).note


def test_a_students_teacher_is_no_other_run_unless_it_is_named(tmp_path):
    student = add(tmp_path / "student", STUDENT, used=EVERYTHING)
    add(student.teacher, {"from_state": True, "method": "none", "test_background": []}, tests=())
    for folder in tmp_path, student.path:
        assert rows(folder) == {MARKED: ["student"]}
        assert not Study.of([folder]).left_out
    assert rows(student.teacher) == {"sac [state]": ["teacher"]}
    assert rows(student.path, student.teacher) == {MARKED: ["student"], "sac [state]": ["teacher"]}
