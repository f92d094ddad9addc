"""Other people's policies act as they do at home, and those that do not fit are refused."""

import warnings
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper
from probes import TINY
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import unswayed
from unswayed.envs.parts import MASK_ENDING, STATE
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.export import export_policy
from unswayed.policies.foreign import ForeignPolicy
from unswayed.runs.outline import pack, unpack

VECTOR = spaces.Box(-5, 5, (3,), np.float32)
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
FRAME = spaces.Box(0, 255, (3, 36, 40), np.uint8)
KEYS = spaces.Dict(goal=VECTOR, image=IMAGE, joints=VECTOR)
TORQUE = spaces.Box(np.float32([0, -4]), np.float32([1, 4]))
CHOICE = spaces.Discrete(4)
ALL, NONE = np.ones(2, bool), np.zeros(2, bool)


class Batch(Envs):
    """Two envs that show what they are told to. `own` is None, as on a built-in env."""

    def __init__(self, frame=FRAME, actions=TORQUE, own=None):
        mask = spaces.Box(0, 1, (36, 40), bool)
        parts = {"pixels": frame, STATE: VECTOR, "pixels" + MASK_ENDING: mask}
        super().__init__(2, spaces.Dict(parts), actions)
        self.own = own
        self.observation_space.seed(0)

    def own_observations(self):
        return self.own

    def act(self, policy, began=ALL, pixels=None):
        raw = self.observation_space.sample()
        return policy.act(self, raw if pixels is None else raw | {"pixels": pixels}, began)


class Noise(gym.Env):
    def __init__(self, observations, actions, length):
        self.observation_space, self.action_space, self.length = observations, actions, length
        observations.seed(length)

    def reset(self, *, seed=None, options=None):
        self.steps, self.shown = 0, self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        self.steps, self.shown = self.steps + 1, self.observation_space.sample()
        return self.shown, 0.0, self.steps == self.length, False, {}


def vector_env(observations, actions, depth=1):
    envs = DummyVecEnv([lambda n=n: Noise(observations, actions, n) for n in (2, 5)])
    return VecFrameStack(envs, depth) if depth > 1 else envs


def sb3(algorithm, network, envs):
    small = {"n_steps": 32} if algorithm is PPO else {"buffer_size": 10}
    model = algorithm(network, envs, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **small)
    if algorithm is PPO:
        model.policy.action_net.weight.data *= 300  # So that some actions need clipping.
    return model


def assert_acts_as(model, envs, policy, drawn=False):
    """Plays episodes of two lengths. With `drawn`, the pictures are ours and not the env's."""
    singles, batch = envs.unwrapped.envs, Batch(FRAME, envs.action_space)
    observation, began, played = envs.reset(), ALL, []
    for _ in range(7):
        expected, _ = model.predict(observation, deterministic=True)
        shown = [env.shown for env in singles]
        batch.own = [np.zeros(17)] * 2 if drawn else shown
        pixels = torch.tensor(np.array(shown)).permute(0, 3, 1, 2) if drawn else None
        actions = batch.act(policy, began, pixels)
        assert actions.shape == expected.shape
        assert actions.dtype == envs.action_space.dtype
        np.testing.assert_allclose(actions, expected, atol=2e-4)
        observation, _, began, _ = envs.step(expected)
        played.append(expected)
    assert np.std(played, axis=0).max() > 1e-3


