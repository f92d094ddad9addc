"""Our renderer on a user's MuJoCo env."""

from functools import partial

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from mujoco_envs import Ball, Painted, Watched
from PIL import Image
from probes import tiny_agent
from test_own_envs import FOR_SAC, SMALL
from test_own_teaching import STUDENT, Arm, conditions

import unswayed
from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.envs.control.headless import suite
from unswayed.envs.drawing import renderer
from unswayed.envs.drawing.tracing import RayTracer
from unswayed.envs.own import choice, family
from unswayed.envs.own.drawn import pictures
from unswayed.envs.parts import STATE
from unswayed.errors import need
from unswayed.runs.header import Config, read_header

RED, GREEN, CYAN, MAGENTA = (255, 0, 0), (0, 255, 0), (0, 255, 255), (255, 0, 255)
BALL = "mujoco_envs:Ball"


def where(frame, colour):
    return (np.abs(frame.astype(int) - colour) < 4).all(-1)


def centre(frame, colour):
    return np.argwhere(where(frame, colour)).mean(0) + 0.5


def first_frame(background="none", seed=0, env=BALL, **arguments):
    return unswayed.make(env, background, frame_stack=1, size=40, **arguments).reset(seed=seed)[0]


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.fixture
def magenta(tmp_path):
    Image.new("RGB", (8, 8), MAGENTA).save(tmp_path / "key.png")
    return str(tmp_path / "key.png")


def test_shapes_are_where_the_model_has_them():
    env = unswayed.make(BALL, frame_stack=1, size=40)
    frame, _ = env.reset(seed=0)
    assert frame in env.observation_space
    assert centre(frame, RED) == pytest.approx((20, 20), abs=0.2)
    assert where(frame, RED).sum() == pytest.approx(np.pi * 4**2, rel=0.1)
    # The wedge shows a triangle, whose centre is a third of the way along each of its sides.
    assert centre(frame, GREEN) == pytest.approx((30 - 8 / 3, 2 + 8 / 3), abs=0.6)
    assert centre(frame, CYAN) == pytest.approx((27, 34), abs=1.2)
    assert frame[4, 20].tolist() == pytest.approx([191] * 3, abs=1)  # Half white, painted twice.
    assert centre(env.step(np.float32([0.5]))[0], RED) == pytest.approx((20, 30), abs=0.3)
    assert centre(env.render(), RED) == pytest.approx((20, 30), abs=0.3)


def test_a_background_replaces_the_sky_and_with_floor_the_ground(magenta):
    plain, behind, bare = map(first_frame, ["none", magenta, f"{magenta}+floor"])
    sky, ground = where(plain, (0, 0, 0)), (plain[..., 0] == 0) & (plain[..., 2] > 100)
    assert min(sky.mean(), ground.mean()) > 0.25
    assert np.array_equal(where(behind, MAGENTA), sky)
    assert np.array_equal(behind[~sky], plain[~sky])
    assert np.array_equal(where(bare, MAGENTA), sky | ground)
    assert np.array_equal(where(first_frame("none+floor"), (0, 0, 0)), sky | ground)


@pytest.mark.parametrize("change", ["camera", "lighting", "objects"])
def test_each_change_follows_the_seed(change):
    plain = first_frame()
    changed, again, other = (first_frame(f"none+{change}", seed) for seed in (1, 1, 2))
    assert np.array_equal(changed, again)
    assert not np.array_equal(changed, other)
    assert np.array_equal(changed.any(2), plain.any(2)) == (change != "camera")
    assert where(changed, RED).any() == (change == "camera")


def test_several_cameras_by_name_number_and_place():
    behind = "free(lookat=[0, 0, 0.5], distance=2, azimuth=270, elevation=0)"
    env = unswayed.make(BALL, frame_stack=1, size=40, cameras=["top", "0", behind])
    env.reset(seed=0)
    frames = env.step(np.float32([0.5]))[0]
    assert list(frames) == ["render/top", "render/0", "render/free"]
    columns = [centre(frame, RED)[1] for frame in frames.values()]
    assert columns == pytest.approx([20 + 10 * 2 / 1.5, 30, 20 - 5 / np.tan(np.pi / 8)], abs=0.5)


@pytest.mark.parametrize("kind", ["box", "ellipsoid"])
def test_each_side_of_a_die_shows_its_own_face(kind):
    faces = [(0, 0, 0), (255, 255, 255), GREEN, MAGENTA, CYAN, RED]  # +x, -x, +y, -y, +z, -z

    def paint(env, _):
        env.model.tex_data[-6 * 4 * 4 * 3 :] = np.repeat(faces, 4 * 4, axis=0).ravel()

    die = f'<geom type="{kind}" size=".3 .3 .3" pos="0 0 .5" material="die"/>'
    with conditions(partial(Ball, die, paint), cameras=["side", "top"], render_size=40) as run:
        frames, _ = run.for_training().reset(seed=0)
    assert where(frames["render/side"][0, 17:23, 17:23], MAGENTA).all()
    assert where(frames["render/top"][0, 17:23, 17:23], CYAN).all()


