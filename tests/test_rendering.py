"""Our pictures against those of dm_control's OpenGL renderer, on every domain."""

import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image

import unswayed
from unswayed.cli import main
from unswayed.envs.control.tasks import TASKS, suite

pytestmark = pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6")

# The first task of each domain, and those that add a shape or change one at a reset.
NAMES = [f"{domain}-{task}" for domain, task in dict(reversed(suite.ALL_TASKS)).items()]
NAMES += ["finger-turn_easy", "finger-turn_hard", "fish-swim", "reacher-hard", "quadruped-escape"]
NAMES += ["manipulator-insert_peg"]


@pytest.fixture(scope="module")
def opengl():
    """Gives a task's picture, and each pixel's object id and kind. One process draws them all."""
    command = [sys.executable, Path(__file__).with_name("opengl_pictures.py")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"MUJOCO_GL": "osmesa"}, **options) as process:

        def draw(name, folder):
            file = folder / "opengl.npz"
            print(name, TASKS[f"dmc/{name}"].camera, file, file=process.stdin, flush=True)
            assert "saved\n" in process.stdout, "the OpenGL process ended"
            saved = np.load(file)
            return saved["picture"], saved["ids"], saved["kinds"]

        yield draw


def ours(name, background):
    env = unswayed.make(f"dmc/{name}", background, action_repeat=8)
    env.reset(seed=0)  # What the next reset changes must reach the renderer.
    env.reset(seed=1)
    env.step(np.full(env.action_space.shape, 0.5))
    return env.render(), env.physics.model


@pytest.mark.parametrize("name", NAMES)
def test_pictures_agree_with_opengl(name, opengl, tmp_path):
    expected, ids, kinds = opengl(name, tmp_path)
    picture, model = ours(name, "none")
    assert np.abs(picture.astype(int) - expected).mean() < 16

    Image.new("RGB", (8, 8), (0, 255, 0)).save(tmp_path / "green.png")
    keyed = ours(name, tmp_path / "green.png")[0].astype(int)
    replaced = (np.abs(keyed - (0, 255, 0)) < 4).all(2)
    ground = np.flatnonzero(model.geom_type <= mujoco.mjtGeom.mjGEOM_HFIELD.value)
    scenery = (ids < 0) | ((kinds == mujoco.mjtObj.mjOBJ_GEOM.value) & np.isin(ids, ground))
    assert replaced.mean() > 0.25
    assert replaced[ids < 0].sum() >= 0.97 * (ids < 0).sum()
    # The dog's collision shapes stand in for its skin.
    share = 0.7 if name.startswith("dog") else 0.9
    assert (~replaced[~scenery]).mean() > share
    for kind, number in set(zip(kinds[~scenery], ids[~scenery], strict=True)):
        shape = (kinds == kind) & (ids == number)
        if shape.sum() >= 4 and not name.startswith("dog"):
            assert (~replaced[shape]).mean() > 0.5, f"object {number} of kind {kind} is missing"


@pytest.mark.slow
def test_bench_times_both_simulators_beside_opengl(capsys):
    assert main(["bench", "--only", "env", "highway", "--rounds", "1"]) == 0
    assert capsys.readouterr().out.count("x faster") == 2
