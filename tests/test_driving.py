"""The driving task on a scripted simulator, then the built-in highway."""

import csv
import json
from typing import get_args

import numpy as np
import pytest
import torch
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from probes import assert_same_weights, tiny_agent

import unswayed
from unswayed.analysis.latent_distance import Distance, draw_states
from unswayed.cli import main
from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.highway import Highway, road
from unswayed.envs.driving.highway.traffic import Traffic
from unswayed.envs.driving.simulator import Place, Tick, VehicleControl
from unswayed.envs.driving.task import lane_reward, speed_reward, to_control
from unswayed.envs.driving.weather import CLIMATES, Weather
from unswayed.nn.augmentations import augmentations

CRUISING = Tick(speed=10, offset=0, impulse=0, off_road=False, end_of_road=False)
SMALL = {"render_size": 12, "frame_size": 12, "side_shift": 2}
NOON = Weather(60, 0, 0, 0)


class Scripted:
    count, repeatable = 1, False

    def __init__(self, script=lambda tick: CRUISING):
        self.script, self.weathers = script, []

    def set_weather(self, world, weather):
        self.weathers.append(weather)

    def reset(self, world, seed):
        self.ticks = 0

    def tick(self, world, control):
        self.ticks += 1
        return self.script(self.ticks)

    def draw(self):
        return np.zeros((1, 3, 2, 10), np.uint8)


def play(batch, policy, seed=0):
    batch.reset(seed=seed)
    rewards, frames = [], 0
    while True:
        _, reward, terminated, truncated, info = batch.step([policy()])
        rewards.append(reward.item())
        frames += info["frames"].item()
        if terminated or truncated:
            return rewards, frames, terminated.item(), info["summary"][0]


def test_both_rewards():
    tick, control = CRUISING._replace(offset=1.5, impulse=2000), to_control(-0.25, -0.5)
    assert control == VehicleControl(steer=-0.25, throttle=0, brake=0.5)
    assert speed_reward(tick, control) == pytest.approx(0.5 - 0.2 - 0.25)
    assert lane_reward(tick, control) == pytest.approx(0.2 - 1 - 0.05 - 0.025)
    assert to_control(7, 3) == VehicleControl(1, throttle=1, brake=0)


@pytest.mark.parametrize(
    ("change", "ticks", "end", "terminal"),
    [
        ({}, 1000, "time_limit", False),
        ({"impulse": 500}, 1000, "time_limit", False),
        ({"off_road": True}, 130, "off_road", True),
        ({"end_of_road": True}, 130, "end_of_road", False),
        ({"speed": 0.01}, 200, "stuck", True),
    ],
)
def test_how_episodes_end(change, ticks, end, terminal):
    simulator = Scripted(lambda tick: CRUISING._replace(**change) if tick >= 130 else CRUISING)
    _, frames, terminated, summary = play(
        DrivingBatch(simulator, CLIMATES["clear"], 2), lambda: [0, 1]
    )
    assert (frames, summary["end"], terminated) == (ticks, end, terminal)


def test_a_step_averages_its_ticks_and_the_summary_counts_each_contact_once():
    def script(tick):
        return Tick(tick, 0, 1000 * (tick in (2, 3, 5)), off_road=tick == 6, end_of_road=False)

    actions = iter([[0.1, -1], [-0.4, 1]])
    batch = DrivingBatch(Scripted(script), CLIMATES["clear"], 2)
    rewards, *_, summary = play(batch, lambda: next(actions))
    assert rewards == pytest.approx([0.125 - 0.05 - 0.1, 0.275 - 0.05 - 0.4])
    expected = {"distance": 1.05, "collisions": 2, "steer": 0.2, "brake": 2 / 3, "end": "off_road"}
    assert summary == pytest.approx(expected)
    with pytest.raises(ResetNeeded):
        batch.step([[0, 0]])


@pytest.mark.parametrize("name", ["changing", "clear", "dusk", "storm"])
def test_weather_drifts_smoothly_within_its_climate_during_and_across_episodes(name):
    simulator, climate = Scripted(), CLIMATES[name]
    batch = DrivingBatch(simulator, climate, 2)
    for seed in (0, *[None] * 6):
        play(batch, lambda: [0, 1], seed)
    weathers, span = np.array(simulator.weathers), np.subtract(climate.high, climate.low)
    assert ((climate.low <= weathers) & (weathers <= climate.high)).all()
    assert (np.abs(np.diff(weathers, axis=0)) <= 0.01 * span).all()
    assert (np.ptp(weathers, axis=0) >= 0.7 * span).all()


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (0, Weather(90, 0, 0, 0, wind=0.05)),
        (10, Weather(89.553, 5, 0.16, 0, wind=0.05)),
        (25, Weather(87.237, 12.5, 0.55, 0.15, wind=0.4)),
        (60, Weather(75.073, 30, 0.6, 0.8, wind=0.4)),
        (200, Weather(20.06, 100, 0, 0, wind=0.05)),
    ],
)
def test_dbcs_storm_gathers_and_passes_while_the_sun_sinks(seconds, expected):
    # DBC starts at noon, with the storm's number rising from -50.
    phases = np.array([0, 0, 11 / 14, 0])
    assert CLIMATES["dbc"].at(phases, seconds) == pytest.approx(expected, abs=1e-3)


