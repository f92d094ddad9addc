"""Reports on students, on teachers, and on other runs that used more than pixels and reward."""

import csv
from dataclasses import replace
from operator import attrgetter
from xml.etree import ElementTree

import numpy as np
import pytest
from reporting import rows, texts

from unswayed.analysis.across_tasks import tasks_table
from unswayed.analysis.marks import NOTE
from unswayed.analysis.measures import RETURN
from unswayed.analysis.report import conditions_tables
from unswayed.analysis.selection import Selection
from unswayed.analysis.study import Study, aligned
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
    assert study.baseline == "sac"
    assert texts(conditions_tables(study, RETURN)[0])[:4] == [
        ["method", "frames", "simple (seen)", "photos", "teacher"],
        ["sac", "4,000", "300 ± 0", "300 ± 0", "-"],
        [MARKED, "900", "910 ± 14", "910 ± 14", "955 ± 7"],
        ["SAC (published)", "1,000,000", "37.1 ± 4.5", "-", "-"],
    ]
    table = tasks_table(study.blocks[0], RETURN, with_published=True)
    assert list(zip(*texts(table), strict=True))[1:6] == [
        ("frames", "4,000", "1,000,000"),
        (f"frames of {MARKED}", "900", "-"),
        ("sac", "300 ± 0", "37.1 ± 4.5"),
        (MARKED, "910 ± 14", "-"),
        ("its teacher", "955 ± 7", "-"),
    ]
    assert [cell.text for cell in table.lines[1] if cell.kind == "best"] == ["910 ± 14"]


def test_one_row_of_students_has_a_line_for_each_task_and_their_mean(tmp_path):
    for number, task in enumerate(["finger-spin", "hopper-hop", "walker-walk"], 1):
        settings = STUDENT | {"env": f"dmc/{task}", "test_background": ["/videos/test"]}
        add(tmp_path / task, settings, 100 * number, EVERYTHING, 200 * number, tests=["test"])
    (table,) = conditions_tables(Study.of([tmp_path]), RETURN)
    head, _, hopper, _, mean = texts(table)
    assert list(zip(head, hopper, mean, strict=True)) == [
        ("task", "dmc/hopper-hop", "mean"),
        ("simple (seen)", "200 (0)", "200"),
        ("test", "200 (0)", "200"),
        ("teacher", "400", "400"),
        ("SPD on simple (published)", "152.5 ± 6.0", "677"),
        ("SPD on video (published)", "134.6 ± 6.2", "627"),
    ]
    assert f"Mean return of {MARKED} after 900 frames." in table.note


def test_every_table_and_figure_has_the_mark_even_of_a_renamed_row(tmp_path, capsys):
    add_students_and_plain_runs(tmp_path / "runs")
    out, ours = tmp_path / "out", "ours [state, masks]"
    flags = ["--out", str(out), "--rename", f"{MARKED}=ours"]
    assert main(["report", str(tmp_path / "runs"), *flags]) == 0
    assert f"more than pixels and reward: {ours}." in capsys.readouterr().out
    tables = [file for file in out.glob("tables/*") if file.stem != "tasks"]
    figures = list(out.glob("figures/*.svg"))
    assert (len(tables), len(figures)) == (2 * 5, 5)
    for file in tables:
        text, written = file.read_text("utf-8"), as_latex if file.suffix == ".tex" else as_markdown
        assert written(ours) in text
        assert text.count(written(NOTE)) == 1
    for file in figures:
        assert ours in " ".join("".join(ElementTree.parse(file).getroot().itertext()).split())
    assert (out / "index.html").read_text("utf-8").count("Brackets mark") == 5 + 5
    for name in "curves", "ranking":
        assert ours in (out / f"{name}.csv").read_text("utf-8")
    for name, taught in ("scores", "950"), ("returns", "955"):
        with (out / f"{name}.csv").open() as file:
            lines = [(x["method"], x["used"], x["teacher_return"]) for x in csv.DictReader(file)]
        assert {("sac", "", ""), (ours, "state masks teacher", taught)} <= set(lines)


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
    frames, returns = aligned(
        study.blocks[0].cells["state-sac [state]", "demo/chase"], attrgetter("returns")
    )
    assert frames.tolist() == [1000, 2000, 3000, 4000]
    assert returns.tolist() == [[100, 900, 900, 900], [100, 300, 500, 700]]
    assert "stops early" in conditions_tables(study, RETURN)[0].note
    later = Study.of([tmp_path], Selection(at=3000))
    assert later.blocks[0].finals("state-sac [state]", "demo/chase").tolist() == [900, 500]


def test_a_table_with_no_mark_has_no_footnote(tmp_path):
    add(tmp_path / "run")
    assert "Brackets" not in conditions_tables(Study.of([tmp_path]), RETURN)[0].note


def test_a_students_teacher_is_no_other_run_unless_it_is_named(tmp_path):
    student = add(tmp_path / "student", STUDENT, used=EVERYTHING)
    add(student.teacher, {"from_state": True, "method": "none", "test_background": []}, tests=())
    for folder in tmp_path, student.path:
        assert rows(folder) == {MARKED: ["student"]}
        assert not Study.of([folder]).left_out
    assert rows(student.teacher) == {"sac [state]": ["teacher"]}
    assert rows(student.path, student.teacher) == {MARKED: ["student"], "sac [state]": ["teacher"]}
