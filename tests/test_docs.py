import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from unswayed.cli.train import parse
from unswayed.methods import METHODS, find_method, refusal

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_example_runs(code, tmp_path, monkeypatch):
    if "procgen/" in code and not find_spec("envpool"):
        pytest.skip("needs the procgen extra")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(code, names)
    assert names["observation"] in names["env"].observation_space


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_train_commands_parse_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text("utf-8")
    for flags in re.findall(r"^(?:uv run .*)?unswayed train(.*)", text, re.MULTILINE):
        settings, _ = parse(shlex.split(flags, comments=True))
        assert refusal(find_method(settings.method), settings) is None
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = (page.parent / (target or page.name)).read_text("utf-8", "replace")
        titles = re.findall(r"^#+ (.*)", linked.lower(), re.MULTILINE)
        assert heading in ["", *(re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles)]


def test_each_method_has_a_page():
    assert {page.stem for page in ROOT.glob("docs/methods/*")} == set(METHODS) - {"none"}
