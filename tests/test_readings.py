"""Readings in any units, and readings that only the critic gets."""

import onnxruntime
import pytest
import torch
from awkward import Ticks
from gymnasium.wrappers import FilterObservation, FrameStackObservation
from hypothesis import given
from hypothesis import strategies as st
from probes import tiny_agent

from unswayed import Agent, UnswayedError
from unswayed.export import export_policy
from unswayed.nn.readings import Normaliser

LEARNING = {
    "method": "none",
    "frames": 200,
    "discount": 0.1,
    "batch_size": 32,
    "frame_stack": 1,
    "encoder": {"channels": 2, "latent_size": 4},
    "sac": {"learning_rate": 3e-3},
}


def statistics(agent):
    return agent.policy.learner.readings.normalisers[0].state_dict()


def exported(agent, path):
    export_policy(agent, path)
    return onnxruntime.InferenceSession(path)


@given(st.lists(st.integers(1, 5), min_size=2, max_size=6))
def test_the_statistics_are_those_of_all_batches_together(sizes):
    values = torch.randn(sum(sizes), 3) * torch.tensor([1e-6, 1, 1e6]) + torch.tensor([0, 100, 0])
    normaliser = Normaliser(3)
    for batch in values.split(sizes):
        normaliser.observe(batch)
    assert torch.equal(normaliser(values), values.clamp(-10, 10))
    normaliser.publish()
    expected = (values - values.mean(0)) / values.double().std(0, correction=0)
    torch.testing.assert_close(normaliser(values), expected.float(), rtol=0, atol=1e-2)


def test_a_reading_that_hardly_varies_is_not_magnified():
    values, normaliser = torch.tensor([[5, 0, 1000], [5, 1e-42, 1000.0001]]), Normaliser(3)
    normaliser.observe(values)
    normaliser.publish()
    assert normaliser(values).abs().max() < 1e-3


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ticks")
    return tiny_agent(Ticks, out=folder, **LEARNING | {"frames": 10_000}).learn(200), folder


def test_a_large_reading_hides_a_small_one_unless_they_are_normalised(trained):
    control = tiny_agent(Ticks, normalise_readings=False, **LEARNING).learn()
    assert trained[0].evaluate().mean_return > 8  # At best 10, and 5 without the reading.
    assert control.evaluate().mean_return < 6


def test_the_statistics_are_saved_exported_and_resumed(trained, tmp_path):
    agent, folder = trained
    assert statistics(agent)["mean"].tolist() == pytest.approx([0, 2048], rel=0.1, abs=0.1)
    agent.save_policy(tmp_path / "policy")
    resumed = tiny_agent(Ticks, out=folder, **LEARNING | {"frames": 10_000})
    for other in (Agent.load(folder), Agent.load(tmp_path / "policy"), resumed):
        torch.testing.assert_close(statistics(other), statistics(agent), rtol=0, atol=0)
    assert statistics(resumed.learn(5))["count"] == 205
    observation, _ = FrameStackObservation(Ticks(), 1).reset(seed=0)
    inputs = {"camera": observation["camera"][None], "joints": observation["joints"]}
    (action,) = exported(agent, tmp_path / "policy.onnx").run(None, inputs)
    assert action[0] == pytest.approx(agent.predict(observation)[0], abs=1e-5)


def test_ppo_learns_from_each_later_rollout_as_it_saw_it():
    one_update = {"rollout_steps": 16, "epochs": 1}
    agent = tiny_agent(Ticks, learner="ppo", method="none", shift=0, ppo=one_update, log_every=16)
    rows = agent.learn(64).history["train"]
    assert [row["updates"] for row in rows] == [1, 2, 3, 4]
    first, *later = (abs(row["ppo/kl"]) for row in rows)
    assert max(later) < 1e-9 < first  # The scale moves during the first rollout alone.
    assert statistics(agent)["mean"].tolist() == pytest.approx(statistics(agent)["moments"][0])


def blind():
    return FilterObservation(Ticks(), ["camera"])


@pytest.mark.parametrize("learner", ["sac", "td3", "ppo"])
def test_only_the_critic_needs_privileged_readings(learner, tmp_path):
    settings = {"learner": learner, "method": "none", "privileged": ["joints"], "frames": 32}
    tests = {"test_env": blind, "observe": ["camera", "joints"], "eval_episodes": 1}
    agent = tiny_agent(Ticks, **settings, **tests).learn()
    assert agent.trainer.engine.updates
    assert agent.spec.groups == {"policy": ["camera"], "critic": ["camera", "joints"]}
    assert len({row["return"] for row in agent.history["eval"]}) == 1
    agent.save_policy(tmp_path / "policy")
    loaded = Agent.load(tmp_path / "policy", env=blind)
    assert loaded.evaluate().returns == [agent.history["eval"][0]["return"]]
    observation, _ = FrameStackObservation(Ticks(), 3).reset(seed=0)
    for given_parts in ({"camera": observation["camera"]}, observation["camera"]):
        assert loaded.predict(given_parts)[0] == agent.predict(observation)[0]
    if learner == "sac":  # An export takes seconds.
        inputs = exported(loaded, tmp_path / "policy.onnx").get_inputs()
        assert [each.name for each in inputs] == ["camera"]


@pytest.mark.parametrize("learner", ["sac", "td3", "ppo"])
def test_the_critic_reads_privileged_readings(learner):
    agent = tiny_agent(Ticks, learner=learner, method="none", privileged=["joints"])
    networks = agent.networks.learner
    read = []
    networks.readings.register_forward_hook(lambda _, given, got: read.append((given[1], len(got))))
    agent.learn(32)
    assert set(read) == {("policy", 0), ("critic", 1)}


@pytest.mark.parametrize(("key", "cause"), [("joint", "Did you mean joints"), ("camera", "camera")])
def test_privileged_must_name_readings(key, cause):
    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(Ticks, privileged=[key])
