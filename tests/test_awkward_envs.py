"""What a user's env may do without a wrong result: share a robot, reuse arrays, give tensors."""

import csv
import json
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from importlib.util import find_spec

import awkward
import gymnasium as gym
import numpy as np
import pytest
import torch
from awkward import CAMERA, Arm, Batched, Busy, Clock, DarkStart, Signed, Thrifty
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Beacon, Painter, tiny_agent
from test_own_envs import FOR_SAC, SMALL, Showing, first_steps
from torch import nn

import unswayed
from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.envs.ids import EnvId
from unswayed.envs.own import boundary
from unswayed.envs.own.calls import call_of
from unswayed.envs.parts import Part

IDLE = {"method": "none", "warmup_steps": 1000}
"""For an agent that only collects."""


@pytest.fixture(autouse=True)
def arm(monkeypatch):
    for name in ("joint", "open_now", "most_open"):
        monkeypatch.setattr(Arm, name, 0)


@pytest.fixture
def register(monkeypatch):
    def add(kind, **options):
        spec = gym.envs.registration.EnvSpec("Awkward-v0", kind, **options)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return add


def stored(agent):
    """Many transitions of the replay: the time that they show, the time after, and all else."""
    batch = agent.trainer.buffer.minibatch(500, ["now", "next"])
    now, after = (next(iter(each.values()))[:, -1, 0, 0] for each in batch.observations.values())
    return now.int() - 100, after.int() - 100, batch


def scores(agent, name="return"):
    return [row.get(name) for row in agent.history["eval"]]


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("form", ["id", "name", "factory", "instance", "vector"])
def test_one_arm_is_opened_once_and_evaluated_between_episodes(form, learner, register):
    env = {
        "id": lambda: register(Arm),
        "name": lambda: "awkward:Arm",
        "factory": lambda: Arm,
        "instance": Arm,
        "vector": lambda: partial(SyncVectorEnv, [Arm]),
    }[form]()
    tests = {"other": Arm(1) if form == "instance" else partial(Arm, 1)}
    common = {"frames": 60, "eval_every": 15, "eval_episodes": 2, "learner": learner}
    with tiny_agent(env, test_env=tests, **IDLE, **common) as agent:
        agent.learn()
    assert [row["frames"] for row in agent.history["eval"]] == sorted([20, 40, 60] * 4)
    assert set(scores(agent)) == {20}
    assert {(row["return"], row["cut_episodes"]) for row in agent.history["train"]} == {(20, 0)}
    assert (Arm.most_open, Arm.open_now) == ((2, 2) if form == "instance" else (1, 0))
    if learner == "sac":
        now, after, batch = stored(agent)
        assert (after == now + 1).all()
        assert (batch.reward == 1).all()


@pytest.mark.parametrize("build", [Arm, lambda: Arm], ids=["instance", "factory"])
def test_scoring_another_env_in_mid_episode_makes_no_false_transition(build):
    agent = tiny_agent(build(), **IDLE).learn(7)
    assert agent.evaluate(env=build(), episodes=1).returns == [20]
    now, after, batch = stored(agent.learn(7))
    assert (after == now + 1).all()
    assert (batch.reward == 1).all()
    assert agent.history["train"][-1]["cut_episodes"] == 1


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("preset", ["quick", "best", "paper"])
def test_no_preset_opens_a_second_instance(preset, learner):
    Agent(Arm, preset=preset, learner=learner, device="cpu").close()
    assert Arm.most_open == 1


@pytest.mark.parametrize(("asked", "opened"), [({"num_envs": 2}, 4), ({"eval_envs": 3}, 4)])
def test_more_instances_are_opened_when_asked_for(asked, opened):
    with tiny_agent(Arm, eval_episodes=6, frames=4, **IDLE, **asked) as agent:
        agent.learn()
    assert (Arm.most_open, Arm.open_now) == (opened, 0)