def test_a_camera_that_follows_never_runs_out_of_floor():
    env = unswayed.make(BALL, frame_stack=1, size=40, cameras=["chase"])
    env.reset(seed=0)
    near, far, further = (env.step(np.float32([x]))[0][32:, :, 2] for x in (0.1, 40, 0.5))
    assert far.min() > 100
    assert np.abs(far.astype(int) - near).mean() < 3  # The tiles repeat every two metres.
    assert np.abs(further.astype(int) - near).mean() > 20


def test_a_students_batch_is_one_trace_and_a_reset_draws_one_env(monkeypatch):
    opaque = partial(Ball, at_reset=lambda env, _: env.model.site_rgba.fill(0))
    with conditions(opaque, num_envs=3, render_size=40, vary=[], **STUDENT) as run:
        envs = run.for_training()
        envs.reset(seed=[0, 1, 2])
        envs.reset(options={"reset_mask": np.array([False, True, False])})
        traces = count_calls(monkeypatch, RayTracer, "trace")
        built = count_calls(monkeypatch, renderer.Renderer, "__init__")
        moved = envs.step(np.float32([[-0.5], [0.25], [0.5]]))[0]
        after, _ = envs.reset(options={"reset_mask": np.array([False, False, True])})
    assert (len(traces), built) == (2, [])
    for observation, places in ((moved, [-0.5, 0.25, 0.5]), (after, [-0.5, 0.25, 0])):
        assert observation in envs.observation_space
        assert observation[STATE][:, 0].tolist() == places
        columns = [centre(frame, RED)[1] for frame in observation["render"]]
        assert columns == pytest.approx([20 + 20 * x for x in places], abs=0.3)
        assert np.array_equal(observation["render@mask"], ~observation["render"].any(3))


def test_vary_changes_some_training_episodes_and_counts_as_seen():
    with conditions(Ball, render_size=40, vary=["objects"]) as run:
        training, scored = run.for_training(), run.for_evaluation(run.seen, 1, "cpu")
        red = [
            sum(where(envs.reset(seed=seed)[0], RED).any() for seed in range(40))
            for envs in (training, scored)
        ]
        run.remember()
        assert run.exposure_of(run.find(background="none+objects")) == "seen in training"
    assert 12 <= red[0] <= 28
    assert red[1] == 40


def test_vary_does_nothing_where_we_do_not_draw():
    with conditions(Painted, vary=["objects"], mujoco_renderer="env") as run:
        assert (run.for_training().reset(seed=0)[0] == 7).all()
        run.remember()
    assert [seen.scenery for seen in run.memory] == ["none"]


def test_what_an_env_changes_in_its_model_is_drawn():
    def rebuild(env, seed):
        env.compile('<geom size=".1" pos="0 -1 .2" rgba="1 0 1 1"/>' * (seed % 2))

    with conditions(partial(Ball, at_reset=rebuild), num_envs=2, render_size=40) as run:
        envs = run.for_training()
        for seeds in ([0, 2], [1, 2], [2, 3], [1, 3]):
            envs.reset(seed=seeds)
            frames = envs.step(np.float32([[0.5], [0.5]]))[0]
            assert where(frames, MAGENTA).any((1, 2)).tolist() == [s % 2 == 1 for s in seeds]
            assert [centre(frame, RED)[1] for frame in frames] == pytest.approx([30, 30], abs=0.3)


def test_a_colour_that_changes_within_an_episode_is_drawn():
    env = unswayed.make(BALL, frame_stack=1, size=40)
    before, _ = env.reset(seed=0)
    env.unwrapped.model.geom("ball").rgba = 1, 0, 1, 1
    assert np.array_equal(where(env.step(np.float32([0]))[0], MAGENTA), where(before, RED))


def test_a_vector_env_in_this_process_is_drawn_through_its_resets():
    with conditions(lambda: SyncVectorEnv([Ball] * 2), render_size=40, background="simple") as run:
        envs = run.for_training()
        envs.reset(seed=[0, 1])
        steps = [envs.step(np.float32([[0.1], [-0.1]]))[0] for _ in range(5)]
    columns = [centre(frame, RED)[1] for frames in steps[3:] for frame in frames]
    assert columns == pytest.approx([28, 12, 20, 20], abs=0.3)


def test_our_cameras_join_those_of_the_env(magenta):
    with conditions(Watched, cameras=["side"], background=magenta, vary=[], **STUDENT) as run:
        observation, _ = run.for_training().reset(seed=0)
    assert set(observation) == {"eye", "render", "render@mask", STATE}
    assert (observation["eye"] == 255).all()
    assert np.array_equal(where(observation["render"], MAGENTA), observation["render@mask"])


def test_a_view_with_no_sky_says_that_it_shows_no_background(monkeypatch):
    monkeypatch.setattr(pictures, "notify", (notices := []).append)
    first_frame("photos", cameras=["top"])
    assert "no background shows in it. Add +floor" in notices[0]


