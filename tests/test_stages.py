"""What each stage moves, and what it must leave alone."""

from dataclasses import replace

import pytest
import torch
from probes import Beacon, tiny_agent, weights

from unswayed.engine.engine import Engine
from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Batch, Loss, Stage, View
from unswayed.networks import Networks

CRITIC = {"encoder", "critic.projection", "critic.heads"}
DYNAMICS = {"encoder", "projection", "inverse_model", "forward_model"}
TARGET = {"target.encoder", "target.projection", "target.heads"}
AVERAGE = {"average.copy", "average.steps"}


def part(name):
    owner, *path = name.split(".")
    return {"encoder": "encoder", "method": path[0], "learner": ".".join(path[:2])}[owner]


def moved_by_each_stage(**settings):
    agent = tiny_agent(Beacon, **settings).learn(20)
    snapshots, names = [], []

    def watched(stage):
        def loss(batch):
            snapshots.append(weights(agent))
            names.append(stage.name)
            return stage.loss(batch)

        return replace(stage, loss=loss)

    engine = Engine(list(map(watched, agent.networks.stages())), agent.plan, shift=1, seed=0)
    engine.update(agent.training.replay.sample(16, engine.moments))
    snapshots.append(weights(agent))
    return {
        name: {part(key) for key in before if not torch.equal(before[key], after[key])}
        for name, before, after in zip(names, snapshots, snapshots[1:], strict=False)
    }


def test_the_alternating_schedule():
    moved = moved_by_each_stage(
        spd={"schedule": "alternating"}, encoder={"shared_projection": False}
    )
    assert list(moved.items()) == [
        ("spd_encoder", {"encoder", "projection"}),
        ("spd_discriminator", {"discriminator"}),
        ("spd_dynamics", DYNAMICS),
        ("critic", CRITIC | TARGET),
        ("actor", {"actor.projection", "actor.head"} | AVERAGE),
        ("temperature", {"log_temperature"}),
    ]


def test_the_joint_schedule_with_one_projection_which_the_actor_leaves_alone():
    moved = moved_by_each_stage(spd={"schedule": "joint"}, encoder={"shared_projection": True})
    assert moved == {
        "spd": DYNAMICS - {"projection"} | {"critic.projection", "discriminator"},
        "critic": CRITIC | TARGET,
        "actor": {"actor.head"} | AVERAGE,
        "temperature": {"log_temperature"},
    }


def random_batch(size=6, valid=None):
    names = ("weak", "strong", "next_weak", "next_strong", "now", "bootstrap")
    views = {name: {"pixels": torch.rand(size, 9, 12, 12, requires_grad=True)} for name in names}
    shared = {
        "features": torch.rand(size, 72),
        "latents": torch.rand(2, size, 16),
        "log_prob": torch.randn(size),
    }
    valid = torch.ones(size) if valid is None else valid
    return Batch(views, shared, torch.rand(size, 1), torch.rand(size), torch.rand(size), valid)


def test_the_joint_gradient_is_the_sum_of_the_alternating_ones():
    method, batch = tiny_agent(Beacon).networks.method, random_batch()
    parameters = list(method.parameters())
    fooling = method.fool(batch)
    judging = method.discriminate(batch._replace(shared=fooling.shared))
    apart = torch.autograd.grad(
        fooling.value + judging.value + method.chain(batch).value, parameters
    )
    together = torch.autograd.grad(method.joint(batch).value, parameters)
    torch.testing.assert_close(together, apart, atol=1e-6, rtol=1e-4)


def test_equation_1_reaches_the_encoder_through_the_strong_view_alone():
    method, batch = tiny_agent(Beacon, spd={"dynamics_weight": 0}).networks.method, random_batch()
    method.joint(batch).value.backward()
    assert batch.views["strong"]["pixels"].grad.any()
    assert not batch.views["weak"]["pixels"].grad.any()


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
def test_filler_samples_reach_no_loss(schedule):
    batch = random_batch(valid=torch.tensor([1.0, 1, 0, 1, 0, 1]))
    other, filler = random_batch(), batch.valid == 0

    def mixed(ours, theirs):
        shape = [-1 if side == 6 else 1 for side in ours.shape]
        return ours if ours is batch.valid else torch.where(filler.view(shape), theirs, ours)

    changed = torch.utils._pytree.tree_map(mixed, batch, other)
    for stage in tiny_agent(Beacon, spd={"schedule": schedule}).networks.stages():
        losses = []
        for each in (batch, changed, other):
            torch.manual_seed(1)
            losses.append(stage.loss(each).value.item())
        assert losses[0] == losses[1] != losses[2], stage.name


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
def test_weights_of_zero_give_the_baseline(schedule):
    spd = {"dynamics_weight": 0, "adversarial_weight": 0, "schedule": schedule}
    ours = weights(tiny_agent(Beacon, spd=spd, shift=0).learn(40))
    baseline = weights(tiny_agent(Beacon, method="none").learn(40))
    torch.testing.assert_close({name: ours[name] for name in baseline}, baseline, rtol=0, atol=0)


def test_the_target_follows_at_its_rate_and_period():
    agent = tiny_agent(Beacon, method="none", sac={"target_rate": 0.25, "target_period": 2}).learn(
        20
    )
    learner = agent.networks.learner
    critic, target = learner.critic.heads[0][-1].bias, learner.target.heads[0][-1].bias
    agent.learn(1)  # Adam's first step is the learning rate, from a bias of zero.
    first = critic.item()
    assert abs(first) == pytest.approx(agent.settings.sac.learning_rate, rel=1e-3)
    assert target.item() == pytest.approx(first / 4)
    agent.learn(1)
    assert target.item() == pytest.approx(first / 4)


def test_views_are_shared_between_stages_and_use_one_strong_kind_per_update():
    agent = tiny_agent(Beacon).learn(20)
    kinds, weight, batches = (
        ("grayscale", "random-convolution"),
        torch.nn.Parameter(torch.ones(())),
        [],
    )

    def spy(batch):
        batches.append({name: view["pixels"] for name, view in batch.views.items()})
        return Loss(weight * 1)

    views = {"a": View("now", True, kinds), "b": View("next", True, kinds)}
    stages = [Stage("first", spy, [weight], 0.1, views), Stage("second", spy, [weight], 0.1, views)]
    engine = Engine(stages, agent.plan, shift=1, seed=0)
    for _ in range(20):
        engine.update(agent.training.replay.sample(16, engine.moments))
    assert all(x["a"] is y["a"] for x, y in zip(batches[::2], batches[1::2], strict=True))
    convolved = {(bool(x["a"].min() < 0), bool(x["b"].min() < 0)) for x in batches}
    assert convolved == {(True, True), (False, False)}


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
def test_an_update_never_reads_a_tensor_so_it_can_be_captured(schedule):
    # Tensors on the meta device have no values: reading or branching on one raises.
    agent, plan = (
        tiny_agent(Beacon, spd={"schedule": schedule}).learn(20),
        Plan(torch.device("meta")),
    )
    engine = Engine(Networks(agent.spec, agent.settings, plan).stages(), plan, shift=1, seed=0)
    for _ in range(12):
        engine.update(agent.training.replay.sample(16, engine.moments))
    with pytest.raises(NotImplementedError, match="meta"):
        engine.logs()
