import pytest

from unswayed import UnswayedError
from unswayed.cli.train import parse
from unswayed.envs.control.tasks import TASKS
from unswayed.settings import resolve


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
    assert parse(flags.split())[0].test_background == ("a", "b")


@pytest.mark.parametrize("env", [name for name in TASKS if name.startswith("dmc/")])
def test_the_paper_preset_is_500k_steps(env):
    assert resolve({"env": env, "preset": "paper"}).frames == 500_000 * TASKS[env].action_repeat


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
        resolve(values)
