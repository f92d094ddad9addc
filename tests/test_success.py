"""Success rates, from an env's `info` to each place that shows a return."""

import csv
import json
from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from probes import Painter, Simulated, follow_the_side, tiny_agent
from scipy.stats import binomtest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unswayed.cli.sweep import print_states
from unswayed.cli.train import train
from unswayed.intervals import SuccessRate, wilson
from unswayed.runs.scores import scores_by_condition
from unswayed.sweeps.jobs import Job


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


def test_a_run_shows_the_rate_wherever_it_shows_a_return(tmp_path, capsys):
    out = tmp_path / "run"
    agent = tiny_agent(EveryThird, method="none", frames=40, eval_episodes=12, out=out)
    train(agent, out)
    with (out / "eval.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["success"] for row in rows] == [str(int(float(r["return"]) > 0)) for r in rows]
    count = sum(row["success"] == "1" for row in rows)
    rate, (low, high) = count / 12, binomtest(count, 12).proportion_ci(0.95, "wilson")
    saved = json.loads((out / "status.json").read_text())["success"]["none"]
    assert saved == pytest.approx({"rate": rate, "low": low, "high": high, "episodes": 12})
    events = EventAccumulator(str(out)).Reload()
    logged = [events.Scalars(f"eval_success{end}/none")[0].value for end in ("", "_low", "_high")]
    assert logged == pytest.approx([rate, low, high])
    last = agent.history["train"][-1]
    assert last["success_low"] <= last["success"] == last["return"] / 5 <= last["success_high"]
    print_states([Job("run", tmp_path, {"frames": 40}, tmp_path)], queued=set())
    shown = f"{rate:.0%} ({100 * low:.0f}-{100 * high:.0f}%)"
    table, sweep = [line for line in capsys.readouterr().out.splitlines() if shown in line][-2:]
    assert table.split()[:2] == ["none", "seen"]
    assert sweep.startswith("finished")


def test_a_teachers_row_has_its_rate_too(tmp_path, capsys):
    class Judged(Simulated):
        def step(self, action):
            observation, reward, *ended, info = super().step(action)
            return observation, reward, *ended, info | {"success": reward == 1}

    settings = {"teacher": follow_the_side, "frames": 10, "eval_episodes": 4, "out": tmp_path}
    train(tiny_agent(Judged, **settings), tmp_path)
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line.strip()}
    assert rows["its"].split() == ["its", "teacher", "10.0", "100%", "(51-100%)"]
    assert rows["none"].split()[-2:] == ["0%", "(0-49%)"]


def test_silence_is_failure_only_in_a_condition_that_has_reported():
    rows = [{"condition": name, "frames": at, "return": 0} for at in (1, 2) for name in "ab"]
    rows[2]["success"] = 1
    scores = scores_by_condition(rows)
    assert [score.success.rate for score in scores["a"].values()] == [0, 1]
    assert [score.success for score in scores["b"].values()] == [None, None]
    assert SuccessRate.of([]) is None


class Passing(Painter):
    """It is at its goal in its third step alone, and says so as the Adroit envs do."""

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"success": np.bool_(self.time == 3)}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("at_end", [False, True])
def test_success_counts_at_any_step_or_at_the_last(mode, at_end):
    envs = [partial(Passing, lengths) for lengths in ([3, 2, 4], [2, 4, 3])]
    env = partial(SyncVectorEnv, envs, autoreset_mode=mode) if mode else envs[0]
    agent = tiny_agent(env, method="none", warmup_steps=99, log_every=99, success_at_end=at_end)
    assert agent.learn(18).history["train"][-1]["success"] == pytest.approx((2 - at_end) / 3)
