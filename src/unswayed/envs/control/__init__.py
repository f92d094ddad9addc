"""MuJoCo tasks run by dm_control and drawn by MuJoCo Warp."""

import os

# dm_control picks an OpenGL back end on import, and fails on a machine with none. We need none.
if "MUJOCO_GL" not in os.environ:
    os.environ["MUJOCO_GL"] = "disable"
    try:
        import dm_control.suite  # noqa: F401
    finally:
        del os.environ["MUJOCO_GL"]
