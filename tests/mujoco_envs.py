"""A user's MuJoCo envs, whose pictures are known."""

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

# The light is all ambient, so a shape shows its own colour. The side camera is level, and
# sees one metre to each side of the ball.
XML = """
<mujoco>
  <statistic extent="2"/>
  <visual><headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/></visual>
  <asset>
    <mesh name="wedge" vertex="0 0 0  .4 0 0  0 .4 0  0 0 .4"/>
    <hfield name="hill" nrow="2" ncol="2" size=".15 .15 .3 .01" elevation="1 1 0 0"/>
    <texture name="tiles" type="2d" builtin="checker" width="8" height="8"
             rgb1="0 0 1" rgb2="0 0 .5"/>
    <material name="tiles" texture="tiles" texrepeat="4 4"/>
    <texture name="die" type="cube" builtin="flat" width="4"/>
    <material name="die" texture="die"/>
  </asset>
  <worldbody>
    <camera name="side" pos="0 -2 .5" xyaxes="1 0 0 0 0 1" fovy="53.13"/>
    <camera name="top" pos="0 0 2" fovy="53.13"/>
    <geom name="floor" type="plane" size="4 4 1" material="tiles"/>
    <geom name="wedge" type="mesh" mesh="wedge" pos="-.9 0 0" rgba="0 1 0 1"/>
    <geom name="hill" type="hfield" hfield="hill" pos=".7 0 0" rgba="0 1 1 1"/>
    <site name="glass" type="box" size=".1 .01 .1" pos="0 -1 .9" rgba="1 1 1 .5"/>
    <body pos="0 0 .5" gravcomp="1">
      <joint type="slide" axis="1 0 0"/>
      <geom name="ball" size=".2" rgba="1 0 0 1" contype="0" conaffinity="0"/>
      <camera name="chase" mode="trackcom" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
    </body>
    {extra}
  </worldbody>
</mujoco>
"""


class Ball(gym.Env):
    """An action moves a red ball sideways by that many metres. It cannot render."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-50, 50, (1,))

    def __init__(self, extra="", at_reset=None):
        self.at_reset = at_reset
        self.compile(extra)

    def compile(self, extra):
        self.model = mujoco.MjModel.from_xml_string(XML.format(extra=extra))
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.at_reset:
            self.at_reset(self, seed)
        self.time, self.data.qpos = 0, 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        self.data.qpos += action
        return self.look(), -abs(self.data.qpos[0]), False, self.time == 4, {}

    def look(self):
        mujoco.mj_forward(self.model, self.data)
        return self.data.qpos.copy()


class Painted(Ball):
    """It has a renderer of its own."""

    render_mode = "rgb_array"

    def render(self):
        return np.full((24, 24, 3), 7, np.uint8)


class Watched(Ball):
    """Its observation also has a white camera of its own."""

    observation_space = spaces.Dict(
        {"eye": spaces.Box(0, 255, (12, 12, 3), np.uint8), "x": Ball.observation_space}
    )

    def look(self):
        return {"eye": np.full((12, 12, 3), 255, np.uint8), "x": super().look()}
