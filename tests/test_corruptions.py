import io

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from probes import Beacon, Simulated, follow_the_side, tiny_agent
from scipy.ndimage import gaussian_filter
from skimage import data

import unswayed
from unswayed import Corrupt, UnswayedError
from unswayed.envs.parts import Part
from unswayed.nn.corruptions import CORRUPTIONS, corrupt_some
from unswayed.training.corrupted import Corruption, Lens

PHOTO = np.array(Image.fromarray(data.chelsea()).resize((108, 76)))
every_kind = pytest.mark.parametrize("kind", CORRUPTIONS)


def through(kind, severity, frame=PHOTO, seeds=(0,), camera=None):
    camera = camera or Part("image", list(frame.shape), "uint8", "last")
    return Lens(Corruption(kind, severity), "camera", camera, seeds)(np.stack([frame] * len(seeds)))


def error(frames, original=PHOTO):
    return np.abs(frames.astype(float) - original).mean()


@every_kind
def test_a_higher_severity_changes_a_photo_more(kind):
    mild, medium, severe = (
        error(through(kind, severity, seeds=range(4))) for severity in (1, 2, 3)
    )
    assert 1 < mild < medium < severe


@pytest.mark.parametrize("kind", sorted(set(CORRUPTIONS) - {"noise"}))
def test_an_episodes_corruption_does_not_depend_on_the_others_in_its_batch(kind):
    assert error(through(kind, 3, seeds=[5, 6, 7])[1], through(kind, 3, seeds=[6])[0]) < 0.05


@every_kind
def test_a_camera_keeps_its_form_and_gets_the_same_change(kind):
    planes = (PHOTO.transpose(2, 0, 1) / 127.5 - 1).astype(np.float32)
    camera = Part("image", list(planes.shape), "float32", "first", -1, 1)
    (floats,) = through(kind, 2, planes, camera=camera)
    assert floats.dtype == np.float32
    assert error((floats.transpose(1, 2, 0) + 1) * 127.5, through(kind, 2)[0]) < 0.4


@given(st.sampled_from(list(CORRUPTIONS)), st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_any_size_of_grey_or_rgba_frame_keeps_its_shape_and_its_alpha(kind, height, width, grey):
    shape = [height, width] if grey else [height, width, 4]
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    before = frame.copy()
    (after,) = through(
        kind, 3, frame, camera=Part("image", shape, "uint8", None if grey else "last")
    )
    assert (after.shape, after.dtype) == (frame.shape, np.uint8)
    assert grey or (after[..., 3] == frame[..., 3]).all()
    assert (frame == before).all()


@pytest.mark.parametrize(("severity", "quality"), [(1, 24), (3, 6)])
def test_compression_loses_what_a_real_jpeg_does(severity, quality):
    photo, file = np.ascontiguousarray(PHOTO[:72, :104]), io.BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=quality, subsampling=0)
    real = np.array(Image.open(file))
    assert error(through("compression", severity, photo), real) < 0.2 * error(real, photo)


def test_blur_is_scipys_gaussian():
    deviation = 0.03 * len(PHOTO)
    expected = gaussian_filter(PHOTO.astype(float), (deviation, deviation, 0), mode="nearest")
    assert error(through("blur", 3), expected) < 0.4


def test_a_bump_moves_the_centre_by_a_tenth_of_the_height():
    frame = np.zeros((100, 140, 3), np.uint8)
    frame[48:52, 68:72] = 255
    for moved in through("bump", 3, frame, seeds=range(4))[..., 0]:
        centre = np.argwhere(moved > 127).mean(0)
        assert np.linalg.norm(centre - (49.5, 69.5)) == pytest.approx(10, abs=0.7)


def test_a_minibatch_has_each_kind_and_keeps_a_third_clean():
    stacks = torch.full((60, 6, 12, 12), 100, dtype=torch.uint8)
    means = corrupt_some(stacks, ["dark", "glare"]).float().mean((1, 2, 3))
    assert [(means < 100).sum(), (means == 100).sum(), (means > 100).sum()] == [20, 20, 20]


