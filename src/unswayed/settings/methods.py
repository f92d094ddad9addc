"""The settings of each method."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from unswayed.settings.section import Only, Section

AugmentationKind = Literal[
    "shift",
    "crop",
    "grayscale",
    "color-jitter",
    "random-convolution",
    "sigmoid-convolution",
    "cutout",
    "cutout-color",
    "flip",
    "vertical-flip",
    "rotate",
    "overlay",
    "sliding-overlay",
]


class SPDSettings(Section):
    """Self-Predictive Dynamics."""

    schedule: Literal["alternating", "joint"] = "alternating"
    """alternating: an Adam step each on equations 1, 2 and 5. joint: one on equation 6."""
    dynamics_weight: NonNegativeFloat = 0.1
    """The paper's lambda psi. Zero leaves dynamics chaining out."""
    adversarial_weight: NonNegativeFloat = 0.001
    """The paper's lambda A. Zero leaves the discriminator out."""
    forward_model: bool = True
    """Without it, dynamics chaining is the inverse model alone."""
    horizon: PositiveInt = Field(default=1, le=32)
    """Steps over which the dynamics are chained. The paper has one."""
    contrastive: bool = False
    """CURL's loss between the two views takes the place of the discriminator."""
    augmentations: Annotated[tuple[AugmentationKind, ...], Only("augmentation", "()")] = Field(
        default=("grayscale", "random-convolution", "cutout-color", "color-jitter"), min_length=1
    )
    """The strong kinds, unless --augmentation is given. Each update uses one."""
    learning_rate: PositiveFloat = 1e-3
    """Of the encoder, the discriminator and the dynamics models."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the discriminator and the dynamics models."""


class RAIRSettings(Section):
    """Augmentation Invariant Representation."""

    learning_rate: PositiveFloat = 5e-6
    """Of the encoder's own step."""
    stop_gradient: bool = True
    """Move only the augmented latent, towards the clean one."""
    distance: Literal["cosine", "l1"] = "cosine"
    """Between the two latents."""
    auxiliary: bool = False
    """Add the loss to the learner's, in place of a step of its own."""
    auxiliary_weight: Annotated[NonNegativeFloat, Only("rair.auxiliary", "True")] = 0.1
    """The weight of the loss when it is added to the learner's."""
    momentum: bool = False
    """Take the clean latent from a slow copy of the encoder."""
    momentum_rate: Annotated[float, Only("rair.momentum", "True")] = Field(default=0.05, gt=0, le=1)
    """How far that copy moves at a time."""


class CURLSettings(Section):
    """Contrastive Unsupervised Representations."""

    learning_rate: PositiveFloat = 1e-3
    """Of the encoder and the bilinear form."""
    key_rate: float = Field(default=0.05, gt=0, le=1)
    """How far the key encoder moves towards the encoder."""
    key_period: PositiveInt = 2
    """Updates between its moves."""


class SODASettings(Section):
    """Soft Data Augmentation."""

    learning_rate: PositiveFloat = 3e-4
    """Of the encoder, the projector and the predictor."""
    batch_size: int = Field(default=256, ge=2, le=65536)
    """Observations in its own minibatch."""
    period: PositiveInt = 2
    """Updates between its steps."""
    hidden_size: PositiveInt = Field(default=100, le=8192)
    """Width of the projector and the predictor."""
    target_rate: float = Field(default=0.005, gt=0, le=1)
    """How far the slow copy moves after each step."""


class PADSettings(Section):
    """Policy Adaptation during Deployment."""

    learning_rate: PositiveFloat = 1e-3
    """Of the encoder and the inverse model, in training and in evaluation."""
    hidden_size: PositiveInt = Field(default=1024, le=8192)
    """Width of the inverse model's two hidden layers."""
    period: PositiveInt = 2
    """Updates between its steps in training."""
    adaptation_views: PositiveInt = Field(default=32, le=65536)
    """Views of the last transition in each step of adaptation."""


class SVEASettings(Section):
    """Stabilized Q-Value Estimation under Augmentation."""

    augmentations: Annotated[tuple[AugmentationKind, ...], Only("augmentation", "()")] = Field(
        default=("random-convolution",), min_length=1
    )
    """The strong kinds, unless --augmentation is given. Each update uses one."""


class DrACSettings(Section):
    """DrAC and UCB-DrAC."""

    weight: NonNegativeFloat = 0.1
    """Of the penalty."""
    exploration: Annotated[NonNegativeFloat, Only("method", "ucb-drac")] = 0.1
    """UCB-DrAC: the weight of an augmentation's bonus for being seldom tried."""
    window: Annotated[PositiveInt, Only("method", "ucb-drac")] = Field(default=10, le=10**6)
    """UCB-DrAC: how many of an augmentation's latest returns make up its value."""
    arms: Annotated[tuple[AugmentationKind, ...], Only("method", "ucb-drac")] = Field(
        default=(
            "crop",
            "grayscale",
            "cutout",
            "cutout-color",
            "flip",
            "rotate",
            "random-convolution",
            "color-jitter",
        ),
        min_length=1,
    )
    """UCB-DrAC: the augmentations that it picks from, unless --augmentation is given."""
