"""Holds a learner with twin critics to its demonstrations.

The policy first clones them. Once it practises, it also imitates its own successes, and climbs the
critics' value, scaled to a size of one so that the balance holds for any reward (Fujimoto and Gu,
2021).
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unswayed.engine.stages import Batch, Loss, Penalty, Stage
from unswayed.learners.twin_critic import TwinCritic
from unswayed.nn.observations import POLICY
from unswayed.settings.recordings import ImitationSettings

LEAST_VALUE = 0.1
"""A sparse reward's values begin near zero, where scaling would blow their gradient up."""


def cloning_loss(action: Tensor, demonstrated: Tensor) -> Tensor:
    return (action - demonstrated).square().mean(-1)


def imitating(stages: Sequence[Stage], learner: TwinCritic, s: ImitationSettings) -> list[Stage]:
    """Returns the stages of an update, with the learner's own changed."""

    def error(batch: Batch) -> Tensor:
        readings = learner.readings(batch.views["now"], POLICY, s.reading_noise)

        def action_on(features: str) -> Tensor:
            output = learner.actor(batch.shared[features], readings)
            return output[:, : batch.action.shape[1]].tanh()  # SAC's has deviations after that.

        exemplary, weak = batch._replace(valid=batch.recorded["exemplary"]), action_on("features")
        loss = exemplary.mean(cloning_loss(weak, batch.action))
        if not learner.settings.strong_actor:
            return loss
        # Where there is nothing to imitate, other scenery must at least not change the action.
        wanted = torch.where(exemplary.valid[:, None] > 0, batch.action, weak.detach())
        return (loss + batch.mean(cloning_loss(action_on("strong_features"), wanted))) / 2

    def changed(stage: Stage) -> Stage:
        def fit_actor(batch: Batch) -> Loss:
            own, cloning = stage.loss(batch), error(batch)
            weight = batch.recorded["practising"][0] / own.value.detach().abs().clamp(LEAST_VALUE)
            loss = weight * own.value + s.actor_weight * cloning
            return Loss(loss, {**own.logs, "cloning": cloning}, own.shared)

        def fit_temperature(batch: Batch) -> Loss:
            own = stage.loss(batch)
            return own._replace(value=own.value * batch.recorded["practising"][0])

        if stage.name == "critic":  # A sparse reward alone would teach the encoder very little.
            stage = replace(stage, kernel_learning_rate=s.kernel_learning_rate)
            return stage.plus(Penalty("cloning", lambda b: Loss(s.encoder_weight * error(b))))
        losses = {"actor": fit_actor, "temperature": fit_temperature}
        return replace(stage, loss=losses.get(stage.name, stage.loss))

    return list(map(changed, stages))
