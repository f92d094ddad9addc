"""Tiny envs and agents whose right behaviour is known exactly."""

import av
import gymnasium as gym
import numpy as np
import pytest
import torch

from unswayed import Agent

TINY = {
    "device": "cpu",
    "batch_size": 16,
    "warmup_steps": 20,
    "updates_per_step": 1,
    "replay_size": 1000,
    "log_every": 20,
    "eval_every": 0,
    "eval_episodes": 0,
    "n_step": 1,
    "shift": 1,
    "num_envs": 1,
    "encoder": {"channels": 8, "strides": (2, 1), "latent_size": 16},
    "sac": {"hidden_size": 32},
    "td3": {"hidden_size": 32, "noise": 0.3},
    "ppo": {"hidden_sizes": (32,), "rollout_steps": 32, "epochs": 2},
    "state_sac": {"hidden_size": 32},
    "dagger": {"hidden_size": 32, "handover_steps": 50, "teacher_frames": 2600},
    "spd": {"hidden_size": 32},
    "soda": {"hidden_size": 16, "batch_size": 24},
    "pad": {"hidden_size": 32, "adaptation_views": 4},
}

ANY_LEARNER = ["none", "rad", "spd", "rair", "curl", "soda", "pad"]
PAIRS = [
    *((learner, method) for learner in ("sac", "td3") for method in [*ANY_LEARNER, "drq", "svea"]),
    *(("ppo", method) for method in [*ANY_LEARNER, "drac", "ucb-drac"]),
]
VARIANTS = {
    **{f"{method}-{learner}": {"learner": learner, "method": method} for learner, method in PAIRS},
    "rair-l1": {"learner": "ppo", "method": "rair", "rair": {"distance": "l1"}},
    "rair-auxiliary": {"learner": "ppo", "method": "rair", "rair": {"auxiliary": True}},
    "rair-momentum": {"learner": "ppo", "method": "rair", "rair": {"momentum": True}},
    "rair-auxiliary-momentum-sac": {
        "method": "rair",
        "rair": {"auxiliary": True, "momentum": True},
    },
    "spd-alternating": {"spd": {"schedule": "alternating"}},
    "spd-inverse-only": {"spd": {"forward_model": False}},
    "spd-contrastive": {"spd": {"contrastive": True}},
    "spd-contrastive-alternating": {"spd": {"contrastive": True, "schedule": "alternating"}},
}
ONE_OF_EACH = ("spd-sac", "soda-td3", "ucb-drac-ppo")
every_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
every_variant_if_slow = pytest.mark.parametrize(
    "variant",
    [
        pytest.param(variant, id=name, marks=() if name in ONE_OF_EACH else pytest.mark.slow)
        for name, variant in VARIANTS.items()
    ],
)


def tiny_settings(**changes):
    groups = {k: TINY.get(k, {}) | v for k, v in changes.items() if isinstance(v, dict)}
    settings = TINY | changes | groups
    if settings["device"] == "cpu":  # Or results would depend on whether this CPU has bfloat16.
        settings["engine"] = {"precision": "float32"} | settings.get("engine", {})
    return settings


def tiny_agent(env, **changes):
    return Agent(env, **tiny_settings(**changes))


def ready_to_update(env, **changes):
    """An agent whose buffer can give a minibatch, and which has not learnt yet."""
    agent = tiny_agent(env, **changes)
    trainer = agent.trainer
    with trainer.active():
        while not trainer.buffer.full and trainer.schedule.updates_due(trainer.tally.steps) < 1:
            trainer.step()
    return agent


def weights(agent):
    return {name: tensor.detach().clone() for name, tensor in agent.networks.weights().items()}


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


class Painter(gym.Env):
    """Paints its id, episode and step into its pixels. Step t pays t + 1."""

    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Box(0, 255, (12, 12, 3), np.uint8)

    def __init__(self, lengths=(5,), name=0, terminates=False, truncates=True, reuses=False):
        self.lengths, self.name, self.reuses = lengths, name, reuses
        self.terminates, self.truncates = terminates, truncates
        self.episode, self.frame = -1, np.zeros((12, 12, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return self.paint(), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.lengths[self.episode % len(self.lengths)]
        return self.paint(), float(self.time), over and self.terminates, over and self.truncates, {}

    def paint(self):
        self.frame = self.frame if self.reuses else self.frame.copy()
        self.frame[0, :5] = np.array(
            [[self.name, *divmod(self.episode, 256), *divmod(self.time, 256)]]
        ).T
        return self.frame


def read_paint(stack):
    """The id, episode and step in each frame of a stack."""
    rows = stack[::3, 0, :5].tolist()
    return [(name, 256 * a + b, 256 * c + d) for name, a, b, c, d in rows]


class Beacon(gym.Env):
    """A light shows on the left or the right, and pushing towards it pays up to 1 a step."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = Painter.observation_space

    def __init__(self, dark=False):
        self.dark = dark

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        reward = float(action[0] * self.side)
        return self.show(), reward, False, self.time == 10, {}

    def show(self):
        self.side = self.np_random.choice([-1, 1])
        frame = self.np_random.integers(0, 60, (12, 12, 3), np.uint8)
        if not self.dark:
            frame[4:8, 4 + 3 * self.side : 8 + 3 * self.side] = 255
        return frame


class TwoButtons(gym.ActionWrapper):
    """Beacon, where button 3 pushes left and button 4 right."""

    def __init__(self, dark=False):
        super().__init__(Beacon(dark))
        self.action_space = gym.spaces.Discrete(2, start=3)

    def action(self, button):
        return [{3: -1, 4: 1}[button]]


class WithJoints(gym.ObservationWrapper):
    """Only the joint reading says where the light is."""

    def __init__(self):
        super().__init__(Beacon(dark=True))
        parts = {"wrist.cam": self.observation_space, "joints": gym.spaces.Box(-1, 1, (1,))}
        self.observation_space = gym.spaces.Dict(parts)

    def observation(self, frame):
        return {"wrist.cam": frame, "joints": np.float32([self.env.side])}


class Simulated(gym.Wrapper):
    """Beacon as a simulator gives it: with the light's true side, and a mask of all else."""

    def __init__(self, dark=False, buttons=False, masks=True):
        super().__init__(TwoButtons(dark) if buttons else Beacon(dark))
        parts = {"camera": self.observation_space, "side": gym.spaces.Box(-1, 1, (1,))}
        self.observation_space, self.masks = gym.spaces.Dict(parts), masks

    def reset(self, *, seed=None, options=None):
        return self.show(self.env.reset(seed=seed)[0])

    def step(self, action):
        frame, *outcome, _ = self.env.step(action)
        observation, info = self.show(frame)
        return observation, *outcome, info

    def show(self, frame):
        info = {"background_mask": frame[..., 0] < 255} if self.masks else {}
        return {"camera": frame, "side": np.float32([self.unwrapped.side])}, info


def follow_the_side(observation):
    """A perfect teacher for `Simulated`."""
    return observation["side"]


def write_video(path, frames, codec="libx264"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def noise_frames(seed, count=4):
    blocks = np.random.default_rng(seed).integers(0, 256, (count, 4, 6, 3), np.uint8)
    return list(blocks.repeat(8, 1).repeat(8, 2))
