"""The comparison that `doctor` makes on a GPU, here between the CPU's tapes and plain updates."""

import pytest
import torch
from probes import Beacon, Simulated, TwoButtons, WithJoints, tiny_agent

from unswayed.checking.agreement import check_agreement, disagreement
from unswayed.engine.graphs import TapedCall
from unswayed.extend import Loss, Objective, Stage, View

FLOAT32 = {"precision": "float32"}


class Scheduled(Objective):
    """Its loss grows with a counter that it keeps in Python."""

    steps = 0

    def stages(self):
        views = {"now": View()}
        return [Stage("scheduled", self.loss, [self.encoder], 1e-4, views, after=self.count)]

    def loss(self, batch):
        return Loss((1 + self.steps) * self.encode(batch.views["now"]).square().mean())

    def count(self):
        self.steps += 1


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (WithJoints, {"spd": {"schedule": "alternating", "horizon": 2}}),
        (Beacon, {"method": "soda", "learner": "td3", "engine": {"precision": "bfloat16"}}),
        (TwoButtons, {"method": "drac"}),
        (Simulated, {"teacher": "state"}),
        (Simulated, {"preset": "teacher"}),
        (Beacon, {"method": Scheduled, "engine": FLOAT32}),
    ],
)
def test_sound_updates_pass(env, settings):
    assert [finding.level for finding in check_agreement(tiny_agent(env, **settings))] == ["ok"]


def test_a_counter_that_a_recording_froze_is_found():
    method = type("Promised", (Scheduled,), {"capturable": True})
    gaps = disagreement(tiny_agent(Beacon, method=method, engine=FLOAT32))
    # Updates with an actor's step were recorded in the 5th, and the last of them is the 47th.
    assert gaps["gradient of scheduled"] == pytest.approx(1 - 5 / 47, abs=0.02)


def test_replays_on_a_stale_minibatch_are_found(monkeypatch):
    def stale(call, variant, inputs):
        return replayed(call, variant, call._inputs.get(variant, inputs))

    replayed = TapedCall.__call__
    monkeypatch.setattr(TapedCall, "__call__", stale)
    (finding,) = check_agreement(tiny_agent(Beacon, engine={"precision": "bfloat16"}))
    assert finding.level == "problem"


def test_a_replay_that_never_moves_the_target_is_found(monkeypatch):
    agent = tiny_agent(Beacon, method="none", engine=FLOAT32, sac={"average_policy": False})
    lerp = torch._foreach_lerp_

    def only_when_plain(targets, sources, rate):
        if all(target.is_contiguous() for target in targets):
            lerp(targets, sources, rate)

    monkeypatch.setattr(torch, "_foreach_lerp_", only_when_plain)
    assert disagreement(agent)["steps of their slow copies"] == pytest.approx(1)
