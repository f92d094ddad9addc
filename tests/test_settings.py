from os.path import abspath

import pytest

from unswayed import UnswayedError
from unswayed.cli.train import parse
from unswayed.envs.conditions import Conditions
from unswayed.envs.control.tasks import TASKS
from unswayed.envs.families import settings_for
from unswayed.settings.fields import flatten
from unswayed.settings.presets import PRESETS
from unswayed.training.configuration import without_effect
from unswayed.training.methods import METHODS


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('preset = "quick"\nbatch_size = 7\nshift = 3\n[sac]\nhidden_size = 9\n')
    flags = ["--config", str(file), "--shift", "5", "--sac.actor-period=4"]
    settings, _ = parse(flags)
    assert (settings.shift, settings.batch_size, settings.discount) == (5, 7, 0.8)
    sac = settings.sac
    assert (sac.actor_period, sac.hidden_size, sac.target_rate, sac.temperature) == (
        4,
        9,
        0.05,
        0.1,
    )


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, start):
    (tmp_path / "mine.toml").write_bytes(start + b'env = "dmc/walker-walk"\r\npreset = "paper"\r\n')
    by_flags = parse(["--env", "dmc/walker-walk", "--preset", "paper"])
    assert parse(["--config", str(tmp_path / "mine.toml")]) == by_flags


@pytest.mark.parametrize(
    "flags", ["--test-background a b", "--test-background a --test-background b"]
)
def test_test_backgrounds_add_up(flags):
    assert parse(flags.split())[0].test_background == (abspath("a"), abspath("b"))


@pytest.mark.parametrize("env", [name for name in TASKS if name.startswith("dmc/")])
def test_the_paper_preset_is_500k_steps(env):
    assert (
        settings_for({"env": env, "preset": "paper"}).frames == 500_000 * TASKS[env].action_repeat
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bach_size": 3}, "unknown setting 'bach_size'. Did you mean batch_size"),
        ({"sac": {"target_rat": 1}}, "Did you mean sac.target_rate"),
        ({"preset": "papr"}, "Did you mean paper"),
        ({"batch_size": 0}, "batch_size is 0: Input should be greater than 0"),
        ({"discount": float("nan")}, "discount is nan"),
        ({"spd": {"augmentations": ["blur"]}}, "spd.augmentations is 'blur'"),
        ({"sac": 3}, "sac is 3"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(UnswayedError, match=message):
        settings_for(values)


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        ("", "demo-chase-spd-quick-simple-seed0"),
        ("--learner td3", "demo-chase-spd-td3-quick-simple-seed0"),
        ("--method drac", "demo-chase-drac-ppo-quick-simple-seed0"),
        ("--method my/file.py:Mine", "demo-chase-Mine-quick-simple-seed0"),
        ("--env procgen/maze-hard", "procgen-maze-hard-rair-ppo-quick-seed0"),
        ("--env procgen/maze --method spd", "procgen-maze-spd-ppo-quick-seed0"),
        (
            "--method rad --augmentation crop --augmentation flip",
            "demo-chase-rad-crop-flip-quick-simple-seed0",
        ),
    ],
)
def test_defaults_follow_the_env_and_the_method_and_name_the_folder(flags, folder):
    assert parse(flags.split())[1].name == folder


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("env", ["demo/chase", "dmc/walker-walk", "procgen/bigfish"])
@pytest.mark.parametrize("learner", ["sac", "td3", "ppo"])
def test_changing_the_method_changes_nothing_but_its_own_settings(preset, env, learner):
    given = {"env": env, "preset": preset, "learner": learner}
    plain = settings_for(given, {"method": "none"}).model_dump()
    for method in METHODS:
        changed = settings_for(given, {"method": method}).model_dump()
        group = method.removeprefix("ucb-")
        assert {name for name in plain if plain[name] != changed[name]} <= {"method", group}


CHANGES = {
    "replay_size": 5,
    "reward": "lane",
    "td3": {"noise": 0.5},
    "rair": {"learning_rate": 0.5, "momentum_rate": 0.5},
    "encoder": {"strides": (3,)},
}


@pytest.mark.parametrize(
    ("run", "with_effect"),
    [
        ({}, {"replay_size", "encoder.strides"}),
        ({"learner": "td3", "encoder": {"kind": "impala"}}, {"replay_size", "td3.noise"}),
        ({"env": "procgen/maze"}, {"rair.learning_rate"}),
        (
            {
                "env": "drive/highway",
                "learner": "ppo",
                "method": "rair",
                "rair": {"momentum": True},
            },
            {"reward", "rair.learning_rate", "rair.momentum_rate", "encoder.strides"},
        ),
    ],
)
def test_settings_that_have_no_effect_are_pointed_out(run, with_effect):
    assert without_effect(Conditions(settings_for(run)).settings) == {}
    idle = without_effect(Conditions(settings_for(CHANGES, run)).settings)
    assert set(idle) == set(flatten(CHANGES)) - with_effect
