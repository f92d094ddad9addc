"""What works without an extra, and what is said when one is needed."""

import json
import os
import shlex
import subprocess
import sys
from ctypes.util import find_library

import pytest

import unswayed
from unswayed import UnswayedError, extras
from unswayed.checking import machine
from unswayed.cli import main
from unswayed.extras import install_command

WITHOUT_MUJOCO = """
import sys
sys.modules.update(dict.fromkeys(["mujoco", "mujoco_warp", "dm_control"]))
from unswayed.cli import main
tiny = "--frames 8 --warmup-steps 4 --batch-size 4 --eval-episodes 1 --encoder.channels 4".split()
tiny += ["--device", "cpu", "--test-background", "none+camera+lighting+objects"]
assert main(["train", "--out", "run", *tiny]) == 0
assert main(["train", "--env", "dmc/walker-walk"]) == 1
assert main(["train", "--env", "drive/highway"]) == 1
"""


@pytest.fixture
def pretend_installed(tmp_path, monkeypatch):
    """Puts an installer's record of a package in front of the real one."""

    def write(name, version, **files):
        folder = tmp_path / f"site-of-{name}" / f"{name}-{version}.dist-info"
        folder.mkdir(parents=True)
        for file, text in (files | {"METADATA": f"Name: {name}\nVersion: {version}\n"}).items():
            (folder / file).write_text(text)
        monkeypatch.syspath_prepend(folder.parent)

    return write


def test_the_demo_trains_without_mujoco_and_the_other_tasks_say_how_to_get_it(tmp_path):
    command = [sys.executable, "-c", WITHOUT_MUJOCO]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/curve.png").exists()
    assert f"run: {install_command('dmc')}\n" in result.stderr
    assert f"run: {install_command('highway')}\n" in result.stderr
    assert "Traceback" not in result.stderr
    assert os.listdir(tmp_path) == ["run"]


def test_another_mujoco_stops_only_the_tasks_that_need_ours(pretend_installed):
    pretend_installed("mujoco", "3.3.0")
    unswayed.make("demo/chase").reset()
    for env_id, extra in [("dmc/walker-walk", "dmc"), ("drive/highway", "highway")]:
        with pytest.raises(UnswayedError, match=r"mujoco.*>=4\.2 \(you have 3\.3\.0\)") as raised:
            unswayed.make(env_id)
        assert str(raised.value).endswith(install_command(extra))
    findings = list(machine.extras())
    assert [each.found.split()[0] for each in findings if "3.3.0" in each.found] == [
        "dmc",
        "highway",
    ]
    assert not any("dmc" in each.found for each in findings if each.level == "ok")


def test_a_ray_beyond_its_bound_is_refused(pretend_installed, tmp_path, monkeypatch, capsys):
    pretend_installed("ray", "99.0")
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.toml").write_text('[settings]\ndevice = "cpu"\n[axes]\nseed = [0]\n')
    assert main(["sweep", "grid.toml", "--backend", "ray"]) == 1
    assert "(you have 99.0)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///my%20code", "dir_info": {}}, ["/my code[ray,slurm]"]),
        ({"url": "file:///code", "dir_info": {"editable": True}}, ["-e", "/code[ray,slurm]"]),
        ({"url": "file:///a.whl", "archive_info": {}}, ["/a.whl[ray,slurm]"]),
        (
            {"url": "https://example.org/u", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["unswayed[ray,slurm] @ git+https://example.org/u@abc"],
        ),
    ],
)
@pytest.mark.parametrize(
    ("installer", "start"),
    [
        ("pip", [sys.executable, "-m", "pip", "install"]),
        ("uv", ["uv", "pip", "install", "--python", sys.executable]),
    ],
)
def test_the_command_names_this_python_and_where_unswayed_came_from(
    pretend_installed, origin, source, installer, start
):
    files = {"INSTALLER": f"{installer}\n", "direct_url.json": json.dumps(origin)}
    pretend_installed("unswayed", "1.0", **files)
    assert shlex.split(install_command("ray", "slurm")) == start + source


def test_pip_is_told_to_remove_mujoco_3_first(pretend_installed):
    pretend_installed("unswayed", "1.0", INSTALLER="pip")
    assert "uninstall" not in install_command("highway")
    pretend_installed("mujoco", "3.8.1")
    first, second = map(shlex.split, install_command("highway").split("&&"))
    assert (first[3:], second[3]) == (["uninstall", "--yes", "mujoco"], "install")
    assert "uninstall" not in install_command("ray")


def test_a_clones_own_environment_is_synced(pretend_installed, tmp_path, monkeypatch):
    origin = {"url": tmp_path.as_uri(), "dir_info": {"editable": True}}
    pretend_installed("unswayed", "1.0", INSTALLER="uv", **{"direct_url.json": json.dumps(origin)})
    (tmp_path / "uv.lock").touch()
    monkeypatch.setattr(extras.sys, "prefix", str(tmp_path / ".venv"))
    assert install_command("procgen") == f"uv sync --inexact --project {tmp_path} --extra procgen"


@pytest.mark.skipif(bool(find_library("OSMesa")), reason="needs a machine without OSMesa")
def test_bench_says_why_the_opengl_references_are_missing(capsys):
    assert main(["bench", "--only", "env", "highway", "--rounds", "1"]) == 0
    assert capsys.readouterr().out.count("OpenGL is missing (on Debian: libosmesa6)") == 2
