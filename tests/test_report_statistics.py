from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rliable import metrics

from unswayed.analysis.statistics import iqm, probability_of_improvement

# rliable needs arch 7, which marks a plotting argument with a decorator that pandas 3 has changed.
with patch("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda function: function):
    from rliable import library

# Few values, so that there are ties.
SCORES = st.integers(-3, 8).map(lambda value: value / 4)


def matrices(tasks):
    return arrays(float, st.tuples(st.integers(1, 6), st.just(tasks)), elements=SCORES)


@given(st.integers(1, 4).flatmap(lambda tasks: st.tuples(matrices(tasks), matrices(tasks))))
def test_estimates_equal_rliables(pair):
    x, y = pair
    assert iqm(x.T, 1000).value == pytest.approx(metrics.aggregate_iqm(x))
    ours = probability_of_improvement(x.T, y.T, 1000).value
    assert ours == pytest.approx(metrics.probability_of_improvement(x, y))
    assert ours + probability_of_improvement(y.T, x.T, 1000).value == pytest.approx(1)


def tasks_far_apart(seed, runs, tasks):
    """A bootstrap that mixed the tasks would give a much wider interval."""
    return np.random.default_rng(seed).normal(np.linspace(0.1, 0.9, tasks), 0.08, (runs, tasks))


@pytest.mark.parametrize(("runs", "tasks"), [(3, 9), (10, 2)])
def test_the_interval_of_iqm_agrees_with_rliables(runs, tasks):
    scores = tasks_far_apart(0, runs, tasks)
    np.random.seed(0)
    _, theirs = library.get_interval_estimates(
        {"x": scores}, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=5000
    )
    low, high = theirs["x"].ravel()
    assert iqm(scores.T)[1:] == pytest.approx((low, high), abs=0.03 * (high - low))


def test_the_interval_of_improvement_agrees_with_rliables():
    x, y = tasks_far_apart(1, 8, 2) + 0.03, tasks_far_apart(2, 6, 2)
    np.random.seed(0)
    _, theirs = library.get_interval_estimates(
        {"x": [x, y]}, metrics.probability_of_improvement, reps=1000
    )
    ours = probability_of_improvement(x.T, y.T)
    assert ours[1:] == pytest.approx(theirs["x"].ravel(), abs=0.035)


def test_tasks_may_have_different_numbers_of_runs():
    value, low, high = iqm([np.array([0.0, 1, 2]), np.array([3.0, 100])])
    assert low < value == 2 < high


def test_one_run_of_a_task_gives_no_interval():
    scores = [np.array([1.0, 2]), np.array([3.0])]
    assert np.isnan([*iqm(scores)[1:], *probability_of_improvement(scores, scores)[1:]]).all()