def test_every_command_takes_turns_with_a_device_that_opens_once(tmp_path, capsys):
    run, env, test = str(tmp_path / "run"), "awkward:Busy", "awkward:Busy(tool=1)"
    flags = ["--env", env, "--test-env", test, *SMALL, *FOR_SAC, "--eval-steps", "20"]
    assert main(["doctor", *flags, "--out", run]) == 0
    assert main(["preview", *flags, "--episodes", "1", "--out", str(tmp_path / "p.png")]) == 0
    assert main(["train", *flags, "--out", run]) == 0
    assert main(["train", *flags, "--out", run, "--frames", "10"]) == 0
    with open(f"{run}/eval.csv") as file:
        assert [float(row["return"]) for row in csv.DictReader(file)] == [20] * 4
    for scored in (env, test):
        capsys.readouterr()
        assert main(["eval", run, "--env", scored, "--episodes", "10", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["returns"] == [20] * 10
    assert (Arm.most_open, Arm.open_now) == (1, 0)


def test_a_device_that_opens_once_trains_from_python():
    with tiny_agent(Busy, test_env=partial(Busy, 1), eval_episodes=1, frames=5, **IDLE) as agent:
        assert scores(agent.learn()) == [20, 20]


@pytest.mark.parametrize("stack", [1, 3])
def test_make_shares_no_array_with_its_env(stack):
    env, action = unswayed.make("awkward:Thrifty", frame_stack=stack), np.float32([0.5])
    shown = [env.reset()[0], env.step(action)[0], env.step(action)[0]]
    times = [frames[..., 0, 0, 0].ravel().tolist() for frames in shown]
    assert times == [each[-stack:] for each in ([100] * 3, [100, 100, 101], [100, 101, 102])]
    assert action == 0.5
    shown[-1][:] = 0
    assert env.unwrapped.frame.min() == 102


@pytest.mark.parametrize("vector", [False, True])
def test_training_shares_no_array_with_its_env(vector):
    env = Thrifty()
    trained = SyncVectorEnv([lambda: env], copy=False) if vector else env
    agent = tiny_agent(trained, action_repeat=1 if vector else 2, **IDLE).learn(30)
    now, after, batch = stored(agent)
    assert (after == now + (1 if vector else 2)).all()
    assert max(env.taken) <= 1
    assert set(batch.action.ravel().tolist()) <= set(env.taken)


def test_a_picture_that_starts_black_is_refused_and_the_fix_works_there(tmp_path, capsys):
    train = ["train", "--env", "awkward:DarkStart", *SMALL, *FOR_SAC, "--out", str(tmp_path)]
    assert main(train) == 1
    assert "--value-range pixels LOW HIGH" in capsys.readouterr().err
    assert main([*train, "--value-range", "pixels", "0", "255"]) == 0
    assert Agent.load(tmp_path).spec.inputs["pixels"].high == 255


@pytest.mark.parametrize("dawn", [1, 5])
@pytest.mark.parametrize(("top", "white"), [(1, 255), (255, 1)])
def test_a_wrong_range_is_found_however_late_the_picture_comes(top, white, dawn):
    env = partial(DarkStart, top, white, dawn)
    with pytest.raises(UnswayedError, match="--value-range pixels"):
        tiny_agent(env, **IDLE).learn(30)
    steps = first_steps(tiny_agent(env, value_range={"pixels": (0, white)}), 6)
    assert steps[-1].arrival["pixels"].unique().tolist() == [106]


@pytest.mark.parametrize("env", [Signed, partial(SyncVectorEnv, [Signed] * 2), Batched])
def test_seeds_fit_a_signed_integer(env):
    for seed in range(4):
        tiny_agent(env, seed=seed, frames=2, eval_episodes=3, eval_steps=1, **IDLE).learn()


def test_tensors_train_with_their_final_frames():
    agent = tiny_agent(Batched, frames=30, eval_episodes=2).learn()
    now, after, _ = stored(agent)
    assert (after == now + 1).all()
    assert (scores(agent), scores(agent, "success")) == ([3, 5], [1, 0])
    assert agent.trainer.engine.updates


def test_tensors_stay_on_their_device():
    # Meta tensors have no values, so any copy to the host would raise.
    steps = first_steps(tiny_agent(partial(Batched, "meta"), frame_size=11), 6)
    assert {part.device.type for step in steps for part in step.arrival.values()} == {"meta"}
    assert sum(step.ended.sum() for step in steps) == 3


@pytest.mark.parametrize("form", ["alone", "registered", "vector"])
@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (awkward.OldStep, r"step\(\) must return .* give that as terminated"),
        (awkward.OldReset, r"reset\(\) must return .* return observation, \{\}"),
        (awkward.Seedless, r"Define it as reset\(self, \*, seed=None"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_old_interface_is_refused_with_the_call_and_the_fix(kind, message, form, register):
    forms = {"alone": kind, "vector": partial(SyncVectorEnv, [kind])}
    with pytest.raises(UnswayedError, match=message):
        tiny_agent(forms.get(form) or register(kind, max_episode_steps=9), **IDLE).learn(2)


def test_a_reset_in_the_same_step_needs_the_final_frame():
    with pytest.raises(UnswayedError, match=r"step\(\) gave no info\['final_obs'\].*Put the last"):
        tiny_agent(partial(Batched, final="elsewhere"), **IDLE).learn(10)


class Giving:
    def __init__(self, *result):
        self.step = lambda _: result


FORMS = st.sampled_from(
    [
        *(int, float, Fraction, np.float16, np.longdouble, np.uint8, np.array, torch.tensor),
        lambda x: [x],
        lambda x: (x,),
        lambda x: np.array([[x]], ">f4"),
        lambda x: np.array([x], object),
        lambda x: torch.tensor([x], dtype=torch.bfloat16, requires_grad=True),
    ]
)
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["1", b"1", 1j, object(), np.datetime64(1, "s"), torch.ones(2), np.ones(0)]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("success"), inner),
    max_leaves=4,
)


@settings(max_examples=100)
@given(FORMS, FORMS, st.integers(0, 9), st.integers(0, 1), st.sampled_from([None, 1, 2]))
def test_a_number_in_any_form_is_converted(form, flag_form, reward, flag, count):
    rewards, flags = (f(x) for f, x in [(form, reward), (flag_form, flag)])
    rewards, flags = ([x] * count if count else x for x in (rewards, flags))
    _, paid, *ends, info = boundary.step(Giving(0, rewards, flags, flags, None), 0, count)
    assert np.shape(paid) == np.shape(ends[0]) == ((count,) if count else ())
    assert np.all(paid == reward)
    assert np.array(ends).dtype == bool
    assert np.all(np.array(ends) == flag)
    assert info == {}


@settings(max_examples=300)
@given(st.integers(0, 4), ANYTHING, st.sampled_from([None, 2]))
def test_anything_else_is_converted_or_refused_by_name(place, value, count):
    good = np.zeros(count or ())
    result = [good, good, good, good, {}]
    result[place] = value
    name = ["observation", "reward", "terminated", "truncated", "info"][place]
    try:
        shown, reward, *ends, info = boundary.step(Giving(*result), 0, count)
        shown = boundary.values_of("observation", shown, Part("vector", [], "float32"), count)
        boundary.success(info, count or 1)
    except UnswayedError as error:
        assert name in str(error)  # noqa: PT017 (It need not be refused.)
    else:
        assert torch.as_tensor(shown).shape == np.shape(reward) == good.shape
        assert np.isfinite(reward).all()
        assert np.array(ends).dtype == bool


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        tuple,
        torch.from_numpy,
        np.asfortranarray,
        lambda x: x[None],
        lambda x: x.astype(">i4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: list(torch.from_numpy(x)),
    ],
)
def test_a_frame_in_any_form_is_the_same_frame(form):
    frame = np.random.default_rng(0).integers(0, 256, CAMERA.shape, np.uint8)
    (step,) = first_steps(tiny_agent(lambda: Showing(CAMERA, form(frame))))
    assert np.array_equal(step.arrival["pixels"][0].permute(1, 2, 0), frame)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.zeros((3, 12, 12), np.uint8), "should have shape"),
        (np.zeros(CAMERA.shape), "should be bytes"),
        (np.full(CAMERA.shape, 256), "should be bytes"),
        ({"camera": CAMERA.low}, "must be numbers"),
    ],
)
def test_a_frame_that_belies_its_space_is_refused(frame, cause):
    with pytest.raises(UnswayedError, match=f"observation 'pixels' {cause}"):
        first_steps(tiny_agent(lambda: Showing(CAMERA, frame)))


