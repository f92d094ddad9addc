import subprocess
import sys

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import unswayed
from unswayed import UnswayedError
from unswayed.envs.control.batch import ControlBatch
from unswayed.envs.control.tasks import TASKS, suite
from unswayed.scenery.backgrounds import Background


def play(env, policy, seed):
    env.reset(seed=seed)
    outcomes = [env.step(policy())]
    while not any(outcomes[-1][2:4]):
        outcomes.append(env.step(policy()))
    return outcomes


@pytest.mark.parametrize(("domain", "task"), suite.ALL_TASKS)
def test_every_task_has_dm_controls_physics_and_rewards(domain, task):
    env = unswayed.make(f"dmc/{domain}-{task}", "simple", size=32, action_repeat=2)
    reference = suite.load(domain, task, task_kwargs={"random": 0})
    reference.task.random.seed(5)
    if task == "escape":  # Its reset opens OpenGL.
        reference.physics.__class__ = type(env.physics)
    reference.reset()
    first, _ = env.reset(seed=5)
    env.action_space.seed(0)
    for _ in range(3):
        action = env.action_space.sample()
        observation, reward, *_ = env.step(action)
        expected = sum(reference.step(action.astype(float)).reward for _ in range(2))
        assert reward == pytest.approx(expected, rel=1e-12, abs=0)
    assert reference._step_limit > 999  # So our limit of 1,000 frames is the only one.
    assert np.array_equal(env.physics.get_state(), reference.physics.get_state())
    assert observation in env.observation_space
    assert not np.array_equal(first, observation)


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/finger-turn_easy"])
def test_gymnasiums_checker_accepts_it(env_id):
    check_env(unswayed.make(env_id, "photos"), skip_render_check=True)


@pytest.mark.parametrize(
    ("env_id", "repeat", "frames"),
    [
        ("dmc/reacher-easy", None, [4] * 250),
        ("dmc/cartpole-swingup", None, [8] * 125),
        ("dmc/finger-spin", None, [2] * 500),
        ("dmc/reacher-easy", 300, [300, 300, 300, 100]),
        ("demo/chase", None, [1] * 50),
    ],
)
def test_an_episode_is_its_frames_in_repeats_and_ends_in_a_truncation(env_id, repeat, frames):
    env = unswayed.make(env_id, size=8, action_repeat=repeat)
    outcomes = play(env, env.action_space.sample, seed=0)
    assert [info["frames"] for *_, info in outcomes] == frames
    assert outcomes[-1][2:4] == (False, True)
    with pytest.raises(ResetNeeded):
        env.step(env.action_space.sample())


def test_a_stack_holds_the_last_frames_oldest_first():
    env = unswayed.make()
    first, _ = env.reset(seed=0)
    frames = [env.render()]
    for _ in range(2):
        stack = env.step(np.ones(2))[0]
        frames.append(env.render())
    assert np.array_equal(first, np.tile(frames[0].transpose(2, 0, 1), (3, 1, 1)))
    assert np.array_equal(stack, np.dstack(frames).transpose(2, 0, 1))


def test_chase_pays_about_250_at_random_and_over_900_for_heading_to_the_square():
    env = unswayed.make("demo/chase", "none", size=8)
    env.action_space.seed(0)
    data = env.physics.data

    def mean_return(policy):
        return np.mean([sum(step[1] for step in play(env, policy, seed)) for seed in range(100)])

    assert 200 < mean_return(env.action_space.sample) < 300
    assert 900 < mean_return(lambda: (4 * (data.mocap_pos[0, :2] - data.qpos)).clip(-1, 1)) < 1000


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/walker-walk", "dmc/humanoid-walk"])
def test_a_background_changes_the_scenery_and_nothing_else(env_id):
    pictures, outcomes = [], set()
    for background in ("none", "simple", "photos"):
        env = unswayed.make(env_id, background)
        env.reset(seed=3)
        rewards = [env.step(env.action_space.high)[1] for _ in range(5)]
        outcomes.add((*rewards, *env.physics.get_state()))
        pictures.append(env.render())
    assert len(outcomes) == 1
    none, simple, photos = pictures
    kept = (simple == photos).all(2) & (simple != simple[..., :1]).any(2)  # Discs are grey.
    assert 0.02 < kept.mean() < 0.8
    assert np.array_equal(none[kept], simple[kept])


@pytest.mark.parametrize("env_id", ["dmc/finger-turn_hard", "dmc/quadruped-escape"])
def test_a_batch_draws_each_world_as_a_single_env_does_and_can_be_restored(env_id):
    def batch(count):
        return ControlBatch(env_id, Background.parse("photos"), count, size=48)

    together, alone, restored = batch(2), batch(1), batch(2)
    action = together.single_action_space.high
    together.reset(seed=[4, 9])
    together.reset(options={"reset_mask": np.array([False, True])})
    frames = together.step([action, action])[0]
    alone.reset(seed=9)
    alone.reset()
    assert np.array_equal(frames[1], alone.step([action])[0][0])
    assert not np.array_equal(*frames)
    assert np.array_equal(restored.restore(together.state()), frames)


@pytest.mark.parametrize("domain", ["dog", "quadruped"])
def test_fetching_keeps_the_ball_in_view(domain):
    env = unswayed.make(f"dmc/{domain}-fetch", "none", frame_stack=1)
    for seed in range(3):
        env.physics.named.model.geom_rgba["ball"] = (1, 0, 1, 1)
        red, green, blue = env.reset(seed=seed)[0].astype(int)
        assert ((red > 3 * green + 20) & (blue > 3 * green + 20)).any()


@pytest.mark.parametrize("action", [[0.0], [np.nan, 0.0], [[0.0, 0.0]]])
def test_a_malformed_action_is_refused(action):
    env = unswayed.make(size=8)
    env.reset()
    with pytest.raises(UnswayedError, match=r"finite and of shape \(2,\)"):
        env.step(action)


def test_all_of_the_suite_is_offered():
    assert len(TASKS) == len(suite.ALL_TASKS) + 1


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/cartpole-swingup"])
def test_making_an_env_is_quiet_and_does_not_load_torch(env_id):
    code = f"import sys, unswayed; unswayed.make({env_id!r}).reset(); print('torch' in sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert (result.stdout, result.stderr) == ("False\n", "")
