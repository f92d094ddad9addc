from functools import partial

import numpy as np
import pytest
from probes import Beacon, Painter, WithJoints, tiny_agent


def score(env, **settings):
    agent = tiny_agent(env, discount=0.5, frame_stack=1, **settings).learn(500)
    return agent.evaluate(episodes=20).mean_return


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "none"},
        {"spd": {"schedule": "alternating"}, "encoder": {"shared_projection": False}},
        {"spd": {"schedule": "joint"}, "encoder": {"shared_projection": True}, "n_step": 2},
    ],
    ids=["none", "alternating", "joint"],
)
def test_it_learns_to_follow_the_light(settings):
    assert score(Beacon, **settings) > 7  # Of 10. Ignoring the picture gives 0.


def test_it_cannot_learn_in_the_dark():
    assert abs(score(partial(Beacon, dark=True))) < 2


def test_it_learns_from_a_vector_beside_the_camera():
    assert score(WithJoints) > 7


@pytest.mark.parametrize(("time_limit_is_terminal", "value"), [(False, 2), (True, 1)])
def test_values_run_on_past_a_time_limit(time_limit_is_terminal, value):
    # Each one-step episode pays 1, which at a discount of a half is worth 2 if it goes on.
    class Endless(Painter):
        def paint(self):
            return self.frame

    env = partial(Endless, [1], terminates=time_limit_is_terminal)
    sac = {"target_rate": 0.2, "temperature": 1e-4}
    agent = tiny_agent(env, method="none", discount=0.5, sac=sac).learn(300)
    assert agent.history["train"][-1]["critic/target"] == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
def test_learning_starts_within_the_first_episode_on_minibatches_of_one(schedule):
    env = partial(Painter, [10_000])
    agent = tiny_agent(env, warmup_steps=0, batch_size=1, n_step=3, spd={"schedule": schedule})
    row = agent.learn(10).history["train"][-1]
    assert (row["episodes"], row["updates"]) == (0, 9)
    assert np.isfinite(list(row.values())).all()
