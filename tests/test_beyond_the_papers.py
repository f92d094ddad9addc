"""The settings that go past the papers."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Beacon, Painter, TwoButtons, read_paint, ready_to_update, tiny_agent
from test_fast_path import assert_agrees_with_plain
from test_tape import assert_taping_changes_nothing
from torch import tensor

from unswayed import UnswayedError
from unswayed.engine.stages import Batch
from unswayed.nn.augmentations import draw_slide
from unswayed.objectives import spd

STRONG = {"strong_views": ["sliding-overlay"], "strong_actor": True}
TOGETHER = {
    "sac": {"sac": STRONG, "spd": {"horizon": 3}, "n_step": 2, "encoder": {"average_pool": True}},
    "td3": {"learner": "td3", "td3": STRONG, "spd": {"horizon": 2, "schedule": "alternating"}},
    "ppo": {"learner": "ppo", "spd": {"horizon": 3, "forward_model": False}},
}


class Echo(Painter):
    """Remembers the action that it was given at each step."""

    def step(self, action):
        self.given[self.episode, self.time] = action.tolist()
        return super().step(action)


@given(
    lengths=st.lists(st.integers(1, 6), min_size=1, max_size=3),
    horizon=st.integers(2, 5),
    learner=st.sampled_from(["sac", "ppo"]),
    capacity=st.integers(4, 40),
)
def test_later_moments_follow_one_episode_and_stop_at_its_end(lengths, horizon, learner, capacity):
    env = Echo(lengths)
    env.given = {}
    agent = ready_to_update(env, learner=learner, method="none", replay_size=capacity)
    batch = agent.trainer.buffer.minibatch(40, ["now", horizon])
    for row, stack in enumerate(batch.observations["now"]["pixels"]):
        _, episode, time = read_paint(stack)[-1]
        actions = [env.given.get((episode, time + ahead)) for ahead in range(horizon)]
        assert batch.recorded["taken"][:, row].tolist() == [a is not None for a in actions]
        assert batch.recorded["actions"][:, row].tolist() == [a or [0, 0] for a in actions]
        reached = read_paint(batch.observations[horizon]["pixels"][row])[-1]
        assert reached == (0, episode, time + horizon - actions.count(None))


def test_a_rolled_chain_goes_on_from_its_own_prediction():
    def infer(now, after):
        return after - now

    def predict(now, action):
        return now + action + 1  # Always one too far.

    # Both views agree, at 0, 2 and 5. The second step starts from 3, so it infers 2 and not 3.
    latents = [torch.full((2, 2, 1), place) for place in (0.0, 2.0, 5.0)]
    actions = tensor([2.0, 3.0]).view(2, 1, 1).expand(2, 2, 1)
    taken = tensor([[1.0, 1.0], [1.0, 0.0]])  # The second sample's episode ends after one step.
    chain = partial(spd.chaining_loss, infer, predict)
    assert spd.rolled_chaining_loss(chain, latents, actions, taken)["inverse"].tolist() == [0.5, 0]


def test_an_overlay_slides_at_a_steady_speed_of_up_to_six_pixels():
    down, across = torch.meshgrid(torch.arange(84), torch.arange(84), indexing="ij")
    places = torch.stack([down, across, 0 * down]).byte()[None]
    (slid,) = draw_slide(torch.zeros(500, 9, 84, 84), places)
    moved = slid[:, :, :2, 42, 42].int() - 42
    assert not moved[:, 0].any()
    assert moved[:, 1].unique().tolist() == list(range(-6, 7))
    assert (moved[:, 2] - 2 * moved[:, 1]).abs().max() <= 1
    assert slid[:, :, 1].int().diff(dim=3).abs().max() == 1  # No seam.


@pytest.mark.parametrize("learner", ["sac", "td3"])
def test_the_actor_acts_on_the_strong_view_and_is_scored_on_the_weak_one(learner):
    networks = tiny_agent(Beacon, learner=learner, **{learner: STRONG}).networks
    weak, strong = torch.randn(2, 4, networks.encoder.feature_size)
    read = {"actor": [], "critic": []}
    for name, seen in read.items():
        module = getattr(networks.learner, name)
        module.register_forward_pre_hook(lambda _, inputs, seen=seen: seen.append(inputs[0]))
    shared = {"features": weak, "strong_features": strong}
    networks.learner.fit_actor(Batch({"now": {}}, shared, None, None, None, torch.ones(4)))
    torch.testing.assert_close(read, {"actor": [weak, strong], "critic": [weak, weak]})


def test_strong_views_stay_out_of_the_critics_target():
    (critic, *_) = tiny_agent(Beacon, method="none", sac=STRONG).networks.stages()
    assert {(view.moment, view.strong) for view in critic.views.values()} == {
        ("now", ()),
        ("now", ("sliding-overlay",)),
        ("next", ()),
    }


def test_a_strong_actor_without_a_strong_view_is_refused():
    with pytest.raises(UnswayedError, match="strong_views"):
        tiny_agent(Beacon, sac={"strong_actor": True}).learn(1)


@pytest.mark.parametrize(("kind", "channels"), [("conv", 8), ("impala", 8), ("impala", 32)])
def test_average_pooling_is_each_channels_mean(kind, channels):
    flat, pooled = (
        tiny_agent(Beacon, encoder={"kind": kind, "channels": channels, "average_pool": pool})
        for pool in (False, True)
    )
    view = {"pixels": torch.rand(2, 9, 12, 12)}
    maps = flat.networks.encoder(view).view(2, -1, channels)
    torch.testing.assert_close(pooled.networks.encoder(view), maps.mean(1))


@pytest.mark.slow
@pytest.mark.parametrize("settings", TOGETHER.values(), ids=TOGETHER)
def test_they_combine_on_the_fast_path(settings, monkeypatch):
    env = TwoButtons if settings.get("learner") == "ppo" else Beacon
    assert_agrees_with_plain({"precision": "float32"}, 1e-3, env, **settings)
    assert_taping_changes_nothing(monkeypatch, env, **settings)
