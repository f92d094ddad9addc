"""`unswayed record`: what it stores, and what it leaves when it is stopped."""

import json
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import Beacon, Simulated, TwoButtons, follow_the_side, tiny_agent

import unswayed
from unswayed import UnswayedError
from unswayed.cli import main
from unswayed.datasets.data_set import DataSet

pytest.importorskip("pyarrow")
PIXELS = "observation.images.pixels"


class Arm(gym.Env):
    """Its seed sets its frames, its length and whether it succeeds. It logs all that happens."""

    action_space = spaces.Box(np.float32([0, -5]), np.float32([10, 5]))
    observation_space = spaces.Dict(
        pixels=spaces.Dict(
            front=spaces.Box(0, 255, (101, 95, 3), np.uint8),
            wrist=spaces.Box(0, 1, (1, 9, 11), np.float32),
        ),
        agent_pos=spaces.Box(-1, 1, (2,)),
    )

    def __init__(self, event=lambda arm, info: None):
        self.episodes, self.event = [], event

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length, self.succeeds = self.np_random.integers(2, 6), self.np_random.random() < 0.5
        self.log = {"seed": seed, "succeeds": self.succeeds, "shown": [], "actions": []}
        return self.show(), {}

    def step(self, action):
        time = len(self.log["actions"]) + 1
        self.episodes += [self.log] * (time == 1)
        over = time == self.length
        info = {"is_success": over and self.succeeds}
        self.event(self, info)
        self.log["actions"].append(info.get("intervene_action", action).copy())
        return self.show(), time, over and self.succeeds, over and not self.succeeds, info

    def show(self):
        random = self.np_random
        front = random.integers(256, size=(101, 95, 3), dtype=np.uint8)
        shown = {
            "pixels": {"front": front, "wrist": random.random((1, 9, 11), np.float32)},
            "agent_pos": random.uniform(-1, 1, 2).astype(np.float32),
        }
        self.log["shown"].append(shown)
        return shown


def reach(observation):
    return observation["agent_pos"] * 4 + [5, 0]


def frames_of(data, episode, camera):
    return np.stack(list(data.frames(episode, camera)))


def assert_holds(folder, logs):
    data = DataSet.open(folder)
    assert [each.number for each in data.episodes] == list(range(len(logs)))
    for episode, log in zip(data.episodes, logs, strict=True):
        shown = log["shown"][:-1]
        np.testing.assert_allclose(episode.action, log["actions"], atol=1e-6)
        np.testing.assert_array_equal(episode.reward, np.arange(len(shown)) + 1)
        joints, cameras = ([each[name] for each in shown] for name in ("agent_pos", "pixels"))
        np.testing.assert_array_equal(episode.readings["observation.state"], joints)
        front, wrist = (frames_of(data, episode, f"observation.images.{n}") for n in cameras[0])
        np.testing.assert_array_equal(front, [each["front"] for each in cameras])
        grey = np.array([255 * each["wrist"][0] for each in cameras])[..., None].repeat(3, 3)
        np.testing.assert_allclose(wrist, grey, atol=0.501)
        assert episode.done
        assert episode.terminated == episode.success == log["succeeds"]
    assert sorted(path.name for path in folder.iterdir()) == ["data", "meta", "videos"]


def test_it_stores_what_the_env_showed_and_what_was_done(tmp_path):
    def take_over(arm, info):
        if len(arm.log["actions"]) == 1:
            info["intervene_action"] = np.float32([9.5, -4])

    arm = Arm(take_over)
    made = unswayed.record(reach, arm, episodes=6, out=tmp_path)
    assert_holds(tmp_path, arm.episodes)
    assert all(each.action[1, 0] == pytest.approx(9.5) for each in DataSet.open(tmp_path).episodes)
    assert made.outcomes == [log["succeeds"] for log in arm.episodes]
    assert 0 < made.success.rate < 1
    assert made.steps == sum(len(log["actions"]) for log in arm.episodes)


def test_our_agent_is_recorded_at_the_envs_size_on_episodes_that_no_evaluation_plays(tmp_path):
    arm = Arm()
    with tiny_agent(arm, frame_size=16) as agent:
        unswayed.record(agent, episodes=3, out=tmp_path / "first")
        assert_holds(tmp_path / "first", arm.episodes)
        unswayed.record(agent, episodes=3, out=tmp_path / "second", seed=7)
        agent.evaluate(episodes=3)
    assert len({log["seed"] for log in arm.episodes}) == 9


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_envs_side_by_side_give_the_same_data_set_as_one(tmp_path, mode):
    how = {"episodes": 4, "only_successes": True}
    alone = unswayed.record(reach, Arm(), out=tmp_path / "one", **how)
    env = SyncVectorEnv([Arm] * 3, autoreset_mode=mode) if mode else Arm
    many = unswayed.record(reach, env, out=tmp_path / "many", eval_envs=None if mode else 3, **how)
    assert many.outcomes == alone.outcomes
    assert DataSet.open(tmp_path / "many").digest == DataSet.open(tmp_path / "one").digest