def test_dbcs_weather_is_dry_five_sevenths_of_the_time_and_never_wets_the_road():
    climate, phases = CLIMATES["dbc"], np.random.default_rng(0).random(4)
    weathers = np.array([climate.at(phases, seconds) for seconds in range(3500)])
    assert ((climate.low <= weathers) & (weathers <= climate.high)).all()
    *_, cloud, rain, wetness, _ = weathers.T
    assert (cloud.max(), rain.max(), wetness.max()) == (0.6, 0.8, 0)
    assert (rain == 0).mean() == pytest.approx(5 / 7, abs=0.005)


@pytest.mark.parametrize("training", ["changing", "dbc"])
def test_only_dusk_and_storm_are_unseen_from_the_training_weather(training):
    overlapping = {name for name, other in CLIMATES.items() if other.overlaps(CLIMATES[training])}
    assert overlapping == {"changing", "dbc", "clear"}


@given(along=st.floats(-3000, 3000), offset=st.floats(-9, 9), error=st.floats(-2, 2))
def test_a_point_projects_back_to_where_it_was_put(along, offset, error):
    point, _ = road.locate(np.array(along), offset)
    assert road.project(point, np.array(along + error))[:2] == pytest.approx(
        (along, offset), abs=0.12
    )


def test_the_road_bends_both_ways_and_closes():
    _, directions = road.locate(np.arange(road.LENGTH + 1))
    curvature = np.angle(directions[1:] / directions[:-1])
    assert -1 / 80 < curvature.min() < -1 / 1000 < 1 / 150 < curvature.max() < 1 / 80


def test_a_lane_follower_far_outscores_random_and_straight_ahead():
    highway, rng = Highway(1, 12), np.random.default_rng(0)
    highway.draw = Scripted().draw  # Nobody looks, and drawing is nearly all of a step.
    batch = DrivingBatch(highway, CLIMATES["changing"], 12)
    for policy in (lambda: rng.uniform(-1, 1, 2), lambda: [0, 1]):
        assert max(sum(play(batch, policy, seed)[0]) for seed in range(4)) < 40
    rewards, _, _, summary = play(batch, highway.follow_lane)
    assert sum(rewards) > 100
    assert (summary["end"], summary["collisions"]) == ("time_limit", 0)


def test_driving_into_traffic_is_a_collision_that_slows_the_car():
    traffic, ticks = Traffic(), []
    for _ in range(1000):
        ticks.append(traffic.tick(VehicleControl(traffic.follow_lanes()[0][0], 1, 0)))
        if ticks[-1].impulse:
            break
    before, during = ticks[-2:]
    assert during.impulse == pytest.approx(1200 * (before.speed - during.speed), rel=0.3)
    assert during.impulse > 500


def test_a_barrier_stops_a_car():
    traffic = Traffic()
    ticks = [traffic.tick(VehicleControl(0.15, 1, 0)) for _ in range(300)]
    assert any(tick.off_road and tick.impulse for tick in ticks)
    assert max(tick.offset for tick in ticks) < road.BARRIER - road.LANE_CENTRES[-1]


def test_weather_changes_the_picture_and_never_the_dynamics():
    outcomes, pictures = [], []
    for weather in CLIMATES:
        env = unswayed.make("drive/highway", size=12, weather=weather)
        env.reset(seed=3)
        steps = [env.step([0.02, 1]) for _ in range(12)]
        outcomes.append([step[1:] for step in steps])
        pictures.append(steps[-1][0].tobytes())
    assert all(outcome == outcomes[0] for outcome in outcomes)
    assert len(set(pictures)) == len(CLIMATES)


@pytest.mark.parametrize(
    "change", [{"sun_azimuth": 180}, {"sun_altitude": 30}, {"cloud": 0.8}, {"rain": 0.5}]
)
def test_each_part_of_the_weather_changes_the_ground(change):
    highway = Highway(2, 12)
    for world, weather in enumerate((NOON, NOON._replace(**change))):
        highway.set_weather(world, weather)
        highway.pose(world, "town", 0, looks=0)
    first, second = highway.draw()[:, :, 6:].astype(int)
    assert (np.abs(first - second) > 8).mean() > 0.03


def test_cameras_run_from_left_to_right_and_a_positive_steer_turns_right():
    highway = Highway(1, 84)
    highway.set_weather(0, NOON)
    highway.pose(0, "highway", 0, looks=0)
    red, green, blue = highway.draw()[0, :, 44:].astype(int)
    _, columns = np.nonzero((red > 200) & (green > 150) & (blue < 100))
    assert len(columns) > 20
    assert np.median(columns) < 210  # The yellow line is on the left.
    traffic = highway.worlds[0].traffic
    before = traffic.yaws[0]
    for _ in range(20):
        traffic.tick(VehicleControl(0.5, 1, 0))
    assert traffic.yaws[0] < before


