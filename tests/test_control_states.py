"""Control tasks that draw nothing, against dm_control's own."""

import subprocess
import sys

import mujoco
import numpy as np
import pytest

from unswayed.envs.conditions import Conditions
from unswayed.envs.control.batch import StateBatch
from unswayed.envs.control.rewards import QUICK_REWARDS
from unswayed.envs.control.tasks import TASKS, suite
from unswayed.envs.families import settings_for
from unswayed.envs.parts import STATE, Part


def family(env_id):
    return Conditions(settings_for({"env": env_id})).family


def flat(time_step):
    return np.concatenate([*time_step.observation.values()], axis=None)


@pytest.mark.parametrize("name", QUICK_REWARDS)
def test_the_papers_tasks_have_dm_controls_states_and_rewards(name):
    envs, rng = StateBatch(f"dmc/{name}", 1, action_repeat=1), np.random.default_rng(0)
    ours, theirs = envs.instances[0].env, suite.load(*name.split("-"), task_kwargs={"random": 1})
    envs.reset(seed=1)
    theirs.reset()
    rewards = []
    for _ in range(400):
        # Random actions alone would never stand, run or spin.
        pose = rng.normal(size=ours.physics.model.nq) * rng.choice([0.1, 2])
        speed = rng.normal(size=ours.physics.model.nv) * 10
        for physics in (ours.physics, theirs.physics):
            physics.data.qpos[:], physics.data.qvel[:] = pose, speed
            physics.forward()
        action = rng.uniform(-1.2, 1.2, envs.action_space.shape)
        observation, (reward,), *_ = envs.step(action)
        expected = theirs.step(action[0])
        expected.observation.pop("touch", None)
        state = flat(expected)
        if name == "finger-spin":
            tip = complex(*state[2:4]) ** 2
            state[2:4] = tip.real, tip.imag
        if name == "reacher-easy":
            state = [np.sin(state[0]), *state[1:], np.cos(state[0])]
        assert np.array_equal(observation[STATE], np.array([state], np.float32))
        assert reward == pytest.approx(expected.reward, abs=1e-14)
        rewards.append(reward)
    assert min(rewards) < 0.1
    assert max(rewards) > 0.9


def test_a_whole_turn_of_reachers_shoulder_leaves_its_state_as_it_was():
    envs = StateBatch("dmc/reacher-hard", 2)
    envs.reset(seed=[3, 3])
    physics = envs.instances[1].env.physics
    physics.data.qpos[0] += 2 * np.pi
    physics.forward()
    np.testing.assert_allclose(*envs.step(np.ones((2, 2)))[0][STATE], atol=1e-6)


@pytest.mark.parametrize("visible", [True, False])
def test_half_a_turn_of_the_spinner_shows_only_in_the_whole_state(visible):
    settings = settings_for({"env": "dmc/finger-spin", "visible_state": visible})
    envs = Conditions(settings).family.open_state(2, training=True)
    envs.reset(seed=[3, 3])
    physics = envs.instances[1].env.physics
    physics.data.qpos[2] += np.pi
    physics.forward()
    states = envs.step(np.zeros((2, 2)))[0][STATE]
    assert np.allclose(*states, atol=1e-6) == visible
    assert states.shape[1] == (7 if visible else 9)


def test_chases_state_is_its_position_velocity_and_target():
    envs = family("demo/chase").open_state(1, training=True)
    envs.reset(seed=0)
    (state,), data = envs.step(np.ones((1, 2)))[0][STATE], envs.instances[0].env.physics.data
    assert np.array_equal(state, np.float32([*data.qpos, *data.qvel, *data.mocap_pos[0, :2]]))
    assert envs.parts == {STATE: Part("vector", [6], "float32")}


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/hopper-hop"])
def test_states_are_restored_exactly(env_id):
    envs, restored = (family(env_id).open_state(2, training=True) for _ in range(2))
    push = envs.action_space.high
    envs.reset(seed=5)
    envs.step(push)
    envs.reset(options={"reset_mask": [False, True]})
    assert np.array_equal(envs.step(push)[0][STATE], restored.restore(envs.state())[STATE])
    assert np.array_equal(envs.step(-push)[0][STATE], restored.step(-push)[0][STATE])


def test_the_best_return_is_known_where_there_is_one():
    ids = ("demo/chase", "dmc/cheetah-run", "dmc/lqr-lqr_2_1")
    assert [family(env_id).best_return() for env_id in ids] == [1000, 1000, None]


def test_lqr_terminates_at_its_goal():
    envs = StateBatch("dmc/lqr-lqr_2_1", 1)
    envs.reset(seed=0)
    physics = envs.instances[0].env.physics
    physics.data.qpos[:] = 0
    physics.forward()
    *_, terminated, truncated, info = envs.step(np.zeros((1, 1)))
    assert (terminated[0], truncated[0], info["frames"][0]) == (True, False, 1)


def test_physics_that_blows_up_raises_dm_controls_error(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # MuJoCo may write its log here.
    env = TASKS["dmc/cheetah-run"].load()
    env.reset()
    env.physics.data.qvel[:] = 10 * mujoco.mjMAXVAL
    with pytest.raises(RuntimeError, match=r"state is invalid.*BADQVEL"):
        env.step(np.zeros(6))


def test_no_renderer_is_imported():
    code = """
import sys
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import settings_for
Conditions(settings_for({"env": "dmc/walker-walk"})).family.open_state(1, True).reset()
print({"warp", "torch"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("set()\n", "")
