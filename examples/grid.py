"""MiniGrid from pixels. The agent sees what is ahead of it, and must reach a room's green goal."""

import gymnasium as gym
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper


def make() -> gym.Env:
    return ImgObsWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-Random-6x6-v0")))
