"""Envs as users have them."""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from ctypes.util import find_library
from functools import partial
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from probes import Beacon, Painter, TwoButtons, assert_same_weights, tiny_agent

import unswayed
from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.cli.train import parse
from unswayed.envs.ids import EnvId
from unswayed.envs.parts import Part
from unswayed.nn.frames import to_bytes
from unswayed.training.stepper import Stepper

RGB = spaces.Box(0, 255, (12, 12, 3), np.uint8)
SMALL = [
    *("--device", "cpu", "--frames", "8", "--eval-episodes", "1", "--eval-steps", "3"),
    *("--batch-size", "4", "--num-envs", "1", "--encoder.channels", "4", "--spd.hidden-size", "8"),
]
FOR_SAC = ["--warmup-steps", "6", "--replay-size", "20", "--sac.hidden-size", "8"]


class Showing(gym.Env):
    """Always shows `value`, or else random observations."""

    def __init__(self, space=RGB, value=None, actions=Painter.action_space, length=4):
        self.observation_space, self.action_space = space, actions
        self.value, self.length, self.taken = value, length, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), self.info()

    def step(self, action):
        assert action in self.action_space
        self.taken.append(action)
        self.time += 1
        return self.show(), 1.0, False, self.time == self.length, self.info()

    def show(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample() if self.value is None else self.value

    def info(self):
        return {"frames": "the env's own", "summary": "the env's own"}


class Masked(Showing):
    """White, with the left half for a background."""

    def __init__(self, space=RGB, size=(12, 12)):
        super().__init__(space, space.high)
        self.mask = np.broadcast_to(np.arange(size[1]) < size[1] // 2, size)

    def info(self):
        return {"background_mask": self.mask}


class Rendering(Showing):
    def __init__(self, render_mode=None):
        super().__init__(spaces.Box(-1, 1, (4,)))
        self.render_mode = render_mode

    def render(self):
        return np.full((12, 16, 3), self.time, np.uint8)


def first_steps(agent, count=1, condition=None):
    envs = agent.conditions.for_evaluation(condition or agent.conditions.seen, 1, "cpu")
    stepper = Stepper(envs, agent.spec)
    stepper.reset(range(envs.num_envs))
    actions = np.zeros((envs.num_envs, agent.spec.action_size), np.float32)
    return [stepper.step(actions) for _ in range(count)]


def seen_of(space, value, **settings):
    (step,) = first_steps(tiny_agent(partial(Showing, space, value), **settings))
    return {name: part[0].numpy() for name, part in step.arrival.items()}


@pytest.mark.parametrize("layout", ["hw", "hw1", "1hw", "hw3", "3hw", "hw4"])
@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("uint8", 0, 255), ("float32", 0, 1), ("float64", -1, 1)]
)
def test_a_picture_is_the_same_in_any_form(layout, dtype, low, high):
    grey = np.random.default_rng(0).integers(0, 256, (12, 20))
    channels = int(layout.strip("hw") or 1)
    planes = np.stack([grey, grey[::-1], 255 - grey, grey * 0][:channels])
    raw = {"hw": planes[0], f"{channels}hw": planes}.get(layout, planes.transpose(1, 2, 0))
    raw = (low + raw * (high - low) / 255).astype(dtype)
    seen = seen_of(spaces.Box(low, high, raw.shape, dtype), raw)["pixels"]
    assert np.array_equal(seen, np.broadcast_to(planes[:3], (3, 12, 20)))


@given(st.lists(st.integers(1, 40), min_size=4, max_size=4))
def test_scaling_gives_the_bytes_of_adaptive_pooling(sides):
    frames = torch.randint(0, 256, (2, 1, 3, *sides[:2]), dtype=torch.uint8)
    expected = F.adaptive_avg_pool2d(frames[:, 0].float(), sides[2:]).round().byte()
    camera = Part("image", [3, *sides[:2]], "uint8", "first")
    assert torch.equal(to_bytes(frames, camera, sides[2:]), expected)


