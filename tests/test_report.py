"""The command, and the files that it writes."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from probes import noise_frames, write_video

from unswayed import UnswayedError
from unswayed.analysis.output import LIST_NAME, write_files
from unswayed.analysis.tables import LATEX_PREAMBLE, Table, as_csv, cells
from unswayed.bench.report import write_run, write_runs
from unswayed.cli import main

METHOD = "=my_code:<b>$x^2$ & \\input{y}|#%"
HIDDEN = "_private:Method"
CONDITION = "<img src=x onerror=alert(1)>_$1$"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for number, method in enumerate([METHOD, METHOD, HIDDEN, HIDDEN]):
        run, returns = folder / "runs" / f"run{number}", np.full((2, 2), 100.0 * number)
        settings = {"env": "dmc/cheetah-run", "method": method, "seed": number}
        settings["test_background"] = [f"/videos/{CONDITION}"]
        write_run(run, settings, {"simple": returns, CONDITION: returns / 2})
        write_video(run / "clip-simple.mp4", noise_frames(0))
    (folder / "runs" / "sweep.json").write_text(json.dumps({"runs": ["=A1"]}))
    assert main(["report", str(folder / "runs"), "--out", str(folder / "out")]) == 0
    return folder / "out"


def contents(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def sheet(file):
    return list(csv.DictReader(io.StringIO(file.read_text("utf-8"))))


def test_moved_runs_give_the_same_bytes_and_torch_is_not_imported(report, tmp_path):
    shutil.copytree(report.parent / "runs", tmp_path / "elsewhere")
    code = (
        "import sys; from unswayed.cli import main;"
        "sys.exit(main(['report', 'elsewhere']) or 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "left out =A1: missing\n")
    assert contents(tmp_path / "report") == contents(report)


def test_sheets_hold_numbers_and_no_formulas(report):
    first = sheet(report / "returns.csv")[2]
    assert first["method"] == f"'{METHOD}"
    assert (first["tested_on"], first["mean"], first["gap"]) == (CONDITION, "25", "25")
    assert sheet(report / "left-out.csv") == [{"run": "'=A1", "why": "missing"}]
    assert [row["iqm"] for row in sheet(report / "ranking.csv")[:2]] == ["0.25", "0.05"]
    assert "333.8" in [row["mean"] for row in sheet(report / "published.csv")]
    assert "333.8" not in (report / "returns.csv").read_text("utf-8")


def test_figures_show_names_as_they_are(report):
    figures = list(report.glob("figures/*.svg"))
    assert len(figures) == 5
    for file in figures:
        letters = "".join("".join(ElementTree.parse(file).getroot().itertext()).split())
        assert all(name.replace(" ", "") in letters for name in (METHOD, HIDDEN))
        assert file.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_stands_alone_in_a_browser(report, tmp_path):
    from playwright.sync_api import sync_playwright

    alone = shutil.copy(report / "index.html", tmp_path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(f"file://{alone}")
        assert [url for url in requests if not url.startswith("data:")] == [f"file://{alone}"]
        assert METHOD in page.locator("th, td").all_inner_texts()
        assert f"Trained on simple, tested on {CONDITION}" in page.locator("h3").all_inner_texts()
        assert page.locator("b, script").count() == 0
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 5
        play = "async video => { await video.play(); return video.videoWidth }"
        assert page.locator("video").first.evaluate(play) == 48
        page.get_by_role("link", name="Runs", exact=True).click()
        assert page.evaluate("scrollY") > 0
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert not complaints


needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext"))
    or subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode != 0,
    reason="needs pdflatex, booktabs and poppler",
)


def printed(folder, out):
    command = ["pdflatex", "-halt-on-error", f"-output-directory={out}", "tables.tex"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return subprocess.check_output(["pdftotext", "-layout", out / "tables.pdf", "-"], text=True)


@needs_latex
def test_latex_compiles_and_keeps_names(report, tmp_path):
    text = printed(report, tmp_path)
    assert all(part in text for part in (":<b>$x", "& \\input{y}|#%", "published", "333.8"))
    assert "\\toprule" in (report / "tables/rows.tex").read_text("utf-8")


@needs_latex
def test_a_long_table_goes_on_over_pages_and_loses_no_line(tmp_path):
    lines = [cells(f"line{n}." + " [more]" * (n % 9), -n) for n in range(120)]
    table = Table(
        "t", "t", "note", [cells("name", "[a] long/heading"), *lines], 1, [*range(1, 120, 7)]
    )
    (tmp_path / "tables.tex").write_text(LATEX_PREAMBLE + table.latex() + "\\end{document}")
    assert re.findall(r"line(\d+)", printed(tmp_path, tmp_path)) == [str(n) for n in range(120)]
    assert "too large" not in (tmp_path / "tables.log").read_text("latin-1")


NAMES = st.text("ab1_=<>&$|*[]()`\\#~!-+@\"',;/é语", min_size=1, max_size=10)


@given(NAMES, st.sampled_from(["", "best", "published"]))
def test_markdown_and_csv_keep_any_name_as_text(name, kind):
    table = Table(
        "t", "t", f"On {name}", [cells("head"), cells(f"a{name}a" if kind else name, kind=kind)]
    )
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(table.markdown())
    _, cell, note = (
        "".join(part.content for part in token.children if part.type == "text")
        for token in tokens
        if token.type == "inline"
    )
    assert (cell, note) == (table.lines[1][0].text, table.note)
    _, (read,) = csv.reader(io.StringIO(as_csv(["head"], [[name]])))
    assert read[0] not in "=+-@"
    assert read in (name, f"'{name}")


def test_only_an_earlier_reports_files_are_replaced_or_removed(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "thesis.tex"
    write_files(out, {"index.html": "old", "tables/stale.md": "old"})
    for file in out / "tables/mine.md", outside:
        file.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UnswayedError, match=r"mine\.md is not from an earlier report"):
        write_files(out, {"index.html": "new", "tables/mine.md": "new"})
    assert contents(tmp_path) == before
    (out / LIST_NAME.format("report")).write_text(
        json.dumps(["index.html", "tables/stale.md", "../thesis.tex"])
    )
    write_files(out, {"index.html": "new"})
    left = {str(name): text for name, text in contents(tmp_path).items() if name.name[0] != "."}
    assert left == {"out/index.html": b"new", "out/tables/mine.md": b"mine", "thesis.tex": b"mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere is not a folder"),
        ("site", "there is no run in"),
        ("runs --out site", "index.html is not from an earlier report"),
        ("runs --out site/index.html", "index.html is not from an earlier report"),
        ("runs --baseline drqq", "Did you mean drq?"),
        ("runs --task dmc/cheetah", "Did you mean dmc/cheetah-run?"),
        ("runs --rows sac drqq", "unknown row 'drqq'. Did you mean drq?"),
        ("runs --conditions photo", "Did you mean photos?"),
        ("runs --tasks procgen/*", "unknown task 'procgen/*'"),
        ("runs --rename sac", "--rename takes OLD=NEW"),
        ("runs --rename drqq=DrQ", "Did you mean drq?"),
        ("runs --rename drq=", "not blank"),
        ("runs --rename drq=sac", "cannot both be called 'sac'"),
        ("runs --rename photos=simple", "simple and photos cannot both be called simple"),
        ("runs --rows sac --baseline drq", "not among the rows"),
        ("runs --at 0", "at least 1 frame"),
        ("runs --at 7", "no run was evaluated at 7 frames"),
        ("runs --agents -1", "at least 0"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_runs(tmp_path / "runs", 2)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    before = contents(tmp_path)
    assert main(["report", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before
