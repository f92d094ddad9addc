"""What a user's env offers a teacher and a student."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from unswayed import UnswayedError
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import settings_for
from unswayed.envs.own.family import Own
from unswayed.envs.own.naming import add_test_envs, add_training_env
from unswayed.envs.own.sources import Sources
from unswayed.envs.parts import STATE

RGB = spaces.Box(0, 255, (12, 12, 3), np.uint8)
LEFT = np.broadcast_to(np.arange(12) < 6, (12, 12))
STUDENT = {"teacher": "state", "dagger": {"state": True}}


class Arm(gym.Env):
    """Its readings count the steps. It reuses its arrays, and an episode has 2 + seed % 2 steps."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, camera=True, mask=True, render_mode="rgb_array"):
        arm = spaces.Tuple([spaces.Box(-9, 9, (2,), np.float64), spaces.Discrete(4, start=1)])
        parts = {"arm": arm, "note": spaces.Text(5)} | ({"eye": RGB} if camera else {})
        self.observation_space, self.render_mode, self.mask = spaces.Dict(parts), render_mode, mask
        self.length = 2

    def reset(self, *, seed=None, options=None):
        self.joints, self.eye = np.zeros(2), np.zeros(RGB.shape, np.uint8)
        self.time, self.length = 0, self.length if seed is None else 2 + seed % 2
        return self.look()

    def step(self, action):
        self.time += 1
        observation, info = self.look()
        return observation, 1.0, False, self.time == self.length, info

    def look(self):
        self.joints[:], self.eye[:] = (self.time, -self.length), 100 + self.time
        parts = {"arm": (self.joints, 1 + self.time), "eye": self.eye, "note": "reach"}
        info = {"background_mask": LEFT ^ bool(self.time % 2)} if self.mask else {}
        return {key: parts[key] for key in self.observation_space}, info

    def render(self):
        return self.eye


def state_at(time, length):
    return [time, -length, *np.eye(4)[time]]


def conditions(env, tests=(), **named):
    sources = Sources()
    named |= {"env": add_training_env(env, sources), "test_env": add_test_envs(tests, sources)}
    return closing(Conditions(settings_for(named), sources))


def vector(mode, **arguments):
    return lambda: SyncVectorEnv([partial(Arm, **arguments)] * 2, autoreset_mode=mode)


def test_the_state_is_every_reading_whatever_is_observed(monkeypatch):
    monkeypatch.delattr(Arm, "render")
    with conditions(Arm, from_state=True, num_envs=2, observe=["render"]) as run:
        envs = run.for_training()
        assert envs.parts[STATE].shape == [6]
        envs.reset(seed=[0, 1])
        observation = envs.step(np.zeros((2, 1)))[0]
        assert observation in envs.observation_space
        assert observation[STATE].tolist() == [state_at(1, 2), state_at(1, 3)]
        assert envs.own_observations() is None


def test_a_teacher_takes_turns_with_the_one_instance():
    arm = Arm()
    with conditions(arm, from_state=True) as run:
        training, scored = run.for_training(), run.for_evaluation(run.seen, 1, "cpu")
        training.reset(seed=0)
        scored.reset(seed=1)
        assert (training.shared, training.displaced, arm.length) == (True, True, 3)


def test_an_env_with_no_readings_has_no_teacher():
    def blind():
        return gym.wrappers.FilterObservation(Arm(), ["eye"])

    with conditions(blind, from_state=True) as run, pytest.raises(UnswayedError, match="--teacher"):
        run.for_training()