def test_depth_tells_millimetres_apart_and_takes_no_return_for_far():
    depth = np.float32(1 + 0.001 * np.arange(144)).reshape(12, 12)
    depth[-1, -3:] = 4, np.inf, np.nan
    space = spaces.Box(0, np.inf, (12, 12))
    seen = seen_of(space, depth, value_range={"pixels": (0, 4)})["pixels"].reshape(3, -1).T
    assert len(np.unique(seen[:-3], axis=0)) == 141
    assert np.abs(np.diff(seen[:-3].astype(int), axis=0)).max() <= 2
    assert (seen[-3:] == seen[-3]).all()
    assert seen[-1, 0] == 255


@pytest.mark.parametrize(
    ("raw", "scaled"),
    [((1080, 1920), [42, 75]), ((7, 7), [42, 42]), ((1, 64), [42, 336]), ((900, 30), [42, 23])],
)
def test_the_default_preset_suits_any_size(raw, scaled):
    env = partial(Showing, spaces.Box(0, 255, (*raw, 3), np.uint8))
    assert Agent(env, read_as={"pixels": "channels-last"}).spec.cameras == {"pixels": scaled}


def test_predict_takes_nested_raw_observations_as_evaluation_does(tmp_path):
    space = spaces.Dict(
        cameras=spaces.Tuple([RGB, spaces.Box(0, 5000, (1, 14, 12), np.uint16)]),
        arm=spaces.Dict(joints=spaces.Box(-1, 1, (2,)), grip=spaces.Discrete(3, start=-1)),
        clock=spaces.Box(0, 1, ()),
        note=spaces.Text(5),
    )
    env = Showing(space)
    agent = tiny_agent(lambda: env, observe=["cameras", "arm", "clock"])
    assert agent.spec.vectors == {"arm/grip": 3, "arm/joints": 2, "clock": 1}
    agent.evaluate(episodes=1)
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", device="cpu")
    stacked = gym.wrappers.FrameStackObservation(Showing(space), 3)
    observation, _ = stacked.reset(seed=unswayed.seeding.derive_seed(0, "evaluation", 0))
    assert len(np.unique(env.taken, axis=0)) == 4
    for expected in env.taken:
        assert loaded.predict(observation)[0] == pytest.approx(expected, abs=1e-6)
        observation, *_ = stacked.step(expected)


@pytest.mark.parametrize(
    ("actions", "settings", "learner"),
    [
        (spaces.Box(0.1, 0.3, (2, 3), np.float64), {}, "sac"),
        (spaces.Box(-5, 500, ()), {}, "sac"),
        (spaces.Box(-np.inf, np.inf, (2,)), {"action_range": (-3, 3)}, "sac"),
        (spaces.Discrete(3, start=-1), {}, "ppo"),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), {}, "ppo"),
        (spaces.MultiBinary(2), {}, "ppo"),
    ],
)
def test_actions_of_any_kind_are_in_the_envs_space(actions, settings, learner):
    env = Showing(actions=actions)
    agent = tiny_agent(env, method="none", **settings).learn(20)
    assert agent.settings.learner == learner
    assert len(np.unique(env.taken, axis=0)) >= 3
    assert np.asarray(agent.predict(np.zeros((9, 12, 12), np.uint8))[0]) in actions


def named(space, value=None):
    return {
        "space": spaces.Dict(a=RGB, odd=space),
        "value": value and {"a": RGB.low, "odd": value()},
    }


