"""Saves pictures by dm_control's own renderer, whose back end is chosen as a process starts.

Run it with MUJOCO_GL=osmesa. Each line of its input is `DOMAIN-TASK CAMERA FILE`, and it answers
`saved` once that file is written.
"""

import os
import sys

import numpy as np
from dm_control import suite

for line in sys.stdin:
    name, camera, file = line.rstrip("\n").split(" ", 2)
    env = suite.load(*name.split("-"), task_kwargs={"random": 0})
    env.task.random.seed(1)
    env.reset()
    for _ in range(8):
        env.step(np.full(env.action_spec().shape, 0.5))
    picture = env.physics.render(84, 84, int(camera))
    ids, kinds = env.physics.render(84, 84, int(camera), segmentation=True).transpose(2, 0, 1)
    np.savez(file, picture=picture, ids=ids, kinds=kinds)
    env.physics.free()
    print("saved", flush=True)
os._exit(0)  # dm_control's contexts fail noisily when they are freed at exit.
