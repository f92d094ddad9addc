"""Saves a picture by dm_control's own renderer, whose back end is chosen as a process starts.

Usage: MUJOCO_GL=osmesa python opengl_pictures.py FILE DOMAIN-TASK CAMERA
"""

import os
import sys

import numpy as np
from dm_control import suite

file, name, camera = sys.argv[1:]
env = suite.load(*name.split("-"), task_kwargs={"random": 0})
env.task.random.seed(1)
env.reset()
for _ in range(8):
    env.step(np.full(env.action_spec().shape, 0.5))
picture = env.physics.render(84, 84, int(camera))
ids, kinds = env.physics.render(84, 84, int(camera), segmentation=True).transpose(2, 0, 1)
np.savez(file, picture=picture, ids=ids, kinds=kinds)
os._exit(0)  # dm_control's contexts fail noisily when they are freed at exit.
