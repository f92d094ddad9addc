"""The old name of `TaskInstance`, which only tests/test_stops.py still imports."""

from unswayed.envs.control.instance import TaskInstance

Simulator = TaskInstance