FLEX = '<flexcomp name="rope" type="grid" count="3 1 1" spacing=".1 .1 .1" dim="1"/>'


@pytest.mark.parametrize(
    ("env", "named", "message"),
    [
        (partial(Ball, FLEX), {}, "cannot draw the flex 'rope' of Ball.*--mujoco-renderer env"),
        (Ball, {"cameras": ["sid"]}, "unknown camera 'sid'. Did you mean side"),
        (Ball, {"cameras": ["free(height=2)"]}, "cannot read the camera"),
        (Ball, {"cameras": ["free(lookat=2)"]}, "cannot read the camera"),
        (Ball, {"cameras": ["free(distance=0)"]}, "cannot read the camera"),
        (Arm, {"cameras": ["top"], "observe": ["eye"]}, "cameras has no effect"),
        (Painted, {"mujoco_renderer": "env", "background": "none+camera"}, "env that we draw"),
    ],
)
def test_refusals(env, named, message):
    with conditions(env, **named) as run, pytest.raises(UnswayedError, match=message):
        run.for_training().reset(seed=0)


@pytest.mark.slow
def test_a_skin_is_refused_but_its_state_can_be_learnt_from():
    dog = partial(suite.load, "dog", "stand")
    with conditions(dog) as run, pytest.raises(UnswayedError, match="the skin 'skin'"):
        run.for_training()
    with conditions(dog, from_state=True) as run:
        assert run.for_training().reset(seed=0)[0][STATE].shape == (1, 223)


def test_a_run_keeps_its_renderer_on_another_machine(tmp_path, monkeypatch):
    tiny_agent(Painted, render_size=24).save(ours := tmp_path / "ours.safetensors")
    with monkeypatch.context() as plain_install:
        plain_install.setattr(family, "usual_renderer", lambda: "env")
        plain_install.setattr(choice, "need", lambda _, extra: need("no_such_module", extra))
        tiny_agent(Painted).save(theirs := tmp_path / "theirs.safetensors")
        with pytest.raises(UnswayedError, match="we are to draw Painted ourselves, and the dmc"):
            Agent.load(ours, env=Painted).evaluate(episodes=1)
    run = Agent.load(theirs, env=Painted).conditions
    assert (run.for_training().reset(seed=0)[0] == 7).all()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("settings", "renderer"),
    [
        ({"env": "Pusher-v5"}, "env"),
        ({"env": "demo/chase", "test_env": ["Pusher-v5"]}, "env"),
        ({"env": "demo/chase"}, None),
        ({"env": "Pusher-v5", "mujoco_renderer": "unswayed"}, "unswayed"),
    ],
)
def test_earlier_runs_go_on_with_the_envs_own_renderer(settings, renderer, version):
    config = Config.from_json({"settings": settings, "footage": {}}, version)
    assert config.settings.mujoco_renderer == renderer


def test_a_dm_control_env_is_seeded_named_and_stepped_as_it_is():
    given = suite.load("walker", "run", {"random": 0, "time_limit": 0.05})
    reference = suite.load("walker", "run", {"random": 3})
    with conditions(given, from_state=True) as run:
        assert run.settings.env == "own/dm_control.suite.walker.PlanarWalker(move_speed=8)"
        envs = run.for_training()
        envs.reset(seed=3)
        steps = [envs.step(np.full((1, 6), 0.5)) for _ in range(2)]
    reference.reset()
    expected = [reference.step(np.full(6, 0.5)) for _ in range(2)][-1]
    observation, reward, terminated, truncated, _ = steps[-1]
    assert np.allclose(observation[STATE][0], np.hstack([*expected.observation.values()]))
    assert (reward[0], terminated[0], truncated[0]) == (expected.reward, False, True)


def test_a_runner_is_followed_by_default():
    def follows(env):
        with conditions(env) as run:
            (viewpoint,) = run.family._choice.drawn.values()
        return viewpoint.follows

    envs = ["HalfCheetah-v5", "Pusher-v5", "gymnasium_robotics:PointMaze_UMaze-v3"]
    assert [follows(env) for env in envs] == [True, False, False]


@pytest.mark.slow
def test_commands_need_no_opengl(tmp_path, capsys):
    flags = ["--env", BALL, "--cameras", "side", "top", "--test-background", "photos+floor+camera"]
    flags += ["--render-size", "24", "--device", "cpu", "--action-range", "-0.1", "0.1"]
    flags += [*SMALL, *FOR_SAC]
    assert main(["train", *flags, "--out", str(tmp_path / "run")]) == 0
    assert main(["eval", str(tmp_path / "run"), "--env", BALL, "--background", "none+objects"]) == 0
    assert main(["preview", *flags, "--out", str(tmp_path / "sheet.png")]) == 0
    main(["doctor", *flags])
    assert "render/top changes" in capsys.readouterr().out
    assert read_header(tmp_path / "run").config().settings.mujoco_renderer == "unswayed"