class Watching(nn.Flatten):
    """An encoder that keeps what it last got."""

    def __init__(self, channels, height, width):
        super().__init__()

    def forward(self, pixels):
        Watching.pixels = pixels
        return super().forward(pixels)


@pytest.mark.parametrize("env", [Clock, "demo/chase"])
@pytest.mark.parametrize("preset", ["quick", "best"])
def test_a_users_encoder_gets_pixels_from_0_to_1(preset, env):
    agent = Agent(env, preset=preset, device="cpu", method="none", encoder={"kind": Watching})
    (size,) = agent.spec.cameras.values()
    frames = np.zeros((agent.spec.frame_stack, *size, 3), np.uint8)
    frames[:, 0] = 255
    agent.predict(frames)
    assert Watching.pixels.unique().tolist() == [0, 1]


def in_each_form(test):
    forms = [lambda kind: kind]
    forms += [
        lambda kind, mode=mode: partial(SyncVectorEnv, [kind], autoreset_mode=mode)
        for mode in AutoresetMode
    ]
    ids = ["single", *(mode.name for mode in AutoresetMode)]
    return pytest.mark.parametrize("form", forms, ids=ids)(test)


@in_each_form
@pytest.mark.parametrize(("key", "when"), [("is_success", 2), ("success", 4)])
def test_success_at_any_step_counts_and_silence_is_failure(key, when, form):
    class EveryOther(Clock):
        length, episodes = 4, 0

        def info(self):
            succeeds = self.time == when and self.episodes % 2 == 0
            self.episodes += self.time == self.length
            return {key: True} if succeeds else {}

    agent = tiny_agent(form(EveryOther), frames=16, eval_episodes=4, **IDLE).learn()
    assert agent.history["train"][-1]["success"] == 0.5
    assert scores(agent, "success") == [1, 0, 1, 0]
    assert "success" not in tiny_agent(form(Clock), **IDLE).learn(20).history["train"][-1]


