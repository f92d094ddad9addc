"""Saves pictures of users' envs by MuJoCo's OpenGL renderer, which a process chooses as it starts.

Run it with MUJOCO_GL=osmesa. Each line of its input is `FILE SIZE CAMERA ENV`, and it answers
`saved` once that file is written.
"""

import os
import sys

import mujoco
import numpy as np

from unswayed.envs.own.sources import Sources

STEPS = 8


def played(env):
    """Leaves an env a few steps into its second episode."""
    env.reset(seed=0)
    env.reset(seed=1)
    for _ in range(STEPS):
        observation = env.step(np.full(env.action_space.shape, 0.3, np.float32))[0]
    return observation


def draw(env_id, size, camera):
    """Returns the picture, and which of its pixels show the sky."""
    env = Sources().new(env_id).main()
    if hasattr(env, "physics"):
        played(env)
        ids = env.physics.render(size, size, 0, segmentation=True)[..., 0]
        return env.physics.render(size, size, 0), ids < 0
    own, renderer = env.unwrapped, env.unwrapped.mujoco_renderer
    own.render_mode, renderer.width, renderer.height = "rgb_array", size, size
    renderer.camera_id = -1 if camera == "free" else own.model.camera(camera).id
    mujoco.mj_resetData(own.model, own.data)
    mujoco.mj_forward(own.model, own.data)
    renderer.render("rgb_array")  # Its first frame aims its free camera, which ours aims at rest.
    played(env)
    picture = own.render().copy()
    for flag in (mujoco.mjtRndFlag.mjRND_SKYBOX, mujoco.mjtRndFlag.mjRND_HAZE):
        renderer.viewer.scn.flags[flag] = 0  # They have a depth.
    sky = renderer.viewer.render("depth_array", renderer.camera_id) == 1
    renderer.viewer.con.free()
    env.close()
    return picture, sky


if __name__ == "__main__":
    for line in sys.stdin:
        file, size, camera, env_id = line.rstrip("\n").split(" ", 3)
        picture, sky = draw(env_id, int(size), camera)
        np.savez(file, picture=picture, sky=sky)
        print("saved", flush=True)
    os._exit(0)  # The contexts fail noisily when they are freed at exit.