@pytest.mark.parametrize(
    ("env", "cause", "fix"),
    [
        (named(spaces.Text(5)), "'odd'.*--observe", {"observe": "a"}),
        (
            named(spaces.Box(0, np.inf, (12, 12))),
            "--value-range odd",
            {"value_range": {"odd": (0, 9)}},
        ),
        (
            named(spaces.Box(0, 1e4, (12, 12)), lambda: np.linspace(1, 2, 144).reshape(12, 12)),
            "from 1 to 2.*--value-range odd",
            {"value_range": {"odd": (1, 2)}},
        ),
        (
            named(spaces.Box(0, 1, (12, 12, 3)), lambda: np.full((12, 12, 3), 200.0)),
            "says 0 to 1.*--value-range odd",
            {"value_range": {"odd": (0, 255)}},
        ),
        (
            named(spaces.Box(0, 255, (4, 12, 12), np.uint8)),
            "RGBA.*stack of frames",
            {"read_as": {"odd": "channels-first"}},
        ),
        (
            named(spaces.Box(0, 255, (3, 12, 3), np.uint8)),
            "first or last",
            {"read_as": {"odd": "channels-first"}},
        ),
        (named(spaces.Box(0, 1, (5, 5))), "--read-as odd vector", {"read_as": {"odd": "vector"}}),
        (named(spaces.Box(0, 9, (12, 12, 4))), "may be depth", {"observe": "a"}),
        ({"actions": spaces.Box(-np.inf, 0, (1,))}, "--action-range", {"action_range": (-1, 1)}),
    ],
)
def test_what_is_unclear_is_refused_with_a_fix_that_works(env, cause, fix, tmp_path):
    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(partial(Showing, **env), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert tiny_agent(partial(Showing, **env), **fix).evaluate(episodes=1).returns == [4]


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        (partial(Showing, spaces.Box(0, 1, (4,))), {}, "no camera.*render_mode"),
        (Rendering(), {}, "render_mode='rgb_array'"),
        (Rendering, {"observe": "state"}, "no camera among state"),
        (Showing, {"observe": "pixles"}, "Did you mean pixels"),
        (partial(Showing, actions=spaces.Dict(a=RGB)), {}, "actions must be"),
        (partial(Showing, actions=spaces.MultiBinary(40)), {}, "combinations"),
        (TwoButtons, {"learner": "sac"}, "Use --learner ppo"),
        (Showing, {"background": "simple"}, "gives no info"),
        (Showing, {"test_background": "simple", "eval_episodes": 1}, "gives no info"),
        (partial(Masked, size=(6, 6)), {"background": "simple"}, "must match its camera"),
        (Masked, {"background": "none+lighting"}, "needs demo/chase"),
        (SyncVectorEnv([Showing]), {"action_repeat": 2}, "inside a vector env"),
        (Showing, {"test_env": Beacon, "eval_episodes": 1}, "Beacon does not fit.*its actions"),
        (Showing, {"test_env": partial(Rendering), "eval_episodes": 1}, "its 'pixels' is"),
        (Showing, {"test_env": [Painter, Painter]}, "needs a name"),
    ],
)
def test_what_is_unsupported_is_refused_at_the_start(env, settings, cause):
    with pytest.raises(UnswayedError, match=cause):
        tiny_agent(env, **settings)


@pytest.mark.parametrize("env", [Rendering, SyncVectorEnv([partial(Rendering, "rgb_array")] * 2)])
def test_an_env_that_only_renders_keeps_its_state_to_itself(env):
    agent = tiny_agent(env)
    assert (agent.spec.cameras, agent.spec.vectors) == ({"render": [12, 16]}, {})
    assert [step.arrival["render"].max() for step in first_steps(agent, 4)] == [1, 2, 3, 4]
    assert tiny_agent(env, observe=["render", "state"]).spec.vectors == {"state": 4}


def test_a_rendering_of_depth_is_read_as_depth():
    class Ranging(Rendering):
        def render(self):
            return np.full((12, 16), 0.5, np.float32)

    with pytest.raises(UnswayedError, match="--value-range render"):
        tiny_agent(partial(Ranging, "depth_array"))
    agent = tiny_agent(partial(Ranging, "depth_array"), value_range={"render": (0, 1)})
    assert agent.spec.inputs["render"].kind == "depth"


def test_repeating_adds_up_rewards_and_stops_at_an_episodes_end():
    steps = first_steps(tiny_agent(partial(Painter, [5]), action_repeat=3), 2)
    assert [(s.reward[0], s.frames[0], s.ended[0]) for s in steps] == [(6, 3, False), (9, 2, True)]


def test_an_endless_episode_is_cut(monkeypatch):
    monkeypatch.setattr("unswayed.envs.own.family.EVAL_STEPS", 9)
    endless = partial(Showing, length=None)
    result = tiny_agent(endless).evaluate(episodes=2)
    assert (result.returns, result.summaries) == ([9, 9], [{"cut": 1}] * 2)
    assert tiny_agent(endless, eval_steps=5).evaluate(episodes=1).returns == [5]
    limited = tiny_agent(endless, episode_steps=12)
    assert limited.evaluate(episodes=1).summaries == [{}]
    assert [(s.ended[0], s.terminated[0]) for s in first_steps(limited, 12)][-2:] == [
        (0, 0),
        (1, 0),
    ]


