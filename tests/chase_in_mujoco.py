"""`demo/chase` as a MuJoCo task, which is what the published scores were measured on."""

import numpy as np

from unswayed.envs.control.tasks import MujocoTask

# isort: split
from dm_control import mujoco
from dm_control.rl import control
from dm_control.suite import base

MODEL = """
<mujoco model="chase">
  <option timestep="0.02" gravity="0 0 0" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <visual><headlight ambient=".4 .4 .4" diffuse=".6 .6 .6" specular="0 0 0"/></visual>
  <worldbody>
    <camera name="above" pos="0 0 12" fovy="11.42"/>
    <geom name="floor" type="plane" size="2 2 1" rgba=".1 .2 .3 1"/>
    <body name="square" mocap="true" pos="0 0 .01">
      <geom type="box" size=".2 .2 .01" rgba=".1 .9 .2 1"/>
    </body>
    <body name="disc" pos="0 0 .03">
      <joint name="x" type="slide" axis="1 0 0" range="-1 1" damping="20"/>
      <joint name="y" type="slide" axis="0 1 0" range="-1 1" damping="20"/>
      <geom type="cylinder" size=".2 .01" mass="1" rgba=".9 .1 .8 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="40" ctrlrange="-1 1"/>
    <motor joint="y" gear="40" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""


class Chase(base.Task):
    def initialize_episode(self, physics):
        physics.data.qpos[:] = self.random.uniform(-0.9, 0.9, 2)
        physics.data.mocap_pos[0, :2] = self.random.uniform(-0.9, 0.9, 2)
        super().initialize_episode(physics)

    def get_observation(self, physics):
        return {"to_square": physics.data.mocap_pos[0, :2] - physics.data.qpos}

    def get_reward(self, physics):
        return 20 * max(0.0, 1 - np.hypot(*self.get_observation(physics)["to_square"]) / 1.15)


def load():
    physics = mujoco.Physics.from_xml_string(MODEL)
    return control.Environment(physics, Chase(), control_timestep=0.1)


TASK = MujocoTask(make=load, action_repeat=1, frames=50)
