"""dm_control's suite, imported with no OpenGL unless the user has chosen a back end."""

import os
from unittest.mock import patch

# dm_control picks a back end on import, and fails on a machine with none. We need none.
with patch.dict(os.environ, MUJOCO_GL=os.environ.get("MUJOCO_GL", "disable")):
    from dm_control import suite

__all__ = ["suite"]
