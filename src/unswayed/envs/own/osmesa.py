"""Lets an env that draws with OSMesa share a process with torch's optimisers."""

import os
import sys
from contextlib import suppress
from importlib import import_module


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
