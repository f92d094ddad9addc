"""The highway's scripted teacher, and what its student is given."""

import numpy as np
import pytest

from unswayed import UnswayedError
from unswayed.envs.conditions import Conditions
from unswayed.envs.driving.highway import road
from unswayed.envs.driving.highway.follower import CRUISE, SIGHT, Situation, follow, read_situation
from unswayed.envs.driving.highway.traffic import CARS, Traffic
from unswayed.envs.driving.task import to_control
from unswayed.envs.families import settings_for
from unswayed.envs.parts import STATE, Part

SKY, LANE = "pixels@mask", road.LANE_CENTRES[1]


def family(env_id="drive/highway", **settings):
    return Conditions(settings_for({"env": env_id, "render_size": 12}, settings)).family


def scene(offset, speed, turn=0.0, other=None):
    """Our car, and at most one that stands still at `other`: metres ahead, and its offset."""
    traffic = Traffic()
    traffic.along[:] = 100 - 15 * np.arange(CARS)
    traffic._lanes[0] = offset
    if other:
        traffic.along[1], traffic._lanes[1] = 100 + other[0], other[1]
    traffic._cruise[1:] = 0
    traffic._recycle = lambda: None
    traffic._put(np.arange(CARS), 0)
    traffic._put(np.array([0]), speed)
    traffic.yaws[0] += turn
    return traffic


def drive(traffic, steps):
    ticks = []
    for _ in range(steps):
        control = to_control(*follow(read_situation(traffic)))
        ticks += [traffic.tick(control) for _ in range(4)]
    return ticks


@pytest.mark.parametrize(
    ("offset", "turn", "lane"), [(-0.4, 0, 1), (0.4, 0, 2), (6.5, 0, 3), (-5.25, -0.15, 0)]
)
def test_it_settles_in_the_nearest_lane_at_its_cruising_speed(offset, turn, lane):
    traffic = scene(offset, 12, turn)
    ticks = drive(traffic, 50)
    assert not any(tick.off_road for tick in ticks)
    assert traffic.offsets[0] == pytest.approx(road.LANE_CENTRES[lane], abs=0.1)
    assert ticks[-1].speed == pytest.approx(CRUISE, abs=0.5)


def test_it_stops_behind_a_car_that_stands_in_its_lane_and_passes_one_in_the_next():
    blocked, free = (scene(LANE, CRUISE, other=(60, lane)) for lane in (LANE, -LANE))
    ticks = drive(blocked, 60)
    assert not any(tick.impulse for tick in ticks)
    assert ticks[-1].speed < 0.5
    assert 3 < read_situation(blocked).gap < 8
    assert min(tick.speed for tick in drive(free, 30)) > CRUISE - 0.5


def test_its_action_has_no_jumps_between_lanes_or_where_a_car_comes_into_sight():
    across = [scene(offset, 15, other=(15, LANE)) for offset in np.arange(-3, 3, 0.05)]
    nearing = [scene(LANE, 15, other=(ahead, LANE)) for ahead in np.arange(45, 15, -0.25)]
    for scenes in (across, nearing):
        actions = np.array([follow(read_situation(each)) for each in scenes])
        assert np.ptp(actions[:, 1]) == 2
        assert (np.abs(np.diff(actions, axis=0)) < (0.05, 0.5)).all()
    assert read_situation(nearing[0])[-2:] == (SIGHT, 0)


def test_it_drives_whole_episodes_in_traffic_from_the_state_alone():
    assert family().has_scripted_teacher()
    envs, total = family().open_state(2, training=False), 0
    states = envs.reset(seed=100)[0][STATE]
    for _ in range(250):
        actions = envs.scripted_actions()
        expected = [follow(Situation(*state)) for state in states.tolist()]
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        observation, reward, _, _, info = envs.step(actions)
        states, total = observation[STATE], total + reward
    assert (total > 100).all()
    assert [(each["end"], each["collisions"]) for each in info["summary"]] == [
        ("time_limit", 0)
    ] * 2


def test_a_student_gets_the_usual_frames_their_sky_and_the_state():
    envs = family().open_for_student("clear", 3, "cpu", state=True, masks=True)
    plain = family().open("clear", 3, "cpu", training=True)
    for each in (envs, plain):
        each.reset(seed=0)
        each.step(each.scripted_actions())
    observation, frames = (e.reset(options={"reset_mask": [0, 1, 0]})[0] for e in (envs, plain))
    assert np.array_equal(observation["pixels"], frames)
    assert observation in envs.observation_space
    assert envs.parts[SKY] == Part("mask", [12, 60], "bool", None, 0, 1)
    assert observation[SKY][:, 0].mean() > 0.5
    assert not observation[SKY][:, 6:].any()  # The cameras are level.
    assert (observation[STATE][:, 2] > 0).tolist() == [True, False, True]  # The speed.
    for name, part in envs.restore(envs.state()).items():
        assert np.array_equal(observation[name], part)


def test_carla_says_what_to_do_for_a_teacher():
    carla = family("carla/town04", teacher="state")
    assert not carla.has_scripted_teacher()
    for attempt in (
        carla.check,
        lambda: carla.open_state(1, training=True),
        lambda: carla.open_for_student("dbc", 1, "cpu", state=True, masks=True),
    ):
        with pytest.raises(UnswayedError, match="name that with --teacher"):
            attempt()