MODELS = {
    "ppo": (PPO, "MlpPolicy", VECTOR, TORQUE, 1),
    "ppo-discrete-stack": (PPO, "MlpPolicy", VECTOR, CHOICE, 4),
    "ppo-several-choices": (PPO, "MlpPolicy", VECTOR, spaces.MultiDiscrete([2, 3]), 1),
    "ppo-binary": (PPO, "MlpPolicy", VECTOR, spaces.MultiBinary(3), 1),
    "ppo-one-number": (PPO, "MlpPolicy", spaces.Discrete(9), spaces.Box(-2, 2, (1,)), 1),
    "ppo-pictures": (PPO, "CnnPolicy", IMAGE, TORQUE, 4),
    "ppo-keys": (PPO, "MultiInputPolicy", KEYS, TORQUE, 2),
    "sac": (SAC, "MlpPolicy", VECTOR, TORQUE, 1),
    "sac-pictures": (SAC, "CnnPolicy", FRAME, TORQUE, 3),
    "sac-keys": (SAC, "MultiInputPolicy", KEYS, TORQUE, 1),
    "dqn": (DQN, "MlpPolicy", VECTOR, CHOICE, 1),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_sb3_acts_as_its_own_predict_does(name):
    algorithm, network, *form = MODELS[name]
    model = sb3(algorithm, network, envs := vector_env(*form))
    model.env = None  # As after loading.
    assert_acts_as(model, envs, ForeignPolicy.open(model))


class Exportable(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, observation):
        return self.network(observation, deterministic=True)


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [
        *((name, False) for name in MODELS),
        *(pytest.param(name, True, marks=pytest.mark.slow) for name in MODELS),
    ],
)
def test_an_export_from_sb3_acts_as_its_model_does(name, dynamo, tmp_path, monkeypatch):
    algorithm, network, *form = MODELS[name]
    model = sb3(algorithm, network, envs := vector_env(*form))
    space, file = model.observation_space, tmp_path / "policy.onnx"
    if isinstance(space, spaces.Dict):
        example = {key: torch.rand(1, *part.shape) for key, part in space.items()}
        names = None if dynamo else list(space)
    else:
        example, names = torch.rand(1, *space.shape), ["input"]
    exportable = Exportable(model.policy.actor if algorithm is SAC else model.policy).eval()
    # The newer exporter cannot trace the checks that torch's distributions make.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    with warnings.catch_warnings(action="ignore"):
        given = {"observation": example}
        torch.onnx.export(exportable, (), file, kwargs=given, input_names=names, dynamo=dynamo)
    assert_acts_as(model, envs, ForeignPolicy.open(file))


def test_a_pixel_policy_gets_our_frames_where_the_env_gives_only_readings():
    model = sb3(PPO, "CnnPolicy", envs := vector_env(IMAGE, TORQUE, 2))
    assert_acts_as(model, envs, ForeignPolicy.open(model), drawn=True)


def test_a_model_that_still_has_its_vec_normalize_gets_normalised_observations():
    envs = VecNormalize(vector_env(VECTOR, TORQUE, 2), training=False)
    envs.obs_rms.mean += 2
    model = sb3(PPO, "MlpPolicy", envs)
    assert_acts_as(model, envs, ForeignPolicy.open(model))
    inside = VecFrameStack(VecNormalize(vector_env(VECTOR, TORQUE)), 2)
    with pytest.raises(UnswayedError, match="Make VecNormalize the outermost"):
        ForeignPolicy.open(sb3(PPO, "MlpPolicy", inside))


@pytest.mark.slow
def test_our_export_acts_as_its_agent_does(tmp_path):
    agent = unswayed.Agent("demo/chase", render_size=32, frame_stack=2, **TINY)
    export_policy(agent, tmp_path / "policy.onnx")
    policy = ForeignPolicy.open(tmp_path / "policy.onnx")
    env = unswayed.make("demo/chase", size=32, frame_stack=2)
    batch = Envs(1, spaces.Box(0, 255, (3, 32, 32), np.uint8), env.action_space)
    assert policy.about["env"] == "demo/chase"
    for step in range(6):
        stack = env.step(env.action_space.high)[0] if step % 3 else env.reset(seed=step)[0]
        actions = policy.act(batch, stack[None, -3:], np.array([step % 3 == 0]))
        np.testing.assert_allclose(actions[0], agent.predict(stack)[0], atol=1e-4)


def spy(space=None):
    """Returns a policy that takes one env's observation, and the list of those that it got."""
    got = []

    def predict(observation):
        got.append(observation)
        return np.zeros(2)

    return SimpleNamespace(predict=predict, observation_space=space) if space else predict, got


def grey(*levels):
    return np.uint8(levels)[:, None, None, None] * np.ones(FRAME.shape, np.uint8)


def test_on_a_built_in_env_a_function_gets_the_stack_that_make_gives_and_nothing_else():
    function, got = spy()
    policy, batch = ForeignPolicy.open(function), Batch()
    for levels, began in [((1, 5), ALL), ((2, 6), NONE), ((3, 7), np.array([False, True]))]:
        batch.act(policy, began, grey(*levels))
    assert {each.shape for each in got} == {(9, 36, 40)}
    stacks = [each[::3, 0, 0].tolist() for each in got]
    assert stacks == [[1, 1, 1], [5, 5, 5], [1, 1, 2], [5, 5, 6], [1, 2, 3], [7, 7, 7]]
    batch.act(ForeignPolicy.open(function, frame_stack=1))
    assert got[-1].shape == FRAME.shape


