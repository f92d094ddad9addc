from functools import partial

import numpy as np
import pytest
from probes import Beacon, Painter, TwoButtons, WithJoints, every_variant, tiny_agent


def score(env, **settings):
    """Of 10. Ignoring the picture gives 0."""
    frames = 400
    if settings.get("learner") == "ppo":
        frames, settings = 1280, {"num_envs": 4, "batch_size": 32, **settings}
    if settings.get("method") == "ucb-drac":
        settings["augmentation"] = ("crop", "grayscale", "cutout")  # A flip would swap the sides.
    agent = tiny_agent(env, discount=0.5, frame_stack=1, **settings).learn(frames)
    return agent.evaluate(episodes=10).mean_return


@every_variant
def test_it_learns_to_follow_the_light(variant):
    assert score(Beacon, **variant) > 7


def test_it_learns_with_one_projection_and_two_step_returns():
    assert score(Beacon, encoder={"shared_projection": True}, n_step=2) > 7


@pytest.mark.slow
@pytest.mark.parametrize("method", ["none", "spd", "rair", "pad", "drac"])
def test_ppo_learns_discrete_actions_with_impala(method):
    assert score(TwoButtons, learner="ppo", method=method, encoder={"kind": "impala"}) > 7


@pytest.mark.parametrize("learner", ["sac", "td3", "ppo"])
def test_it_cannot_learn_in_the_dark(learner):
    assert abs(score(partial(Beacon, dark=True), learner=learner, method="none")) < 3


@pytest.mark.parametrize("learner", ["sac", "td3", "ppo"])
def test_it_learns_from_a_vector_beside_the_camera(learner):
    assert score(WithJoints, learner=learner, ppo={"learning_rate": 3e-3}) > 7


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
