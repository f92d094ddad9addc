"""Where `paper` and `best` follow a method's published code, and `quick` does not."""

import pytest
from probes import Beacon, Painter, ready_to_update

from unswayed.envs.families import settings_for


def strong_kinds(agent):
    views = (view for stage in agent.networks.stages() for view in stage.views.values())
    return {kind for view in views for kind in view.strong}


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"preset": "paper"}, "sigmoid-convolution"),
        ({"preset": "best"}, "sigmoid-convolution"),
        ({"preset": "quick"}, "random-convolution"),
        ({"preset": "paper", "augmentation": "overlay"}, "overlay"),
    ],
)
def test_sveas_strong_view(changes, kind):
    agent = ready_to_update(Beacon, method="svea", **changes)
    assert strong_kinds(agent) == {kind}
    agent.trainer.engine.update(agent.trainer.buffer.minibatch)
    assert agent.trainer.engine.logs()["critic/loss"] > 0


@pytest.mark.parametrize(
    ("preset", "flip"), [("paper", "vertical-flip"), ("best", "vertical-flip"), ("quick", "flip")]
)
def test_the_bandits_flip_on_procgen(preset, flip):
    arms = settings_for(
        {"env": "procgen/coinrun", "preset": preset, "method": "ucb-drac"}
    ).drac.arms
    agent = ready_to_update(Beacon, method="ucb-drac", drac={"arms": arms})
    assert [kind for kind in strong_kinds(agent) if "flip" in kind] == [flip]
    assert f"ucb/{flip}" in agent.networks.method.logs()


@pytest.mark.parametrize(
    ("preset", "discounts"),
    [("paper", (0.999, 0.99)), ("best", (0.99, 0.99)), ("quick", (0.999, None))],
)
def test_the_discounts_on_procgen(preset, discounts):
    s = settings_for({"env": "procgen/coinrun", "preset": preset})
    assert (s.discount, s.ppo.scale_discount) == discounts


@pytest.mark.parametrize(("scale_discount", "divisor"), [(None, 1), (0.5, 0.75), (0, 0.5)])
def test_rewards_are_scaled_with_their_own_discount(scale_discount, divisor):
    # The rewards are 1 and 2, so the returns are 1 and 2 plus that discount.
    ppo = {"rollout_steps": 2, "scale_discount": scale_discount}
    agent = ready_to_update(Painter(), learner="ppo", num_envs=1, discount=1, ppo=ppo)
    logs = agent.trainer.buffer.logs()
    assert logs["rollout/reward_divisor"] == pytest.approx(divisor, abs=1e-3)
