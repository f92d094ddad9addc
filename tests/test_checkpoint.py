"""The checkpoint file: what it holds, what damage does to it, and the memory that it takes."""

import json
import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Beacon, assert_same_weights, tiny_agent
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.runs.checkpoint import read_checkpoint, write_checkpoint
from unswayed.runs.header import Config
from unswayed.settings.fields import Settings

CONFIG = Config(Settings())
FILE, FRAMES = "checkpoint.safetensors", "training/replay/frames/pixels"
MB = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / FILE


@pytest.fixture
def run(tmp_path):
    tiny_agent("demo/chase", out=tmp_path / "run", frames=30).learn()
    return tmp_path / "run"


def header_length(file):
    return int.from_bytes(file.read_bytes()[:8], "little")


def zero(file, prefix):
    """Zeroes the bytes of the tensors whose names start so."""
    data, start = bytearray(file.read_bytes()), 8 + header_length(file)
    for name, entry in json.loads(data[8:start]).items():
        if name.startswith(prefix):
            first, last = entry["data_offsets"]
            data[start + first : start + last] = bytes(last - first)
    file.write_bytes(data)


def peak_growth(action):
    """By how many bytes the process's resident memory rose during `action`."""

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak()
    action()
    return peak() - before


def test_a_checkpoint_is_a_safetensors_file_with_a_format(run, tmp_path):
    with safe_open(run / FILE, "pt") as file:
        header, frames = file.metadata(), file.get_tensor(FRAMES)
    assert header["unswayed_format"] == "2"
    assert torch.equal(frames, read_checkpoint(run)[1]["training"]["replay"]["frames"]["pixels"])
    assert len({path.stat().st_mode for path in run.glob("c*")}) == 1
    for metadata, cause in [({"unswayed_format": "3"}, "Upgrade"), (None, "not an unswayed")]:
        save_file({"x": torch.zeros(1)}, tmp_path / "other", metadata)
        with pytest.raises(UnswayedError, match=cause):
            Agent.load(tmp_path / "other")


SINGLES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
KEYS = st.sampled_from(["a", "b", "a/b", "0", "order", "lengths", "$tensor"])


def nests_of(inner):
    short = st.lists(inner, max_size=3)
    return short | short.map(lambda x: x * 40) | st.dictionaries(KEYS, inner, max_size=3)


NUMBERS = (st.lists(kind, min_size=2, max_size=3) for kind in (st.floats(), st.integers()))
LEAVES = SINGLES | st.one_of(*NUMBERS).map(lambda x: x * 40)
NESTS = st.recursive(LEAVES, nests_of, max_leaves=6)


@given(NESTS, st.lists(st.dictionaries(KEYS, LEAVES, max_size=3), max_size=4))
def test_any_nest_comes_back_with_its_values_types_and_order(scratch, nest, rows):
    state = {"nest": nest, "rows": rows * 70}
    write_checkpoint(scratch, CONFIG, state)
    assert json.dumps(dict(read_checkpoint(scratch)[1])) == json.dumps(state)


