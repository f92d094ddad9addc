"""Footage that was seen in training is recognised, and other footage is not."""

import shutil
from functools import partial
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image
from probes import write_video

from unswayed.scenery import backgrounds, footage
from unswayed.scenery.backgrounds import Background
from unswayed.scenery.fingerprints import find_copy, fingerprint_clip

SIZES = [28, 84, (48, 64)]


def pictures(seed, count):
    """Smooth pictures of 32 x 48, all unrelated, so that no frame can stand in for another."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 8, 12, 3), np.uint8)
    return np.stack([Image.fromarray(picture).resize((48, 32)) for picture in coarse])


def video(path, frames, codec="libx264"):
    return Background.parse(str(write_video(path, frames, codec)))


def album(folder, frames, ending="png"):
    folder.mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index}.{ending}")
    return Background.parse(str(folder))


def seen(test, train, size):
    """The verdict, which must be the same from the files and from the fingerprint."""
    verdict = test.overlaps(train, size)
    assert test.overlaps(train, size, train.fingerprint(size)) == verdict
    return verdict


@pytest.mark.parametrize(("start", "shared"), [(160, True), (299, True), (300, False)])
def test_a_shared_passage_is_found(tmp_path, start, shared):
    frames = pictures(0, 460)
    train = video(tmp_path / "train.mp4", frames[:300])
    test = video(tmp_path / "test.avi", frames[start:], "mpeg4")
    assert [seen(test, train, size) for size in SIZES] == [shared] * 3


@pytest.mark.parametrize("shared", [45, 1, 0])
def test_one_shared_image_is_enough(tmp_path, shared):
    frames = pictures(0, 200)
    train = album(tmp_path / "train", frames[:100])
    test = album(tmp_path / "test", frames[100 - shared : 200 - shared], "jpg")
    assert [seen(test, train, size) for size in SIZES] == [shared > 0] * 3


def test_a_small_grey_copy_of_a_smooth_photo_is_found(tmp_path):
    photo = str(files("skimage") / "data/rocket.jpg")
    with Image.open(photo) as image:
        image.convert("L").resize((200, 150)).save(tmp_path / "a.jpg", quality=50)
    copy, original = Background.parse(str(tmp_path)), Background.parse(photo)
    assert all(seen(copy, original, size) and seen(original, copy, size) for size in SIZES)


def test_a_cut_from_one_of_a_hundred_clips_is_found(tmp_path):
    for seed in range(100):
        write_video(tmp_path / f"train/{seed}.avi", pictures(seed, 6), "mpeg4")
    frames = np.concatenate([pictures(100, 40), pictures(61, 6)[2:], pictures(101, 40)])
    train = Background.parse(str(tmp_path / "train"))
    assert seen(video(tmp_path / "cut.mp4", frames), train, 48)
    assert not seen(video(tmp_path / "other.mp4", frames[:40]), train, 48)


@pytest.mark.parametrize("size", [28, 84])
@pytest.mark.parametrize("budget", ["memory", "pixels"])
def test_the_frames_that_are_loaded_are_compared(tmp_path, monkeypatch, budget, size):
    if budget == "memory":
        limited = partial(footage.load_clips, budget=120 * 3 * size**2)
        monkeypatch.setattr(backgrounds, "load_clips", limited)
    else:
        monkeypatch.setattr(footage, "PIXEL_BUDGET", 120 * 32 * 48)
    frames = pictures(0, 300)
    whole = video(tmp_path / "whole.mp4", frames)  # Frames 0-99 and 200-219 are loaded.
    for start, end, shared in [(100, 200, False), (219, 300, True), (220, 300, False)]:
        part = video(tmp_path / f"{start}.mp4", frames[start:end])
        assert seen(part, whole, size) == seen(whole, part, size) == shared


@pytest.mark.parametrize("overlay", ["none", "bars", "border", "logo"])
def test_shared_blanks_and_fades_are_not_a_shared_picture(tmp_path, overlay):
    noise = np.random.default_rng(0).integers(0, 5, (32, 48, 1))
    gradient = np.broadcast_to(np.linspace(0, 255, 32)[:, None, None], (32, 48, 3)).astype(np.uint8)
    blanks = [np.broadcast_to(x, (32, 48, 3)) for x in (0, 128, 255, 10 + noise)]
    sides = []
    for seed in range(2):
        scene = pictures(seed, 1)[0]
        fades = [t * scene + (1 - t) * end for end in (0, 255) for t in np.linspace(0, 1, 30) ** 2]
        frames = np.stack(blanks + fades).astype(np.uint8)
        if overlay in ("bars", "border"):
            frames[:, :, :6] = frames[:, :, -6:] = 0
        if overlay == "border":
            frames[:, :4] = frames[:, -4:] = 0
        if overlay == "logo":
            frames[:, 3:7, 37:45] = 255
        sides.append(video(tmp_path / f"{seed}.mp4", [gradient, *frames]))
    assert not any(seen(*sides, size) for size in SIZES)


def test_footage_that_is_plain_throughout_is_still_recognised(tmp_path):
    frames = np.zeros((2, 32, 48, 3), np.uint8)
    frames[0, 8:16, 8:16] = frames[1, 8:16, 24:32] = 255
    train = album(tmp_path / "train", frames[:1])
    assert seen(album(tmp_path / "copy", frames[:1], "jpg"), train, 84)
    assert not seen(album(tmp_path / "other", frames[1:]), train, 84)


def test_a_fingerprint_stands_in_for_the_files_at_any_size(tmp_path):
    train = album(tmp_path / "train", pictures(0, 1))
    saved = [train.fingerprint(size) for size in (8, 16, *SIZES)]
    moved = Background.parse(str(shutil.move(tmp_path / "train", tmp_path / "moved")))
    for size in (8, 16, *SIZES):
        assert all(moved.overlaps(train, size, fingerprint) for fingerprint in saved)
    replaced = album(tmp_path / "train", pictures(1, 1))
    assert not replaced.overlaps(train, 84, saved[0])
    assert not Background.parse(f"{moved}+camera").overlaps(train, 84, saved[0])


def test_built_in_backgrounds_follow_the_same_rules_with_a_fingerprint():
    names = ["none", "simple", "simple:colour", "photos"]
    for test, train in np.ndindex(4, 4):
        pair = Background.parse(names[test]), Background.parse(names[train])
        assert seen(*pair, 28) == (test == train)
    assert [Background.parse(name).fingerprint(28) for name in names[:3]] == [None] * 3


def test_the_layout_of_a_fingerprint_is_fixed(tmp_path):
    frames = np.zeros((3, 84, 84, 3), np.uint8)  # A blank and a repeat, which add no rows.
    frames[1:, :7, 7:14] = 200  # The second cell: d is -200, then 200.
    frames[1:, 77:, 77:, 1] = 10  # The last cell, in green: d is 5.87.
    fingerprint = album(tmp_path / "a", frames).fingerprint(84)
    assert fingerprint.dtype == np.uint8
    assert fingerprint.tolist() == [[0x1F, *[0x88] * 59, 0xB8]]


def test_one_noisy_copy_is_found_among_thousands_of_frames():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(100, 140, (2, 50, 100, 12, 12, 3), np.uint8)
    saved = [*map(fingerprint_clip, theirs)]
    assert find_copy([*map(fingerprint_clip, ours)], saved) is None
    ours[12, 0] = theirs[37, 99] + rng.integers(0, 12, (12, 12, 3))
    assert find_copy([*map(fingerprint_clip, ours)], saved) == (12, 37)
