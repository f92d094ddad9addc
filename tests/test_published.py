"""Where `paper` and `best` follow a method's published code, and `quick` does not."""

import pytest
from probes import Beacon, ready_to_update

from unswayed.resolution import resolve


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
    agent.training.engine.update(agent.training.buffer.minibatch)
    assert agent.training.engine.logs()["critic/loss"] > 0


@pytest.mark.parametrize(
    ("preset", "flip"), [("paper", "vertical-flip"), ("best", "vertical-flip"), ("quick", "flip")]
)
def test_the_bandits_flip_on_procgen(preset, flip):
    arms = resolve({"env": "procgen/coinrun", "preset": preset, "method": "ucb-drac"}).drac.arms
    agent = ready_to_update(Beacon, method="ucb-drac", drac={"arms": arms})
    assert [kind for kind in strong_kinds(agent) if "flip" in kind] == [flip]
    assert f"ucb/{flip}" in agent.networks.method.logs()
