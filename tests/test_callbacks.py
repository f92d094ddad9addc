"""Callbacks log, evaluate and stop, and `learn` can be called in parts."""

import csv

import pytest
from probes import Beacon, assert_same_weights, tiny_agent

from unswayed import Callback, UnswayedError

RUN = {"method": "none", "frames": 60, "eval_episodes": 2}


def evaluated_at(agent):
    return sorted({row["frames"] for row in agent.history["eval"]})


class Listener(Callback):
    def __init__(self):
        self.heard = []

    def on_training_start(self):
        self.heard.append("start")

    def on_step(self):
        self.record("double", 2 * self.agent.frames)
        if self.agent.frames == 30:
            self.request_evaluation()

    def on_log(self, row):
        self.heard.append(("log", row["frames"], row["callback/double"]))

    def on_evaluation(self, results):
        self.heard.append(("evaluation", self.agent.frames, len(results["none"].returns)))

    def on_training_end(self):
        self.heard.append("end")


def test_a_callback_logs_and_evaluates_and_changes_no_weight(tmp_path):
    agent = tiny_agent(Beacon, out=tmp_path, **RUN).learn(callback=(listener := Listener()))
    assert listener.heard == [
        "start",
        ("log", 20, 40),
        ("evaluation", 30, 2),
        ("log", 40, 80),
        ("log", 60, 120),
        ("evaluation", 60, 2),
        "end",
    ]
    with (tmp_path / "train.csv").open() as file:
        assert [row["callback/double"] for row in csv.DictReader(file)] == ["40.0", "80.0", "120.0"]
    assert evaluated_at(agent) == [30, 60]
    assert_same_weights(agent, tiny_agent(Beacon, **RUN).learn())


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_stopped_run_is_saved_and_goes_on_as_if_it_had_not_stopped(learner, tmp_path):
    settings = RUN | {"learner": learner, "frames": 70}
    calls = iter(range(34, -1, -1))  # PPO is then among the updates on its first rollout.
    stopped = tiny_agent("demo/chase", out=tmp_path, **settings).learn(
        callback=lambda _: next(calls)
    )
    assert (stopped.frames, stopped.finished) == (35 if learner == "sac" else 32, False)
    assert evaluated_at(stopped) == []
    resumed = tiny_agent("demo/chase", out=tmp_path, **settings).learn()
    assert_same_weights(resumed, tiny_agent("demo/chase", **settings).learn())


def test_an_evaluation_can_stop_the_run_before_another_step():
    class GoodEnough(Callback):
        def on_evaluation(self, results):
            return False

    agent = tiny_agent(Beacon, eval_every=20, **RUN).learn(callback=[Callback(), GoodEnough()])
    assert (agent.frames, evaluated_at(agent)) == (20, [20])


def test_an_error_in_a_callback_is_raised_once_the_run_is_saved(tmp_path):
    with pytest.raises(ZeroDivisionError):
        tiny_agent(Beacon, out=tmp_path, **RUN).learn(
            callback=lambda agent: 1 / (agent.frames - 25)
        )
    assert tiny_agent(Beacon, out=tmp_path, **RUN).frames == 25


@pytest.mark.parametrize("callback", [Listener, "print", [3]])
def test_what_is_no_callback_is_refused(callback):
    with pytest.raises(UnswayedError, match="callback must be"):
        tiny_agent(Beacon).learn(1, callback=callback)


def test_learning_in_parts_reaches_the_budget_and_evaluates_as_the_settings_say(tmp_path):
    agent = tiny_agent(Beacon, out=tmp_path, eval_every=40, **RUN).learn(10)
    assert (agent.frames, agent.finished, evaluated_at(agent)) == (10, False, [])
    assert evaluated_at(agent.learn(30)) == [40]
    assert (agent.learn().frames, agent.finished, evaluated_at(agent)) == (60, True, [40, 60])
    assert (agent.learn(10).settings.frames, evaluated_at(agent)) == (70, [40, 60, 70])
