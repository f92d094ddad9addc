import json
import multiprocessing
import shlex
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
import pytest
from probes import Beacon, Simulated, follow_the_side, tiny_agent
from scipy import stats

import unswayed
from unswayed import UnswayedError
from unswayed.auditing.results import Mean
from unswayed.cli import main, train
from unswayed.envs.own.sources import Sources

ENV = "probes:Beacon"

SAVED_RUN = Path(__file__).parent / "saved/0.6.0/student"


def look_for_white(frame):
    """Finds the light only while it is bright."""
    return np.float32([(frame[5, 8] > 200).all()]) - (frame[5, 2] > 200).all()


def look_to_the_brighter_side(frame):
    return np.sign([frame[4:8, 6:].mean() - frame[4:8, :6].mean()])


def wait_for_a_helper(frame):
    """In a changed condition, the first process waits until another has played."""
    if multiprocessing.current_process().name.startswith("Spawn"):
        Path("helped").touch()
    deadline = time.monotonic() + 120
    while frame.max() < 255 and not Path("helped").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return look_for_white(frame)


def push_right(observation):
    return [1.0]


def read_the_wrist(observation):
    return look_for_white(observation["wrist"])


class TwoCameras(gym.ObservationWrapper):
    """It succeeds if the last push was the right one."""

    def __init__(self):
        super().__init__(Beacon())
        self.observation_space = gym.spaces.Dict(front=Beacon.observation_space)
        self.observation_space["wrist"] = Beacon.observation_space

    def observation(self, frame):
        return {"front": frame, "wrist": frame}

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"is_success": truncated and reward > 0}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_json(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_finds_what_breaks_a_policy_and_puts_the_worst_first():
    found = unswayed.audit(look_for_white, Beacon, only=["dark", "glare"])
    returns = {name: score.mean_return.value for name, score in found.conditions.items()}
    assert list(returns.values()) == [10, 0, 0, 0, 10, 10, 10]
    assert list(found.broken) == ["dark-1", "dark-2", "dark-3"]
    assert "its cameras" not in found.summary
    assert found.hardening == (
        "unswayed.Agent(env=env, dagger={'corrupt': ['dark']}, out='runs/hardened', "
        "teacher=policy).learn()"
    )
    assert not unswayed.audit(look_to_the_brighter_side, Beacon, only="dark").broken


@pytest.mark.parametrize(
    ("policy", "env", "settings", "count"),
    [
        (follow_the_side, Simulated, {}, 30),
        (push_right, lambda: gym.vector.SyncVectorEnv([Beacon] * 2), {}, 28),
        (lambda _: [0.3, -0.2], "demo/chase", {"render_size": 16, "eval_steps": 6}, 34),
    ],
)
def test_a_policy_that_ignores_its_cameras_loses_nothing(policy, env, settings, count):
    found = unswayed.audit(policy, env, episodes=3, **settings)
    assert len(found.conditions) == count
    (returns,) = {tuple(each.played.evaluation.returns) for each in found.conditions.values()}
    assert any(returns)
    assert "check that it acts on its cameras" in found.summary
    assert not found.broken


def test_a_policy_that_reads_the_envs_own_observation_sees_the_background():
    def dark_sky(observation):
        return observation["side"] * (observation["camera"][0].max() < 60)

    found = unswayed.audit(dark_sky, Simulated, only=["scenery"])
    assert found.clean.mean_return.value == 10
    assert found.conditions["background-photos"].mean_return.value < 5


def test_each_camera_is_changed_alone_and_success_is_counted():
    found = unswayed.audit(read_the_wrist, TwoCameras, only=["dark"], episodes=4)
    assert set(found.broken) == {"dark-1", "dark-2", "dark-3", "dark-3@wrist"}
    front, wrist = (found.conditions[f"dark-3@{name}"] for name in ("front", "wrist"))
    assert front.success.rate == 1
    assert (wrist.success.rate, wrist.success.high) == (0, pytest.approx(0.49, abs=0.001))
    assert "0% (0-49%)" in str(found)


def test_intervals_are_students():
    values = np.random.default_rng(0).normal(size=7)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert Mean.of(values).interval == pytest.approx(expected)
    assert Mean.of(values[:1]).interval is None


def test_one_of_our_runs_gets_evals_score_and_is_marked_where_it_trained(tmp_path, capsys):
    run, augmented = tmp_path / "run", {"method": "rad", "augmentation": ["cutout"]}
    tiny_agent(ENV, out=run, frames=60, eval_episodes=3, **augmented).learn()
    scored = as_json(capsys, "eval", run, "--env", ENV)
    found = as_json(capsys, "audit", run, "--env", ENV, "--only", "noise", "occlusion")
    assert found["conditions"]["clean"]["returns"] == scored["returns"]
    assert found["conditions"]["noise-3"]["returns"] != scored["returns"]
    seen = {each.get("kind") for each in found["conditions"].values() if each["exposure"] == "seen"}
    assert seen == {None, "occlusion"}


def test_its_last_line_is_a_command_that_hardens_the_policy(tmp_path, capsys):
    (tmp_path / "runs/hardened").mkdir(parents=True)
    policy = "test_audit:look_for_white"
    flags = ["--env", ENV, "--only", "dark", "glare", "--episode-steps", "8"]
    assert main(["audit", policy, *flags]) == 0
    program, command, *flags = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert (program, command) == ("unswayed", "distill")
    s, out = train.parse(flags, Sources())
    assert str(out) == "runs/hardened-2"
    assert (s.teacher, s.env, s.episode_steps, s.dagger.corrupt) == (policy, ENV, 8, ("dark",))
    student = tiny_agent(ENV, teacher=policy, frame_stack=1, dagger={"corrupt": s.dagger.corrupt})
    again = unswayed.audit(student.learn(400), only=["dark"])
    assert again.conditions["dark-3"].mean_return.value > 7
    assert again.conditions["dark-3"].exposure == "seen"


def test_the_command_shows_a_foreign_teacher_the_frames_that_it_was_audited_on():
    def weigh(frames):
        return np.full(2, frames.mean() / 255)

    found = unswayed.audit(
        weigh, "demo/chase", episodes=2, only=["dark"], eval_steps=5, scenery="none"
    )
    line = found.hardening.replace("out='runs/hardened'", "frames=1, eval_steps=5")
    student = eval(line, {"unswayed": unswayed, "policy": weigh})
    assert student.evaluate_teacher(2).returns == found.clean.played.evaluation.returns


def test_a_student_is_hardened_by_its_own_teacher_from_where_it_is(tmp_path):
    short = {"dagger": {"teacher_frames": 40}, "frames": 30}
    run, hardened = tmp_path / "run", tmp_path / "hardened"
    tiny_agent("probes:Simulated", teacher="state", out=run, **short).learn()
    found = unswayed.audit(run, "probes:Simulated", episodes=1, only=["dark"])
    assert main([*shlex.split(found.hardening)[1:], "--out", str(hardened), "--frames", "30"]) == 0
    s = unswayed.Agent.load(hardened).settings
    assert (s.teacher, s.start_from) == (str(run / "teacher"), str(run))
    assert s.dagger.state
    with pytest.raises(UnswayedError, match="acts on the state"):
        unswayed.audit(run / "teacher", "probes:Simulated")


def test_eval_scores_someone_elses_policy(capsys):
    scored = as_json(capsys, "eval", "test_audit:read_the_wrist", "--env", "test_audit:TwoCameras")
    assert (scored["mean_return"], scored["success"]) == (10, 1)


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags = []
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def test_the_page_has_a_picture_and_a_clip_of_each_and_names_stay_text(tmp_path):
    class Hostile(TwoCameras):
        def __init__(self):
            super().__init__()
            self.observation_space["<script>/../#"] = self.observation_space.spaces.pop("front")

        def observation(self, frame):
            return {"<script>/../#": frame, "wrist": frame}

    unswayed.audit(read_the_wrist, Hostile, only=["dark", "blur"], episodes=2, out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    unswayed.audit(read_the_wrist, Hostile, only=["dark"], episodes=2, out=tmp_path)
    tags = Page(tmp_path / "index.html").tags
    assert "script" not in {tag for tag, _ in tags}
    for tag, folder in (("img", "pictures"), ("video", "clips")):
        shown = {tmp_path / each["src"] for name, each in tags if name == tag}
        assert len(shown) == 6
        assert shown == set((tmp_path / folder).iterdir())
    with av.open(str(tmp_path / "clips/00-clean.mp4")) as clip:
        frames = list(clip.decode(video=0))
    assert (len(frames), frames[0].width) == (20, 2 * frames[0].height)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_workers_give_the_same_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    flags = ["test_audit:wait_for_a_helper", "--env", ENV, "--eval-envs", 2, "--out", tmp_path]
    shared, alone = (as_json(capsys, "audit", *flags, "--workers", count) for count in (2, 1))
    assert alone == shared


def test_a_policy_that_does_not_fit_is_refused_with_both_shapes():
    class Model:
        observation_space = gym.spaces.Box(0, 255, (3, 64, 48), np.uint8)

        def predict(self, observation):
            raise AssertionError

    with pytest.raises(UnswayedError, match=r"\(3, 64, 48\).*\(12, 12, 3\)"):
        unswayed.audit(Model(), Beacon)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("test_audit:push_right", "name the env"),
        ("model.zip --env probes:Beacon", "is a pickle"),
        ("missing --env probes:Beacon", "missing"),
        ("test_audit:push_right --env probes:Beacon --only fog", "kind of change 'fog'"),
        ("test_audit:push_right --env probes:Beacon --episodes 0", "at least 1"),
        ("test_audit:push_right --env probes:Beacon --workers 0", "at least 1"),
        ("test_audit:push_right --env probes:Beacon --batch-size 3", "setting of training"),
        ("test_audit:push_right --env probes:Beacon --episods 3", "--episods"),
        ("test_audit:push_right --env probes:Beacon --test-background photos", "needs a mask"),
        ("test_audit:push_right --env probes:Beacon --out mine", "not from an earlier audit"),
        pytest.param(f"{SAVED_RUN} --action-repeat 2", "keeps the settings of its run", id="ours"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(flags, cause, tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.html").write_text("mine")
    assert main(["audit", *flags.split()]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "index.html"]