def test_make_gives_the_papers_observation():
    env = unswayed.make("drive/highway")
    assert env.reset(seed=0)[0].shape == (9, 84, 420)
    check_env(unswayed.make("drive/highway", size=12), skip_render_check=True)


def test_the_paper_preset_follows_table_5():
    agent = unswayed.Agent("drive/highway", preset="paper", replay_size=10, device="cpu")
    s = agent.settings
    assert (s.frames // 4, s.warmup_steps, s.batch_size, s.frame_stack) == (100_000, 100, 128, 3)
    assert agent.networks.encoder.feature_size == 32 * 4 * 25
    draw, *_ = augmentations((s.shift, s.side_shift))["shift"]
    middle = draw(torch.empty(500, 0, 84, 420))[0][:, 42 * 420 + 210]
    assert (middle // 420).unique().tolist() == list(range(38, 47))
    assert (middle % 420).unique().tolist() == list(range(190, 231))


def test_a_run_resumes_exactly_whether_or_not_it_is_evaluated(tmp_path):
    settings = SMALL | {"num_envs": 2, "warmup_steps": 120, "test_weather": "dusk"}
    whole = tiny_agent("drive/highway", frames=560, **settings).learn()
    for frames in (500, 560):
        part = tiny_agent("drive/highway", out=tmp_path, frames=frames, eval_episodes=1, **settings)
        part.learn()
    assert_same_weights(whole, part)
    assert whole.history["train"][-1]["episodes"] > 0 == part.history["train"][-1]["cut_episodes"]


def test_latent_distance_on_hand_worked_numbers():
    latents = np.array([[[0, 0], [3, 4], [0, 0]], [[0, 12], [3, 10], [0, 6]]])
    within = (5 + 0 + 5 + 13**0.5 + 6 + 5) / 6
    assert Distance.of(latents) == Distance(pytest.approx(within), pytest.approx(8))


@pytest.mark.parametrize("place", get_args(Place))
def test_table_2_holds_the_state_still_while_the_scenery_changes(place):
    highway, poses = Highway(1, 12), []
    draw = highway.draw
    highway.draw = lambda: poses.append(highway.worlds[0].traffic.points) or draw()
    frames = draw_states(highway, place, CLIMATES["changing"], 3)
    assert len(np.unique(frames.reshape(12, -1), axis=0)) == 12
    poses = np.reshape(poses, (4, 3, -1))
    assert (poses == poses[:, :1]).all()
    start, end = road.PLACES[place]
    stretch, _ = road.locate(np.arange(start, end))
    assert np.abs(poses[:, 0, :1] - stretch).min(1).max() < road.HALF_WIDTH


@pytest.mark.slow
def test_train_eval_and_distance_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = (
        "train --env drive/highway --render-size 16 --frames 800 --warmup-steps 195 --device cpu"
    )
    for method in ("spd", "none"):
        assert main([*command.split(), "--method", method, "--eval-episodes", "1"]) == 0
    spd, none = (f"runs/drive-highway-{method}-quick-changing-seed0" for method in ("spd", "none"))
    with open(f"{spd}/eval.csv") as evaluation, open(f"{spd}/train.csv") as training:
        rows, (trained,) = list(csv.DictReader(evaluation)), csv.DictReader(training)
    assert [row["condition"] for row in rows] == ["changing", "dusk", "storm"]
    assert 0.4 < float(trained["drive/steer"]) < 0.6  # Uniform draws.
    ends = ("time_limit", "end_of_road", "off_road", "stuck")
    assert sum(float(trained[f"drive/{end}"]) for end in ends) == 1
    capsys.readouterr()

    assert main(["eval", spd, "--weather", "storm", "--json"]) == 0
    (episode,) = json.loads(capsys.readouterr().out)["episodes"]
    assert {name: str(value) for name, value in episode.items()}.items() < rows[2].items()

    assert main(["distance", none, "--relative-to", spd, "--sceneries", "2", "--json"]) == 0
    table = json.loads(capsys.readouterr().out)["rows"]
    assert [row["place"] for row in table[::2]] == ["highway", "town", "bridge"]
    for other, unit in zip(table[::2], table[1::2], strict=True):
        assert (unit["run"], unit["normalised"]) == (spd, 1)
        assert other["normalised"] == pytest.approx(other["distance"] / unit["distance"])
    assert main(["distance", spd, "--sceneries", "2"]) == 0
    assert "bridge" in capsys.readouterr().out

    tiny_agent("demo/chase").save("chase")
    assert main(["distance", spd, "chase"]) == 1
    assert "chase is of demo/chase" in capsys.readouterr().err
