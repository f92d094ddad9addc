import os
import shutil

import numpy as np
import pytest
from PIL import Image
from probes import noise_frames, tiny_agent, write_video

from unswayed import UnswayedError
from unswayed.scenery import digests
from unswayed.scenery.backgrounds import Background
from unswayed.scenery.footage import load_clips


def scenery(text, seed=0, size=84, **options):
    return Background.parse(str(text), **options).open(size)(np.random.default_rng(seed))


def is_grey(picture):
    return (picture == picture[0]).all()


def flat(level):
    return np.full((32, 48, 3), level, np.uint8)


def test_simple_is_ten_grey_discs_an_eighth_wide_that_move_slowly_and_stay_in_view():
    for seed in range(5):
        draw = scenery("simple", seed)
        for step in (0, 1, 500, 10_000):
            picture = draw(step)
            shades, areas = np.unique(picture[0], return_counts=True)
            assert is_grey(picture)
            assert shades[0] == 0
            assert 8 <= len(shades) - 1 <= 10
            assert 30 <= shades[1] <= shades[-1] <= 215
            assert np.median(areas[1:]) == pytest.approx(np.pi * (84 / 16) ** 2, rel=0.3)
            assert 0 < (draw(step + 1) != picture).mean() < 0.04


def test_the_ending_overrides_the_default_tone():
    assert not is_grey(scenery("simple:colour")(0))
    for text, grey_footage, grey in [
        ("photos", False, False),
        ("photos", True, True),
        ("photos:grey", False, True),
        ("photos:colour", True, False),
    ]:
        pictures = [scenery(text, seed, grey_footage=grey_footage)(0) for seed in range(10)]
        assert all(map(is_grey, pictures)) == grey


def test_every_clip_gets_used_and_plays_one_frame_per_step(tmp_path):
    names = {"a.MP4": 20, "deep/er/b 1.mkv": 80, "дорога %d.mov": 140}
    for name, level in names.items():
        write_video(tmp_path / name, [flat(level + 10 * k) for k in range(3)])
    (tmp_path / "stills").mkdir()
    for name, level in {"2.png": 200, "10.jpg": 210}.items():
        Image.fromarray(flat(level)).save(tmp_path / "stills" / name)
    for stray in (".DS_Store", "._a.MP4", "notes.txt"):
        (tmp_path / stray).write_text("not a video")
    order = [20, 30, 40, 80, 90, 100, 200, 210, 140, 150, 160]
    starts = set()
    for seed in range(60):
        draw = scenery(tmp_path, seed, size=8)
        levels = [round(draw(step).mean(), -1) for step in range(15)]
        start = order.index(levels[0])
        assert levels == (3 * order)[start : start + 15]
        starts.add(start)
    assert len(starts) == len(order)


def test_the_memory_budget_is_shared_among_the_clips(tmp_path):
    for seed in range(3):
        write_video(tmp_path / f"{seed}.mp4", noise_frames(seed, count=10))
    frame = 3 * 16 * 16
    assert [len(clip) for clip in load_clips(tmp_path, 16, 13 * frame).values()] == [4, 4, 4]
    with pytest.raises(UnswayedError, match="3 clips, too many"):
        load_clips(tmp_path, 16, budget=2 * frame)


@pytest.mark.parametrize("content", [b"", b"not a video", b"\x00\x00\x00\x20ftypisom" + bytes(40)])
@pytest.mark.parametrize("name", ["broken.mp4", "broken.png"])
def test_an_unreadable_file_is_named(tmp_path, name, content):
    write_video(tmp_path / "a.mp4", noise_frames(0))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnswayedError, match=f"cannot read background .*{name}"):
        scenery(tmp_path)


def test_what_is_not_footage_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("FFmpeg can draw this.\n" * 200)
    for path, cause in [("", "holds no videos"), ("notes.txt", "not a video"), ("x", "not exist")]:
        with pytest.raises(UnswayedError, match=cause):
            scenery(tmp_path / path)


def test_a_training_clip_is_refused_as_unseen_under_any_name(tmp_path):
    train, test = tmp_path / "train", tmp_path / "test"
    clip = write_video(train / "a.mp4", [flat(0)] * 6 + noise_frames(0))
    write_video(test / "a.mp4", [flat(0)] * 6 + noise_frames(1))
    tiny_agent("demo/chase", background=train, test_background=[test])  # Only blanks are shared.
    leaky = shutil.copytree(test, tmp_path / "leaky")
    shutil.copy(clip, leaky / "renamed.mp4")
    for unseen in (train, f"{train}:grey", clip, leaky):
        with pytest.raises(UnswayedError, match="is not unseen"):
            tiny_agent("demo/chase", background=train, test_background=[unseen])


def digest(path):
    return Background.parse(str(path)).digest()


def test_a_digest_follows_the_content_and_not_the_place(tmp_path):
    for name in ("a.mp4", "deep/b.bmp"):
        (tmp_path / "clips" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "clips" / name).write_bytes(name.encode() * 100)
    moved = shutil.copytree(tmp_path / "clips", tmp_path / "elsewhere/renamed")
    os.utime(moved / "a.mp4", (0, 0))
    for stray in ("notes.txt", "._a.mp4"):
        (moved / stray).write_text("not footage")
    assert digest(moved) == digest(f"{tmp_path}/clips:grey+camera") == "92d617f7c2f38618"
    assert digest((moved / "a.mp4").rename(tmp_path / "c.mp4")) == digest(tmp_path / "clips/a.mp4")
    (moved / "a.mp4").write_bytes(b"b.mp4" * 100)
    assert digest(moved) != digest(tmp_path / "clips")
    assert {digest(name) for name in ("none", "simple", "photos", tmp_path / "gone")} == {None}


def test_a_digest_of_much_footage_notices_any_size_and_the_sampled_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MOST_FILES", 2)
    monkeypatch.setattr(digests, "MOST_BYTES", 80)
    for index in range(5):
        (tmp_path / f"{index}.jpg").write_bytes(bytes(1000))
    found = {digest(tmp_path)}
    for name, content in [("2.jpg", bytes(999)), ("4.jpg", bytes(999) + b"x")]:
        (tmp_path / name).write_bytes(content)
        found.add(digest(tmp_path))
    assert len(found) == 3


def test_conditions_get_distinct_names_that_stay_text(tmp_path):
    assert Background.parse("clips/test:grey").name == "test-grey"
    assert Background.parse("clips/=A1+B1").name == "_=A1+B1"
    folders = [write_video(tmp_path / x / "clips/a.mp4", noise_frames(ord(x))).parent for x in "ab"]
    with pytest.raises(UnswayedError, match="would both be logged as 'clips'"):
        tiny_agent("demo/chase", test_background=folders)


@pytest.mark.parametrize("size", [(24, 40), (40, 24)])
def test_frames_need_not_be_square(tmp_path, size):
    clip = write_video(tmp_path / "a.mp4", noise_frames(0))
    for source in ("simple:colour", "photos", clip):
        assert scenery(source, size=size)(3).shape == (3, *size)
    assert not Background.parse("photos").overlaps(Background.parse(str(clip)), size)