class Helped(Clock):
    """A person pushes with 3 in the first and the last step of each episode."""

    action_space, length = spaces.Box(0, 4, (1,)), 4

    def info(self):
        return {"intervene_action": np.float32([3])} if self.time in (1, 4) else {}


@in_each_form
def test_a_takeover_is_stored_as_the_action(form):
    agent = tiny_agent(form(Helped), **IDLE).learn(12)
    now, _, batch = stored(agent)
    assert torch.equal(batch.action[:, 0] == 0.5, (now == 0) | (now == 3))
    assert agent.history["train"][-1]["takeovers"] == 6


def test_a_takeover_in_any_frame_of_a_repeated_action_counts():
    assert (stored(tiny_agent(Helped, action_repeat=2, **IDLE).learn(8))[2].action == 0.5).all()


def test_only_the_same_python_env_resumes_a_folder(tmp_path):
    train = partial(tiny_agent, out=tmp_path, **IDLE)
    assert train(partial(Beacon, dark=True)).learn(3).settings.env == "own/probes.Beacon(dark=True)"
    for same in (Beacon(True), lambda: Beacon(dark=True)):
        assert train(same).frames == 3
    for other in (Beacon, Clock, gym.wrappers.ClipReward(Beacon(True), 0), {"mine": Beacon(True)}):
        with pytest.raises(UnswayedError, match=r"env is own/probes.Beacon\(dark=True\) there"):
            train(other)
    assert tiny_agent({"my rig": Beacon}).settings.env == "own/my-rig()"


