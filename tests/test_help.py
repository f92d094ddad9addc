"""The short help of the commands that train."""

import re
import shlex

import pytest

from unswayed.cli import main
from unswayed.cli.distill import DISTILL
from unswayed.cli.settings_flags import parse_flags
from unswayed.cli.train import TRAIN, _parser
from unswayed.envs.families import settings_for
from unswayed.training.methods import METHODS

each_command = pytest.mark.parametrize("command", [TRAIN, DISTILL], ids=lambda each: each.name)


def help_of(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(list(arguments))
    return capsys.readouterr().out


@each_command
def test_it_fits_two_screens_and_names_only_real_flags(command, capsys):
    short, whole = (help_of(capsys, command.name, flag) for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 2 * 24
    assert max(map(len, short.splitlines())) <= 80
    flags = [set(re.findall(r"--[\w.-]*\w", text)) for text in (short, whole)]
    assert "--help-all" in flags[0]
    assert flags[0] < flags[1]


@each_command
def test_its_examples_are_sound(command, capsys):
    examples = re.findall(r"^  unswayed \w+(.*)", help_of(capsys, command.name, "-h"), re.MULTILINE)
    assert len(examples) > 2
    for example in examples:
        named, _ = parse_flags(_parser(command), shlex.split(example))
        usual = "data/recordings" if "data" in named else "demo/chase"
        assert settings_for(command.defaults, named).env == named.get("env", usual)


def test_it_has_every_method_and_the_named_presets_values(capsys):
    text = help_of(capsys, "train", "--preset", "paper", "--env", "dmc/walker-walk", "--help")
    assert set(METHODS) <= set(re.findall(r"[\w-]+", text.partition("--method NAME")[2]))
    assert "in simulator frames [1000000]" in text
