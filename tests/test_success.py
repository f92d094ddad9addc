"""Success rates, from an env's `info` to each place that shows a return."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import Painter, tiny_agent
from scipy.stats import binomtest

from unswayed.intervals import wilson


class EveryThird(Painter):
    """Succeeds if its seed is a multiple of three, and otherwise says nothing."""

    def reset(self, *, seed=None, options=None):
        self.lucky = seed is not None and seed % 3 == 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *ended, _ = super().step(action)
        return observation, float(self.lucky), *ended, {"is_success": True} if self.lucky else {}


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_interval_is_scipys_and_holds_the_rate(successes, failures):
    low, high = wilson(successes, trials := successes + failures)
    if not trials:
        assert (low, high) == (0, 1)
        return
    assert 0 <= low <= successes / trials <= high <= 1
    assert (low, high) == pytest.approx(binomtest(successes, trials).proportion_ci(0.95, "wilson"))


def test_an_evaluation_says_which_episodes_succeeded():
    result = tiny_agent(EveryThird).evaluate(episodes=12)
    assert result.successes == [total > 0 for total in result.returns]
    assert set(result.successes) == {True, False}
    assert tiny_agent(Painter).evaluate(episodes=2).successes is None
