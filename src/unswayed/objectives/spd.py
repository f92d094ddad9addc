"""Self-Predictive Dynamics (Kim, Ha and Kim, IJCAI 2022).

Each observation is encoded twice, from a weak and from a strong view. A discriminator pushes the
two latents together, and inverse and forward dynamics are chained across them.
"""

from collections.abc import Callable
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call

from unswayed.engine.stages import Batch, Loss, Stage, View
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import mlp
from unswayed.nn.observations import Spec
from unswayed.objectives.base import Objective
from unswayed.section import Section

StrongKind = Literal["grayscale", "random-convolution", "cutout-color", "color-jitter"]
Model = Callable[[Tensor, Tensor], Tensor]


class SPDSettings(Section):
    """Self-Predictive Dynamics."""

    schedule: Literal["alternating", "joint"] = "alternating"
    """alternating: an Adam step each on equations 1, 2 and 5. joint: one on equation 6."""
    dynamics_weight: NonNegativeFloat = 0.1
    """The paper's lambda psi. Zero leaves dynamics chaining out."""
    adversarial_weight: NonNegativeFloat = 0.001
    """The paper's lambda A. Zero leaves the discriminator out."""
    augmentations: tuple[StrongKind, ...] = Field(default=get_args(StrongKind), min_length=1)
    """The strong kinds. Each update uses one."""
    learning_rate: PositiveFloat = 1e-3
    """Of the encoder, the discriminator and the dynamics models."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the discriminator and the dynamics models."""


def encoder_loss(weak_score: Tensor, strong_score: Tensor) -> Tensor:
    """Equation 1: -log sigmoid(D(z_s) - D(z_w))."""
    return F.softplus(weak_score - strong_score)


def discriminator_loss(weak_score: Tensor, strong_score: Tensor) -> Tensor:
    """Equation 2: -log sigmoid(D(z_w) - D(z_s))."""
    return F.softplus(strong_score - weak_score)


def inverse_loss(inferred: Tensor, action: Tensor) -> Tensor:
    """Equation 3. `inferred` holds both inferred actions: (2, batch, action)."""
    return (inferred - action).square().mean((0, 2))


def forward_loss(predicted: Tensor, actual: Tensor) -> Tensor:
    """Equation 4. Each holds both next latents: (2, batch, latent)."""
    return -F.cosine_similarity(predicted, actual.detach(), dim=2).mean(0)


def chaining_loss(
    infer: Model, predict: Model, now: Tensor, after: Tensor, action: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Equation 5, then its two terms. `now` and `after` are the latents [weak, strong]."""
    # An action is inferred across the views, (weak, next strong) and (strong, next weak). It then
    # carries the other view of the first moment to the view of the second that it was read from.
    inferred = infer(now, after.flip(0))
    predicted = predict(now.flip(0), inferred)
    inverse, forward = inverse_loss(inferred, action), forward_loss(predicted, after.flip(0))
    return inverse + forward, inverse, forward


def total_loss(chaining: Tensor, adversarial: Tensor, settings: SPDSettings) -> Tensor:
    """Equation 6."""
    return settings.dynamics_weight * chaining + settings.adversarial_weight * adversarial


class Head(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.layers = mlp(inputs, hidden, outputs, layer_norm=True)

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.tanh(self.layers(torch.cat(inputs, dim=-1)))


class SPD(Objective):
    shifts_learner = True

    def __init__(self, encoder: Encoder, spec: Spec, settings: SPDSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder, self.projection = encoder, encoder.projection()
        latent, hidden, action = encoder.latent_size, settings.hidden_size, spec.action_size
        self.discriminator = Head(latent, hidden, 1)
        self.inverse_model = Head(2 * latent, hidden, action)
        self.forward_model = Head(latent + action, hidden, latent)

    def stages(self) -> list[Stage]:
        s, rate = self.settings, self.settings.learning_rate
        now = {"weak": View("now", True), "strong": View("now", True, s.augmentations)}
        both = now | {
            "next_weak": View("next", True),
            "next_strong": View("next", True, s.augmentations),
        }
        encoder: list[nn.Module] = [self.encoder, self.projection]
        dynamics = [*encoder, self.inverse_model, self.forward_model]
        stages = []
        if s.adversarial_weight:
            stages.append(Stage("spd_encoder", self.fool, encoder, rate, now))
            stages.append(Stage("spd_discriminator", self.discriminate, [self.discriminator], rate))
        if s.dynamics_weight:
            stages.append(Stage("spd_dynamics", self.chain, dynamics, rate, both))
        if stages and s.schedule == "joint":
            return [Stage("spd", self.joint, [*dynamics, self.discriminator], rate, both)]
        return stages

    def fool(self, batch: Batch) -> Loss:
        with torch.no_grad():
            weak = self._encode(batch, "weak")
        latents = torch.cat([weak, self._encode(batch, "strong")])
        loss = self.settings.adversarial_weight * batch.mean(self._encoder_loss(latents))
        return Loss(loss, shared={"latents": latents})

    def discriminate(self, batch: Batch) -> Loss:
        loss = batch.mean(self._discriminator_loss(batch.shared["latents"]))
        return Loss(self.settings.adversarial_weight * loss)

    def chain(self, batch: Batch) -> Loss:
        _, chaining, logs = self._chain(batch)
        return Loss(self.settings.dynamics_weight * chaining, logs)

    def joint(self, batch: Batch) -> Loss:
        now, chaining, logs = self._chain(batch)
        logs["encoder"] = batch.mean(self._encoder_loss(now))
        logs["discriminator"] = batch.mean(self._discriminator_loss(now))
        return Loss(
            total_loss(chaining, logs["encoder"] + logs["discriminator"], self.settings), logs
        )

    def _encode(self, batch: Batch, *views: str) -> Tensor:
        """Latents, (views, batch, latent)."""
        return self.encoder.latents(self.projection, [batch.views[view] for view in views])

    def _chain(self, batch: Batch) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        now, after = self._encode(batch, "weak", "strong", "next_weak", "next_strong").chunk(2)
        models = self.inverse_model, self.forward_model
        chaining, inverse, forward = map(
            batch.mean, chaining_loss(*models, now, after, batch.action)
        )
        return now, chaining, {"inverse": inverse, "forward": forward}

    def _encoder_loss(self, latents: Tensor) -> Tensor:
        """Its gradient reaches the strong latent alone."""
        frozen = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        weak, strong = functional_call(self.discriminator, frozen, latents).squeeze(2)
        return encoder_loss(weak.detach(), strong)

    def _discriminator_loss(self, latents: Tensor) -> Tensor:
        """Its gradient reaches the discriminator alone."""
        return discriminator_loss(*self.discriminator(latents.detach()).squeeze(2))
