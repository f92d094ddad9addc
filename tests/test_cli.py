import csv
import json
import signal
import subprocess
import sys

import av
import pytest
from PIL import Image
from probes import noise_frames, write_video

from unswayed.cli import main
from unswayed.cli.train import parse
from unswayed.training import progress

SHORT = ["train", "--frames=120", "--warmup-steps=100", "--eval-episodes=2", "--device=cpu"]


def test_train_then_eval(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "[red] $a_$/a.mp4", noise_frames(0))
    command = [*SHORT, "--test-background", "[red] $a_$", "photos:grey"]
    assert main(command) == 0
    shown = capsys.readouterr().out
    run = tmp_path / "runs/demo-chase-spd-quick-simple-seed0"
    with (run / "eval.csv").open() as file:
        rows = list(csv.DictReader(file))
    returns = [float(row["return"]) for row in rows if row["condition"] == "photos-grey"]
    table = [" ".join(line.split()) for line in shown.splitlines()]
    assert any(line.startswith(f"photos-grey unseen {sum(returns) / 2:.1f}") for line in table)
    assert any(line.startswith("[red] $a_$ unseen") for line in table)
    assert "120/120 frames" in shown
    assert "\x1b" not in shown
    assert json.loads((run / "config.json").read_text())["settings"]["frames"] == 120
    assert Image.open(run / "curve.png").width > 500
    for condition in ("simple", "[red] $a_$", "photos-grey"):
        with av.open(run / f"clip-{condition}.mp4") as clip:
            assert len(list(clip.decode(video=0))) == 100

    assert main(command) == 0
    assert "is finished" in capsys.readouterr().out

    evaluate = ["eval", str(run), "--background", "photos:grey", "--json", "--video", "new.webm"]
    assert main([*evaluate, "--device", "cpu"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["returns"], result["mean_return"]) == (returns, pytest.approx(sum(returns) / 2))
    assert main(evaluate) == 1
    assert "new.webm exists already" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --env dmc/walker-wlak", "Did you mean dmc/walker-walk"),
        ("train --method spdd", "Did you mean spd"),
        ("train --method drq --learner ppo", "ppo has none"),
        ("train --method svea --learner ppo", "ppo has none"),
        ("train --method ucb-drac --learner td3", "which td3 does not have"),
        ("train --method none --augmentation crop", "use rad"),
        ("train --method rair --augmentation blur", "unknown augmentation 'blur'"),
        ("train --method nowhere:Mine", "No module named 'nowhere'"),
        ("train --method nowhere.py:Mine", "No such file"),
        ("train --method json:JSONDecoder", "must be a subclass"),
        ("train --options weight 2", "options are for a method of your own"),
        ("train --encoder.kind impal", "Did you mean impala"),
        ("train --encoder.kind torch.nn:ReLU", "must be built from (channels, height, width)"),
        ("train --method soda --overlay photos", "training shows as overlays"),
        ("train --method soda --overlay simple", "overlay must be"),
        ("train --test-levels test", "takes no levels"),
        ("train --env procgen/starpilto", "Did you mean procgen/starpilot"),
        ("train --env procgen/maze --background photos", "takes no background"),
        ("train --env procgen/maze --test-background none photos", "takes no background"),
        ("train --env procgen/maze --action-repeat 2", "repeats no action"),
        ("train --learner ppo --ppo.rollout-steps 10000000 --num-envs 9", "the rollout needs"),
        ("train --env drive/hiway", "Did you mean drive/highway"),
        ("train --env drive/highway --background photos", "set by its weather"),
        ("train --env drive/highway --weather fog", "unknown weather 'fog'"),
        ("train --env drive/highway --test-weather clear", "is not unseen"),
        ("train --env carla/town04 --num-envs 2", "one world"),
        ("train --weather dusk", "takes no weather"),
        ("distance mine", "no checkpoint"),
        ("distance mine --sceneries 1", "from 2 to"),
        ("train --preset fast", "Choose from: quick, paper"),
        ("train --background missing.mp4", "missing.mp4 does not exist"),
        ("train --test-background mine/broken.mp4", "cannot read background"),
        ("train --test-background simple", "is not unseen"),
        ("train --replay-size 1000000000000", "the replay needs"),
        ("train --device cuda:99", "device 'cuda:99' is not available"),
        ("train --render-device tpu", "device 'tpu' is not available"),
        ("train --sac.target-rate 2", "setting sac.target_rate is 2"),
        ("train --env CarRacng-v3", "Did you mean: `CarRacing`"),
        ("train --env dcm/walker-walk", "Ours are demo/chase"),
        ("train --env json:nothing", "Nor has json a function"),
        ("train --env json:JSONDecoder", "must give a Gymnasium env"),
        ("train --env nowhere:make", "No module named 'nowhere'"),
        ("train --env CartPole-v1(mass=2)", "unexpected keyword argument 'mass'"),
        ("train --env CartPole-v1(2)", "arguments by name"),
        ("train --env own", "was a Python object"),
        ("train --observe render", "is for an env of your own"),
        ("train --test-env demo/chase", "it is the training env"),
        ("train --start-from mine", "no checkpoint"),
        ("train --frames 0", "setting frames is 0"),
        ("train --out mine", "mine is not empty"),
        ("train --out mine/config.json", "is a file"),
        ("train --out mine/config.json/below", "cannot write"),
        ("train --config mine/config.json", "cannot read settings file"),
        ("train --config missing.toml", "cannot read settings file"),
        ("eval mine", "no checkpoint"),
        ("eval mine/broken.mp4", "cannot read checkpoint"),
        ("eval mine --video clip.txt", "must end in"),
        ("bench --device cuda:99", "not available"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(
    command, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    files = {tmp_path / "mine/config.json": "[1, 2]", tmp_path / "mine/broken.mp4": "not a video"}
    for path, text in files.items():
        path.write_text(text)
    assert main(command.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert set(tmp_path.rglob("*")) == {tmp_path / "mine", *files}
    assert all(path.read_text() == text for path, text in files.items())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --bach-size 3", "unknown flag '--bach-size'. Did you mean --batch-size"),
        ("train --engine.precision half", "engine.precision is 'half'"),
        ("train --frames", "--frames: expected one argument"),
        ("train --seed 1 2", "'2' follows no flag"),
        ("train --value-range depth 0", "takes a key and 2 value(s)"),
    ],
)
def test_a_misspelt_flag_is_named(command, cause, capsys):
    assert main(command.split()) == 1
    assert cause in capsys.readouterr().err


def test_every_way_of_spelling_a_flag():
    settings, _ = parse(
        [
            "--env=Pendulum-v1",
            "--learner",
            "td3",
            "--batch_size",
            "7",
            "--encoder.no-centre",
            "--encoder.strides",
            "2",
            "1",
            "--encoder.centre_radius",
            "None",
            "--action-range",
            "-1e-1",
            "1e-1",
            "--read-as",
            "a.b",
            "grey",
        ]
    )
    assert (settings.batch_size, settings.action_range) == (7, (-0.1, 0.1))
    assert (settings.read_as, settings.encoder.strides) == ({"a.b": "grey"}, (2, 1))
    assert (settings.encoder.centre, settings.encoder.centre_radius) == (False, None)


def test_sigterm_saves_and_exits(tmp_path):
    command = [sys.executable, "-m", "unswayed", "train", "--device", "cpu", "--out", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stdout if "left" in line)
        run.send_signal(signal.SIGTERM)
        shown, errors = run.communicate()
    assert (run.returncode, errors) == (143, "")
    assert "The same command resumes" in shown
    assert (tmp_path / "checkpoint.safetensors").exists()


def test_help_does_not_load_torch():
    command = [sys.executable, "-X", "importtime", "-m", "unswayed", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.slow
def test_bench_reports_our_step_beside_the_reference_or_why_not(capsys):
    assert main(["bench", "--only", "env", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert 0 < result["ours"]["low"] <= result["ours"]["ms"] <= result["ours"]["high"]
    assert (result["reference"] and result["speedup"]) or "libosmesa6" in result["note"]


def test_progress_keeps_a_speed_while_a_rollout_is_learnt_from(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.showing_progress(0, 2000) as report:
        for clock[0] in range(1, 201):
            report(1000 if clock[0] <= 100 else 2000, {})
    lines = capsys.readouterr().out.splitlines()
    assert "1,000/2,000 frames  11/s  0:01:31 left" in lines
    assert len(lines) == 14
