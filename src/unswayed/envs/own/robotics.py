"""Lets the Fetch, Hand and Franka envs of Gymnasium-Robotics 1.4 be built under MuJoCo 4.

They assert that a NumPy integer is `in` a tuple of MuJoCo's joint types, which have ceased to equal
one. We give the module that does so plain integers for those types.
"""

import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np


def mend_robotics() -> None:
    """It changes nothing unless that package has been imported, and its assertion would fail."""
    if "gymnasium_robotics" not in sys.modules or "mujoco" not in sys.modules:
        return
    utilities = import_module("gymnasium_robotics.utils.mujoco_utils")
    mujoco = utilities.mujoco
    if np.int32(int(hinge := mujoco.mjtJoint.mjJNT_HINGE)) not in (hinge,):
        kinds = {name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()}
        utilities.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": SimpleNamespace(**kinds)})  # type: ignore[attr-defined]
