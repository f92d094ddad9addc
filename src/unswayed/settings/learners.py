"""The settings of each learner, of the encoder, and of the engine that runs their updates."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from unswayed.own_code import name_of
from unswayed.settings.methods import AugmentationKind
from unswayed.settings.section import Only, Section


class EncoderSettings(Section):
    """The encoder: convolutions, then a projection to the latent."""

    kind: str = "conv"
    """conv for plain 3x3 convolutions, impala, or a class of your own as module:Class."""
    channels: Annotated[PositiveInt, Only("encoder.kind", "conv", "impala")] = Field(
        default=32, le=1024
    )
    """Width of each convolution. IMPALA's first stage has half as many."""
    strides: Annotated[tuple[PositiveInt, ...], Only("encoder.kind", "conv")] = Field(
        default=(2, 1, 1, 1), min_length=1
    )
    """Of conv: one stride per convolution."""
    latent_size: PositiveInt = Field(default=50, le=8192)
    """Length of the latent vector."""
    centre: bool = False
    """Subtract each channel's mean over the frame, so that a uniform tint has no effect."""
    centre_radius: Annotated[PositiveInt | None, Only("encoder.centre", "True")] = Field(
        default=None, le=2048
    )
    """Take that mean over the pixels this near instead, which also removes broad shapes."""
    average_pool: bool = False
    """Average the last feature map over the frame, in place of flattening it."""
    shared_projection: bool = False
    """One projection for actor, critic and objective, in place of one each."""

    _class_by_name = field_validator("kind", mode="before")(name_of)


class TwinCriticSettings(Section):
    learning_rate: PositiveFloat = 1e-3
    """Of actor, critic and encoder."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the actor's and the critic's two hidden layers."""
    critic_layer_norm: bool = False
    """LayerNorm after the critic's hidden layers."""
    target_rate: float = Field(default=0.01, gt=0, le=1)
    """How far the target networks move towards the trained ones."""
    target_period: PositiveInt = 2
    """Updates between moves of the target critic."""
    actor_period: PositiveInt = 2
    """Updates between the actor's steps."""
    reward_scale: PositiveFloat = 1.0
    """Multiplies the rewards that the critic learns from. Reported returns are raw."""
    strong_views: tuple[AugmentationKind, ...] = ()
    """With any method, the critic also fits a view under one of these, as in SVEA."""
    strong_actor: bool = False
    """The actor also acts on the critic's strong view, and is scored on the weak one."""
    average_policy: bool = False
    """Deterministic actions come from weights averaged over about the last tenth of training."""


class SACSettings(TwinCriticSettings):
    """Soft Actor-Critic."""

    temperature: PositiveFloat = 0.1
    """The entropy's weight at the start."""
    temperature_learning_rate: PositiveFloat = 1e-3
    """Of the temperature's logarithm, which steps with the actor."""


class TD3Settings(TwinCriticSettings):
    """Twin Delayed DDPG."""

    target_rate: float = Field(default=0.005, gt=0, le=1)
    """How far the target networks move towards the trained ones."""
    noise: NonNegativeFloat = 0.1
    """Deviation of the exploration noise, for actions in [-1, 1]."""
    target_noise: NonNegativeFloat = 0.2
    """Deviation of the noise that smooths the target's action."""
    target_noise_clip: NonNegativeFloat = 0.5
    """Its bound."""


class PPOSettings(Section):
    """Proximal Policy Optimisation. Its minibatch is --batch-size."""

    rollout_steps: PositiveInt = Field(default=2048, le=10**7)
    """Steps of each env in a rollout."""
    epochs: PositiveInt = Field(default=10, le=1000)
    """Passes over each rollout."""
    learning_rate: PositiveFloat = 3e-4
    """Of policy, value and encoder."""
    hidden_sizes: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = (256, 256)
    """Hidden layers of the policy's head, and of the value's."""
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """Of generalised advantage estimation."""
    clip: PositiveFloat = 0.2
    """How far the probability ratio may leave 1."""
    clip_value: bool = False
    """Clip the value's change by as much."""
    value_weight: NonNegativeFloat = 0.5
    """Of the value's squared error."""
    entropy_weight: NonNegativeFloat = 0.0
    """Of the entropy bonus."""
    max_gradient_norm: PositiveFloat = 0.5
    """Gradients are scaled down to it."""
    scale_rewards: bool = True
    """Divide rewards by the running deviation of the return. Reported returns are raw."""
    scale_discount: Annotated[float | None, Only("ppo.scale_rewards", "True")] = Field(
        default=None, ge=0, le=1
    )
    """The discount of that return. By default --discount."""


class EngineSettings(Section):
    """How updates are computed. These change speed and rounding only."""

    plain: bool = False
    """Eager float32 with nothing tuned: the reference that the fast path is tested against."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the encoder. auto: bfloat16 where the hardware has instructions for it."""
    compile: Literal["auto", "on", "off"] = "auto"
    """auto: wherever there is a compiler. On a CPU, only for large minibatches, and only if no
    GPU is visible."""
