import runpy
import subprocess
import sys
from operator import itemgetter
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Beacon, assert_same_weights, tiny_agent

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.export import export_policy

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "run_onnx.py"
Policy, DTYPES = itemgetter("Policy", "DTYPES")(runpy.run_path(str(EXAMPLE)))


class Noise(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, True, {}


def camera(*shape):
    return Box(0, 255, shape, np.uint8)


UNEVEN = Box(np.float32([-3, 0, 2]), np.float32([0.5, 1, 2.1]))
ROBOT = {
    "wrist.cam": camera(20, 26, 3),
    "arm": Dict(grey=camera(15, 15), joints=Box(-1, 1, (4,), np.float64)),
    "depth": Box(0.1, 4, (18, 18, 1), np.float32),
    "light": Box(0, 1, (3, 16, 16), np.float32),
    "tool": Discrete(3, start=1),
    # Names that the file has uses of its own for.
    "action": Box(-1, 1, (3,)),
    "linear": Box(-1, 1, (1,)),
}
CASES = {
    "sac, averaged and locally centred, at a size that does not divide": (
        Noise(camera(30, 45, 3), UNEVEN),
        {"frame_size": 20, "encoder": {"centre_radius": 3}},
    ),
    "td3 on every kind of input": (
        Noise(Dict(ROBOT), Box(-2, 2, (2,), np.float64)),
        {"learner": "td3", "frame_size": 12, "frame_stack": 2},
    ),
    "discrete ppo on IMPALA": (
        Noise(Dict(pixels=camera(3, 16, 16), speed=Box(-1, 1, (2,))), Discrete(5, start=-2)),
        {"learner": "ppo", "frame_stack": 1, "encoder": {"kind": "impala", "channels": 32}},
    ),
    "ppo with several choices at once": (
        Noise(camera(12, 12, 1), MultiDiscrete([3, 4])),
        {"learner": "ppo", "frame_stack": 1},
    ),
    "continuous ppo on a Winograd encoder": (
        Noise(camera(3, 48, 48), UNEVEN),
        {"learner": "ppo", "frame_size": 48, "encoder": {"channels": 32, "centre": False}},
    ),
}


def shaken(agent):
    """New weights have zeros, and copies that are equal, either of which could hide a fault."""
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in agent.networks.parameters():
            inputs = weight[0].numel() if weight.dim() > 1 else 100
            weight += 0.5 * torch.randn_like(weight) / inputs**0.5
    return agent


def undecided(agent, env):
    """Evens a discrete policy's odds over noise, so that its choice turns on what it sees."""
    last, scores = agent.networks.learner.policy_head[-1], []
    env.observation_space.seed(1)
    with last.register_forward_hook(lambda layer, given, output: scores.append(output)):
        for _ in range(16):
            agent.predict(env.observation_space.sample())
    last.bias.data -= torch.cat(scores).mean(0)


def flat(observation):
    if not isinstance(observation, dict):
        return {"pixels": observation}
    arm = {f"arm/{name}": part for name, part in observation.get("arm", {}).items()}
    return {name: part for name, part in observation.items() if name != "arm"} | arm


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def exported(request, tmp_path_factory):
    env, changes = request.param
    agent = shaken(tiny_agent(env, engine={"precision": "float32"}, **changes))
    assert agent.plan.winograd == (agent.settings.encoder.channels == 32)
    if agent.spec.discrete:
        undecided(agent, env)
    path = tmp_path_factory.mktemp("export") / "policy.onnx"
    export_policy(agent, path)
    return env, agent, path, Policy(path)


def test_a_robot_gets_the_agents_actions(exported):
    env, agent, _, policy = exported
    env.observation_space.seed(0)
    depth, actions = agent.spec.frame_stack, []
    for _ in range(8):
        policy.reset()
        episode = [flat(env.observation_space.sample()) for _ in range(depth + 1)]
        for time, observation in enumerate(episode):
            if "depth" in observation:
                observation["depth"][time, :2, 0] = np.nan, np.inf
            past = [episode[max(0, t)] for t in range(time + 1 - depth, time + 1)]
            stacks = {name: np.stack([each[name] for each in past]) for name in agent.spec.cameras}
            batch = {name: np.asarray(part)[None] for name, part in (observation | stacks).items()}
            actions.append(policy.act(observation))
            np.testing.assert_allclose(actions[-1], agent.predict(batch)[0][0], rtol=0, atol=1e-4)
            assert actions[-1] in env.action_space
    assert np.ptp(actions, axis=0).max() > 1e-2


@settings(max_examples=5)
@given(count=st.integers(1, 20), seed=st.integers(0, 1000))
def test_any_batch_gives_what_its_samples_give(exported, count, seed):
    *_, policy = exported
    draws = np.random.default_rng(seed)
    batch = {
        each.name: draws.uniform(
            1, 250 if "uint8" in each.type else 3, (count, *each.shape[1:])
        ).astype(DTYPES[each.type])
        for each in policy.session.get_inputs()
    }
    (together,) = policy.session.run(None, batch)
    (last,) = policy.session.run(None, {name: part[-1:] for name, part in batch.items()})
    assert len(together) == count
    np.testing.assert_allclose(together[-1:], last, rtol=0, atol=1e-4)


def test_the_file_is_valid_and_holds_no_paths(exported):
    _, _, path, _ = exported
    onnx.checker.check_model(path, full_check=True)
    assert list(path.parent.iterdir()) == [path]
    for trace in (str(ROOT), sys.prefix, "site-packages", "stack_trace", '.py", line'):
        assert trace.encode() not in path.read_bytes()


def test_the_command_exports_an_old_run_for_an_example_that_never_imports_torch(tmp_path, capsys):
    run, out = ROOT / "tests/saved/format-1", tmp_path / "my policy.onnx"
    agent = Agent.load(run, device="cpu")
    assert main(["export", str(run), "--out", str(out)]) == 0
    assert "input pixels: UINT8, batchx6x84x84" in capsys.readouterr().out
    code = (
        f"import runpy, sys; runpy.run_path({str(EXAMPLE)!r}, run_name='__main__'); "
        "assert 'torch' not in sys.modules"
    )
    played = subprocess.run([sys.executable, "-c", code, out], capture_output=True, text=True)
    assert played.returncode == 0, played.stderr
    assert "One episode of demo/chase" in played.stdout

    export_policy(agent, out, camera_shape=(37, 50, 3))  # An earlier export may be replaced.
    frame = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
    expected, _ = agent.predict(np.stack([frame, frame]))
    np.testing.assert_allclose(Policy(out).act(frame), expected, rtol=0, atol=1e-4)
    assert_same_weights(agent, Agent.load(run, device="cpu"))


def test_the_metadata_names_a_users_env_without_its_folder(tmp_path):
    agent = tiny_agent(f"{ROOT}/tests/probes.py:Painter(name=7)", learner="ppo", method="none")
    about = export_policy(agent, tmp_path / "policy.onnx")
    assert Policy(tmp_path / "policy.onnx").about == about
    assert (about["env"], about["inputs"]["pixels"]["shape"]) == ("Painter", [12, 12, 3])


def test_no_other_file_is_replaced(tmp_path):
    agent = tiny_agent(Beacon())
    foreign = onnx.helper.make_model(onnx.helper.make_graph([], "other", [], []))
    files = {"notes.onnx": b"notes", "empty": b"", "other.onnx": foreign.SerializeToString()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UnswayedError, match="not an exported policy"):
            export_policy(agent, tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(UnswayedError, match="not an exported policy"):
        export_policy(agent, tmp_path)
    with pytest.raises(UnswayedError, match="there is no folder"):
        export_policy(agent, tmp_path / "missing" / "policy.onnx")


@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 1), (0, 64, 3), (10**6, 10**6, 3)])
def test_a_camera_shape_that_is_no_rgb_frame_is_refused(shape, tmp_path):
    with pytest.raises(UnswayedError, match="HEIGHT WIDTH 3"):
        export_policy(tiny_agent(Beacon()), tmp_path / "policy.onnx", shape)


class Noisy(torch.nn.Module):
    def __init__(self, *shape):
        super().__init__()

    def forward(self, pixels):
        return pixels + torch.rand_like(pixels)


class Branching(Noisy):
    def forward(self, pixels):
        return pixels if pixels.mean() > 0 else -pixels


@pytest.mark.parametrize(("kind", "cause"), [(Noisy, "differ"), (Branching, "cannot be traced")])
def test_a_policy_that_does_not_match_is_not_written(kind, cause, tmp_path):
    with pytest.raises(UnswayedError, match=cause):
        export_policy(tiny_agent(Beacon(), encoder={"kind": kind}), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
