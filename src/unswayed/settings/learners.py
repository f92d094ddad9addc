"""The settings of each learner, of the encoder, and of the engine that runs their updates."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from unswayed.own_code import PRETRAINED, name_of
from unswayed.settings.methods import AugmentationKind
from unswayed.settings.section import Only, Section

CorruptionKind = Literal[
    "dark", "glare", "tint", "shadows", "blur", "noise", "compression", "bump", "occlusion"
]


class Unless(Only):
    """Marks a field that has no effect while `setting` matches one of the patterns."""

    def holds(self, settings: Any) -> bool:
        return not super().holds(settings)


class EncoderSettings(Section):
    """Settings of the encoder, which is convolutions followed by a projection to the latent."""

    kind: str = "conv"
    """Encoder architecture: conv, impala, a pretrained timm:NAME, or your own module:Class."""
    frozen: Annotated[bool, Only("encoder.kind", "timm:*")] = True
    """Keep a pretrained network's weights as they were published."""
    learning_rate: Annotated[
        PositiveFloat, Only("encoder.kind", "timm:*"), Only("encoder.frozen", "False")
    ] = 1e-5
    """Learning rate of a pretrained network that is not frozen, under any learner and method."""
    channels: Annotated[PositiveInt, Only("encoder.kind", "conv", "impala", "timm:*")] = Field(
        default=32, le=1024
    )
    """Number of channels in each convolution, or in the layer after a pretrained network.

    IMPALA's first five convolutions have half as many.
    """
    strides: Annotated[tuple[PositiveInt, ...], Only("encoder.kind", "conv")] = Field(
        default=(2, 1, 1, 1), min_length=1
    )
    """Stride of each layer of the conv encoder, which also sets the number of layers."""
    latent_size: PositiveInt = Field(default=50, le=8192)
    """Length of the latent vector."""
    centre: Annotated[bool, Unless("encoder.kind", "timm:*")] = False
    """Subtract each channel's mean over the frame, so that a uniform tint has no effect."""
    centre_radius: Annotated[PositiveInt | None, Only("encoder.centre", "True")] = Field(
        default=None, le=2048
    )
    """Centre each pixel on the mean within this radius, which also removes broad shapes."""
    average_pool: bool = False
    """Average the last feature map over the frame instead of flattening it."""
    shared_projection: bool = False
    """Share one projection between actor, critic and method, instead of giving each its own."""

    _class_by_name = field_validator("kind", mode="before")(name_of)

    @field_validator("kind")
    @classmethod
    def _without_owner(cls, kind: str) -> str:
        """Hugging Face shows a model as timm/NAME, and both spellings mean the same run."""
        return kind.replace(f"{PRETRAINED}timm/", PRETRAINED)


class TwinCriticSettings(Section):
    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the actor, the critic and the encoder."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the actor's and the critic's two hidden layers."""
    critic_layer_norm: bool = False
    """Apply LayerNorm after each of the critic's hidden layers."""
    target_rate: float = Field(default=0.01, gt=0, le=1)
    """Fraction by which the target networks move towards the trained ones (Polyak's tau)."""
    target_period: PositiveInt = 2
    """Number of updates between EMA steps of the target critic."""
    actor_period: PositiveInt = 2
    """Number of updates between the actor's gradient steps."""
    reward_scale: PositiveFloat = 1.0
    """Factor on the rewards that the critic learns from. Reported returns are not scaled."""
    strong_views: tuple[AugmentationKind, ...] = ()
    """Also fit the critic on a view under one of these augmentations, as SVEA does."""
    strong_actor: bool = False
    """Also train the actor on the critic's strong view, with Q values from the weak view."""
    average_policy: bool = False
    """Take deterministic actions from weights averaged over about the last tenth of training."""


class SACSettings(TwinCriticSettings):
    """Settings of Soft Actor-Critic (SAC)."""

    temperature: PositiveFloat = 0.1
    """Initial temperature, which is the weight of the entropy bonus."""
    temperature_learning_rate: PositiveFloat = 1e-3
    """Learning rate of the temperature's logarithm."""


class TD3Settings(TwinCriticSettings):
    """Settings of Twin Delayed DDPG (TD3)."""

    target_rate: float = Field(default=0.005, gt=0, le=1)
    """Fraction by which the target networks move towards the trained ones (Polyak's tau)."""
    noise: NonNegativeFloat = 0.1
    """Standard deviation of the exploration noise, for actions in [-1, 1]."""
    target_noise: NonNegativeFloat = 0.2
    """Standard deviation of the smoothing noise on the target policy's action."""
    target_noise_clip: NonNegativeFloat = 0.5
    """Largest absolute value of the smoothing noise on the target policy's action."""


