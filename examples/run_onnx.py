"""Runs an exported policy with ONNX Runtime, and no PyTorch.

    python examples/run_onnx.py policy.onnx [ENV]

Copy `Policy` to your robot: it needs only NumPy and onnxruntime. Here a simulator stands in.
ENV is the run's --env, if that was not a built-in one.
"""

import json
import os
import sys
from collections import deque

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

DTYPES = {"tensor(uint8)": np.uint8, "tensor(int64)": np.int64, "tensor(float)": np.float32}


class Policy:
    """Call `reset` as each episode begins, then `act` with each new observation."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["unswayed"])
        self.reset()

    def reset(self):
        self.stacks = {}

    def act(self, observation):
        """Takes each camera's newest frame and the other readings by name, or one bare frame."""
        if not isinstance(observation, dict):
            observation = {self.session.get_inputs()[0].name: observation}
        feed = {}
        for wanted in self.session.get_inputs():
            name, form = wanted.name, self.about["inputs"][wanted.name]
            value = np.array(observation[name])  # A copy, as cameras often reuse their buffer.
            if list(value.shape) != form["shape"]:
                raise ValueError(f"{name} must have the shape {form['shape']}, not {value.shape}")
            if form["kind"] in ("image", "depth"):
                value = self.stacked(name, value)
            value = value.astype(DTYPES[wanted.type], casting="same_kind")
            feed[name] = value.reshape(1, *wanted.shape[1:])
        (actions,) = self.session.run(None, feed)
        return actions[0]

    def stacked(self, name, frame):
        """Oldest first. An episode's first frame fills the stack, as it did in training."""
        depth = self.about["frame_stack"]
        self.stacks.setdefault(name, deque([frame] * depth, depth)).append(frame)
        return np.stack(self.stacks[name])


def main(path, own_env=None):
    import unswayed  # Its envs import no PyTorch either.

    policy = Policy(path)
    about = policy.about
    if own_env:
        form = {"observe": list(about["inputs"])}
    else:
        form = {"size": about["inputs"]["pixels"]["shape"][1]}
    env = unswayed.make(
        own_env or about["env"], frame_stack=1, action_repeat=about["action_repeat"], **form
    )
    observation, _ = env.reset(seed=0)
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total, over = total + reward, terminated or truncated
    print(f"One episode of {about['env']}: return {total:.1f}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
