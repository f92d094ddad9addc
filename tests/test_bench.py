import pytest
import stable_baselines3 as sb3

from unswayed.bench import cases
from unswayed.bench.workloads import Workload
from unswayed.engine.engine import Engine
from unswayed.methods import LEARNERS, METHODS


@pytest.fixture(autouse=True)
def small(monkeypatch):
    settings = Workload.settings
    shrunk = {"frame_size": 24, "batch_size": 32, "warmup_steps": 32, "soda": {"batch_size": 4}}
    shrunk |= {"encoder": {"channels": 4}, "ppo": {"rollout_steps": 1}}
    monkeypatch.setattr(Workload, "settings", lambda *a, **k: settings(*a, **k, **shrunk))


def test_every_method_and_learner_is_timed():
    names = [*cases.methods("cpu", plain=False), *cases.learners("cpu", theirs=False)]
    words = {word for name in names for word in name.replace(",", "").split()}
    assert words >= {*LEARNERS, *METHODS} - {"none"}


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
    assert cases.learners("cpu", theirs=False).keys() == cases.learners("cpu", theirs=True).keys()
    assert ours == theirs
    assert len(ours) == 3  # SAC's critic is TD3's.
