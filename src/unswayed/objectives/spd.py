"""Self-Predictive Dynamics (Kim, Ha and Kim, IJCAI 2022).

Each observation is encoded twice, from a weak and from a strong view. A discriminator pushes the
two latents together, and inverse and forward dynamics are chained across them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from unswayed.engine.stages import Batch, Loss, Moment, Stage, View
from unswayed.nn.distributions import action_error
from unswayed.nn.heads import mlp
from unswayed.objectives.base import Objective, Parts
from unswayed.objectives.curl import ContrastiveHead
from unswayed.settings.methods import CURLSettings, SPDSettings

Model = Callable[[Tensor, Tensor], Tensor]
CURL_DEFAULTS = CURLSettings()


def encoder_loss(weak_score: Tensor, strong_score: Tensor) -> Tensor:
    """Equation 1: -log sigmoid(D(z_s) - D(z_w))."""
    return F.softplus(weak_score - strong_score)


def discriminator_loss(weak_score: Tensor, strong_score: Tensor) -> Tensor:
    """Equation 2: -log sigmoid(D(z_w) - D(z_s))."""
    return F.softplus(strong_score - weak_score)


def inverse_loss(inferred: Tensor, action: Tensor, discrete: bool = False) -> Tensor:
    """Equation 3: the error of both `inferred` actions or their logits, (2, batch, action)."""
    return action_error(inferred, action, discrete).mean(0)


def forward_loss(predicted: Tensor, actual: Tensor) -> Tensor:
    """Equation 4: the negative cosine similarity of the next latents, each (2, batch, latent)."""
    return -F.cosine_similarity(predicted, actual.detach(), dim=2).mean(0)


def chaining_loss(
    infer: Model,
    predict: Model | None,
    now: Tensor,
    after: Tensor,
    action: Tensor,
    discrete: bool = False,
) -> tuple[dict[str, Tensor], Tensor | None]:
    """Returns the terms of equation 5, and the forward model's prediction if there is one.

    `now` and `after` are ordered [weak, strong], and the prediction of `after` [strong, weak].
    """
    # An action is inferred across the views, (weak, next strong) and (strong, next weak). It then
    # carries the other view of the first moment to the view of the second that it was read from.
    crossed = after.flip(0)
    inferred = infer(now, crossed)
    if predict is None:
        return {"inverse": inverse_loss(inferred, action, discrete)}, None
    predicted = predict(now.flip(0), inferred.softmax(2) if discrete else inferred)
    terms = {
        "inverse": inverse_loss(inferred, action, discrete),
        "forward": forward_loss(predicted, crossed),
    }
    return terms, predicted


def rolled_chaining_loss(
    chain: Callable[[Tensor, Tensor, Tensor], tuple[dict[str, Tensor], Tensor | None]],
    latents: Sequence[Tensor],
    actions: Tensor,
    taken: Tensor,
) -> dict[str, Tensor]:
    """Equation 5 over several steps, each starting from the last one's prediction.

    The paper leaves this as future work. Steps past an episode's end are left out of the mean.
    """
    predicted, steps = None, []
    for (actual, after), action in zip(pairwise(latents), actions, strict=True):
        now = actual if predicted is None else predicted.flip(0)
        terms, predicted = chain(now, after, action)
        steps.append(terms)
    weights = taken / taken.sum(0)
    return {name: (weights * torch.stack([s[name] for s in steps])).sum(0) for name in steps[0]}


def total_loss(chaining: Tensor, adversarial: Tensor, settings: SPDSettings) -> Tensor:
    """Equation 6: the weighted sum of the dynamics loss and the adversarial loss."""
    return settings.dynamics_weight * chaining + settings.adversarial_weight * adversarial


class Head(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, logits: bool = False) -> None:
        super().__init__()
        self.layers, self._logits = mlp(inputs, hidden, outputs, layer_norm=True), logits

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs = self.layers(torch.cat(inputs, dim=-1))
        return outputs if self._logits else outputs.tanh()


class SPD(Objective):
    Settings = SPDSettings
    settings: SPDSettings
    default_augmentations = ()
    grayscale_probability = 0.3

    def __init__(self, parts: Parts, settings: SPDSettings) -> None:
        super().__init__(parts, settings)
        self.projection = self.encoder.projection()
        spec, latent, hidden = parts.spec, self.encoder.latent_size, settings.hidden_size
        self.discriminator = Head(latent, hidden, 1)
        self.inverse_model = Head(2 * latent, hidden, spec.action_size, logits=spec.discrete)
        self.forward_model = Head(latent + spec.action_size, hidden, latent)
        if settings.contrastive:
            encoder = nn.Sequential(self.encoder, self.projection)
            self.contrast = ContrastiveHead(encoder, latent, CURL_DEFAULTS)

    def stages(self) -> list[Stage]:
        s = self.settings
        kinds = self.parts.augmentations or s.augmentations
        now = {"weak": View("now", True), "strong": View("now", True, kinds, draw=1)}
        later: list[Moment] = ["next", *range(2, s.horizon + 1)]
        both = dict(now)
        for moment in later:
            both[f"{moment}_weak"] = View(moment, True)
            both[f"{moment}_strong"] = View(moment, True, kinds, draw=1)
        encoder = [self.encoder, self.projection]
        dynamics = [*encoder, self.inverse_model, *([self.forward_model] * s.forward_model)]
        stage = keyed = partial(Stage, learning_rate=s.learning_rate)
        if s.contrastive:
            follow, period = self.contrast.keys.follow, CURL_DEFAULTS.key_period
            keyed = partial(stage, after=follow, after_period=period)
        matcher = self.contrast if s.contrastive else self.discriminator
        stages = []
        if s.adversarial_weight and s.contrastive:
            stages.append(keyed("spd_contrast", self.match, [*encoder, matcher], views=now))
        elif s.adversarial_weight:
            stages.append(stage("spd_encoder", self.fit_encoder, encoder, views=now))
            stages.append(stage("spd_discriminator", self.fit_discriminator, [matcher]))
        if s.dynamics_weight:
            stages.append(stage("spd_dynamics", self.chain, dynamics, views=both))
        if stages and s.schedule == "joint":
            return [keyed("spd", self.joint, [*dynamics, matcher], views=both)]
        return stages

    def fit_encoder(self, batch: Batch) -> Loss:
        """Returns the encoder's adversarial loss (equation 1), and shares both latents."""
        with torch.no_grad():
            weak = self._encode(batch, "weak")
        latents = torch.cat([weak, self._encode(batch, "strong")])
        loss = self.settings.adversarial_weight * batch.mean(self._encoder_loss(latents))
        return Loss(loss, shared={"latents": latents})

    def fit_discriminator(self, batch: Batch) -> Loss:
        """Returns the discriminator's loss (equation 2) on the latents from `fit_encoder`."""
        loss = batch.mean(self._discriminator_loss(batch.shared["latents"]))
        return Loss(self.settings.adversarial_weight * loss)

    def match(self, batch: Batch) -> Loss:
        """Returns the contrastive loss, which replaces those two if `contrastive` is set."""
        loss = self.contrast(self.encode(batch.views["strong"]), batch.views["weak"], batch)
        return Loss(self.settings.adversarial_weight * loss)

    def chain(self, batch: Batch) -> Loss:
        """Returns the dynamics chaining loss (equation 5)."""
        _, chaining, logs = self._chain(batch)
        return Loss(self.settings.dynamics_weight * chaining, logs)

    def joint(self, batch: Batch) -> Loss:
        """Returns the sum of all the losses (equation 6), for the joint schedule."""
        now, chaining, logs = self._chain(batch)
        if self.settings.contrastive:
            adversarial = logs["contrast"] = self.contrast(now[1], batch.views["weak"], batch)
        else:
            logs["encoder"] = batch.mean(self._encoder_loss(now))
            logs["discriminator"] = batch.mean(self._discriminator_loss(now))
            adversarial = logs["encoder"] + logs["discriminator"]
        return Loss(total_loss(chaining, adversarial, self.settings), logs)

    def _encode(self, batch: Batch, *views: str) -> Tensor:
        """Returns the latents of the named views, (views, batch, latent)."""
        return self.encoder.latents(self.projection, [batch.views[view] for view in views])

    def _chain(self, batch: Batch) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        # The stage's views are in order of time, weak before strong.
        latents = self._encode(batch, *batch.views).split(2)
        predict = self.forward_model if self.settings.forward_model else None
        chain = partial(
            chaining_loss, self.inverse_model, predict, discrete=self.parts.spec.discrete
        )
        now, steps = latents[0], batch.recorded
        if self.settings.horizon == 1:
            terms, _ = chain(now, latents[1], batch.action)
        else:
            terms = rolled_chaining_loss(chain, latents, steps["actions"], steps["taken"])
        logs = {name: batch.mean(term) for name, term in terms.items()}
        return now, torch.stack(list(logs.values())).sum(), logs

    def _encoder_loss(self, latents: Tensor) -> Tensor:
        """Returns equation 1, with a gradient for the strong latent alone."""
        frozen = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        weak, strong = functional_call(self.discriminator, frozen, latents).squeeze(2)
        return encoder_loss(weak.detach(), strong)

    def _discriminator_loss(self, latents: Tensor) -> Tensor:
        """Returns equation 2, with a gradient for the discriminator alone."""
        return discriminator_loss(*self.discriminator(latents.detach()).squeeze(2))