def test_only_successes_plays_on_up_to_a_limit(tmp_path):
    arm = Arm()
    made = unswayed.record(reach, arm, episodes=4, out=tmp_path / "all", only_successes=True)
    assert made.played == len(arm.episodes) > 4
    assert_holds(tmp_path / "all", [log for log in arm.episodes if log["succeeds"]])
    how = {"episodes": 4, "only_successes": True, "tries": made.played - 1}
    with pytest.raises(UnswayedError, match=f"only 3 of {made.played - 1} episodes succeeded"):
        unswayed.record(reach, Arm(), out=tmp_path / "few", **how)
    assert len(DataSet.open(tmp_path / "few").episodes) == 3
    with pytest.raises(UnswayedError, match="reported no success"):
        unswayed.record(follow_the_side, Simulated(), out=tmp_path / "none", **how)
    assert not (tmp_path / "none").exists()


def test_a_success_that_is_first_reported_late_reaches_the_earlier_files(tmp_path, monkeypatch):
    def quiet_at_first(arm, info):
        info.clear()
        info |= {"is_success": True} if len(arm.episodes) == 3 else {}

    monkeypatch.setattr("unswayed.datasets.writer.FILE_STEPS", 1)
    unswayed.record(reach, Arm(quiet_at_first), episodes=4, out=tmp_path)
    assert [each.success for each in DataSet.open(tmp_path).episodes] == [False, False, True, False]


def unplug():
    raise OSError("unplugged")


@pytest.mark.parametrize(
    ("stop", "error"),
    [(unplug, UnswayedError), (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt)],
)
def test_a_stop_leaves_the_episodes_that_had_ended(tmp_path, stop, error):
    arm = Arm(lambda arm, _: len(arm.episodes) == 3 and stop())
    with pytest.raises(error, match="holds 2 whole"):
        unswayed.record(reach, arm, episodes=5, out=tmp_path)
    assert_holds(tmp_path, arm.episodes[:2])


def test_a_teacher_that_acts_on_the_state_is_filmed(tmp_path):
    with tiny_agent("demo/chase", preset="teacher", eval_steps=4) as teacher:
        made = unswayed.record(teacher, episodes=2, out=tmp_path, render_size=33, scenery="simple")
        data = DataSet.open(tmp_path)
        episode = data.episodes[1]
        (states,) = episode.readings.values()
        np.testing.assert_allclose(
            teacher.predict({"@state": states})[0], episode.action, atol=1e-5
        )
    assert data.cameras == {PIXELS: (33, 33)}
    assert list(data.readings) == ["observation.environment_state"]
    assert np.diff(frames_of(data, episode, PIXELS), axis=0).any()
    assert (made.cut, episode.length, episode.terminated) == (2, 4, False)


def test_an_object_with_predict_and_whole_number_actions(tmp_path):
    class Presser:
        def predict(self, frame, **_):
            return 3 + (frame[..., 5, 8, 0] == 255), None

    assert unswayed.record(Presser(), TwoButtons(), episodes=1, out=tmp_path).mean_return == 10
    data = DataSet.open(tmp_path)
    (episode,) = data.episodes
    assert (data.discrete, data.action_shape, episode.success) == (True, (1,), None)
    lit = frames_of(data, episode, PIXELS)[:, 5, 8, 0] == 255
    np.testing.assert_array_equal(episode.action[:, 0], 3 + lit)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"depth": spaces.Box(0, 5, (12, 12))}, "'depth' is depth"),
        (dict.fromkeys(["state", "agent_pos"], Beacon.action_space), "both be stored as"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_name(tmp_path, parts, message):
    space = spaces.Dict(parts | {"camera": Beacon.observation_space})
    env = gym.wrappers.TransformObservation(Beacon(), lambda _: space.sample(), space)
    with pytest.raises(UnswayedError, match=message):
        unswayed.record(lambda _: [0], env, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_the_command_reports_and_overwrites_nothing(tmp_path, capsys):
    here = Path(__file__)
    command = ["record", f"{here}:reach", "--env", f"{here.stem}:Arm", "--episodes", "2", "--out"]
    assert main([*command, str(tmp_path / "a"), "--json"]) == 0
    told, data = json.loads(capsys.readouterr().out), DataSet.open(tmp_path / "a")
    assert told["returns"] == [each.reward.sum() for each in data.episodes]
    assert told["success"] == np.mean([each.success for each in data.episodes])
    assert main([*command, str(tmp_path / "b")]) == 0
    assert f"episodes 2, steps {told['steps']}, mean return" in capsys.readouterr().out
    assert main([*command, str(tmp_path / "a"), "--seed", "1"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert DataSet.open(tmp_path / "a").digest == data.digest
