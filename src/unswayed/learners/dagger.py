"""A student, which imitates a teacher's action in the states that it reaches itself.

That is DAgger (Ross et al., 2011). The trainer asks the teacher and hands the envs over.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage, View
from unswayed.learners.base import Learner
from unswayed.nn.averaging import PolynomialAverage
from unswayed.nn.distributions import Categorical, Distribution, Gaussian, action_error
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import linear, mlp
from unswayed.nn.observations import POLICY, TEACHER, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import DAggerSettings

SATURATED = 0.95
"""An action of this size counts as being at its bound."""


def imitation_loss(output: Tensor, label: Tensor, discrete: bool) -> Tensor:
    """Returns the error of an action. Going past a bound at which the teacher acts is none."""
    if not discrete:
        beyond = (label.abs() > SATURATED) & (output * label.sign() > label.abs())
        output = torch.where(beyond, label, output)
    return action_error(output, label, discrete)


def state_loss(predicted: Tensor, state: Tensor) -> Tensor:
    """Returns the Huber loss, which forgives the parts of a state that no picture shows."""
    return F.smooth_l1_loss(predicted, state, reduction="none").mean(-1)


class DAgger(Learner):
    on_policy, takes_discrete = False, True
    settings: DAggerSettings

    def __init__(
        self, encoder: Encoder, readings: Readings, spec: Spec, settings: DAggerSettings
    ) -> None:
        super().__init__(encoder, readings, spec, settings)
        self._discrete = spec.discrete
        self.encoder, self.projection = encoder, encoder.projection()
        inputs = encoder.latent_size + spec.readings_in(POLICY)
        self.head = mlp(inputs, settings.hidden_size, settings.hidden_size, spec.action_size)
        self.average = PolynomialAverage(nn.ModuleList([encoder, self.projection, self.head]))
        self._averaged = True
        hidden = spec.readings_in(TEACHER) if settings.state_weight else 0
        self.state_head = linear(encoder.latent_size, hidden) if hidden else None

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.encoder, self.projection

    def latent(self, observation: Observation) -> Tensor:
        encoder, projection, _ = self._acting()
        return projection(encoder(observation))

    def policy(self, latent: Tensor, observation: Observation) -> Distribution:
        return self._distribution(self._output(self._acting()[2], latent, observation))

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        policy = self.policy(self.latent(observation), observation)
        sampled = self._discrete and not deterministic
        return (policy.sample() if sampled else policy.mode()).clamp(-1, 1)

    def heads(self, features: Tensor, observation: Observation) -> tuple[Distribution, Tensor]:
        """Returns the policy that is being trained, and zero for the value that it lacks."""
        output = self._output(self.head, self.projection(features), observation)
        return self._distribution(output), output.new_zeros(len(output))

    def adopt_average(self) -> None:
        self.average.adopt()
        self._averaged = False

    def stages(self, reading: Reading) -> list[Stage]:
        s = self.settings
        # A student is always trained on shifted frames, even with no method.
        shifted = [replace(view, shift=True) if view == View() else view for view in reading.now]
        views = {f"now{index or ''}": view for index, view in enumerate(shifted)}

        def fit(batch: Batch) -> Loss:
            first, *others = (self._fit(batch, batch.views[name]) for name in views)
            return first._replace(value=sum((o.value for o in others), first.value) / len(views))

        return [
            Stage(
                "student",
                fit,
                [self],
                s.learning_rate,
                views=views,
                after=self.average.follow,
                after_period=4,
                weight_decay=s.weight_decay,
                kernel_learning_rate=s.kernel_learning_rate,
            )
        ]

    def _fit(self, batch: Batch, view: Observation) -> Loss:
        features = self.encoder(view)
        latent = self.projection(features)
        output = self._output(self.head, latent, view)
        loss = batch.mean(imitation_loss(output, batch.recorded["label"], self._discrete))
        logs = {"action": loss}
        if self.state_head:
            state = torch.cat(self.readings(view, TEACHER), dim=1)
            logs["state"] = batch.mean(state_loss(self.state_head(latent), state))
            loss = loss + self.settings.state_weight * logs["state"]
        return Loss(loss, logs, shared={"features": features, "output": output})

    def _output(self, head: nn.Module, latent: Tensor, observation: Observation) -> Tensor:
        return head(torch.cat([latent, *self.readings(observation, POLICY)], dim=1))

    def _distribution(self, output: Tensor) -> Distribution:
        if self._discrete:
            return Categorical(output.log_softmax(1))
        return Gaussian(output, torch.zeros_like(output))

    def _acting(self) -> list[nn.Module]:
        """Returns the encoder, the projection and the head that choose actions."""
        trained = [self.encoder, self.projection, self.head]
        return list(self.average.copy) if self._averaged else trained