@pytest.mark.parametrize("background", ["none", "simple"])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_student_gets_state_masks_and_own_observations_across_resets(mode, background):
    env = vector(mode) if mode else Arm
    with conditions(env, num_envs=2, background=background, **STUDENT) as run:
        envs = run.for_training()
        observation, _ = envs.reset(seed=[0, 1])
        assert list(envs.parts) == list(observation) == ["eye", STATE, "eye@mask"]
        for _ in range(2):
            observation, *_, info = envs.step(np.zeros((2, 1)))
        times = [0, 2]
        if mode is AutoresetMode.SAME_STEP:
            assert info["final_obs"][STATE].tolist() == [state_at(2, 2), state_at(2, 3)]
            assert (info["final_obs"]["eye@mask"] == LEFT).all()
        elif mode is AutoresetMode.NEXT_STEP:
            observation, times = envs.step(np.zeros((2, 1)))[0], [0, 3]
        else:
            observation, _ = envs.reset(options={"reset_mask": np.array([True, False])})
        assert observation in envs.observation_space
        envs.own_observations()[0]["eye"][:] = 0  # A teacher may spoil its copy.
        for index, (time, own) in enumerate(zip(times, envs.own_observations(), strict=True)):
            mask, eye = observation["eye@mask"][index], observation["eye"][index]
            assert observation[STATE][index].tolist() == state_at(time, 2 + index)
            assert (mask == LEFT ^ bool(time % 2)).all()
            assert (eye[~mask] == 100 + time).all()
            assert (eye[mask] == 100 + time).all() == (background == "none")
            assert (own["eye"] == 100 + time).all()
            assert own["arm"][0].tolist() == [time, -2 - index]
            assert (own["arm"][1], own["note"]) == (1 + time, "reach")


@pytest.mark.parametrize(
    ("arguments", "named", "parts"),
    [
        ({"mask": False}, STUDENT, ["eye", STATE]),
        ({}, {"teacher": "state", "dagger": {"state": True, "masks": False}}, ["eye", STATE]),
        ({}, STUDENT | {"observe": ["eye", "arm/0"]}, ["arm/0", "eye", STATE, "eye@mask"]),
        ({"mask": False}, {"teacher": "a.onnx", "observe": ["eye"]}, ["eye"]),
        ({"camera": False}, {"teacher": "a.onnx"}, ["render", STATE, "render@mask"]),
    ],
)
def test_the_parts_of_a_students_envs(arguments, named, parts):
    with conditions(partial(Arm, **arguments), **named) as run:
        assert list(run.for_training().reset(seed=0)[0]) == parts


def test_a_student_of_the_state_is_scored_on_cameras_alone():
    with conditions(Arm, {"other": partial(Arm, mask=False)}, **STUDENT) as run:
        for condition in (run.seen, *run.unseen):
            envs = run.for_evaluation(condition, 1, "cpu")
            assert list(envs.parts) == ["eye"]
            assert envs.reset(seed=0)[0].shape == (1, 12, 12, 3)


def test_a_mask_that_stops_coming_is_refused():
    arm = Arm()
    with conditions(arm, **STUDENT) as run:
        envs = run.for_training()
        envs.reset(seed=0)
        arm.mask = False
        with pytest.raises(UnswayedError, match="had a mask for 'eye' at first"):
            envs.step(np.zeros((1, 1)))


def test_the_state_of_a_vector_env_of_tensors_is_a_tensor():
    class Tensors(gym.vector.VectorWrapper):
        def reset(self, **arguments):
            return torch.from_numpy(self.env.reset(**arguments)[0]), {}

        def step(self, actions):
            observations, *outcome = self.env.step(actions.numpy())
            return torch.from_numpy(observations), *outcome

    def tensors():
        return Tensors(gym.make_vec("Pendulum-v1", 2))

    with conditions(tensors, from_state=True) as run:
        envs = run.for_training()
        envs.reset(seed=[0, 1])
        state = envs.step(np.ones((2, 1), np.float32))[0][STATE]
    reference = tensors()
    reference.reset(seed=[0, 1])
    assert torch.equal(state, reference.step(torch.ones(2, 1))[0])


def test_only_mujoco_that_can_be_built_again_counts_as_simulated():
    sources = Sources()
    envs = ["Pusher-v5", "Pendulum-v1", gym.make("Pusher-v5"), lambda: gym.make_vec("Ant-v5", 2)]
    with closing(sources):
        found = [Own.is_simulated(add_training_env(env, sources), sources) for env in envs]
    assert found == [True, False, False, False]


def test_a_robot_that_holds_a_mujoco_model_is_not_copied():
    class Robot(gym.Env):
        def __init__(self):
            twin = gym.make("Pusher-v5").unwrapped
            self.model, self.data = twin.model, twin.data

    with closing(Sources()) as sources:
        assert not Own.is_simulated(add_training_env(Robot, sources), sources)
