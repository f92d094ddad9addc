"""A user's own objective and encoder, from their own files."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from probes import Beacon, assert_same_weights, tiny_agent, weights
from test_fast_path import assert_agrees_with_plain, needs_compiler
from test_learning import score
from torch import nn

from unswayed import Agent, UnswayedError
from unswayed.extend import Loss, Objective, Stage, View
from unswayed.objectives.pad import PAD

EXAMPLES = Path(__file__).parent.parent / "examples"
SLOW = f"{EXAMPLES}/slow_features.py:SlowFeatures"
WIDE = f"{EXAMPLES}/wide_encoder.py:WideEncoder"


def objective(loss=lambda latents: Loss(latents.square().mean()), **changes):
    class Mine(Objective):
        def stages(self):
            return [
                replace(Stage("mine", self.loss, [self.encoder], 1e-3, {"now": View()}), **changes)
            ]

        def loss(self, batch):
            return loss(self.encode(batch.views["now"]))

    return Mine


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_the_examples_learn(learner):
    assert score(Beacon, learner=learner, method=SLOW, encoder={"kind": WIDE}) > 7


@needs_compiler
@pytest.mark.slow
def test_the_example_is_compiled():
    settings = {"method": SLOW, "learner": "ppo", "augmentation": "crop"}
    engine = {"compile": "on", "precision": "float32"}
    assert assert_agrees_with_plain(engine, 1e-3, **settings).compiled


def test_the_example_is_logged_and_resumes_exactly(tmp_path):
    settings = {"method": SLOW, "encoder": {"kind": WIDE}, "options": {"spread_weight": "2"}}
    whole = tiny_agent("demo/chase", frames=40, **settings).learn()
    tiny_agent("demo/chase", frames=30, out=tmp_path, **settings).learn()
    assert_same_weights(
        whole, tiny_agent("demo/chase", frames=40, out=tmp_path, **settings).learn()
    )
    assert whole.networks.method.settings.spread_weight == 2
    assert "slow/loss,slow/change,slow/deviation" in (tmp_path / "train.csv").read_text()
    with pytest.raises(UnswayedError, match=r"options\.spread_weight is 2 there and 3 here"):
        tiny_agent("demo/chase", out=tmp_path, **settings | {"options": {"spread_weight": "3"}})


@pytest.mark.slow
def test_the_command_imports_from_the_current_folder_and_only_what_it_is_told_to(tmp_path):
    def unswayed(command):
        script = shutil.which("unswayed", path=Path(sys.executable).parent)
        return subprocess.run(
            [script, *command.split()], cwd=tmp_path, capture_output=True, text=True
        )

    for name in ("slow_features.py", "wide_encoder.py"):
        (tmp_path / name).write_text((EXAMPLES / name).read_text() + f"print('ran {name}')\n")
    encoder = "wide_encoder:WideEncoder"
    train = unswayed(
        f"train --out run --method slow_features:SlowFeatures --encoder.kind {encoder} "
        "--options spread_weight 2 --frames 20 --warmup-steps 16 --eval-episodes 0 --device cpu"
    )
    assert train.returncode == 0, train.stderr
    refused = unswayed("eval run")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"{encoder}'" in refused.stderr
    scored = unswayed(f"eval run --encoder {encoder} --json")
    assert re.findall("ran .*", scored.stderr) == ["ran wide_encoder.py"]
    assert len(json.loads(scored.stdout)["returns"]) == 10


def test_an_unnamed_objective_predicts_and_saves_whole_but_does_not_learn(tmp_path):
    mine, file = objective(), tmp_path / "agent"
    agent = tiny_agent(Beacon, method=mine).learn(30)
    agent.save(file)
    loaded = Agent.load(file, Beacon, "cpu")
    assert loaded.evaluate().returns == agent.evaluate().returns
    loaded.save(file)
    with pytest.raises(UnswayedError, match="imports only code that you name"):
        loaded.learn(1)
    with pytest.raises(UnswayedError, match="imports only code that you name"):
        Agent.load(file, Beacon, "cpu", method="").learn(1)
    assert Agent.load(file, Beacon, "cpu", method=mine).learn(5).frames == 35
    with pytest.raises(UnswayedError, match="Has your class changed"):
        Agent.load(file, method=SLOW)
    with pytest.raises(UnswayedError, match="cannot be loaded as rair"):
        Agent.load(file, method="rair")


def test_an_unnamed_objective_that_adapts_is_not_scored_as_if_it_did(tmp_path):
    tiny_agent(Beacon, method=type("Mine", (PAD,), {})).save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", Beacon, "cpu")
    assert not loaded.evaluate(adapt=False).adapted
    with pytest.raises(UnswayedError, match="imports only code that you name"):
        loaded.evaluate()


def test_an_encoders_frozen_layers_batch_norm_and_dropout_stay_still():
    class Pretrained(nn.Sequential):
        def __init__(self, channels, height, width):
            frozen = nn.Conv2d(channels, 4, 3).requires_grad_(False)
            super().__init__(frozen, nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 4, 3))

    agent = tiny_agent(Beacon, encoder={"kind": Pretrained, "centre": False})
    before, after = weights(agent), weights(agent.learn(30))
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    prefix = "encoder.cameras.0.network."
    assert {name.removeprefix(prefix) for name in moved if name.startswith(prefix)} == {
        f"{layer}.{part}" for layer in (1, 3) for part in ("weight", "bias")
    }
    assert agent.evaluate().returns == agent.evaluate().returns


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": SLOW, "options": {"spread": 1}}, "Did you mean options.spread_weight"),
        ({"method": SLOW, "options": {"spread_weight": "lots"}}, "options.spread_weight is 'lots'"),
        ({"method": SLOW.replace("Features", "")}, "has no attribute 'Slow'"),
        ({"method": objective(lambda latents: Loss(latents.sum(1)))}, "scalar tensors"),
        ({"method": objective(lambda latents: latents.sum())}, "must give a Loss"),
        ({"method": objective(name="critic")}, "two stages are called 'critic'"),
        ({"method": objective(moves=[])}, "moves no parameter"),
        ({"method": objective(views={"now": View(strong=("flips",))})}, "Did you mean flip"),
        pytest.param(
            {
                "method": objective(lambda x: Loss(x.sum() if x.sum() > 0 else -x.sum())),
                "engine": {"compile": "on"},
            },
            "stage 'mine' cannot be compiled",
            marks=needs_compiler,
        ),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(Beacon, **settings).learn(22)


def test_a_file_named_like_a_library_is_not_mistaken_for_it(tmp_path):
    (tmp_path / "json.py").write_text("class Mine: ...")
    with pytest.raises(UnswayedError, match="Rename your file"):
        tiny_agent(Beacon, method=f"{tmp_path}/json.py:Mine")