def test_an_instance_with_no_copy_is_refused_only_if_several_are_asked_for():
    env = Showing()
    env.connection = threading.Lock()
    agent = tiny_agent(env, eval_episodes=2, eval_every=6, frames=10).learn()
    assert [(row["frames"], row["return"]) for row in agent.history["eval"][::2]] == [
        (8, 4),
        (10, 4),
    ]
    with pytest.raises(UnswayedError, match="num_envs=1"):
        tiny_agent(env, num_envs=2)


def test_a_vector_env_in_other_processes_outlives_evaluation():
    with closing(gym.vector.AsyncVectorEnv([Painter], context="fork")) as vector:
        with tiny_agent(vector, eval_episodes=1, eval_every=3, frames=6) as agent:
            assert [row["return"] for row in agent.learn().history["eval"]] == [15, 15]
        assert not vector.closed


def test_flags_by_key_add_up():
    flags = "--value-range a -1 1 --learner sac --value-range b 0 5 --env Rig-v0"
    settings, _ = parse(flags.split())
    assert settings.value_range == {"a": (-1, 1), "b": (0, 5)}


def test_a_vector_instance_learns_as_its_envs_do():
    vector = SyncVectorEnv([Beacon] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    evaluated = tiny_agent(vector, method="none", eval_episodes=1, eval_every=10, eval_envs=1)
    evaluated.learn(26)
    assert_same_weights(evaluated, tiny_agent(Beacon, method="none", num_envs=2).learn(26))


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_background_fills_the_mask_alike_in_any_form(mode):
    floats = partial(Masked, spaces.Box(-1, 1, (3, 12, 12)))
    env = partial(SyncVectorEnv, [floats], autoreset_mode=mode) if mode else floats
    ours, plain = (
        torch.cat([s.arrival["pixels"] for s in first_steps(agent, 9) if s.real[0]][:8])
        for agent in (tiny_agent(each, background="photos") for each in (env, Masked))
    )
    assert torch.equal(ours, plain)
    assert (ours[..., 6:] == 255).all()
    assert len(ours[..., :6].unique()) > 20
    assert not torch.equal(ours[0], ours[4])


def test_other_envs_are_test_conditions():
    tests = {
        "long": partial(Showing, length=7),
        "big": Showing(spaces.Box(0, 255, (3, 24, 24), np.uint8)),
    }
    agent = tiny_agent(Showing, test_env=tests, eval_episodes=1, frames=2).learn()
    scores = {row["condition"]: row["return"] for row in agent.history["eval"]}
    assert scores == {"none": 4, "long": 7, "big": 4}
    assert agent.remarks == {"none": "seen", "long": "unseen", "big": "unseen"}
    assert agent.evaluate(env=Showing(length=2), episodes=1).returns == [2]


def test_a_built_in_env_is_a_test_condition_too():
    result = tiny_agent(Showing).evaluate("photos", env="demo/chase", episodes=1)
    assert (result.condition, len(result.clip)) == ("demo-chase-photos", 50)


@given(st.dictionaries(st.sampled_from(["a", "b_1"]), st.text() | st.integers() | st.booleans()))
def test_arguments_come_through_an_id_unchanged(arguments):
    text = f"my (1)/env.py:make({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"
    assert EnvId.parse(text) == EnvId("my (1)/env.py", "make", arguments)
    assert not set(EnvId.parse(text).label) & set("/\\:\0 ")


def test_an_id_runs_no_code():
    assert EnvId.parse("A-v0(x=true, y=lift)").arguments == {"x": True, "y": "lift"}
    with pytest.raises(UnswayedError, match="cannot read"):
        EnvId.parse("A-v0(x=print(1))")


def test_a_factory_trains_from_the_command_line_and_is_named_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_rig.py").write_text(
        f"from {__name__} import Masked\n"
        "def make(length=2):\n    env = Masked()\n    env.length = length\n    return env\n"
    )
    flags = [
        "--env",
        "my_rig:make",
        "--background",
        "simple",
        "--test-env",
        "my_rig:make(length=1)",
    ]
    assert main(["train", *flags, *SMALL, *FOR_SAC]) == 0
    run = "runs/make-spd-quick-simple-seed0"
    assert (tmp_path / run / "clip-make-length=1.mp4").exists()
    del sys.modules["my_rig"]
    capsys.readouterr()
    for command in (["eval", run], ["train", "--start-from", run]):
        assert main(command) == 1
        assert "name it again with --env" in capsys.readouterr().err
    assert Agent.load(run).predict(np.zeros((3, 12, 12, 3), np.uint8))[0].shape == (2,)
    assert "my_rig" not in sys.modules
    for flags, expected in [
        (["--env", "./my_rig.py:make"], ("simple", "seen", 2)),
        (["--env", "my_rig:make", "--background", "photos"], ("photos", "unseen", 2)),
        (["--env", "my_rig:make(length=9)"], ("make-length=9", "unseen", 3)),
    ]:
        assert main(["eval", run, "--json", *flags]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["condition"], result["exposure"], result["mean_return"]) == expected
    env = unswayed.make("my_rig:make", "photos", frame_stack=2)
    frames, _ = env.reset(seed=0)
    assert frames.shape == (2, 12, 12, 3)
    assert frames[..., :6, :].min() < frames[..., 6:, :].min()
    assert tiny_agent(env).settings.background == "photos"
    del sys.modules["my_rig"]


