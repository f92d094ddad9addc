"""The names of a LeRobot data set's columns."""

ACTION, TIMESTAMP, EPISODE = "action", "timestamp", "episode_index"
REWARD, DONE, SUCCESS = "next.reward", "next.done", "next.success"
TERMINATED, TRUNCATED = "next.terminated", "next.truncated"
"""Either tells an episode that reached its end from one that ran out of time."""
OBSERVATION = "observation."

_READINGS = {"agent_pos": "state", "@state": "environment_state"}


def key_of(name: str, is_camera: bool) -> str:
    """Returns LeRobot's key for a part of an env's observation, as `envs/parts.py` names it."""
    if is_camera and not name.startswith(OBSERVATION):
        name = "images." + name.removeprefix("pixels/")
    return OBSERVATION + _READINGS.get(name, name).removeprefix(OBSERVATION).replace("/", ".")
