"""Changes of camera pose, lighting and object colours."""

import chase_in_mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import noise_frames, tiny_agent, write_video

import unswayed
from unswayed import UnswayedError
from unswayed.envs.control.batch import ControlBatch
from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.scene import TaskScene
from unswayed.envs.control.tasks import TASKS, suite
from unswayed.envs.drawing.variation import Variation
from unswayed.scenery.backgrounds import CHANGES, Background

DOMAINS = [f"dmc/{domain}-{task}" for domain, task in dict(reversed(suite.ALL_TASKS)).items()]


def batch(background, count=1, env_id="demo/chase"):
    return ControlBatch(env_id, Background.parse(background), count)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.sampled_from(["none", "simple", "clips/a+b", "c:d"]),
    st.lists(st.sampled_from([":grey", *(f"+{change}" for change in CHANGES)]), unique=True),
)
def test_endings_come_in_any_order_and_survive_being_written_down(source, endings):
    background = Background.parse(source + "".join(endings))
    assert background.source.endswith(source)
    assert background.name.endswith("".join(sorted(set(endings) - {":grey"})))
    assert background == Background.parse(source + "".join(reversed(endings)))
    assert background == Background.parse(str(background))
    assert (background.tone == "grey") == (":grey" in endings)


def test_a_plus_in_a_real_path_is_part_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("phone+camera", "simple+camera"):
        (tmp_path / folder).mkdir()
    assert Background.parse("phone+camera") == Background(str(tmp_path / "phone+camera"))
    assert Background.parse("phone+camera:grey+lighting").name == "phone+camera-grey+lighting"
    assert Background.parse("simple+camera").source == "simple"


def test_a_misspelt_or_impossible_change_is_refused():
    with pytest.raises(UnswayedError, match="Did you mean lighting"):
        Background.parse("simple+camera+lightning")
    with pytest.raises(UnswayedError, match=r"does not exist.*\+camera \+lighting \+objects"):
        batch("clips+colours")
    with pytest.raises(UnswayedError, match=r"\+camera needs demo/chase or a dmc task"):
        Background.parse("simple+camera").open(84)


@pytest.mark.parametrize(
    ("training", "test", "seen"),
    [
        ("simple", "simple+camera", False),
        ("none+camera", "none+camera+objects", False),
        ("photos+lighting", "photos+objects", False),
        ("simple+camera", "photos", False),
        ("simple+camera", "simple", True),
        ("photos+camera+lighting", "photos:grey+lighting", True),
    ],
)
def test_a_test_condition_must_add_something(training, test, seen):
    assert Background.parse(test).overlaps(Background.parse(training), 16) == seen


def test_an_unreadable_file_is_named_before_training_whatever_the_changes(tmp_path):
    write_video(tmp_path / "a.mp4", noise_frames(0))
    (tmp_path / "b.mp4").write_text("not a video")
    with pytest.raises(UnswayedError, match=r"b\.mp4"):
        tiny_agent("demo/chase", test_background=[f"{tmp_path}+camera"])


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_touches_neither_physics_nor_reward_nor_the_background(change):
    outcomes, pictures = set(), []
    for background in ("photos", f"photos+{change}"):
        env = unswayed.make("dmc/walker-walk", background)
        env.reset(seed=3)
        env.reset()
        rewards = [env.step(env.action_space.high)[1] for _ in range(5)]
        outcomes.add((*rewards, *env.physics.get_state()))
        pictures.append(env.render())
    assert len(outcomes) == 1
    differs = (pictures[0] != pictures[1]).any(2)
    assert differs.mean() > 0.02
    assert not differs[:8].any()  # Only the photograph is up there.
    assert differs[-1].any() == (change != "objects")  # And only the floor down here.


@pytest.mark.parametrize("change", ["camera", "lighting", "objects"])
def test_each_episode_and_env_has_its_own_draw_and_it_is_restored(change):
    together, alone, restored = (batch(f"none+{change}", count) for count in (2, 1, 2))
    plain = batch("none")

    def look(env, seed=None):
        """The picture of one fixed state."""
        env.reset(seed=seed)
        for instance in env.instances:
            instance.env.physics.data.qpos[:] = 0.5
            instance.env.physics.data.mocap_pos[0, :2] = -0.5
        return env.step(np.zeros((env.num_envs, 2)))[0]

    first, second = look(together, [4, 9]), look(together)
    assert np.array_equal(look(plain, 4), look(plain))
    assert len({picture.tobytes() for picture in (*first, *second, *look(plain))}) == 5
    assert np.array_equal(first[1], look(alone, 9)[0])
    assert np.array_equal(second[1], together.step(np.zeros((2, 2)))[0][1])  # It holds still.

    together.reset()
    frames = together.step(np.ones((2, 2)))[0]
    restored.reset(seed=0)
    assert np.array_equal(restored.restore(together.state()), frames)


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/quadruped-fetch", *DOMAINS])
def test_the_camera_keeps_the_subject_in_view_and_stays_above_the_floor(env_id):
    task = chase_in_mujoco.TASK if env_id == "demo/chase" else TASKS[env_id]
    instance = TaskInstance(task, 1, None)
    model, data = instance.world
    scene = TaskScene(model, task, 84, True, ["camera"])
    half_width = np.tan(np.radians(scene.model.cam_fovy[0]) / 2)
    is_subject = ~np.isin(scene.model.geom_type, (0, 1))  # Planes and terrain.

    def in_view(pose):
        seen = (pose["geom_xpos"][is_subject] - pose["cam_xpos"]) @ pose["cam_xmat"]
        return np.abs(seen[:, :2]).max(1) < -seen[:, 2] * half_width

    for episode in range(3):
        instance.reset(episode)
        plain = scene.poses(model, data)
        for seed in np.random.SeedSequence(episode).spawn(50):
            moved = scene.poses(model, data, Variation(["camera"], seed))
            assert in_view(moved)[in_view(plain)].mean() >= 0.9
            assert moved["cam_xpos"][2] > 0.8 * plain["cam_xpos"][2]


def test_overlays_count_as_seen_under_the_changes_of_training():
    settings = {"background": "simple+camera", "overlay": "photos"}
    with pytest.raises(UnswayedError, match="overlays"):
        unswayed.Agent(test_background="photos+camera", **settings)
    assert (
        unswayed.Agent(test_background="photos+lighting", **settings).remarks["photos+lighting"]
        == "unseen"
    )
