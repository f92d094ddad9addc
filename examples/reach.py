"""A scripted demonstrator for Gymnasium-Robotics' FetchReach, which stands in for a person."""

import numpy as np


def towards_goal(observation):
    return np.append(
        np.clip(10 * (observation["desired_goal"] - observation["achieved_goal"]), -1, 1), 0
    )