@pytest.mark.skipif(not find_spec("Box2D"), reason="needs Box2D")
def test_car_racing(tmp_path, capsys):
    test = "CarRacing-v3(domain_randomize=True)"
    flags = ["--env", "CarRacing-v3", "--test-env", test, "--out", str(tmp_path)]
    assert main(["train", *flags, *SMALL, *FOR_SAC]) == 0
    assert "CarRacing-v3-domain_randomize=True" in capsys.readouterr().out
    assert main(["eval", str(tmp_path)]) == 0
    assert "were cut" in capsys.readouterr().out
    assert parse(["--env", "CarRacing-v3(continuous=False)"])[0].learner == "ppo"


@pytest.mark.skipif(not find_spec("minigrid"), reason="needs minigrid")
def test_minigrid(tmp_path, capsys):
    env = ["--env", "minigrid:MiniGrid-Empty-5x5-v0"]
    train = ["train", *env, *SMALL, "--ppo.rollout-steps", "4", "--out", str(tmp_path)]
    keys = ["--observe", "image", "direction"]
    for flags, cause in [([], "'mission'"), (keys, "--value-range image")]:
        assert main([*train, *flags]) == 1
        assert cause in capsys.readouterr().err
    assert main([*train, *keys, "--value-range", "image", "0", "10"]) == 0
    assert main(["eval", str(tmp_path), *env]) == 0
    assert main(["eval", str(tmp_path), "--env", "minigrid:MiniGrid-Empty-8x8-v0"]) == 0
    assert "MiniGrid-Empty-8x8-v0 (unseen)" in capsys.readouterr().out


ARM = """
import gc, sys, numpy, unswayed
from unswayed.cli import main
arm, out, *flags = sys.argv[1:]
first, second = (unswayed.make(arm, mujoco_renderer="env") for _ in range(2))
before, _ = first.reset(seed=0)
second.reset(seed=1)
second.close()
del second
gc.collect()
assert before.std() > 5 and numpy.array_equal(first.reset(seed=0)[0], before)
first.close()
assert main(["train", "--env", arm, "--mujoco-renderer", "env", "--out", out, *flags]) == 0
assert main(["eval", out, "--env", arm]) == 0
"""


@pytest.mark.skipif(
    not (find_spec("gymnasium_robotics") and find_library("OSMesa")),
    reason="needs gymnasium-robotics and OSMesa",
)
@pytest.mark.slow
def test_a_robot_arm_trains_and_draws_the_same_once_another_is_closed(tmp_path):
    arm = "gymnasium_robotics:AdroitHandRelocate-v1(width=42, height=42)"
    # OpenGL's back end is chosen once for a process.
    command = [sys.executable, "-c", ARM, arm, tmp_path, *SMALL, *FOR_SAC]
    subprocess.run(command, env=os.environ | {"MUJOCO_GL": "osmesa"}, check=True)
    spec = Agent.load(tmp_path).spec
    assert (spec.cameras, spec.vectors, spec.action_size) == ({"render": [42, 42]}, {}, 30)
