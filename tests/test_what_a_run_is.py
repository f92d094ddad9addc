"""A run knows its settings, its budget and its footage, wherever its files go."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from gymnasium.vector import SyncVectorEnv
from probes import Beacon, Painter, noise_frames, tiny_agent, write_video

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.runs.folder import RunFolder
from unswayed.sweeps.grid import read_sweep

SHORT = ["--device", "cpu", "--method", "none", "--eval-episodes", "1", "--warmup-steps", "8"]
FOOTAGE = ["--background", "clips/train", "--test-background", "clips/test"]
TRAIN = ["train", *SHORT, *FOOTAGE, "--out", "runs/first"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A project, and a copy from which to restore it, as its run knows where it was made."""
    folder = tmp_path_factory.mktemp("trained")
    for seed, name in enumerate(["train/a", "train/b", "test/c"]):
        write_video(folder / f"project/clips/{name}.mp4", noise_frames(seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "project")
        assert main([*TRAIN, "--frames", "12"]) == 0
    return Path(shutil.move(folder / "project", folder / "kept"))


@pytest.fixture
def project(trained, monkeypatch):
    project = Path(shutil.copytree(trained, trained.parent / "project"))
    monkeypatch.chdir(project)
    yield project
    shutil.rmtree(project, ignore_errors=True)


def exposure(run, background):
    return Agent.load(run, device="cpu").evaluate(background, episodes=1).exposure


def test_a_training_clip_is_known_after_it_has_moved_into_the_test_folder(project):
    assert exposure("runs/first", "clips/test") == "unseen"
    Path("clips/train/b.mp4").rename("clips/test/new-name.mp4")
    for saved in ("runs/first", "runs/first/policy.safetensors"):
        assert exposure(saved, "clips/test") == "seen in training"
    with pytest.raises(UnswayedError, match="is not unseen"):
        Agent(out="runs/first", method="none", frames=20)


def test_a_warm_start_knows_its_sources_footage_under_another_name(project):
    Path("clips/train").rename("clips/old")
    tests = ["clips/old", "clips/test"]
    tuned = Agent(start_from="runs/first", background="simple", test_background=tests, device="cpu")
    assert tuned.remarks == {"simple": "seen", "old": "seen before", "test": "unseen"}


def test_other_footage_at_the_old_path_is_unseen(project):
    shutil.rmtree("clips/train")
    write_video(Path("clips/train/a.mp4"), noise_frames(9))
    tuned = Agent(start_from="runs/first", background="simple", test_background="clips/train")
    assert tuned.remarks["train"] == "unseen"


@pytest.mark.parametrize("named", [FOOTAGE, []])
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_project_resumes_where_it_has_been_moved_or_copied(
    project, move, named, tmp_path, monkeypatch
):
    monkeypatch.chdir(move(project, tmp_path / "project2"))
    assert exposure("runs/first", None) == "seen"
    assert main(["train", *SHORT, *named, "--out", "runs/first", "--frames", "14"]) == 0
    config = RunFolder(Path("runs/first")).config()
    home = project if move is shutil.copytree and not named else Path.cwd()
    assert (config.frames, config.settings.background) == (14, str(home / "clips/train"))


def test_other_footage_of_the_same_name_is_another_run(project, capsys):
    write_video(Path("other/train/a.mp4"), noise_frames(9))
    assert main([*TRAIN, "--background", "other/train"]) == 1
    assert "other settings: background is" in capsys.readouterr().err


def test_the_budget_is_kept_and_cannot_be_lowered_below_the_frames_trained(project, capsys):
    assert main(TRAIN) == 0
    assert "is finished, at 12 frames" in capsys.readouterr().out
    stopped = Agent(out="runs/first", method="none", frames=100, device="cpu").learn(8)
    assert (stopped.frames, stopped.finished) == (20, False)
    before = Path("runs/first/config.json").read_bytes()
    assert main([*TRAIN, "--frames", "12"]) == 1
    assert "trained for 20 frames, so its budget cannot be lowered" in capsys.readouterr().err
    assert Path("runs/first/config.json").read_bytes() == before
    assert main([*TRAIN, "--frames", "20"]) == 0
    assert RunFolder(Path("runs/first")).status().finished


@pytest.mark.parametrize("edit", [{"seed": 5, "discount": 0.1}, {"frames": "many"}, None])
def test_the_checkpoint_outranks_an_edited_config(project, edit):
    file = Path("runs/first/config.json")
    config = json.loads(file.read_text())
    file.write_text(json.dumps(config | {"settings": config["settings"] | edit}) if edit else "{")
    assert main([*TRAIN, "--frames", "14"]) == 0
    assert json.loads(file.read_text())["settings"] == config["settings"] | {"frames": 14}


def test_a_finished_run_stays_so_without_its_curve(project, capsys):
    Path("runs/first/curve.png").unlink()
    assert main(TRAIN) == 0
    assert "is finished" in capsys.readouterr().out


def test_a_run_folder_is_read_and_flags_are_explained_without_torch(project):
    program = """
import contextlib, pathlib, sys
from unswayed.cli import main
from unswayed.runs.folder import RunFolder
folder = RunFolder(pathlib.Path("runs/first"))
with contextlib.suppress(SystemExit):
    main(["train", "--preset", "paper", "--help-all"])
print(folder.config().frames, folder.status().finished, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.endswith("12 True False\n"), done.stderr
    assert "Transitions in an update. (default: 128)" in done.stdout


def test_eval_says_what_it_takes(tmp_path, capsys):
    for name, advice in {
        "model.zip": "Export the policy with torch.onnx.export",
        "model": "Give a run folder, its checkpoint.safetensors",
    }.items():
        with zipfile.ZipFile(file := tmp_path / name, "w") as archive:
            archive.writestr("policy.pth", "weights")
        assert main(["eval", str(file)]) == 1
        assert advice in capsys.readouterr().err


def test_a_setting_of_no_effect_is_named_and_a_sweep_trains_no_twins(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(
        "logging.Logger.warning", lambda _, text, *values: said.append(text % values)
    )
    Agent(rair={"learning_rate": 0.1}, encoder={"kind": "impala", "strides": (2,)})
    assert said == [
        "These settings have no effect: encoder.strides (with encoder.kind impala), "
        "rair.learning_rate (with method spd)"
    ]
    (file := tmp_path / "grid.toml").write_text(
        "[axes]\nmethod = ['spd', 'rair']\nrair.learning_rate = [0.1, 0.2]"
    )
    sweep = read_sweep(file, tmp_path)
    assert [(s.method, s.rair.learning_rate) for s in sweep.runs.values()] == [
        ("spd", 0.1),
        ("rair", 0.1),
        ("rair", 0.2),
    ]
    assert sweep.twins == {"spd_rair.learning_rate=0.2": "spd_rair.learning_rate=0.1"}


def test_a_warm_start_on_another_env_opens_it_only_once(tmp_path):
    tiny_agent(Beacon, num_envs=4, eval_envs=4).save_policy(source := tmp_path / "policy")
    same, other = (Agent(env, start_from=source) for env in (Beacon, Beacon(dark=True)))
    assert (same.settings.num_envs, same.settings.eval_envs) == (4, 4)
    assert (other.settings.num_envs, other.settings.eval_envs) == (1, None)


def test_a_vector_env_of_another_size_is_refused(tmp_path):
    tiny_agent(SyncVectorEnv([Beacon] * 2), out=tmp_path).learn(4)
    with pytest.raises(UnswayedError, match="had 2 envs, and its vector env now has 3"):
        tiny_agent(SyncVectorEnv([Beacon] * 3), out=tmp_path).learn(4)


def test_an_episode_that_says_nothing_of_success_has_failed():
    class Rarely(Painter):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"success": True} if self.episode % 4 == 3 else {}

    assert tiny_agent(Rarely).evaluate(episodes=4).means == {"success": 0.25}
    assert tiny_agent(Rarely).learn(20).history["train"][-1]["success"] == 0.25


def test_a_name_is_only_a_label(tmp_path, capsys):
    tiny_agent(Painter, name="first", out=tmp_path, frames=60).learn(20)
    assert tiny_agent(Painter, out=tmp_path, frames=60).settings.name == "first"
    assert "keeps these settings" not in capsys.readouterr().err
    renamed = tiny_agent(Painter, name="second", out=tmp_path, frames=60).learn(20)
    assert RunFolder(tmp_path).config().settings.name == "second"
    assert renamed.frames == 40
    assert tiny_agent(Painter, start_from=tmp_path).settings.name is None
    for bad in ("", " ", "two\nlines"):
        with pytest.raises(UnswayedError, match="one line of text"):
            tiny_agent(Painter, name=bad)


def test_a_finished_run_is_renamed_by_its_command_or_its_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = RunFolder(Path("runs/grid/plain"))
    flags = ["train", *SHORT, "--frames", "4", "--eval-episodes", "0", "--out", str(folder.path)]
    assert main(flags) == 0
    saved = folder.saved_at()
    assert main([*flags, "--name", "SAC, 100%"]) == main(flags) == 0
    assert folder.config().settings.name == "SAC, 100%"
    Path("grid.toml").write_text('[variants.plain]\nmethod = "none"\ndevice = "cpu"')
    assert main(["sweep", "grid.toml"]) == 0
    assert (folder.config().settings.name, folder.saved_at()) == ("plain", saved)
