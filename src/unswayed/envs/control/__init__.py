"""Control tasks in front of a background: our own `demo/chase`, and dm_control's suite."""
