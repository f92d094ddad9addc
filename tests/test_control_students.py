"""What control tasks give a student: masks, the state, +floor and episodes that vary."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from unswayed import UnswayedError
from unswayed.envs.conditions import Conditions
from unswayed.envs.drawing.variation import Chances
from unswayed.envs.families import settings_for
from unswayed.envs.parts import STATE, Part
from unswayed.scenery.backgrounds import CHANGES
from unswayed.training.configuration import without_effect

MASK, SIZE = "pixels@mask", 32


def conditions(env_id="demo/chase", **settings):
    return Conditions(settings_for({"env": env_id, "render_size": SIZE}, settings))


def student(env_id, scenery, count=1, **settings):
    return conditions(env_id, **settings).family.open_for_student(scenery, count, "cpu", True, True)


def first(env_id, scenery):
    """The first picture, channels last, and its mask."""
    observation = student(env_id, scenery).reset(seed=2)[0]
    return observation["pixels"][0].transpose(1, 2, 0), observation[MASK][0]


@pytest.fixture
def red(tmp_path):
    Image.new("RGB", (8, 8), (255, 0, 0)).save(tmp_path / "red.png")
    return str(tmp_path / "red.png")


def is_red(picture):
    return (np.abs(picture.astype(int) - (255, 0, 0)) < 4).all(2)


def test_a_student_gets_the_usual_frames_and_the_teachers_state():
    family = conditions("dmc/reacher-easy").family
    envs = family.open_for_student("simple", 2, "cpu", state=True, masks=True)
    batches = envs, family.open("simple", 2, "cpu", True), family.open_state(2, True)
    for each in batches:
        each.reset(seed=0)
    observation, frames, states = (each.step(np.ones((2, 2)))[0] for each in batches)
    assert np.array_equal(observation["pixels"], frames)
    assert np.array_equal(observation[STATE], states[STATE])
    assert observation in envs.observation_space
    assert envs.parts == {
        "pixels": Part("image", [3, SIZE, SIZE], "uint8", "first"),
        MASK: Part("mask", [SIZE, SIZE], "bool", None, 0, 1),
        STATE: Part("vector", [7], "float32"),
    }


@pytest.mark.parametrize(
    ("state", "masks", "extras"),
    [(True, False, {STATE}), (False, True, {MASK}), (False, False, ())],
)
def test_it_gets_only_the_parts_that_it_asks_for(state, masks, extras):
    envs = conditions().family.open_for_student("none", 1, "cpu", state, masks)
    assert set(envs.reset(seed=0)[0]) == set(envs.parts) == {"pixels", *extras}


@pytest.mark.parametrize(
    ("env_id", "keeps_floor"),
    [("demo/chase", 0), ("dmc/reacher-easy", 0), ("dmc/walker-walk", 1), ("dmc/humanoid-walk", 1)],
)
def test_the_mask_is_where_a_background_shows_or_would(env_id, keeps_floor, red):
    picture, mask = first(env_id, red)
    assert np.array_equal(is_red(picture), mask)
    assert np.array_equal(first(env_id, "none")[1], mask)

    floorless, wider = first(env_id, f"{red}+floor")
    assert np.array_equal(is_red(floorless), wider)
    assert np.array_equal(floorless[~wider], picture[~wider])
    assert 0.8 < wider.mean() < 0.99
    assert wider[-1].mean() > 0.8 > mask[-1].mean() if keeps_floor else np.array_equal(wider, mask)
    assert np.array_equal(first(env_id, "none+floor")[0], floorless * ~wider[..., None])


def test_each_change_comes_by_its_own_chance():
    seeds = np.random.SeedSequence(0).spawn(2000)
    draws = [Chances(CHANGES, 0.3).draw(seed) for seed in seeds]
    for count in (1, 2):
        for some in combinations(CHANGES, count):
            share = np.mean([set(some) <= set(draw) for draw in draws])
            assert share == pytest.approx(0.3**count, abs=0.03)


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/walker-walk"])
def test_a_varied_episode_looks_exactly_as_under_the_changes_that_it_drew(env_id):
    envs = student(env_id, "simple", 10, vary=CHANGES, vary_probability=0.3)
    observation = envs.reset(seed=0)[0]
    drawn = {each.variation.changes: env for env, each in enumerate(envs.instances)}
    assert frozenset() in drawn
    assert frozenset().union(*drawn) == set(CHANGES)
    for changes, env in drawn.items():
        alone = student(env_id, "+".join(["simple", *changes])).reset(seed=env)[0]
        for name, part in alone.items():
            assert np.array_equal(observation[name][env], part[0])


def test_named_changes_always_apply_and_only_training_varies():
    family = conditions(vary=["camera", "lighting"]).family

    def drawn(training):
        envs = family.open("simple+camera", 10, "cpu", training)
        envs.reset(seed=0)
        return {tuple(sorted(each.variation.changes)) for each in envs.instances}

    assert drawn(training=True) == {("camera",), ("camera", "lighting")}
    assert drawn(training=False) == {("camera",)}


@pytest.mark.parametrize("env_id", ["demo/chase", "dmc/finger-turn_easy"])
def test_resetting_one_env_shows_what_drawing_them_all_would(env_id):
    envs, restored = (student(env_id, "simple", 3, vary=CHANGES) for _ in range(2))
    envs.reset(seed=0)
    for env in (1, 2, 1):
        before = envs.step(np.ones((3, 2)))[0]
        after = envs.reset(options={"reset_mask": np.arange(3) == env})[0]
        assert (before["pixels"] != after["pixels"]).any((1, 2, 3)).nonzero() == ([env],)
        for name, part in restored.restore(envs.state()).items():
            assert np.array_equal(after[name], part)


@pytest.mark.parametrize(
    ("settings", "test", "exposure"),
    [
        ({"vary": ["camera"]}, "simple+camera", "seen in training"),
        ({"vary": ["camera"]}, "simple+camera+lighting", "unseen"),
        ({"vary": ["camera"]}, "photos+camera", "unseen"),
        ({"vary": ["camera"], "overlay": "photos"}, "photos+camera", "seen in training"),
        ({"env": "dmc/walker-walk"}, "simple+floor", "unseen"),
        ({"env": "dmc/walker-walk", "vary": ["floor"]}, "simple+floor", "seen in training"),
        ({"env": "dmc/finger-spin"}, "simple+floor", "seen in training"),
        ({"env": "dmc/finger-spin", "background": "none"}, "none+floor", "unseen"),
    ],
)
def test_what_training_varies_or_always_replaces_has_been_seen(settings, test, exposure):
    run = conditions(**settings, test_background=[test])
    run.remember()
    assert run.exposure_of(run.unseen[0]) == exposure
    if exposure != "unseen":
        with pytest.raises(UnswayedError, match="is not unseen"):
            run.check()


@pytest.mark.parametrize("env_id", ["drive/highway", "procgen/coinrun"])
def test_vary_is_idle_where_the_scenery_is_no_background(env_id):
    settings = Conditions(settings_for({"env": env_id, "vary": ["camera"]})).settings
    assert "vary" in without_effect(settings)
