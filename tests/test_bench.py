from functools import partial
from typing import get_args

import pytest
import stable_baselines3 as sb3
import torch

from unswayed.bench import whole_runs
from unswayed.bench.cases import SHORT_RUNS, Case, Part, cases
from unswayed.bench.comparisons import compare
from unswayed.bench.floor import Cost
from unswayed.bench.timing import Measured
from unswayed.bench.workloads import Workload
from unswayed.cli import main
from unswayed.engine.engine import Engine
from unswayed.envs.families import FAMILIES, family_of, settings_for
from unswayed.envs.recorded.family import Recorded
from unswayed.training.methods import LEARNERS, METHODS


@pytest.fixture(autouse=True)
def small(monkeypatch):
    def shrunk(work, device, **changes):
        small = {"frame_size": 36, "batch_size": 32, "warmup_steps": 32, "soda": {"batch_size": 4}}
        small |= {"encoder": {"channels": 4}, "ppo": {"rollout_steps": 1}, "replay_size": 100}
        return settings(work, device, **changes, **small)

    settings = Workload.settings
    monkeypatch.setattr(Workload, "settings", shrunk)
    monkeypatch.setattr("unswayed.engine.hardware.can_compile", lambda device: False)


@pytest.mark.slow
def test_every_method_and_learner_has_an_update_that_is_timed():
    timed = [case for part in ("methods", "learners", "sizes") for case in cases(part, "cpu", 1)]
    assert all(case.ours().seconds[0] > 0 for case in timed)
    words = {word for case in timed for word in case.name.replace(",", "").split()}
    assert words >= {*LEARNERS, *METHODS} - {"none"}


def test_every_method_learner_and_kind_of_env_has_a_whole_run():
    runs = [settings_for(run) for run in SHORT_RUNS]
    assert {s.method for s in runs} == set(METHODS)
    assert {s.learner for s in runs} == set(LEARNERS)
    assert {family_of(s.env) for s in runs} == set(FAMILIES.values()) - {Recorded}
    names = [case.name for part in get_args(Part) for case in cases(part, "cuda:0", 1)]
    assert len(names) == len(set(names))
    assert "run of a clone, command" in names  # It needs recordings, so it has a row of its own.


def test_the_cost_of_a_product_and_its_gradients():
    inputs, weights = torch.ones(2, 3), torch.ones(3, 5, requires_grad=True)
    with Cost() as cost:
        (inputs @ weights).relu().sum().backward()
    assert (cost.operations, cost.bytes) == (2 * (2 * 2 * 3 * 5), 2 * 4 * (6 + 15 + 10))


@pytest.mark.slow
def test_a_comparison_gives_ratios_and_says_why_a_side_is_missing():
    ours = partial(Measured, [0.003, 0.001, 0.002])
    failing = partial(whole_runs.command, {"device": "cuda:99"}, 1)
    both, alone = compare(
        [
            Case("both", ours, "theirs", partial(Measured, [0.01], {"floor ms": 0.5})),
            Case("alone", ours, "theirs", failing),
        ]
    )
    assert (both.ours.ms, both.ours.low, both.ours.high, both.speedup) == (2, 1, 3, 5)
    assert both.figures["times the floor"] == 4
    assert 10 < both.ours.peak_mb < 10_000
    assert (alone.ours, alone.speedup) == (both.ours, None)
    assert "'cuda:99' is not available" in str(alone)


@pytest.mark.parametrize("flags", [["--match", "nothing"], ["--rounds", "0"]])
def test_bad_flags_are_refused(flags, capsys):
    assert main(["bench", *flags]) == 1
    assert flags[1] in capsys.readouterr().err


def test_both_sides_time_the_same_networks_and_minibatches(monkeypatch):
    ours, theirs = set(), set()

    def weights(parameters):
        return sum(parameter.numel() for parameter in set(parameters))

    def update(engine, sample):
        first = next(iter(engine.stages.values()))
        ours.add(
            (weights(first.parameters()), sample(None, ["now"]).observations["now"]["pixels"].shape)
        )

    def train(model, batch_size=None, gradient_steps=None):
        network = model.policy if isinstance(model, sb3.PPO) else model.critic
        shape = batch_size or model.batch_size, *model.observation_space.shape
        theirs.add((weights(network.parameters()), shape))

    monkeypatch.setattr(Engine, "update", update)
    for algorithm in (sb3.SAC, sb3.TD3, sb3.PPO):
        monkeypatch.setattr(algorithm, "train", train)
    for case in cases("learners", "cpu", 1):
        case.ours()
        case.reference()
    assert ours == theirs
    assert len(ours) == 3  # SAC's critic is TD3's.