def test_a_function_gets_a_copy_of_its_envs_own_observation():
    def push(observation):
        observation["joints"] *= 2
        return torch.tensor(observation["joints"], requires_grad=True), None

    own = [{"joints": np.array([0.25, 1]), "task": "go"}, {"joints": np.array([3.0, -3])}]
    assert Batch(own=own).act(ForeignPolicy.open(push)).tolist() == [[0.5, 2], [1, -4]]
    assert own[0]["joints"].tolist() == [0.25, 1]


@pytest.mark.parametrize(
    ("space", "is_own", "corner", "expected"),
    [
        (spaces.Box(0, 255, (6, 36, 40), np.uint8), False, np.s_[::3, 0, 0], [51, 51]),
        (spaces.Box(0, 255, (6, 36, 40), np.uint8), True, np.s_[::3, 0, 0], [0, 51]),
        (spaces.Box(0, 255, (2, 3, 36, 40), np.uint8), True, np.s_[:, 0, 0, 0], [51, 51]),
        (spaces.Box(0, 1, (36, 40, 3), np.float32), False, np.s_[0, 0], [0.2] * 3),
    ],
    ids=["make", "VecFrameStack", "FrameStackObservation", "floats-channels-last"],
)
def test_a_first_frame_is_fitted_to_the_declared_space(space, is_own, corner, expected):
    model, got = spy(space)
    frames = grey(51, 51)
    Batch(own=list(frames) if is_own else None).act(ForeignPolicy.open(model), ALL, frames)
    assert got[0] in space
    assert got[0][corner] == pytest.approx(expected)


def test_a_policy_is_never_given_the_state_or_a_mask():
    for space in (VECTOR, spaces.Box(0, 1, (36, 40)), spaces.Dict({STATE: VECTOR})):
        with pytest.raises(UnswayedError, match=r"gives 'pixels' \(uint8 of shape [(\d, )]+\. "):
            Batch().act(ForeignPolicy.open(spy(space)[0]))


def test_inputs_that_do_not_fit_are_refused_with_both_shapes():
    model, _ = spy(spaces.Box(0, 255, (9, 84, 84), np.uint8))
    with pytest.raises(UnswayedError, match=r"\(9, 84, 84\).*\(3, 36, 40\).*--render-size"):
        Batch().act(ForeignPolicy.open(model))
    with pytest.raises(UnswayedError, match="may be any of goal, joints"):
        Batch(own=[KEYS.sample()] * 2).act(ForeignPolicy.open(spy(VECTOR)[0]))
    model = sb3(PPO, "MlpPolicy", vector_env(VECTOR, spaces.Box(-1, 1, (2,))))
    with pytest.raises(UnswayedError, match=r"actions that are Box\(-1.0, 1.0"):
        Batch(own=[VECTOR.sample()] * 2).act(ForeignPolicy.open(model))


class Counting:
    """Its state counts the steps of each episode, and it also tells the oldest frame."""

    def __init__(self, space):
        self.observation_space, self.calls = space, 0

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        assert state is None or (isinstance(state, tuple) and isinstance(state[0], np.ndarray))
        self.calls += 1
        steps = np.where(episode_start, 0, state[0] + 1 if state else 0)
        return np.stack([steps, observation[..., 0, 0, 0].reshape(-1)], 1), (steps,)


@pytest.mark.parametrize("batched", [True, False])
def test_stacks_and_recurrent_state_are_carried_and_restored(batched):
    model = Counting(spaces.Box(0, 255, (9, 36, 40), np.uint8) if batched else None)
    policy, batch = ForeignPolicy.open(model), Batch(actions=spaces.Box(0, 99, (2,)))
    batch.act(policy, ALL, grey(10, 20))
    assert batch.act(policy, np.array([False, True]), grey(11, 30)).tolist() == [[1, 10], [0, 30]]
    assert model.calls == (2 if batched else 4)
    outline = pack(policy.state(), "teacher", tensors := {})
    resumed = ForeignPolicy.open(model)
    resumed.restore(unpack(outline, tensors, take=lambda tensor: tensor))
    for each in (policy, resumed):
        assert batch.act(each, NONE, grey(12, 31)).tolist() == [[2, 10], [1, 30]]
        assert batch.act(each, NONE, grey(13, 32)).tolist() == [[3, 11], [2, 30]]


