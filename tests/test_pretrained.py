"""Pretrained encoders. Most tests use timm's tiny models, with made-up weights in a local hub."""

import math
import sys
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from probes import (
    VARIANTS,
    Beacon,
    Simulated,
    assert_same_weights,
    follow_the_side,
    ready_to_update,
    tiny_agent,
)
from safetensors.torch import load_file, save_file
from test_fake_devices import CUDA, META, rehearse
from torch import nn

from unswayed import Agent, UnswayedError
from unswayed.analysis.saliency import action_map
from unswayed.checking.agreement import check_agreement
from unswayed.cli import main
from unswayed.engine.hardware import Plan
from unswayed.export import export_policy
from unswayed.nn.folding import fold_batch_norms
from unswayed.nn.pretrained import backbones_in
from unswayed.training import networks
from unswayed.training.configuration import without_effect
from unswayed.training.snapshot import Snapshot

timm = pytest.importorskip("timm")
hub = pytest.importorskip("huggingface_hub")

RESNET, VIT, REAL = "test_resnet.r160_in1k", "test_vit.r160_in1k", "resnet18.a1_in1k"
CHASE = "demo/chase"  # It resumes in the middle of an episode.
SMALL = {"frame_size": 24, "frame_stack": 2, "batch_size": 4, "warmup_steps": 4}
slow = partial(pytest.param, marks=pytest.mark.slow)
frozen_or_not = pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "tuned"])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A file of weights for each tiny model, in which no BatchNorm is the identity."""
    folder = tmp_path_factory.mktemp("hub")
    for name in (RESNET, VIT, "test_efficientnet.r160_in1k", "test_convnext.r160_in1k"):
        torch.manual_seed(1)
        state = timm.create_model(name).state_dict()
        for tensor in state.values():
            if tensor.dim() == 1:
                tensor.add_(0.2 * torch.rand(tensor.shape))
        save_file(state, folder / name)
    return folder


@pytest.fixture(autouse=True)
def downloads(published, monkeypatch):
    """Serves the tiny models, and lists what was asked for. Only `REAL` comes from the hub."""
    asked, download = [], hub.hf_hub_download

    def serve(repository, file):
        asked.append(repository)
        name = repository.removeprefix("timm/")
        return download(repository, file) if name == REAL else published / name

    # A timeout of years, as set for some mirrors, overflows in the client on a slow connection.
    patience = min(hub.constants.HF_HUB_ETAG_TIMEOUT, 600)
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", patience)
    monkeypatch.setattr(hub, "hf_hub_download", serve)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: None)
    return asked


class Cameras(gym.ObservationWrapper):
    """Beacon through several cameras, of these sizes."""

    def __init__(self, *sizes):
        super().__init__(Beacon())
        boxes = (gym.spaces.Box(0, 255, (*size, 3), np.uint8) for size in sizes)
        self.observation_space = gym.spaces.Dict({f"cam{i}": box for i, box in enumerate(boxes)})

    def observation(self, frame):
        picture, spaces = Image.fromarray(frame), self.observation_space.items()
        return {name: np.array(picture.resize(box.shape[1::-1])) for name, box in spaces}


TwoCameras = partial(Cameras, (24, 24), (24, 32))


def settings(name=RESNET, frozen=True, **changes):
    encoder = {"kind": f"timm:{name}", "frozen": frozen, "strides": (2, 2, 1)}
    return SMALL | {"method": "none"} | changes | {"encoder": encoder | changes.get("encoder", {})}


def agent_on(env, *args, **changes):
    return tiny_agent(env, **settings(*args, **changes))


def largest_kernel(agent):
    return max(backbones_in(agent.policy)[0].state_dict().values(), key=torch.numel)


def copies_in(file, kernel):
    return sum(torch.equal(kernel, tensor) for tensor in load_file(file).values())


@frozen_or_not
@pytest.mark.parametrize(
    ("name", "side", "stage", "places"),
    [
        (RESNET, 42, 2, 6),
        (RESNET, 64, 3, 4),
        (RESNET, 128, 4, 4),
        ("test_efficientnet.r160_in1k", 64, -2, 4),
        ("test_convnext.r160_in1k", 64, -2, 4),
        (VIT, 64, -1, 4),
        slow(REAL, 42, 2, 6),
        slow(REAL, 128, 4, 4),
    ],
)
def test_features_are_timms_own_at_each_place(name, side, stage, places, frozen):
    agent = agent_on(partial(Cameras, (side, side)), name, frozen, frame_size=side)
    file = hub.hf_hub_download(f"timm/{name}", "model.safetensors")
    options = {"pretrained_cfg_overlay": {"state_dict": load_file(file)}}
    options |= {"img_size": side} if name == VIT else {}
    model = timm.create_model(name, pretrained=True, features_only=True, **options).eval()
    config = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**config | {"input_size": side, "crop_pct": 1})
    frames = np.random.default_rng(0).integers(0, 256, (6, side, side, 3), np.uint8)
    expected = model(torch.stack([transform(Image.fromarray(frame)) for frame in frames]))[stage]
    assert expected.shape[2:] == (places, places)
    stacks = torch.from_numpy(frames).permute(0, 3, 1, 2).reshape(3, 6, side, side) / 255
    agent.networks.train()
    for backbone in backbones_in(agent.networks):  # The target's and the average's too.
        maps = backbone(stacks).mT.reshape(expected.shape)
        torch.testing.assert_close(maps, expected, atol=1e-5 * expected.abs().max().item(), rtol=0)


def test_a_convolution_that_a_skip_also_reads_is_not_folded():
    class Skipping(nn.Sequential):
        def forward(self, pixels):
            early = self[0](pixels)
            return early + self[3](self[2](self[1](early)))

    layers = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
    network, pixels = Skipping(*layers), torch.rand(2, 3, 4, 4)
    network(5 * pixels)  # For statistics.
    expected = network.eval()(pixels)
    fold_batch_norms(network, pixels)
    assert [type(layer) for layer in network[1::2]] == [nn.BatchNorm2d, nn.Identity]
    torch.testing.assert_close(network(pixels), expected)


QUICK = ("curl-sac", "soda-td3", "drac-ppo", "student")
STUDENT = {"teacher": follow_the_side, "method": "none"}


@frozen_or_not
@pytest.mark.parametrize(
    "variant",
    [
        (pytest.param if name in QUICK else slow)(variant, id=name)
        for name, variant in (VARIANTS | {"student": STUDENT}).items()
    ],
)
def test_each_method_and_learner_moves_it_gently_or_not_at_all(variant, frozen):
    small = {"soda": {"batch_size": 4}, "ppo": {"rollout_steps": 8, "epochs": 1}}
    env = Simulated if "teacher" in variant else Beacon
    agent = agent_on(env, frozen=frozen, **small | {"method": "spd"} | variant)
    trunk = agent.policy.encoder.cameras[0]
    before = {name: tensor.clone() for name, tensor in trunk.state_dict().items()}
    agent.learn(9)
    moved = {name: (x - before[name]).abs().max() for name, x in trunk.state_dict().items()}
    assert moved["adapter.0.weight"] > 5e-4
    assert not any(moved[name] for name in moved if "running" in name)
    furthest = max(moved[name] for name in moved if name.startswith("backbone"))
    assert furthest == 0 if frozen else 0 < furthest < 3e-4
    assert not frozen or len(backbones_in(agent.networks)) == 1


def test_an_update_encodes_each_view_once(monkeypatch):
    agent, calls = ready_to_update(Beacon, **settings(method="spd")), []
    agent.policy.encoder.frozen.network.register_forward_hook(lambda *_: calls.append(1))
    agent.trainer.engine.update(agent.trainer.buffer.minibatch)
    assert len(calls) == 4  # Weak and strong, now and next. The critic and its target add none.


@pytest.mark.parametrize(
    "changes",
    [
        {"engine": {"precision": "bfloat16"}},
        {"frozen": False},
        slow({"name": VIT, "frozen": False}),
        slow({"name": VIT, "method": "spd"}),
    ],
)
def test_a_tape_changes_nothing(changes, monkeypatch):
    taped = agent_on(Beacon, **changes).learn(12)
    assert taped.plan.taped
    monkeypatch.setattr(Plan, "taped", False)
    assert_same_weights(taped, agent_on(Beacon, **changes).learn(12))


@pytest.mark.slow
@frozen_or_not
def test_compiled_updates_agree_with_plain_ones(frozen):
    agent = agent_on(Beacon, frozen=frozen, engine={"compile": "on"})
    assert [finding.level for finding in check_agreement(agent)] == ["ok"]


@frozen_or_not
@pytest.mark.parametrize("device", [CUDA, META], ids=str)
def test_it_stays_on_the_device(device, frozen, monkeypatch):
    monkeypatch.setattr(networks, "download_into", lambda _: None)  # They hold no numbers.
    ran, all_stages = rehearse(Beacon, settings(frozen=frozen), device, monkeypatch)
    assert ran == all_stages


@pytest.mark.parametrize("frozen", [True, slow(False)])
def test_a_saved_run_needs_no_download(frozen, downloads, tmp_path):
    named = settings(f"timm/{RESNET}", frozen, frames=12)
    whole = tiny_agent(CHASE, **named).learn()
    tiny_agent(CHASE, **named, out=tmp_path / "run").learn(8)
    downloads.clear()
    resumed = tiny_agent(CHASE, **named, out=tmp_path / "run").learn()
    assert_same_weights(resumed, whole)
    started = Agent(start_from=tmp_path / "run", device="cpu")
    assert torch.equal(largest_kernel(started), largest_kernel(whole))
    stack = np.random.default_rng(0).integers(0, 256, (2, 12, 12, 3), np.uint8)
    loaded = Agent.load(tmp_path / "run/policy.safetensors", device="cpu")
    np.testing.assert_array_equal(loaded.predict(stack)[0], resumed.predict(stack)[0])
    state = {name: torch.zeros(1, 6, *size).byte() for name, size in loaded.spec.cameras.items()}
    assert np.isfinite(action_map(loaded.policy, state)).all()
    assert not downloads


def test_every_file_holds_the_frozen_weights_once(tmp_path):
    ending = {"frames": 8, "eval_episodes": 1, "stop_early": True}
    agent = agent_on(TwoCameras, method="pad", out=tmp_path, **ending).learn()
    assert agent.trainer.best
    kernel = largest_kernel(agent)
    for name in ("checkpoint", "policy", "best"):
        assert copies_in(tmp_path / f"{name}.safetensors", kernel) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "frozen"), [(RESNET, False), (VIT, True), (REAL, True)])
def test_an_export_agrees_with_predict_and_has_one_network(name, frozen, downloads, tmp_path):
    agent_on(TwoCameras, name, frozen).learn(8).save_policy(tmp_path / "policy")
    downloads.clear()
    agent = Agent.load(tmp_path / "policy", device="cpu")
    assert export_policy(agent, tmp_path / "a.onnx")["largest_difference"] < 1e-4
    held = [math.prod(each.dims) for each in onnx.load(tmp_path / "a.onnx").graph.initializer]
    own = [each.numel() for each in backbones_in(agent.policy)[0].state_dict().values()]
    assert held.count(max(own)) == own.count(max(own))
    assert not downloads


@pytest.mark.parametrize("alike", [True, slow(False)])
def test_a_student_shares_its_teachers_network_if_that_is_the_same(alike, downloads, tmp_path):
    teacher = agent_on(CHASE)
    largest_kernel(teacher).add_(0 if alike else 0.01)
    student = agent_on(CHASE, teacher=teacher).learn(6)
    student.save(tmp_path / "first")
    downloads.clear()
    resumed = Agent.load(tmp_path / "first", device="cpu").learn(4)
    assert_same_weights(resumed, student.learn(4))
    resumed.save(tmp_path / "second")
    for agent in (teacher, student):
        assert copies_in(tmp_path / "second", largest_kernel(agent)) == 1
    assert not downloads


@pytest.mark.parametrize(
    "name", [f"hf-hub:timm/{RESNET}", "local-dir:.", "test_resnet.wrong", "resnet81", ""]
)
def test_only_timms_own_names_are_taken_even_from_a_checkpoint(name, tmp_path, monkeypatch):
    agent_on(Beacon).save_policy(tmp_path / "policy")
    saved = Snapshot.read(tmp_path / "policy")
    s = saved.config.settings
    s = s.model_copy(update={"encoder": s.encoder.model_copy(update={"kind": f"timm:{name}"})})
    replace(saved, config=replace(saved.config, settings=s)).write(tmp_path / "changed")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: pytest.fail("timm got the name"))
    for opening in (partial(Agent.load, tmp_path / "changed"), partial(agent_on, Beacon, name)):
        with pytest.raises(UnswayedError, match="timm has no pretrained model"):
            opening()


def test_a_missing_network_and_a_missing_extra_are_explained(tmp_path, monkeypatch, capsys):
    monkeypatch.undo()
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    command = ["train", "--encoder.kind", f"timm:{RESNET}", "--out", str(tmp_path / "run")]
    assert main(command) == 1
    assert "needs the network once" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "timm", None)
    assert main(command) == 1
    assert "the timm extra is needed" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_centring_is_ignored_and_said_to_be():
    usual, centred = (agent_on(Beacon, encoder={"centre": centre}) for centre in (False, True))
    stack = np.full((2, 12, 12, 3), 200, np.uint8)
    np.testing.assert_array_equal(centred.encode(stack), usual.encode(stack))
    assert "encoder.centre" in without_effect(centred.settings)
