"""The best policy of a run: how it is chosen, kept and used."""

import json
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Beacon, Simulated, noise_frames, tiny_agent, write_video

from unswayed import Agent, Callback, UnswayedError
from unswayed.cli.train import parse
from unswayed.runs.checkpoint import read_checkpoint, write_checkpoint
from unswayed.training.evaluation import Evaluator

SHORT = {"method": "none", "warmup_steps": 4, "eval_every": 6, "eval_episodes": 1}
SHORT |= {"engine": {"plain": True}}


class Keeper(Callback):
    """Keeps the policy's weights at each evaluation, by frames."""

    def __init__(self):
        self.weights = {}

    def on_evaluation(self, results):
        weights = self.agent.policy.weights()
        self.weights[self.agent.frames] = {name: x.detach().clone() for name, x in weights.items()}


def script(patch, **returns):
    """Makes the evaluations of each condition give these returns in turn."""
    turns, evaluate = {name: iter(each) for name, each in returns.items()}, Evaluator.__call__

    def scripted(*arguments):
        result = evaluate(*arguments)
        result.returns[:] = [next(turns[result.condition])]
        return result

    patch.setattr(Evaluator, "__call__", scripted)


def assert_holds(file, frames, keeper):
    best = Agent.load(file, device="cpu")
    assert best.frames == frames
    torch.testing.assert_close(best.policy.weights(), keeper.weights[frames], rtol=0, atol=0)


@settings(max_examples=4, deadline=None)
@given(returns=st.lists(st.integers(-3, 3), min_size=3, max_size=3), pause=st.integers(1, 17))
def test_it_is_the_first_of_the_highest_wherever_the_run_paused(returns, pause, tmp_path_factory):
    out, keeper = tmp_path_factory.mktemp("run"), Keeper()
    with pytest.MonkeyPatch.context() as patch:
        script(patch, none=returns)
        patch.setattr("unswayed.training.run.write_curve", lambda *_: None)
        for frames in (pause, None):
            tiny_agent(Beacon, frames=18, eval_envs=1, out=out, **SHORT).learn(
                frames, False, keeper
            )
    frames = 6 * (1 + returns.index(max(returns)))
    assert_holds(out / "best.safetensors", frames, keeper)
    assert_holds(out / "policy.safetensors", 18, keeper)
    said = json.loads((out / "status.json").read_text())["best"]
    assert said == {"frames": frames, "condition": "none", "mean_return": max(returns)}


@pytest.mark.parametrize(("validate_on", "frames"), [(None, 6), ("simple", 12)])
def test_a_test_has_no_say_in_it(validate_on, frames, tmp_path, monkeypatch):
    script(monkeypatch, none=[9, 0, 0], simple=[0, 9, 0], photos=[0, 0, 9])
    tests = {"test_background": ["simple", "photos"], "validate_on": validate_on}
    agent, keeper = tiny_agent(Simulated, frames=18, eval_envs=1, **tests, **SHORT), Keeper()
    with pytest.raises(UnswayedError, match="no best policy yet"):
        agent.save_policy(tmp_path / "best", best=True)
    agent.learn(callback=keeper).save_policy(tmp_path / "best", best=True)
    assert_holds(tmp_path / "best", frames, keeper)
    simple = "validation" if validate_on else "unseen"
    assert agent.remarks == {"none": "seen", "simple": simple, "photos": "unseen"}


def test_validation_footage_is_never_called_unseen(tmp_path):
    clip, other = (write_video(tmp_path / f"{n}.mp4", noise_frames(n)) for n in (0, 1))
    build = partial(tiny_agent, Simulated, validate_on="0.mp4", **SHORT)
    with pytest.raises(UnswayedError, match="mp4-grey would be no fair test"):
        build(test_background=[clip, f"{clip}:grey"])
    with pytest.raises(UnswayedError, match=r"conditions \(none, 1.mp4\), got '0.mp4'"):
        build(test_background=[other])
    agent = build(test_background=[clip])
    found = [agent.evaluate(each).exposure for each in (clip, f"{clip}:grey", other)]
    assert found == ["validation", "validation", "unseen"]


def test_it_outlives_a_crash_and_starts_and_teaches_other_runs(tmp_path, monkeypatch):
    def crash(agent):
        if agent.frames == 14:
            agent.trainer._fault = "it diverged"
            raise RuntimeError

    keeper, best = Keeper(), tmp_path / "run/best.safetensors"
    script(monkeypatch, none=[5, 1])
    with pytest.raises(RuntimeError):
        tiny_agent(Beacon, eval_envs=1, out=best.parent, **SHORT).learn(callback=[keeper, crash])
    assert not (best.parent / "checkpoint.safetensors").exists()
    tuned = tiny_agent(Beacon, start_from=best, **SHORT).policy.weights()
    name = next(name for name in tuned if name.startswith("encoder."))
    assert torch.equal(tuned[name], keeper.weights[6][name])
    assert tiny_agent(Beacon, teacher=best).learn(25).history["train"][-1]["updates"]
    flags = ["--env", "probes:Beacon", "--start-from", str(best)]
    assert parse(flags)[1].name.startswith("run-best-tuned")


def test_an_undated_one_of_an_earlier_version_gets_its_frame(tmp_path, monkeypatch):
    script(monkeypatch, none=[1, 5, 2, 3, 5])
    build = partial(tiny_agent, Beacon, frames=24, eval_envs=1, stop_early=True, out=tmp_path)
    build(**SHORT).learn(20, callback=(keeper := Keeper()))
    config, saved = read_checkpoint(tmp_path)
    state = dict(saved)
    del state["training"]["best"]["frames"]
    write_checkpoint(tmp_path / "checkpoint.safetensors", config, state)
    build(**SHORT).learn()
    assert_holds(tmp_path / "best.safetensors", 12, keeper)
