"""OpenGL with no GPU or display, which the simulators' references draw with."""

import os
from ctypes.util import find_library

from unswayed.errors import UnswayedError


def choose_software_opengl() -> None:
    """For the whole process. Call it before MuJoCo is imported."""
    # Where only libGL is, the imports succeed and the first picture fails.
    if not find_library("OSMesa"):
        raise UnswayedError("software OpenGL is missing (on Debian: libosmesa6)")
    os.environ["MUJOCO_GL"] = "osmesa"
