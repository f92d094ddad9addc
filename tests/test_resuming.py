"""A begun run's own settings fill in what its command does not name."""

import json
import logging
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.cli.train import parse
from unswayed.envs.own.sources import Sources
from unswayed.settings import presets
from unswayed.sweeps.grid import read_sweep
from unswayed.sweeps.planning import plan
from unswayed.training.configuration import configure

SAVED = Path(__file__).parent / "saved/0.3.0"
DEFAULT_FOLDER = Path("runs/demo-chase-spd-quick-simple-seed0")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def changed_preset(monkeypatch):
    """`quick` as a later version might have it."""
    read = presets._read

    def later(name):
        preset = read(name)
        preset["case"].append({"discount": 0.5, "sac": {"critic_layer_norm": False}})
        return preset

    monkeypatch.setattr(presets, "_read", later)


@pytest.fixture
def warnings(monkeypatch):
    said = []
    logger = logging.getLogger("unswayed")
    monkeypatch.setattr(logger, "filters", [lambda record: said.append(record.getMessage())])
    return said


def saved_run(name, folder):
    """Copies it there, and gives the arguments that trained it."""
    shutil.copytree(SAVED / name, folder)
    return (SAVED / name / "command.txt").read_text().split()


def resolve(named, out=None):
    return configure(named, Sources(), out)


def begun(folder, **settings):
    """A folder with the settings of a run and a row of its log, and no checkpoint yet."""
    Path(folder).mkdir(parents=True)
    config = {"settings": resolve(settings).model_dump(mode="json"), "versions": {"unswayed": "0"}}
    Path(folder, "config.json").write_text(json.dumps(config))
    Path(folder, "train.csv").write_text("frames\n1\n")
    return Path(folder)


@pytest.mark.parametrize("out", [None, "mine"])
def test_the_same_command_resumes_after_its_preset_has_changed(out, changed_preset, warnings):
    folder = Path(out or DEFAULT_FOLDER)
    command = [*saved_run("sac", folder), "--frames", "40", *(["--out", out] if out else [])]
    assert main(command) == 0
    agent = Agent.load(folder, device="cpu")
    assert (agent.frames, agent.settings.discount) == (40, 0.8)
    (notice,) = (message for message in warnings if "keeps" in message)
    assert notice.endswith("others: discount=0.8, sac.critic_layer_norm=true")
    assert parse([*command[1:], "--out", "new"])[0].discount == 0.5


def test_an_agent_and_a_sweep_take_up_a_run_with_its_own_settings(changed_preset):
    saved_run("sac", "mine/seed0")
    assert Agent(out="mine/seed0", frames=40, device="cpu").learn().settings.discount == 0.8
    Path("grid.toml").write_text("settings.frames = 40\naxes.seed = [0, 1]")
    old, new = plan(read_sweep(Path("grid.toml"), Path("mine")))
    assert (old.settings["discount"], old.state()) == (0.8, "finished")
    assert (new.settings["discount"], new.state()) == (0.5, "new")


def test_a_sweep_still_refuses_a_twin_of_a_run_that_has_begun():
    saved_run("sac", "runs/grid/first")
    Path("grid.toml").write_text("variants = { first = {}, second = {} }")
    with pytest.raises(UnswayedError, match="first and second have the same settings"):
        read_sweep(Path("grid.toml"))


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ("--discount 0.5", "discount is 0.8 there and 0.5 here"),
        ("--sac.no-critic-layer-norm", "sac.critic_layer_norm is True there and False here"),
        ("--config mine.toml", "discount is 0.8 there and 0.5 here"),
        ("--learner td3", "learner is sac there and td3 here"),
    ],
)
def test_naming_another_value_is_refused_even_if_it_is_the_presets(
    flags, difference, changed_preset, capsys
):
    Path("mine.toml").write_text("discount = 0.5")
    assert main([*saved_run("sac", "run"), "--out", "run", *flags.split()]) == 1
    assert f"other settings: {difference}. Repeat" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [("env", "drive/highway"), ("preset", "best"), ("method", "drq"), ("seed", 3)],
)
def test_a_run_of_another_env_preset_method_or_seed_is_refused(name, value):
    with pytest.raises(UnswayedError, match=f"{name} is {value} there"):
        Agent(out=begun("run", **{name: value}))


def test_the_machine_is_never_taken_from_the_folder():
    machine = {"device": "cuda:3", "render_device": "cuda", "threads": 7, "carla": {"port": 9}}
    run = begun("run", learner="ppo", shift=1, frames=5, checkpoint_seconds=1, **machine)
    assert resolve({}, out=run) == resolve({"learner": "ppo", "shift": 1, "frames": 5})


@pytest.mark.parametrize(
    ("settings", "name"),
    [({"encoder": {"kind": "trap:Net"}}, "encoder.kind"), ({"test_env": "trap:env"}, "test_env")],
)
def test_a_folder_alone_imports_no_code(settings, name):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    with pytest.raises(UnswayedError, match=f"{name} is .*trap.* there"):
        Agent(out=begun("run", **settings))
    assert not Path("sprung").exists()


def test_nothing_is_said_when_the_command_names_all_that_the_run_has(warnings):
    parse(saved_run("sac", DEFAULT_FOLDER)[1:])
    assert warnings == []


def test_a_run_in_the_weather_that_paper_used_to_have_is_found_without_out():
    command = ["--env", "drive/highway", "--preset", "paper"]
    settings, new = parse(command)
    assert (settings.weather, new.name) == ("dbc", "drive-highway-spd-paper-dbc-seed0")
    old = "runs/drive-highway-spd-paper-changing-seed0"
    begun(old, env="drive/highway", preset="paper", weather="changing")
    settings, folder = parse(command)
    assert (settings.weather, folder) == ("changing", Path(old))
    assert parse([*command, "--weather", "dbc"])[1] == new
    new.mkdir()
    assert parse(command)[1] == new


def test_settings_newer_than_a_run_keep_their_defaults_and_not_papers():
    named = {"preset": "paper", "method": "svea"}
    file = begun("run", **named) / "config.json"
    config = json.loads(file.read_text())
    del config["settings"]["svea"]
    file.write_text(json.dumps(config))
    assert resolve(named, out=Path("run")).svea.augmentations == ("random-convolution",)
    assert resolve(named, out=Path("new")).svea.augmentations == ("sigmoid-convolution",)


@pytest.mark.skipif(not find_spec("envpool"), reason="needs the procgen extra")
def test_a_procgen_run_under_the_earlier_paper_keeps_its_reward_scaling():
    command = saved_run("paper-procgen", "runs/procgen-coinrun-rair-ppo-paper-seed0")
    assert main([*command, "--frames", "28"]) == 0
    (folder,) = Path("runs").iterdir()
    agent = Agent.load(folder, device="cpu")
    assert (agent.frames, agent.settings.ppo.scale_discount) == (28, None)
    assert main([*command, "--ppo.scale-discount", "0.99"]) == 1


def test_a_run_that_starts_from_an_earlier_one_takes_its_reward_scaling():
    assert resolve({"start_from": SAVED / "paper-procgen"}).ppo.scale_discount is None


def test_training_on_a_runs_test_background_is_refused_as_another_run():
    saved_run("sac", "run")
    with pytest.raises(UnswayedError, match="background is simple there and photos here"):
        Agent(out="run", background="photos")
