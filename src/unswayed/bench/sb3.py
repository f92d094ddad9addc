"""Stable-Baselines3's updates, on our networks and minibatches. It is imported only for this."""

from typing import Any

import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from unswayed.bench.timing import time_calls
from unswayed.bench.workloads import Noise
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import ONLY_CAMERA, Spec
from unswayed.settings.fields import Settings


class PlainEncoder(BaseFeaturesExtractor):
    def __init__(self, observations: Any, settings: Settings) -> None:
        super().__init__(observations, settings.encoder.latent_size)
        spec = Spec({ONLY_CAMERA: list(observations.shape[1:])}, {}, settings.frame_stack, [], [])
        self.encoder = Encoder(spec, settings.encoder)
        self.projection = self.encoder.projection()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.projection(self.encoder({ONLY_CAMERA: pixels}))


def time_update(s: Settings, rounds: int) -> list[float]:
    network: dict[str, Any] = {
        "features_extractor_class": PlainEncoder,
        "features_extractor_kwargs": {"settings": s},
        "share_features_extractor": True,  # Its quicker way, and the nearer to ours.
        "activation_fn": torch.nn.ReLU,
    }
    common = {"env": Noise(s, s.frame_stack), "batch_size": s.batch_size, "device": s.device}
    model: Any
    if s.learner == "ppo":
        network["net_arch"] = list(s.ppo.hidden_sizes)
        options: dict[str, Any] = {"n_steps": s.batch_size, "n_epochs": 1}
        model, steps, arguments = sb3.PPO, s.batch_size, {}
    else:
        network["net_arch"] = [getattr(s, s.learner).hidden_size] * 2
        options = {"buffer_size": s.replay_size, "learning_starts": s.warmup_steps}
        model, steps = {"sac": sb3.SAC, "td3": sb3.TD3}[s.learner], s.warmup_steps
        arguments = {"gradient_steps": 1, "batch_size": s.batch_size}
    model = model("CnnPolicy", policy_kwargs=network, **common, **options)
    model.set_logger(Logger(None, []))
    model.learn(steps)
    calls = 2 if s.device == "cpu" else 40
    return time_calls(lambda: model.train(**arguments), calls, rounds + 1, s.device)[1:]
