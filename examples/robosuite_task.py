"""A robosuite task as a Gymnasium env. Any env of the old Gym's style can be wrapped in this way.

    unswayed train --env 'examples/robosuite_task.py:Task(name=Lift)' --env-python suite/bin/python

Only that other Python needs robosuite.
"""

import gymnasium as gym
import numpy as np
import robosuite
from gymnasium import spaces

RATE = 20
JOINTS = "robot0_proprio-state"


class Task(gym.Env):
    def __init__(self, name="Lift", robot="Panda", size=84, steps=200, shaped=True):
        self.cameras = ["agentview", "robot0_eye_in_hand"]
        self.task = robosuite.make(
            name,
            robots=robot,
            camera_names=self.cameras,
            camera_heights=size,
            camera_widths=size,
            control_freq=RATE,
            horizon=steps,
            reward_shaping=shaped,
            hard_reset=False,  # Or each reset would build the model anew.
        )
        frame = spaces.Box(0, 255, (size, size, 3), np.uint8)
        joints = spaces.Box(-np.inf, np.inf, self.task.reset()[JOINTS].shape, np.float64)
        self.observation_space = spaces.Dict(joints=joints, **dict.fromkeys(self.cameras, frame))
        self.action_space = spaces.Box(*np.float32(self.task.action_spec))
        self.metadata = {"render_fps": RATE}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:  # Its samplers share this generator, so it is changed in place.
            self.task.rng.bit_generator.state = self.np_random.bit_generator.state
        return self.observe(self.task.reset()), {}

    def step(self, action):
        seen, reward, out_of_time, _ = self.task.step(action)
        info = {"is_success": self.task._check_success()}
        return self.observe(seen), reward, False, out_of_time, info

    def close(self):
        self.task.close()

    def observe(self, seen):
        # Its frames come upside down, as OpenGL draws them.
        frames = {camera: seen[f"{camera}_image"][::-1] for camera in self.cameras}
        return {"joints": seen[JOINTS], **frames}