@dataclass
class Rig:
    mass: float


class Configured(Clock):
    def __init__(self, config=0, unkept=0):
        self._config = config


def test_python_envs_that_differ_have_different_ids():
    configs = [0, None, "a(b)", Rig(1), Rig(2), {"x": [np.inf]}, np.ones(99), np.zeros(99)]
    envs = [Configured(config) for config in configs]
    envs += [gym.wrappers.TimeLimit(Configured(), steps) for steps in (5, 6)]
    envs += [gym.wrappers.ClipReward(Configured(), most) for most in (5, 6)]
    envs += [gym.make("CartPole-v1", max_episode_steps=steps) for steps in (5, None)]
    calls = [*map(call_of, envs), call_of(Configured(), partial(Configured, unkept=1))]
    assert len({repr(EnvId.parse(f"own/{call}")) for call in calls}) == len(calls)
    assert call_of(gym.make_vec("CartPole-v1", 2)) == call_of(envs[-1]) == "CartPole-v1()"


def test_naming_a_vector_env_in_other_processes_builds_no_env():
    with closing(AsyncVectorEnv([partial(Painter, name=3)], context="fork")) as vector:
        assert call_of(vector) == "Painter(name=3)"


@pytest.mark.parametrize("space", [CAMERA, spaces.Box(0, 255, (12, 12), np.uint8)])
def test_a_vector_envs_own_stacks_give_their_newest_frame(space):
    def stacking():
        env = gym.wrappers.TransformObservation(Clock(), lambda x: x.flat[0] + space.low, space)
        return gym.wrappers.FrameStackObservation(env, 4)

    agent = tiny_agent(partial(SyncVectorEnv, [stacking] * 2), **IDLE)
    assert [step.arrival["pixels"].max() for step in first_steps(agent, 3)] == [101, 102, 103]
    assert agent.predict(stacking().reset()[0])[0].shape == (1,)


def test_rgba_is_not_taken_for_a_stack():
    env = partial(SyncVectorEnv, [partial(Showing, spaces.Box(0, 255, (4, 12, 12), np.uint8))])
    with pytest.raises(UnswayedError, match="--read-as pixels channels-first"):
        first_steps(tiny_agent(env))
    assert first_steps(tiny_agent(env, read_as={"pixels": "channels-first"}))


def test_a_table_with_no_bounds_is_readings():
    space = spaces.Dict(camera=CAMERA, pose=spaces.Box(-np.inf, np.inf, (3, 4)))
    assert tiny_agent(partial(Showing, space)).spec.vectors == {"pose": 12}


@pytest.mark.skipif(not find_spec("ale_py"), reason="needs ale-py")
@pytest.mark.parametrize(
    "env", ["ale_py:AtariVectorEnv(game=pong, num_envs=2)", "ale_py:ALE/Pong-v5"]
)
def test_atari(env, tmp_path):
    flags = ["--env", env, "--seed", "1", "--ppo.rollout-steps", "4", "--out", str(tmp_path)]
    assert main(["train", *SMALL, *flags]) == 0
    assert main(["eval", str(tmp_path), "--env", env]) == 0


@pytest.mark.skipif(not find_spec("gym_pusht"), reason="needs gym-pusht")
@pytest.mark.parametrize("arguments", ["", "(obs_type=pixels_agent_pos)"])
def test_pusht(arguments):
    env = f"gym_pusht:gym_pusht/PushT-v0{arguments}"
    with tiny_agent(env, method="none", episode_steps=10, frames=25, eval_episodes=1) as agent:
        assert scores(agent.learn(), "success") == [0]
    with unswayed.make(env) as played:
        actions = [agent.predict(played.reset(seed=seed)[0])[0] for seed in range(5)]
    assert np.abs(np.array(actions) - 256).max() < 250
