"""Our pictures of users' MuJoCo envs against those of MuJoCo's OpenGL renderer."""

import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from opengl_own_pictures import played
from PIL import Image

import unswayed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6"),
]
BRICK = "dm_control.manipulation:load(environment_name=lift_brick_features)"


@pytest.mark.parametrize(
    ("env", "camera", "tolerance"),
    [
        ("Pusher-v5", "free", 2),
        # OpenGL blurs their far tiles, and adds shadows and reflections.
        ("HalfCheetah-v5", "track", 23),
        ("Ant-v5", "track", 23),
        ("gymnasium_robotics:FetchReachDense-v4", "free", 3),
        (BRICK, "0", 9),
    ],
)
def test_pictures_agree_with_opengl(env, camera, tolerance, tmp_path):
    subprocess.run(
        [sys.executable, Path(__file__).with_name("opengl_own_pictures.py")],
        input=f"{tmp_path / 'opengl.npz'} 84 {camera} {env}\n",
        env=os.environ | {"MUJOCO_GL": "osmesa"},
        text=True,
        check=True,
    )
    expected = np.load(tmp_path / "opengl.npz")
    Image.new("RGB", (8, 8), (255, 0, 255)).save(tmp_path / "key.png")
    picture, keyed = (
        played(unswayed.make(env, background, frame_stack=1)).astype(int)
        for background in ("none", tmp_path / "key.png")
    )
    errors = np.abs(picture - expected["picture"])
    agreement = ((np.abs(keyed - (255, 0, 255)) < 4).all(2) == expected["sky"]).mean()
    print(f"mean {errors.mean():.1f}, median {np.median(errors):g}, masks {agreement:.1%}")
    assert errors.mean() < tolerance
    assert np.median(errors) <= 2
    assert agreement > 0.95
