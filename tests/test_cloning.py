import json
import shlex
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from probes import Beacon, TwoButtons, assert_same_weights, tiny_agent, tiny_settings
from recorded import CAMERA, STATE, random_episodes, write_data_set

import unswayed
from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.datasets.data_set import DataSet
from unswayed.envs.recorded.actions import RecordedActions
from unswayed.export import export_policy

FLAGS = ["--device", "cpu", "--batch-size", "16", "--encoder.strides", "2", "1"]


def beacon_episodes(count=8, dark=False, buttons=False, unit=1.0):
    """A perfect player's episodes. Its readings are noise."""
    env, episodes = Beacon(dark), []
    for seed in range(count):
        frames, sides = [env.reset(seed=seed)[0]], [env.side]
        for _ in range(9):
            frames.append(env.step([0])[0])
            sides.append(env.side)
        sides = np.array(sides)
        action = 3 + (sides > 0) if buttons else unit * sides[:, None]
        episodes.append({CAMERA: np.array(frames), "action": action})
    return episodes


@pytest.fixture(scope="module")
def beacon(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data") / "beacon", beacon_episodes())


@pytest.fixture(scope="module")
def trained(beacon, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return clone(beacon, frames=3200, out=out, eval_episodes=5).learn(), out


def clone(data, **changes):
    return tiny_agent(None, data=data, **{"held_out": 0.25, "log_every": 800} | changes)


def test_a_clone_learns_from_the_frames_and_not_without_them(trained, tmp_path):
    assert trained[0].evaluate().means["error"] < 0.3
    dark = write_data_set(tmp_path / "dark", beacon_episodes(dark=True))
    assert clone(dark, frames=3200).learn().evaluate().means["error"] > 0.8


def test_a_clone_plays_an_env_whose_camera_has_another_name(trained):
    assert trained[0].evaluate(env=Beacon).mean_return > 8


def test_an_env_beside_the_data_is_a_test(beacon):
    agent = Agent(Beacon, data=beacon, **tiny_settings(frames=32, eval_episodes=1)).learn()
    played = {row["condition"]: "error" in row for row in agent.history["eval"]}
    assert played["clean"]
    assert list(played.values()).count(False) == 1


def test_discrete_actions_are_cloned(tmp_path):
    data = write_data_set(tmp_path / "d", beacon_episodes(buttons=True))
    agent = clone(data, frames=3200).learn()
    assert agent.evaluate().means["error"] < 0.1
    assert agent.evaluate(env=TwoButtons).mean_return > 8


def test_no_frame_of_a_held_out_episode_is_trained_on(tmp_path):
    episodes = random_episodes([6] * 8, size=(12, 12))
    for number, episode in enumerate(episodes):
        episode[STATE][:, 0] = number
    agent = clone(write_data_set(tmp_path / "d", episodes))
    drawn = agent.trainer.buffer.minibatch(2000, ["now", "next"]).observations
    trained_on = {int(x) for each in drawn.values() for x in each[STATE][:, 0]}
    scored = {episode.number for episode in agent.conditions.family.recordings.scored}
    assert len(scored) == 2
    assert trained_on == set(range(8)) - scored


def test_each_stack_comes_with_the_action_that_was_recorded_on_it(tmp_path):
    episodes = random_episodes([5, 1, 7], size=(12, 12))
    agent = clone(write_data_set(tmp_path / "d", episodes), held_out=0, frame_stack=2)
    batch = agent.trainer.buffer.minibatch(300, ["now"])
    rows = {
        e[STATE][t].tobytes(): (e[CAMERA][[max(t - 1, 0), t]], e["action"][t])
        for e in episodes
        for t in range(len(e["action"]))
    }
    now, labels = batch.observations["now"], agent.spec.to_env(batch.recorded["label"].numpy())
    assert {state.numpy().tobytes() for state in now[STATE]} == rows.keys()
    for state, stack, label in zip(now[STATE], now[CAMERA], labels, strict=True):
        frames, action = rows[state.numpy().tobytes()]
        np.testing.assert_array_equal(stack.view(2, 3, 12, 12).movedim(1, 3), frames)
        np.testing.assert_allclose(label, action, atol=1e-6)


def test_errors_are_in_deviations_and_leave_out_what_never_varies():
    recorded = np.array([[0, 10, 5], [2, 30, 5]], np.float32)
    error = RecordedActions([recorded], discrete=False).error
    assert error(recorded + np.array([3, 40, 99]), recorded) == pytest.approx(12.5**0.5)
    assert error(np.tile(recorded.mean(0), (2, 1)), recorded) == 1
    assert RecordedActions([np.arange(4)], True).error(np.zeros(4), np.arange(4)) == 0.75


def test_the_command_reports_errors_beside_repeating_the_last_action(tmp_path, capsys):
    episodes = random_episodes([4, 4], size=(12, 12))
    for episode in episodes:
        episode["action"] = np.float32([[-1], [1], [-1], [1]])
    data, out = write_data_set(tmp_path / "d", episodes), tmp_path / "run"
    command = ["distill", "--data", str(data), "--frames", "32", "--out", str(out), *FLAGS]
    assert main(command) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["repeating", "the", "last", "action", "2.000"] in lines
    assert ["one", "constant", "action", "1.000"] in lines
    assert {("clean", "seen"), ("photos", "unseen"), ("dark-2", "seen")} <= {
        tuple(line[:2]) for line in lines
    }
    assert main(["eval", str(out)]) == 0
    assert "Repeating the last action has 2.000" in capsys.readouterr().out
    assert main(["report", str(out), "--out", str(tmp_path / "report")]) == 0


def test_a_clone_resumes_exactly_and_its_checkpoint_holds_no_frames(beacon, tmp_path):
    whole = clone(beacon, frames=160).learn()
    clone(beacon, frames=160, out=tmp_path / "run").learn(64)
    assert_same_weights(clone(beacon, frames=160, out=tmp_path / "run").learn(), whole)
    assert whole.trainer.state_dict()["data set"]["frames"] == {}


def test_recordings_that_have_changed_are_refused_and_moved_ones_are_found(tmp_path):
    project = tmp_path / "project"
    data = write_data_set(project / "d", beacon_episodes(3))
    clone(data, frames=64, out=project / "run").learn(32)
    moved = project.rename(tmp_path / "moved")
    assert clone(moved / "d", frames=64, out=moved / "run").learn(16).frames == 48
    assert len(Agent.load(moved / "run").evaluate().returns) == 1
    shutil.rmtree(moved / "d")
    write_data_set(moved / "d", beacon_episodes(4))
    with pytest.raises(UnswayedError, match="have changed since this run began"):
        clone(moved / "d", frames=64, out=moved / "run")


@pytest.mark.slow
def test_the_export_takes_frames_as_recorded_and_acts_in_the_recorded_units(tmp_path):
    episodes = beacon_episodes(3, unit=90.0)
    for episode in episodes:
        episode[CAMERA] = episode[CAMERA].repeat(3, 1).repeat(4, 2)
    data = write_data_set(tmp_path / "d", episodes)
    agent = clone(data, frames=800, frame_size=12, frame_stack=1).learn()
    export_policy(agent, tmp_path / "p.onnx")
    frames = episodes[0][CAMERA][:, None]
    (actions,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(None, {CAMERA: frames})
    np.testing.assert_allclose(actions, agent.predict({CAMERA: frames})[0], atol=1e-2)
    assert 10 < np.abs(actions).max() <= 90


def test_frames_past_the_budget_are_refused_before_any_is_decoded(beacon, monkeypatch):
    monkeypatch.setattr(DataSet, "frames", None)
    with pytest.raises(UnswayedError, match=r"66 frames .* Raise --data-memory-gb"):
        clone(beacon, data_memory_gb=2e-5)


def test_a_simulators_own_state_is_used_only_if_it_is_named(tmp_path):
    hidden = "observation.environment_state"
    episodes = [each | {hidden: each[STATE]} for each in random_episodes(size=(12, 12))]
    data = write_data_set(tmp_path / "d", episodes)
    assert set(clone(data).spec.inputs) == {CAMERA, STATE}
    assert set(clone(data, data_keys=[CAMERA, hidden]).spec.inputs) == {CAMERA, hidden}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data_keys": ["front"]}, "unknown key of the data set"),
        ({"background": "photos"}, "give --overlay"),
        ({"test_background": ["photos+lighting"]}, r"\+lighting needs"),
        ({"observe": ["front"]}, "--data-keys"),
        ({"rate": 10}, "takes no steps"),
        ({"demos": "elsewhere"}, "--demos is for learning from reward"),
    ],
)
def test_what_a_clone_cannot_do_is_refused(beacon, changes, message):
    with pytest.raises(UnswayedError, match=message):
        clone(beacon, **changes)


def test_a_missing_video_is_named_before_a_run_folder_is_made(tmp_path, capsys):
    data = write_data_set(tmp_path / "d", beacon_episodes(2))
    (video,) = data.rglob("*.mp4")
    video.unlink()
    assert main(["distill", "--data", str(data), "--out", str(tmp_path / "run"), *FLAGS]) == 1
    assert video.name in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def bright_side(observation):
    """Pushes towards the light only if that is at full brightness."""
    left, right = observation[CAMERA][5, [2, 9], 0] == 255
    return [float(right) - float(left)]


def test_an_audit_on_recordings_finds_what_moves_the_actions(beacon, tmp_path):
    found = unswayed.audit(bright_side, data=beacon, only=["dark", "glare"], out=tmp_path / "a")
    scores = found.to_json()["conditions"]
    deviation = np.concatenate([each["action"] for each in beacon_episodes()]).std()
    assert scores["clean"]["error"] == scores["clean"]["drift"] == scores["glare-3"]["drift"] == 0
    assert scores["dark-1"]["drift"] == pytest.approx(1 / deviation)
    assert set(found.broken) == {"dark-1", "dark-2", "dark-3"}
    assert "drift (95% interval)" in (tmp_path / "a/index.html").read_text()


def test_drift_is_from_the_policys_own_actions_and_not_the_recorded_ones(beacon):
    found = unswayed.audit(lambda _: [0.0], data=beacon, only=["dark"], episodes=2)
    assert all(s.loss.value == 0 and s.error > 0.9 for s in found.conditions.values())
    assert "No change moved any action" in str(found)


@pytest.mark.slow
def test_one_of_our_agents_is_audited_and_hardened_on_recordings(beacon, tmp_path, capsys):
    teacher = tiny_agent(Beacon, method="none", frames=250, out=tmp_path / "run").learn()
    flags = ["--data", str(beacon), "--only", "dark", "--out", str(tmp_path / "a"), "--json"]
    assert main(["audit", str(tmp_path / "run"), *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["conditions"]["dark-3"]["drift"] > found["conditions"]["dark-1"]["drift"] > 0
    command = shlex.split(found["hardening"])[1:]
    assert main([*command, "--out", str(tmp_path / "hard"), "--frames", "32", *FLAGS]) == 0
    student = Agent.load(tmp_path / "hard")
    assert student.settings.teacher == str(tmp_path / "run")
    first = beacon_episodes(1)[0][CAMERA][[0, 0, 0]]
    label = student.trainer.buffer._columns["label"][0, 0]
    torch.testing.assert_close(label, teacher.predict(first)[0], atol=1e-4, rtol=0)


def test_an_audit_of_a_clone_plays_only_what_was_held_out(trained, beacon, tmp_path):
    found = unswayed.audit(trained[1], data=shutil.copytree(beacon, tmp_path / "c"), only=["blur"])
    assert len(found.clean.played.evaluation.returns) == 2
    assert "--teacher" not in found.hardening
    assert f"--data {beacon}" in found.hardening


def test_recordings_that_do_not_fit_a_policy_are_refused(trained, tmp_path):
    other = write_data_set(tmp_path / "other", random_episodes(size=(12, 12)))
    with pytest.raises(UnswayedError, match="an action has 2 numbers there and 1 here"):
        trained[0].evaluate(data=other)
    wide = write_data_set(tmp_path / "wide", random_episodes(size=(12, 24)))
    with pytest.raises(UnswayedError, match="12x24, which has other proportions"):
        trained[0].evaluate(data=wide)


def test_a_takeover_from_a_clone_is_recorded_beyond_the_clones_own_range(tmp_path):
    class Guided(Beacon):
        def step(self, action):
            return *super().step(action)[:-1], {"intervene_action": [0.9]} if self.time == 2 else {}

    agent = clone(write_data_set(tmp_path / "d", beacon_episodes(2, unit=0.1)))
    unswayed.record(agent, Guided, episodes=1, out=tmp_path / "more")
    actions = DataSet.open(tmp_path / "more").episodes[0].action[:, 0]
    assert actions[1] == pytest.approx(0.9)
    assert np.abs(np.delete(actions, 1)).max() <= 0.1 + 1e-6
