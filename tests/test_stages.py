"""What each stage moves, and what it must leave alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from probes import (
    Beacon,
    TwoButtons,
    every_variant,
    ready_to_update,
    tiny_agent,
    weights,
    write_video,
)

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Batch, Loss, Stage, View
from unswayed.policies.policy import Policy
from unswayed.training.methods import METHODS
from unswayed.training.networks import Networks

CRITIC = {"encoder", "critic.projection", "critic.heads"}
DYNAMICS = {"encoder", "projection", "inverse_model", "forward_model"}
TARGET = {"target.encoder", "target.projection", "target.heads"}
AVERAGE = {"average.copy", "average.steps"}


def part(name):
    owner, *path = name.split(".")
    if owner == "encoder":
        return owner
    nested = path[0] in ("critic", "target", "actor", "average", "contrast")
    return ".".join(path[: 1 + nested])


def moved_by_each_stage(**settings):
    agent = ready_to_update(Beacon, **settings)
    snapshots, names = [], []

    def watched(stage):
        def loss(batch):
            snapshots.append(weights(agent))
            names.append(stage.name)
            return stage.loss(batch)

        return replace(stage, loss=loss)

    engine = agent.networks.engine(list(map(watched, agent.networks.stages())), agent.plan)
    engine.update(agent.trainer.buffer.minibatch)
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


SAC = {
    "critic": CRITIC | TARGET,
    "actor": {"actor.projection", "actor.head"} | AVERAGE,
    "temperature": {"log_temperature"},
}
TD3 = {"critic": SAC["critic"], "actor": SAC["actor"] | {"target_actor"}}
PPO = {"ppo": {"encoder", "projection", "policy_head", "value_head", "log_std"}}
CONTRAST = {"contrast.form", "contrast.keys"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"method": "none", "learner": "td3"}, TD3),
        ({"method": "none", "learner": "ppo"}, PPO),
        ({"method": "rad"}, SAC),
        ({"method": "drq"}, SAC),
        ({"method": "svea", "learner": "td3"}, TD3),
        ({"method": "drac"}, PPO),
        ({"method": "ucb-drac"}, PPO),
        ({"method": "rair"}, {"rair": {"encoder", "critic.projection"}} | SAC),
        ({"method": "rair", "learner": "ppo"}, {"rair": {"encoder", "projection"}} | PPO),
        (
            {"method": "rair", "learner": "ppo", "rair": {"momentum": True}},
            {"rair": {"encoder", "projection", "target.copy"}} | PPO,
        ),
        (
            {"method": "rair", "learner": "ppo", "rair": {"momentum": True, "auxiliary": True}},
            {"ppo": PPO["ppo"] | {"target.copy"}},
        ),
        ({"method": "curl"}, {"curl": {"encoder", "critic.projection"} | CONTRAST} | SAC),
        (
            {"method": "curl", "learner": "ppo"},
            {"curl": {"encoder", "projection"} | CONTRAST} | PPO,
        ),
        ({"method": "soda"}, {"soda": {"encoder", "projector", "predictor", "target.copy"}} | SAC),
        ({"method": "pad"}, {"pad": {"encoder", "projection", "inverse_model"}} | SAC),
        ({"learner": "ppo"}, {"spd": DYNAMICS | {"discriminator"}} | PPO),
        (
            {"spd": {"dynamics_weight": 0, "schedule": "alternating"}},
            {"spd_encoder": {"encoder", "projection"}, "spd_discriminator": {"discriminator"}}
            | SAC,
        ),
        (
            {"spd": {"forward_model": False}},
            {"spd": DYNAMICS - {"forward_model"} | {"discriminator"}} | SAC,
        ),
        ({"spd": {"adversarial_weight": 0}}, {"spd": DYNAMICS} | SAC),
        ({"spd": {"contrastive": True}}, {"spd": DYNAMICS | CONTRAST} | SAC),
        (
            {"spd": {"contrastive": True, "schedule": "alternating"}},
            {"spd_contrast": {"encoder", "projection"} | CONTRAST, "spd_dynamics": DYNAMICS} | SAC,
        ),
    ],
)
def test_each_stage_moves_exactly_its_own_parameters(settings, expected):
    assert list(moved_by_each_stage(**settings).items()) == list(expected.items())


def random_batch(size=6, valid=None):
    names = ("weak", "strong", "next_weak", "next_strong", "now", "now1", "bootstrap", "bootstrap1")
    names += ("next", "clean", "augmented", "query", "key")
    views = {name: {"pixels": torch.rand(size, 9, 12, 12, requires_grad=True)} for name in names}
    shared = {
        "features": torch.rand(size, 72),
        "latents": torch.rand(2, size, 16),
        "log_prob": torch.randn(size),
    }
    valid = torch.ones(size) if valid is None else valid
    recorded = {name: torch.randn(size) for name in ("log_prob", "value", "advantage", "return")}
    recorded["sample"] = torch.randn(size, 1)
    outcomes = torch.rand(size, 1), torch.rand(size), torch.rand(size)
    return Batch(views, shared, *outcomes, valid, recorded)


def test_the_joint_gradient_is_the_sum_of_the_alternating_ones():
    method, batch = tiny_agent(Beacon).networks.method, random_batch()
    parameters = list(method.parameters())
    fooling = method.fit_encoder(batch)
    judging = method.fit_discriminator(batch._replace(shared=fooling.shared))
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


@pytest.mark.parametrize("auxiliary", [False, True])
@pytest.mark.parametrize("stop_gradient", [False, True])
def test_rairs_gradient_reaches_the_clean_view_unless_it_is_stopped(auxiliary, stop_gradient):
    rair = {"auxiliary": auxiliary, "stop_gradient": stop_gradient}
    method, batch = tiny_agent(Beacon, method="rair", rair=rair).networks.method, random_batch()
    batch.shared["features"] = method.encoder(batch.views["clean"])
    method.align(batch).value.backward()
    assert batch.views["augmented"]["pixels"].grad.any()
    assert (batch.views["clean"]["pixels"].grad is None) == stop_gradient


def test_drac_moves_the_augmented_side_alone():
    method, batch = tiny_agent(Beacon, method="drac").networks.method, random_batch()
    batch.shared["features"].requires_grad_()
    loss = method.regularise(batch)
    loss.value.backward()
    assert loss.value.item() == pytest.approx(0.1 * sum(loss.logs.values()).item())
    assert batch.views["augmented"]["pixels"].grad.any()
    assert batch.shared["features"].grad is None


@pytest.mark.parametrize(
    ("method", "loss"),
    [
        # The target is 1 + 10 / 2, or for DrQ 1 + (10 + 14) / 2 / 2. Both heads give 2, then 5.
        ("rad", 2 * 4**2),
        ("drq", 2 * 5**2 + 2 * 2**2),
        ("svea", (2 * 4**2 + 2 * 1**2) / 2),
    ],
)
def test_how_the_regularisers_combine_their_views(method, loss, monkeypatch):
    networks = tiny_agent(Beacon, method=method).networks
    learner, one = networks.learner, torch.ones(1)
    monkeypatch.setattr(learner, "next_value", lambda view: view["pixels"])
    monkeypatch.setattr(learner.critic.encoder, "forward", lambda view: view["pixels"])
    monkeypatch.setattr(learner.critic, "forward", lambda features, *_: features.expand(2, 1))
    numbers = {"now": 2, "now1": 5, "bootstrap": 10, "bootstrap1": 14}
    views = {name: {"pixels": number * one} for name, number in numbers.items()}
    result = networks.stages()[0].loss(Batch(views, {}, None, one, one / 2, one))
    assert (result.value.item(), result.shared["features"].item()) == (loss, 2)


def views_read(**settings):
    """For each view of each stage, the clean frames and what the loss got."""
    agent, seen = ready_to_update(Beacon, **settings), {}
    minibatch = agent.trainer.buffer.minibatch(16, ["now", "next"])

    def watched(stage):
        def loss(batch):
            for name, view in stage.views.items():
                clean = minibatch.observations[view.moment]["pixels"] / 255
                seen[f"{stage.name}.{name}"] = clean, batch.views[name]["pixels"]
            return stage.loss(batch)

        return replace(stage, loss=loss)

    engine = agent.networks.engine(list(map(watched, agent.networks.stages())), agent.plan)
    engine.update(lambda *_: minibatch)
    return seen


@pytest.mark.parametrize(
    ("settings", "clean", "distinct"),
    [
        ({"method": "none"}, {"critic.now", "critic.bootstrap", "actor.now"}, 2),
        ({"method": "rad"}, set(), 2),
        ({"method": "drq"}, set(), 4),
        ({"method": "svea"}, set(), 3),
        ({"method": "curl"}, set(), 4),
        ({"method": "spd"}, set(), 4),
        ({"method": "rad", "learner": "ppo"}, set(), 1),
        ({"method": "rair", "learner": "ppo"}, {"rair.clean", "ppo.now"}, 2),
        ({"method": "curl", "learner": "ppo"}, {"ppo.now"}, 3),
        ({"method": "spd", "learner": "ppo"}, {"ppo.now"}, 5),
        ({"method": "drac"}, {"ppo.now"}, 2),
    ],
)
def test_which_views_are_clean_and_how_many_differ(settings, clean, distinct):
    seen = views_read(**settings)
    assert {name for name, pair in seen.items() if torch.allclose(*pair)} == clean
    assert len(torch.stack([got for _, got in seen.values()]).unique(dim=0)) == distinct


@pytest.mark.parametrize(("method", "view"), [("rair", "rair.augmented"), ("spd", "spd.strong")])
def test_the_augmentation_setting_replaces_the_methods_own(method, view):
    _, got = views_read(method=method, augmentation="grayscale")[view]
    grey = (got[:, 0] == got[:, 1]).flatten(1).all(1).sum()
    assert grey == 16 if method == "rair" else 0 < grey < 12


@pytest.mark.parametrize("source", ["video", "photos"])
def test_overlays_come_from_the_footage_that_is_named(source, tmp_path):
    red = write_video(tmp_path / "red.mp4", [np.full((16, 16, 3), (250, 0, 0), np.uint8)] * 2)
    overlay = red if source == "video" else source
    clean, got = views_read(method="rad", augmentation="overlay", overlay=overlay)["critic.now"]
    reddest = (2 * got - clean)[:, 0].min().item()
    assert reddest > 0.95 if source == "video" else reddest < 0.5


def test_soda_has_a_minibatch_of_its_own_in_every_second_update():
    agent, sizes = ready_to_update(Beacon, method="soda"), []

    def sample(size, moments, cameras):
        sizes.append(size)
        return agent.trainer.buffer.minibatch(size, moments, cameras)

    for _ in range(3):
        agent.trainer.engine.update(sample)
    assert sizes == [24, None, None, 24, None]


def test_the_bandit_credits_the_last_arm_and_keeps_a_window_of_returns():
    kinds, drac = ("flip", "crop"), {"exploration": 2, "window": 2}
    method = tiny_agent(Beacon, method="ucb-drac", augmentation=kinds, drac=drac).networks.method
    chosen = []
    # Flip's bound against crop's: 0 and 0, 0.2 and 1.7, 0.5 and 4.5, 0.7 and 2.4, 0.8 and 0.3.
    for mean_return in (99, -1, 3, -1, -1):
        method.rollout_ended(mean_return)
        chosen.append(method.choose(kinds))
    assert chosen == ["flip", "crop", "crop", "crop", "flip"]
    assert method.logs() == {"ucb/flip": 1, "ucb/crop": 3}


def test_the_bandits_choice_is_what_the_penalty_reads():
    agent = ready_to_update(Beacon, method="ucb-drac", augmentation=("cutout", "shift"), shift=0)
    engine, gaps = agent.trainer.engine, []
    for kind in ("shift", "cutout"):
        agent.networks.method.memory["chosen"] = kind
        for _ in range(6):
            engine.update(agent.trainer.buffer.minibatch)
        gaps.append(engine.logs()["drac/value"])
    assert gaps[0] == 0 < gaps[1]


@every_variant
def test_filler_samples_reach_no_loss(variant):
    batch = random_batch(valid=torch.tensor([1.0, 1, 0, 1, 0, 1]))
    other, filler = random_batch(), batch.valid == 0

    def mixed(ours, theirs):
        shape = [-1 if side == 6 else 1 for side in ours.shape]
        return ours if ours is batch.valid else torch.where(filler.view(shape), theirs, ours)

    changed = torch.utils._pytree.tree_map(mixed, batch, other)
    for stage in tiny_agent(Beacon, **variant).networks.stages():
        if stage.batch_size:
            continue  # A minibatch of its own has no fillers.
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


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "drac", "drac": {"weight": 0}},
        {"method": "rair", "rair": {"auxiliary": True, "auxiliary_weight": 0}},
    ],
)
def test_a_penalty_of_weight_zero_gives_plain_ppo(settings):
    # Within one rollout, since a crop's draws would change the next one's actions.
    ours = weights(tiny_agent(Beacon, learner="ppo", **settings).learn(32))
    baseline = weights(tiny_agent(Beacon, learner="ppo", method="none").learn(32))
    torch.testing.assert_close(ours, baseline, rtol=0, atol=1e-6)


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
    engine = agent.networks.engine(stages, agent.plan)
    for _ in range(20):
        engine.update(agent.trainer.buffer.minibatch)
    assert all(x["a"] is y["a"] for x, y in zip(batches[::2], batches[1::2], strict=True))
    convolved = {(bool(x["a"].min() < 0), bool(x["b"].min() < 0)) for x in batches}
    assert convolved == {(True, True), (False, False)}


@every_variant
def test_an_update_never_reads_a_tensor_so_it_can_be_captured(variant):
    # Tensors on the meta device have no values: reading or branching on one raises.
    agent = ready_to_update(TwoButtons if variant.get("learner") == "ppo" else Beacon, **variant)
    plan, settings = Plan(torch.device("meta")), agent.settings
    networks = Networks(Policy(agent.spec, settings, plan), settings, METHODS[settings.method])
    engine = networks.engine(networks.stages(), plan)
    for _ in range(10 if settings.method == "spd" else 2):
        engine.update(agent.trainer.buffer.minibatch)
    networks.learner.explore({"pixels": torch.zeros(2, 9, 12, 12, device="meta")})
    with pytest.raises(NotImplementedError, match="meta"):
        engine.logs()
