"""A user's own augmentation, as a class or from their file."""

import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import PAIRS, Beacon, assert_same_weights, ready_to_update, tiny_agent
from torch import nn

from unswayed import Agent, UnswayedError
from unswayed.checking.preview import preview
from unswayed.cli.train import parse
from unswayed.engine.hardware import Plan
from unswayed.engine.views import ViewMaker
from unswayed.nn.own_augmentations import own_augmentation
from unswayed.own_code import name_of

EXAMPLE = Path(__file__).parent.parent / "examples/vignette.py"
VIGNETTE = f"{EXAMPLE}:Vignette"
CPU = torch.device("cpu")


def augmentation(change):
    return type("Mine", (nn.Module,), {"forward": lambda _, frames: change(frames)})


@pytest.mark.parametrize(("method", "learner"), {m: k for k, m in PAIRS if m != "none"}.items())
def test_every_method_learns_from_it(method, learner):
    sizes = []
    mine = augmentation(lambda frames: sizes.append(len(frames)) or frames)
    trainer = ready_to_update(Beacon, method=method, learner=learner, augmentation=mine).trainer
    sizes.clear()
    with trainer.active():
        trainer.step()
    assert min(sizes) >= 16


@given(st.tuples(*[st.integers(1, 4)] * 4), st.booleans())
def test_it_gets_each_stacks_frames_in_order_from_0_to_1(shape, tuned):
    batch, depth, height, width = shape
    generator = torch.Generator().manual_seed(0)
    stacks = torch.randint(256, (batch, 3 * depth, height, width), generator=generator).byte()
    stacks = stacks.contiguous(memory_format=torch.channels_last)
    oldest = augmentation(lambda x: x.view(len(x), depth, -1)[:, [0] * depth].view(x.shape))
    kinds = {"mine": own_augmentation(name_of(oldest), [], CPU)}
    maker = ViewMaker(Plan(CPU, tuned=tuned), kinds, ["camera"])
    view = maker.augmented({"camera": stacks}, "mine")["camera"]
    assert torch.equal(view, stacks[:, :3].repeat(1, depth, 1, 1) / 255)


def test_it_runs_anew_in_each_update_unless_it_is_capturable():
    calls = []
    counting = augmentation(lambda frames: calls.append(len(frames)) or frames)
    agent = tiny_agent(Beacon, method="svea", augmentation=counting).learn(30)
    assert not agent.plan.taped
    assert calls.count(16) == agent.trainer.engine.updates == 10


def test_the_example_is_taped_and_resumes_to_the_same_bits(tmp_path, monkeypatch):
    build = partial(tiny_agent, "demo/chase", method="rad", augmentation=VIGNETTE, warmup_steps=4)
    build(out=tmp_path).learn(12)
    taped = build(out=tmp_path).learn(20)
    assert taped.plan.taped
    monkeypatch.setattr(sys.modules["vignette"].Vignette, "capturable", False)
    assert_same_weights(taped, build().learn(32))


def test_a_saved_run_imports_it_only_when_it_is_named(tmp_path):
    file, out = tmp_path / "my_shadows.py", tmp_path / "run"
    file.write_text(EXAMPLE.read_text())
    settings = {"method": "ucb-drac", "learner": "ppo", "frames": 99}
    tiny_agent(Beacon, augmentation=[f"{file}:Vignette", "flip"], out=out, **settings).learn(32)
    del sys.modules["my_shadows"]
    loaded = Agent.load(out, Beacon, "cpu")
    assert len(loaded.evaluate(episodes=1).returns) == 1
    for attempt, cause in [
        (loaded.learn, "name it with --augmentation"),
        (partial(tiny_agent, Beacon, out=out, **settings), "Repeat its settings"),
        (partial(Agent, Beacon, start_from=out), "name it again with --augmentation"),
        (partial(Agent.load, out, augmentation="flip"), "cannot be loaded with flip"),
        (partial(Agent.load, out, augmentation="my_shadows:Other"), "cannot be loaded with"),
    ]:
        with pytest.raises(UnswayedError, match=cause):
            attempt()
    assert tiny_agent(Beacon, teacher=out).trainer.teacher
    assert "my_shadows" not in sys.modules
    moved = Agent.load(out, Beacon, "cpu", augmentation=VIGNETTE).learn(32)
    assert moved.history["train"][-1]["ucb/Vignette"] == 1


def test_preview_draws_it_and_the_folder_is_named_after_its_class():
    agent = tiny_agent(Beacon, method="rad", augmentation=augmentation(lambda x: 1 - x))
    sections = preview(agent, episodes=2)
    (shown,) = sections["Views that it learns from"]["Mine"].values()
    (clean,) = sections["Conditions"]["none (seen)"].values()
    torch.testing.assert_close(shown, 1 - clean)
    assert parse(["--augmentation", VIGNETTE])[1].name.startswith("demo-chase-spd-Vignette-quick")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (augmentation(lambda x: x[..., 1:]), r"given \(2, 3, 3, 12, 12\) .* \(2, 3, 3, 12, 11\)"),
        (augmentation(lambda x: x.byte()), "must return floats in .*, got torch.uint8"),
        (augmentation(lambda x: None), "got NoneType"),
        (augmentation(lambda x: x / 0), "NaN or infinity"),
        (augmentation(lambda x: x[9]), r"failed on \(batch, frames, .*IndexError"),
        (nn.Conv2d, "could not be built with no arguments"),
        (nn.Identity(), "must be a name or a class"),
        (dict, "must be a subclass of"),
        (f"{EXAMPLE}:Vinette", "has no attribute 'Vinette'"),
        ([VIGNETTE, "other:Vignette"], "two augmentations are called Vignette"),
        ("flips", "Did you mean flip"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(given, cause, tmp_path):
    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(Beacon, augmentation=given, out=tmp_path / "run").learn(1)
    assert not (tmp_path / "run").exists()
