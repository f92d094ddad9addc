import json
import shutil
from importlib.util import find_spec
from typing import get_args

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from probes import Beacon, Painter, WithJoints, read_paint, tiny_agent

from unswayed.buffers.base import Buffer
from unswayed.checking import machine
from unswayed.checking.preview import preview
from unswayed.checking.sheet import draw_sheet
from unswayed.cli import main
from unswayed.extras import install_command
from unswayed.settings.methods import AugmentationKind

SMALL = [
    "--encoder.channels",
    "4",
    "--encoder.strides",
    "2",
    "1",
    "--replay-size",
    "100",
    "--device",
    "cpu",
]
USED = "Views that it learns from"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_bytes(frames):
    return (255 * frames).round().byte()


def test_preview_shows_the_agents_own_stack_and_makes_no_buffer(monkeypatch):
    monkeypatch.delattr(Buffer, "__init__")
    agent = tiny_agent(Painter(lengths=(50,)), method="none")
    sections = preview(agent, episodes=3)
    (shown,), (stack,) = sections["Conditions"].values(), sections["One observation"].values()
    assert [step for *_, step in read_paint(as_bytes(shown["pixels"]).flatten(0, 1))] == [3, 11, 19]
    assert [step for *_, step in read_paint(as_bytes(stack["pixels"]).flatten(0, 1))] == [
        17,
        18,
        19,
    ]
    torch.testing.assert_close(sections[USED], {"clean": shown})


@pytest.mark.parametrize(
    ("changes", "labels"),
    [
        ({"method": "drq"}, ["shift"]),
        ({"method": "svea"}, ["shift", "shift + random-convolution (rescaled)"]),
        ({"method": "rair", "learner": "ppo"}, ["clean", "crop"]),
        ({"method": "rad", "augmentation": ["flip", "cutout"]}, ["flip", "cutout"]),
    ],
)
def test_preview_shows_the_views_of_the_method(changes, labels):
    assert list(preview(tiny_agent(WithJoints(), **changes), episodes=2)[USED]) == labels


def test_preview_applies_each_kind_on_request():
    sections = preview(tiny_agent(Beacon(), method="none"), episodes=8, every_kind=True)
    clean, others = sections[USED]["clean"]["pixels"], sections["Other kinds"]
    assert [label.split()[0] for label in others] == list(get_args(AugmentationKind))
    assert not any(torch.equal(view["pixels"], clean) for view in others.values())
    for flipped, frame in zip(others["flip"]["pixels"], clean, strict=True):
        assert torch.equal(flipped, frame) or torch.equal(flipped, frame.flip(2))


def test_the_sheet_keeps_every_pixel_of_every_camera():
    red, blue = torch.zeros(2, 3, 28, 56), torch.zeros(2, 3, 100, 10)
    red[:, 0], blue[:, 2] = 1, 1
    sheet = np.array(draw_sheet("$a_<b>", {"Rows": {"фон\nx": {"left": red, "right": blue}}}))
    assert (sheet == (255, 0, 0)).all(2).sum() == 2 * (3 * 28) * (3 * 56)
    assert (sheet == (0, 0, 255)).all(2).sum() == 2 * 100 * 10


@pytest.mark.parametrize(
    ("env", "conditions"),
    [
        ("demo/chase", "simple (seen); photos (unseen)"),
        ("drive/highway", "changing (seen); dusk (unseen); storm (unseen)"),
        ("procgen/bigfish", "train (seen); test (unseen)"),
        ("probes:WithJoints", "(seen)"),
    ],
)
def test_preview_draws_each_family_of_envs(env, conditions, tmp_path, capsys):
    if env.startswith("procgen") and not find_spec("envpool"):
        pytest.skip("needs the procgen extra")
    assert main(["preview", "--env", env, "--episodes", "1", *SMALL, "--device", "cuda:7"]) == 0
    assert conditions in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["preview.png"]


def test_preview_replaces_only_its_own_pictures(tmp_path, capsys):
    command = ["preview", "--env", "probes:Beacon", *SMALL, "--out"]
    assert main([*command, "a.PNG"]) == main([*command, "a.PNG"]) == 0
    Image.new("RGB", (1, 1)).save("photo.png")
    for name, cause in [("photo.png", "not an earlier preview"), ("runs/a", "must end in .png")]:
        assert main([*command, name]) == 1
        assert cause in capsys.readouterr().err
    assert Image.open("photo.png").size == (1, 1)


