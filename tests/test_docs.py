import re
import shlex
import sys
from functools import wraps
from importlib.util import find_spec
from inspect import isfunction
from itertools import takewhile
from pathlib import Path

import pytest
import tyro

from unswayed.cli import main
from unswayed.cli.train import parse
from unswayed.envs.own.sources import Sources
from unswayed.training.methods import METHODS, find_method

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
EXTRAS = {"procgen/": "envpool", "minigrid": "minigrid", "gymnasium_robotics": "gymnasium_robotics"}
"""An example that holds the first needs the second."""


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each line that runs `unswayed`, in the page's code blocks."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    text = "".join(blocks).replace("\\\n", " ")
    for line in re.findall(
        r"^(?:\w+=\S+ )*(?:uv run (?:.* )?)?unswayed (\w.*)", text, re.MULTILINE
    ):
        words = shlex.split(line, comments=True)
        yield list(takewhile(lambda word: word not in ("|", ">", "&", "&&"), words))


def pages_with(parts):
    pages = [page for page in PAGES if list(parts(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


class Parsed(BaseException):
    pass


@pytest.fixture
def parsing_only(monkeypatch):
    """Makes a command stop once it has read its flags."""
    cli = tyro.cli

    def stop(command, **options):
        if options.get("return_unknown_args"):  # Those are train's, and are read next.
            return cli(command, **options)
        cli(wraps(command)(lambda *_, **__: None) if isfunction(command) else command, **options)
        raise Parsed

    def stop_at_the_policy(*_):
        raise Parsed

    def stop_after_trains_flags(flags, _=None, *command):
        parse(flags, Sources(), *command)
        raise Parsed

    def check(arguments):
        with monkeypatch.context() as patch:
            patch.setattr("unswayed.cli.train.parse", stop_after_trains_flags)
            patch.setattr("unswayed.training.configuration.read_teacher", lambda *_: {})
            patch.setattr(tyro, "cli", stop)
            patch.setattr("unswayed.auditing.subject.Subject", stop_at_the_policy)
            with pytest.raises(Parsed):
                main(arguments)

    return check


@pages_with(examples)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    """A block whose first line is `# NAME.py` is also saved there, for later ones to import."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    names = {"__name__": "example"}
    for code in examples(page):
        for sign, module in EXTRAS.items():
            if sign in code and not find_spec(module):
                pytest.skip(f"needs {module}")
        if saved := re.match(r"# (\w+\.py)\n", code):
            Path(saved[1]).write_text(code, "utf-8")
        exec(compile(code, page.name, "exec"), names)


@pages_with(commands)
def test_the_commands_parse(page, parsing_only, monkeypatch):
    monkeypatch.chdir(ROOT)
    for command, *flags in commands(page):
        if "--help" in flags:
            continue
        if command == "train":
            settings, _ = parse(flags)
            assert find_method(settings)
        else:
            parsing_only([command, *flags])


def test_a_wrong_flag_in_the_docs_would_be_noticed(parsing_only):
    with pytest.raises(pytest.fail.Exception):
        parsing_only(["eval", "RUN", "--no-such-flag"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_each_method_has_a_page():
    assert {page.stem for page in ROOT.glob("docs/methods/*")} == set(METHODS) - {"none"}