@pytest.mark.parametrize(
    ("space", "output", "expected"),
    [
        (TORQUE, (0.5, 9), [0.5, 4]),
        (TORQUE, [[0.5, 1]], [0.5, 1]),
        (CHOICE, 2.0, 2),
        (spaces.Discrete(3, start=-1), [-np.inf, 0.1, 0.7], 1),
        (spaces.MultiDiscrete([2, 3]), [0.9, 0.1, 0, 0, 2.0], [0, 2]),
        (spaces.MultiBinary(2), [True, False], [1, 0]),
        (TORQUE, [1, 2, 3], r"shape \(3,\) where an action has shape \(2,\)"),
        (TORQUE, [0, np.nan], "NaN"),
        (TORQUE, [0, np.inf], "an infinite number"),
        (TORQUE, None, "None"),
        (TORQUE, {"action": 1}, "a dict"),
        (CHOICE, 4, r"the action 4\. It must give an action in Discrete\(4\)"),
        (CHOICE, 0.5, "the action 0.5"),
        (CHOICE, [0.1, 0.2, 0.7], r"shape \(3,\)"),
        (CHOICE, [0, np.nan, 0, 0], "NaN"),
        (spaces.MultiBinary(2), [0.3, 0.8], r"the action \[0.3 0.8\]"),
    ],
)
def test_an_output_is_converted_or_refused(space, output, expected):
    policy = ForeignPolicy.open(lambda _: output)
    if isinstance(expected, str):
        with pytest.raises(UnswayedError, match=f"<lambda> gave {expected}"):
            Batch(actions=space).act(policy)
    else:
        assert Batch(actions=space).act(policy).tolist() == [expected] * 2


def linear_file(file, batch, outputs):
    """Writes a policy whose outputs are products of three readings and the given matrices."""
    nodes = [helper.make_node("MatMul", ["x", f"{name}_w"], [name]) for name in outputs]
    weights = [numpy_helper.from_array(np.float32(w), f"{name}_w") for name, w in outputs.items()]
    shapes = {"x": 3} | {name: len(w[0]) for name, w in outputs.items()}
    x, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [*batch, length])
        for name, length in shapes.items()
    )
    graph = helper.make_graph(nodes, "policy", [x], results, weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), file)
    return ForeignPolicy.open(str(file))


READINGS = [np.array([0.5, 3, 1]), np.array([1.0, -2, 4])]
FIRST_TWO, LAST_TWO, VALUE = np.eye(3)[:, :2], np.eye(3)[:, 1:], np.ones((3, 1))


@pytest.mark.parametrize("batch", [["batch"], [1], [2], [5], []], ids=str)
def test_a_file_may_have_any_batch_axis_or_none(batch, tmp_path):
    policy = linear_file(tmp_path / "p.onnx", batch, {"y": FIRST_TWO})
    assert Batch(own=READINGS).act(policy).tolist() == [[0.5, 3], [1, -2]]


def test_the_actions_are_found_among_a_files_outputs(tmp_path):
    file, expected = tmp_path / "p.onnx", [[0.5, 3], [1, -2]]
    for outputs in ({"v": VALUE, "y": FIRST_TWO}, {"noise": LAST_TWO, "action": FIRST_TWO}):
        assert Batch(own=READINGS).act(linear_file(file, [1], outputs)).tolist() == expected
    policy = linear_file(file, [1], {"v": VALUE, "scores": np.eye(3)})
    assert Batch(actions=spaces.Discrete(3), own=READINGS).act(policy).tolist() == [1, 2]
    policy = linear_file(file, [1], {"v": VALUE, "a": LAST_TWO, "b": FIRST_TWO})
    with pytest.raises(UnswayedError, match=r"which output.*v of shape \(1, 1\), a of shape"):
        Batch(own=READINGS).act(policy)


def test_a_policy_is_found_by_name_and_blamed_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code = "def steady(_):\n    return [1, 2]\ndef broken(_):\n    return 1 / 0\nnumber = 3\n"
    (tmp_path / "their_policies.py").write_text(code)
    for name in ("their_policies:steady", "their_policies.py:steady"):
        assert Batch().act(ForeignPolicy.open(name)).tolist() == [[1, 2]] * 2
    blamed = r"cannot run the policy their_policies:broken: ZeroDivisionError.*policies.py:4\)"
    with pytest.raises(UnswayedError, match=blamed):
        Batch().act(ForeignPolicy.open("their_policies:broken"))
    (tmp_path / "junk.onnx").write_text("not a model")
    for given, message in {
        "their_policies:absent": "cannot load the policy their_policies:absent: AttributeError",
        "their_policies:number": "is of type int",
        "their_policies.py": "is no policy",
        "absent.onnx": "there is no file absent.onnx",
        "junk.onnx": "cannot load the policy junk.onnx",
        Counting: "is a class",
        **{f"model.{end}": "never open one.*onnx" for end in ("zip", "pt", "pth", "PKL")},
    }.items():
        with pytest.raises(UnswayedError, match=message):
            ForeignPolicy.open(given)
