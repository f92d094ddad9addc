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
    "repaint",
]


class SPDSettings(Section):
    """Settings of Self-Predictive Dynamics (SPD)."""

    schedule: Literal["alternating", "joint"] = "alternating"
    """alternating takes an Adam step on each of SPD's three losses, and joint one on their sum."""
    dynamics_weight: NonNegativeFloat = 0.1
    """Weight of the dynamics loss (the paper's lambda psi). Zero turns it off."""
    adversarial_weight: NonNegativeFloat = 0.001
    """Weight of the adversarial loss (the paper's lambda A). Zero turns it off."""
    forward_model: bool = True
    """Train a forward dynamics model as well as the inverse one."""
    horizon: PositiveInt = Field(default=1, le=32)
    """Number of steps over which the dynamics models are chained. The paper uses one."""
    contrastive: bool = False
    """Replace the discriminator with CURL's contrastive loss between the two views."""
    augmentations: Annotated[tuple[AugmentationKind, ...], Only("augmentation", "()")] = Field(
        default=("grayscale", "random-convolution", "cutout-color", "color-jitter"), min_length=1
    )
    """Strong augmentations, of which each update uses one. --augmentation overrides them."""
    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the encoder, the discriminator and the dynamics models."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Hidden layer width of the discriminator and the dynamics models."""


class RAIRSettings(Section):
    """Settings of Augmentation Invariant Representation (RAIR)."""

    learning_rate: PositiveFloat = 5e-6
    """Learning rate of the encoder on the invariance loss."""
    stop_gradient: bool = True
    """Stop the gradient at the clean latent, so that only the augmented one moves."""
    distance: Literal["cosine", "l1"] = "cosine"
    """Distance to minimise between the clean and the augmented latent."""
    auxiliary: bool = False
    """Add the invariance loss to the learner's loss, instead of giving it its own Adam step."""
    auxiliary_weight: Annotated[NonNegativeFloat, Only("rair.auxiliary", "True")] = 0.1
    """Weight of the invariance loss when it is added to the learner's loss."""
    momentum: bool = False
    """Compute the clean latent with an exponential moving average (EMA) of the encoder."""
    momentum_rate: Annotated[float, Only("rair.momentum", "True")] = Field(default=0.05, gt=0, le=1)
    """Fraction by which the EMA encoder moves towards the trained one in each update."""


class CURLSettings(Section):
    """Settings of Contrastive Unsupervised Representations (CURL)."""

    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the encoder and the bilinear form on the contrastive loss."""
    key_rate: float = Field(default=0.05, gt=0, le=1)
    """Fraction by which the key encoder, an EMA, moves towards the trained encoder."""
    key_period: PositiveInt = 2
    """Number of updates between EMA steps of the key encoder."""


class SODASettings(Section):
    """Settings of Soft Data Augmentation (SODA)."""

    learning_rate: PositiveFloat = 3e-4
    """Learning rate of the encoder, the projector and the predictor on SODA's loss."""
    batch_size: int = Field(default=256, ge=2, le=65536)
    """Size of the separate minibatch that SODA's loss is computed on."""
    period: PositiveInt = 2
    """Number of updates between gradient steps on SODA's loss."""
    hidden_size: PositiveInt = Field(default=100, le=8192)
    """Width of SODA's projector and predictor."""
    target_rate: float = Field(default=0.005, gt=0, le=1)
    """Fraction by which the EMA encoder moves towards the trained one after each SODA step."""


class PADSettings(Section):
    """Settings of Policy Adaptation during Deployment (PAD)."""

    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the encoder and the inverse model, in training and in adaptation."""
    hidden_size: PositiveInt = Field(default=1024, le=8192)
    """Width of the inverse model's two hidden layers."""
    period: PositiveInt = 2
    """Number of updates between gradient steps on the inverse model's loss in training."""
    adaptation_views: PositiveInt = Field(default=32, le=65536)
    """Number of augmented copies of the latest transition in each adaptation step."""


class SVEASettings(Section):
    """Settings of Stabilized Q-Value Estimation under Augmentation (SVEA)."""

    augmentations: Annotated[tuple[AugmentationKind, ...], Only("augmentation", "()")] = Field(
        default=("random-convolution",), min_length=1
    )
    """Strong augmentations, of which each update uses one. --augmentation overrides them."""


class DrACSettings(Section):
    """Settings of Data-regularised Actor-Critic (DrAC) and UCB-DrAC."""

    weight: NonNegativeFloat = 0.1
    """Weight of the penalty on changes of the policy and the value under augmentation."""
    exploration: Annotated[NonNegativeFloat, Only("method", "ucb-drac")] = 0.1
    """Weight of UCB-DrAC's exploration bonus for augmentations that it has seldom tried."""
    window: Annotated[PositiveInt, Only("method", "ucb-drac")] = Field(default=10, le=10**6)
    """Number of recent returns that UCB-DrAC averages to value an augmentation."""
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
    """Augmentations that UCB-DrAC chooses from. --augmentation overrides them."""