class PPOSettings(Section):
    """Settings of Proximal Policy Optimisation (PPO). --batch-size sets its minibatch size."""

    rollout_steps: PositiveInt = Field(default=2048, le=10**7)
    """Number of steps that each env takes in a rollout."""
    epochs: PositiveInt = Field(default=10, le=1000)
    """Number of passes over each rollout."""
    learning_rate: PositiveFloat = 3e-4
    """Learning rate of the policy, the value function and the encoder."""
    hidden_sizes: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = (256, 256)
    """Widths of the hidden layers in the policy head and in the value head."""
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """The lambda of generalised advantage estimation (GAE), which trades bias for variance."""
    clip: PositiveFloat = 0.2
    """Clip range: how far the probability ratio may move from 1."""
    clip_value: bool = False
    """Also clip changes of the predicted value to the clip range."""
    value_weight: NonNegativeFloat = 0.5
    """Weight of the value loss."""
    entropy_weight: NonNegativeFloat = 0.0
    """Weight of the entropy bonus."""
    max_gradient_norm: PositiveFloat = 0.5
    """Largest gradient norm. Larger gradients are scaled down to it."""
    scale_rewards: bool = True
    """Divide rewards by the return's running standard deviation. Reported returns are raw."""
    scale_discount: Annotated[float | None, Only("ppo.scale_rewards", "True")] = Field(
        default=None, ge=0, le=1
    )
    """Discount of the running return that scales the rewards. The default is --discount."""


class StateSACSettings(Section):
    """Settings of the SAC that a teacher learns with, from the simulator's state."""

    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the actor, the critics and the temperature."""
    hidden_size: PositiveInt = Field(default=128, le=8192)
    """Width of the actor's and the critics' two hidden layers."""
    atoms: int = Field(default=64, ge=2, le=1024)
    """Number of values among which a critic shares out its probability."""
    target_rate: float = Field(default=0.04, gt=0, le=1)
    """Fraction by which the target critics move towards the trained ones, every second update."""
    temperature: PositiveFloat = 1.0
    """Initial temperature, which is the weight of the entropy bonus."""
    least_temperature: NonNegativeFloat = 0.001
    """The temperature's floor, as a share of the mean value, so that the policy forgives errors."""
    noise_correlation: float = Field(default=0.7, ge=0, lt=1)
    """Correlation of the exploration noise from one step to the next."""


class DAggerSettings(Section):
    """Settings of a student, which imitates its teacher by DAgger."""

    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the projection and the head."""
    kernel_learning_rate: NonNegativeFloat = 1e-2
    """Learning rate of the convolutions, which Muon trains. With 0, Adam trains them too."""
    weight_decay: NonNegativeFloat = 0.05
    """Decay of their weights, as in AdamW."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the head's hidden layer."""
    handover_steps: NonNegativeInt = 8000
    """Steps over which the share of the actions that the teacher takes falls from all to none."""
    shortest_episode: NonNegativeInt = 48
    """Training cuts episodes at random from this many steps on. 0 lets each run to its end."""
    repaint: bool = True
    """Draw new scenery for every sample, from the pictures that --overlay names."""
    masks: Annotated[bool, Only("dagger.repaint", "True")] = True
    """Replace the background through the env's masks, where it has any."""
    corrupt: Annotated[tuple[CorruptionKind, ...], Only("dagger.repaint", "True")] = ()
    """Corruptions of the camera to learn under, such as those that `unswayed audit` finds."""
    state: bool = False
    """Whether the teacher acts on the simulator's state. It is found from the teacher."""
    state_weight: NonNegativeFloat = 1.0
    """Weight of a loss on predicting that state, which teaches the encoder to see."""
    value_weight: NonNegativeFloat = 0.6
    """Weight of the value that a state-sac teacher's critics give to the student's action."""
    teacher_frames: PositiveInt | None = None
    """The most frames that a new teacher trains for. By default the budget of its preset."""


class EngineSettings(Section):
    """Settings of how updates are computed. They change only speed and rounding."""

    plain: bool = False
    """Run in eager float32 with no optimisations, which is the reference for the fast path."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of the encoder. auto picks bfloat16 where the hardware has instructions for it."""
    compile: Literal["auto", "on", "off"] = "auto"
    """Whether to use torch.compile.

    auto does if there is a compiler, but on a CPU only for large minibatches with no GPU visible.
    """
