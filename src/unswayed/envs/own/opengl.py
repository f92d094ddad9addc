"""Lets envs that draw with OpenGL share a process with each other and with torch."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any


def take_opengl(env: Any) -> Any:
    """Makes the context of a Gymnasium MuJoCo env current, and returns its viewer, if it has one.

    These envs draw in whichever context is current, even a closed one.
    """
    viewer = getattr(getattr(env.unwrapped, "mujoco_renderer", None), "viewer", None)
    if viewer:
        viewer.make_context_current()
    return viewer


def shield_triton() -> None:
    """Triton, which an optimiser imports, crashes as it loads if it binds to OSMesa's LLVM."""
    if "OpenGL.osmesa" in sys.modules and sys.platform == "linux":
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            with suppress(ImportError):
                import_module("triton")
        finally:
            sys.setdlopenflags(flags)