def test_a_student_learns_under_the_corruptions_that_it_is_given():
    def brightness(**dagger):
        agent = tiny_agent(Simulated, teacher=follow_the_side, dagger={"masks": False} | dagger)
        stacks = torch.full((300, 9, 12, 12), 200, dtype=torch.uint8)
        return agent.learn(30).networks.repaint({"camera": stacks})["camera"].float().mean()

    assert brightness(corrupt=["dark"]) < 0.8 * brightness()
    with pytest.raises(UnswayedError, match="too small"):
        tiny_agent(
            Simulated, teacher=follow_the_side, batch_size=2, dagger={"corrupt": CORRUPTIONS.keys()}
        )


def play(env, seed=3, steps=5):
    observations, rewards = [env.reset(seed=seed)[0]], []
    for _ in range(steps):
        observation, reward, *_ = env.step(np.ones(env.action_space.shape, np.float32))
        observations.append(observation)
        rewards.append(reward)
    return observations, rewards


def test_the_wrapper_changes_nothing_but_the_cameras():
    (clean, rewards), (changed, same) = play(Simulated()), play(Corrupt(Simulated(), "dark", 3))
    assert rewards == same
    for before, after in zip(clean, changed, strict=True):
        assert before["side"] == after["side"]
        assert error(after["camera"], before["camera"] / 5) < 0.5


@pytest.mark.filterwarnings("ignore")
def test_the_wrapper_passes_gymnasiums_checks():
    check_env(Corrupt(Beacon()), skip_render_check=True)


def test_the_wrapper_draws_a_corruption_for_each_episode():
    env = Corrupt(Beacon(), ["blur", "noise"], probability=0.5)
    drawn = [env.reset(seed=seed)[1]["corruption"] for seed in range(100)]
    assert set(drawn) == {"clean", *(f"{k}-{n}" for k in ("blur", "noise") for n in (1, 2, 3))}
    assert 35 < drawn.count("clean") < 65


@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_wrapping_a_stack_gives_what_stacking_the_wrapped_frames_does(padding):
    def stacked(env):
        return gym.wrappers.FrameStackObservation(env, 3, padding_type=padding)

    inside, outside = stacked(Corrupt(Beacon(), "noise")), Corrupt(stacked(Beacon()), "noise")
    np.testing.assert_array_equal(play(inside)[0], play(outside)[0])


def test_the_wrapper_takes_the_stacks_that_make_gives():
    (first, second, *_), _ = play(Corrupt(unswayed.make("demo/chase", size=32), "tint", 3))
    (clean, *_), _ = play(unswayed.make("demo/chase", size=32))
    assert (first[3:] == second[:6]).all()
    gains = first[:3].sum((1, 2)) / clean[:3].sum((1, 2))
    assert np.ptp(gains) > 0.4


def test_the_wrapper_shows_a_background_through_the_mask():
    (before, *_), _ = play(Simulated())
    (after, *_), _ = play(Corrupt(Simulated(), (), background="photos"))
    light = before["camera"][..., 0] == 255
    assert (after["camera"][light] == 255).all()
    assert error(after["camera"][~light], before["camera"][~light]) > 10


@pytest.mark.parametrize(
    ("env", "arguments", "cause"),
    [
        (Beacon, {"kinds": "fog"}, "corruption 'fog'"),
        (Beacon, {"severity": 4}, "1, 2 or 3"),
        (Beacon, {"probability": 2}, "from 0 to 1"),
        (Simulated, {"camera": "side"}, "camera 'side'"),
        (lambda: gym.make("CartPole-v1"), {}, "no colour or grey camera"),
    ],
)
def test_the_wrapper_refuses_by_name(env, arguments, cause):
    with pytest.raises(UnswayedError, match=cause):
        Corrupt(env(), **arguments)