class Faulty(gym.Wrapper):
    def __init__(self, change):
        super().__init__(Beacon())
        self.change = change
        print("An env may print.")

    def step(self, action):
        frame, reward, terminated, truncated, info = self.env.step(action)
        step = {"frame": frame, "reward": reward, "terminated": terminated, "truncated": truncated}
        return *(step | self.change(frame)).values(), info


def black():
    return Faulty(lambda frame: {"frame": 0 * frame})


def frozen():
    return Faulty(lambda frame: {"frame": np.indices(frame.shape, np.uint8).sum(0, np.uint8)})


def unseeded():
    return Faulty(lambda frame: {"reward": np.random.default_rng().random()})


def endless():
    return Faulty(lambda frame: {"truncated": False})


def not_finite():
    return Faulty(lambda frame: {"reward": np.nan})


def crashing():
    return Faulty(lambda frame: 1 / 0)


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Gives the exit status, and what is wrong with the run."""
    monkeypatch.setattr(machine, "check_machine", tuple)

    def run(env, *flags):
        status = main(["doctor", "--json", "--steps", "20", "--env", env, *SMALL, *flags])
        told = json.loads(capsys.readouterr().out)
        assert told["ok"] == (status == 0)
        wrong = [each for each in told["findings"] if each["level"] != "ok"]
        return status, [f"{each['level']} {each['check']}: {each['found']}" for each in wrong]

    return run


def test_doctor_finds_nothing_wrong_with_a_sound_env_and_writes_nothing(doctor, tmp_path):
    assert doctor("probes:Beacon") == (0, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("black", "warning frames: pixels is black"),
        ("frozen", "warning frames: pixels never changed"),
        ("unseeded", "warning seeding: the same seed and actions gave other rewards"),
        ("endless", "warning episodes: none ended in 20"),
    ],
)
def test_doctor_warns_of_what_would_not_stop_a_run(fault, finding, doctor):
    status, (found,) = doctor(f"test_checking:{fault}")
    assert status == 0
    assert found.startswith(finding)


@pytest.mark.parametrize(
    ("arguments", "finding"),
    [
        ("test_checking:not_finite", "problem env: the env gave a reward of nan"),
        ("test_checking:crashing", "ZeroDivisionError"),
        ("probes:Beacon --replay-size 100000000000", "problem learning: the replay needs"),
        ("probes:Beacon --method drq --learner ppo", "Use --learner sac or td3"),
        ("probes:Beacon --preset none", "problem settings"),
        ("probes:Beacon --out broken.mp4/run", "problem folder: cannot write to broken.mp4"),
        ("probes:Beacon --out .", "is not empty"),
        ("demo/chase --background broken.mp4", "broken.mp4"),
    ],
)
def test_doctor_fails_for_what_would_stop_a_run(arguments, finding, doctor, tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    status, found = doctor(*arguments.split())
    assert status == 1
    assert finding in found[0]


def test_doctor_fails_for_a_full_disk(doctor, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=100))
    status, (found,) = doctor("probes:Beacon")
    assert (status, found[:12]) == (1, "problem disk")


def test_what_a_machine_lacks_is_named_with_its_fix_and_stops_nothing(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(machine, "EXTRAS", {"ray": "no_such_module"})
    monkeypatch.setattr(machine.av, "codecs_available", machine.av.codecs_available - {"libx264"})
    told = "\n".join(f"{each.level} {each.found} {each.fix}" for each in machine.check_machine())
    for fix in (
        "Install g++",
        "Set TORCHINDUCTOR_CACHE_DIR",
        install_command("ray"),
        "PyAV lacks libx264",
    ):
        assert fix in told
    assert "problem" not in told


def test_both_commands_work_on_carla_and_leave_its_server_empty(doctor, monkeypatch, capsys):
    pytest.importorskip("carla")
    from carla_stand_in import Server

    server = Server().install(monkeypatch)
    flags = ["--carla.host", "stand-in.invalid", "--test-weather", "storm"]
    assert doctor("carla/town04", *flags)[0] == 0
    assert main(["preview", "--env", "carla/town04", "--episodes", "2", *flags, *SMALL]) == 0
    assert "changing (seen); storm (unseen)" in capsys.readouterr().out
    assert not server.of_type("*")