@given(
    shape=st.lists(st.integers(0, 7), max_size=4),
    dtype=st.sampled_from([torch.uint8, torch.bool, torch.bfloat16, torch.float32, torch.int64]),
    piece=st.sampled_from([8, 24, 200]),
)
def test_any_tensor_comes_back_from_pieces_of_any_size(scratch, shape, dtype, piece):
    tensor = torch.randint(0, 200, shape).to(dtype)
    flipped = tensor.permute(*reversed(range(len(shape)))) if shape else tensor
    state = {"odd": torch.ones(3, dtype=torch.uint8), "a/b": tensor, "a": {"b": flipped}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unswayed.runs.tensor_file.PIECE_BYTES", piece)
        write_checkpoint(scratch, CONFIG, state)
        write_checkpoint(scratch, CONFIG, read_checkpoint(scratch)[1].unread())
        torch.testing.assert_close(dict(read_checkpoint(scratch)[1]), state, rtol=0, atol=0)
    assert torch.equal(load_file(scratch)["a/b"], tensor)


def test_long_episodes_and_long_logs_are_tensors(tmp_path):
    agent = tiny_agent("dmc/walker-walk", num_envs=2, action_repeat=1, render_size=12)
    agent.learn(2).save(tmp_path / "short")
    rng = np.random.default_rng(0)
    agent.history["eval"] += [
        {"frames": i // 100, "condition": "ab"[i % 2], "episode": i % 100, "return": value}
        | ({"cut": 1} if i % 7 == 0 else {})
        for i, value in enumerate(rng.random(20_000).tolist())
    ]
    envs = agent.trainer.stepper.envs
    for action in rng.uniform(-1, 1, (400, 6)):
        for instance in envs.instances:
            instance.step(action)
    agent.save(tmp_path / "long")
    assert header_length(tmp_path / "long") < header_length(tmp_path / "short") + 5000
    short, long = (load_file(tmp_path / name)["outline.json.zlib"] for name in ("short", "long"))
    assert len(long) < len(short) + 2000
    assert Agent.load(tmp_path / "long").history == agent.history
    assert read_checkpoint(tmp_path / "long")[1]["training"]["envs"] == envs.state()


@pytest.mark.parametrize("command", ["eval RUN", "export RUN --out OUT", "train --start-from RUN"])
def test_zeroed_weights_are_refused_by_every_reader(run, command, capsys, monkeypatch):
    monkeypatch.chdir(run.parent)
    zero(run / FILE, "weights/")
    flags = " --frames 2 --device cpu" * command.startswith("train")
    assert main((command + flags).replace("RUN", "run").replace("OUT", "a.onnx").split()) == 1
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("part", [FRAMES, "training/engine/adam"])
def test_damage_beyond_the_policy_is_found_on_use_and_never_copied(run, tmp_path, part):
    whole = Agent.load(run, device="cpu")
    zero(run / FILE, part)
    damaged, agent = (run / FILE).read_bytes(), Agent.load(run, device="cpu")
    assert_same_weights(agent, whole)
    for use in (
        lambda: agent.save(tmp_path / "copy"),
        lambda: agent.learn(5),
        tiny_agent("demo/chase", out=run, frames=40).learn,
    ):
        with pytest.raises(UnswayedError, match=f"is damaged: {part}"):
            use()
    assert not (tmp_path / "copy").exists()
    assert (run / FILE).read_bytes() == damaged


def test_no_changed_bit_and_no_lost_ending_changes_what_is_read(tmp_path):
    state = {"weights": {"w": torch.rand(2, 3), "n": torch.tensor(7)}, "frames": 1200}
    write_checkpoint(file := tmp_path / FILE, CONFIG, state)
    data, refused = file.read_bytes(), 0
    flips = [
        data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data))
    ]
    for changed in [*flips, *(data[:length] for length in range(0, len(data), 7))]:
        file.write_bytes(changed)
        try:
            config, saved = read_checkpoint(file)
            torch.testing.assert_close(dict(saved), state, rtol=0, atol=0)
            assert config == CONFIG
        except UnswayedError:
            refused += 1
    assert refused > len(data)


def test_a_loaded_agent_goes_on_after_its_file_was_replaced(run):
    first, second = (Agent.load(run, device="cpu") for _ in range(2))
    first.learn(5).save(run / FILE)
    assert_same_weights(first, second.learn(5))


@on_linux
def test_a_tensor_that_is_not_in_host_memory_is_saved_in_pieces(tmp_path):
    # Like one on a GPU, an expanded tensor takes host memory only once it is copied.
    row = torch.randint(0, 256, (1024,), dtype=torch.uint8)
    state = {"frames": row.expand(2, 64 * 1024, 1024)}
    assert peak_growth(lambda: write_checkpoint(tmp_path / FILE, CONFIG, state)) < 32 * MB
    assert torch.equal(load_file(tmp_path / FILE)["frames"], state["frames"])


class Large(Beacon):
    observation_space = gym.spaces.Box(0, 255, (128, 128, 3), np.uint8)

    def show(self):
        self.side = 1
        return np.full((128, 128, 3), self.time, np.uint8)


def with_a_large_replay(**settings):
    """It has taken 2,560 steps, which fill 132 MB, and has made no update."""
    small = {"channels": 2, "strides": (4, 4), "latent_size": 4}
    large = {"frame_size": 128, "replay_size": 3000, "warmup_steps": 9999, "num_envs": 8}
    return tiny_agent(Large, method="none", encoder=small, **large, **settings).learn(2560)


@on_linux
def test_loading_reads_no_replay_and_resuming_holds_it_once(tmp_path):
    with_a_large_replay().save(tmp_path / FILE)
    size, agents = (tmp_path / FILE).stat().st_size, []
    assert size > 128 * MB
    assert peak_growth(lambda: agents.append(Agent.load(tmp_path, Large, "cpu"))) < 32 * MB
    assert peak_growth(lambda: agents[0].save(tmp_path / "copy")) < 32 * MB
    assert peak_growth(lambda: agents[0].trainer) < size + 32 * MB


@pytest.mark.gpu
@on_linux
def test_a_replay_on_a_gpu_is_saved_and_loaded_in_pieces(tmp_path):
    agent = with_a_large_replay(device="cuda")
    agent.save(tmp_path / FILE)  # The first save also loads CUDA's kernels.
    assert peak_growth(lambda: agent.save(tmp_path / FILE)) < 48 * MB
    frames = agent.trainer.buffer.state_dict()["frames"]["pixels"]
    assert frames.is_cuda
    loaded = Agent.load(tmp_path, Large, "cuda")
    assert peak_growth(lambda: loaded.trainer) < 48 * MB
    restored = loaded.trainer.buffer.state_dict()["frames"]["pixels"]
    assert torch.equal(restored[: len(frames) - 1], frames[:-1])
    assert torch.equal(load_file(tmp_path / FILE)[FRAMES], frames.cpu())
