"""Videos and images as people have them."""

import io
import logging
import struct
import subprocess
import sys
from logging.handlers import BufferingHandler

import av
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from probes import noise_frames, write_video

from unswayed import UnswayedError
from unswayed.scenery import footage
from unswayed.scenery.backgrounds import STILL_STEPS, Background
from unswayed.scenery.decoding import passages
from unswayed.scenery.footage import load_clips, photo_clips

CORNERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8)


def card(height=32, width=48):
    """A colour in each quarter."""
    return np.asarray(Image.fromarray(CORNERS).resize((width, height), Image.Resampling.NEAREST))


def shows(frame, corners):
    return np.abs(frame[1::5, 1::9].astype(int) - corners).max() < 25


def load(path, size=(8, 12), **options):
    (clip,) = load_clips(path, size, **options).values()
    return clip


def encode(path, frames, codec="libx264", pixels="yuv420p", turn=None, muxer=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", options=muxer) as container:
        stream = container.add_stream(codec, 25, options, pix_fmt=pixels)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for frame in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered(count):
    """Frames that show their number in binary."""
    bits = (np.arange(count)[:, None] >> np.arange(12)) & 1
    return np.broadcast_to(
        255 * bits.astype(np.uint8).repeat(8, 1)[:, None, :, None], (count, 16, 96, 3)
    )


def numbers(clip):
    return ((clip[:, 0, :, 0] > 127) @ (1 << np.arange(12))).tolist()


@pytest.fixture
def notices():
    handler = BufferingHandler(100)
    logging.getLogger("unswayed").addHandler(handler)
    yield handler.buffer
    logging.getLogger("unswayed").removeHandler(handler)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("a.webm", "libvpx-vp9", "yuv420p", (33, 47)),
        ("a.MKV", "libx264", "yuv420p10le", (32, 48)),
        ("a.MOV", "prores", "yuv422p10le", (64, 32)),
        ("a.avi", "mjpeg", "yuvj420p", (31, 49)),
        ("a.gif", "gif", "rgb8", (33, 47)),
        ("a.ts", "libx264", "yuv420p", (32, 48)),
        ("道 a:b.mp4", "libx264", "yuv444p", (33, 47)),
        ("grey.mkv", "ffv1", "gray16le", (33, 47)),
    ],
)
def test_videos_of_every_kind_show_their_frames(
    tmp_path, notices, name, codec, pixels, size, count
):
    frames = [card(*size)] * count
    if name.endswith(".ts") and count == 1:  # FFmpeg cannot recognise so short a stream.
        frames = [card(*size)] * (count := 20)
    clip = load(encode(tmp_path / name, frames, codec, pixels))
    expected = (CORNERS @ (0.299, 0.587, 0.114))[..., None] if "gray" in pixels else CORNERS
    assert [shows(frame, expected) for frame in clip] == [True] * count
    assert not notices


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phone_clip_is_turned_as_its_tag_says(tmp_path, degrees, mirrored):
    clip = load(encode(tmp_path / "a.mov", [card()] * 2, turn=(degrees, mirrored)))
    expected = np.rot90(CORNERS, degrees // 90)
    assert all(shows(frame, expected[:, ::-1] if mirrored else expected) for frame in clip)


@pytest.mark.parametrize(
    ("tag", "expected"),
    [(2, CORNERS[:, ::-1]), (5, CORNERS.swapaxes(0, 1)), (6, np.rot90(CORNERS, -1))],
)
def test_a_photo_is_turned_as_its_tag_says(tmp_path, tag, expected):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(card(480, 640)).save(tmp_path / "a.JPG", exif=exif)
    assert shows(load(tmp_path)[0], expected)


@pytest.mark.parametrize(
    "kind",
    ["P.png", "CMYK.jpg", "RGBA.png", "RGB.webp", "RGB.avif", "RGB.bmp", "RGB.tiff", "CMYK.tiff"],
)
def test_images_of_every_kind_show_their_colours(tmp_path, kind):
    Image.fromarray(card(64, 96)).convert(kind.split(".")[0]).save(tmp_path / kind)
    assert shows(load(tmp_path)[0], CORNERS)


def test_sixteen_bits_are_scaled_and_what_is_transparent_is_black(tmp_path):
    Image.fromarray(np.full((9, 9), 100 * 257, np.uint16)).save(tmp_path / "deep.png")
    assert (load(tmp_path / "deep.png") == 100).all()
    Image.new("RGBA", (9, 9), (200, 100, 0, 128)).save(tmp_path / "half.png")
    assert shows(load(tmp_path / "half.png")[0], (100, 50, 0))


def test_a_video_of_pngs_with_a_colour_profile_loads(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(card()).save(tmp_path / "a.mov", "png", icc_profile=profile)
    assert shows(load(tmp_path)[0], CORNERS)


RAMP = np.linspace(0, 1, 96).reshape(8, 12)


def shows_ramp(frame):
    return np.abs(frame - 255 * RAMP.reshape(8, 12, 1)).max() < 2


def write_deep_colour(file, values, codec):
    """Pillow cannot write 16-bit colour."""
    pixels = "rgb48" if values.shape[2] == 3 else "rgba64"
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = values.shape[:2]
    encoder.pix_fmt = pixels + ("le" if codec == "tiff" else "be")
    frame = av.VideoFrame.from_ndarray(values.astype(np.uint16), pixels + "le")
    file.write_bytes(b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode()])))
    return file


@pytest.mark.parametrize(
    ("ending", "dtype", "black", "white"),
    [
        *[(end, "u2", 0, 2**n - 1) for end in ("png", "tif", "pgm") for n in (8, 10, 12, 14, 16)],
        *[("tif", "i4", 0, 2**bits - 1) for bits in (8, 12, 16, 24, 31)],
        *[("tif", "f4", 0, white) for white in (0.001, 1, 7, 255, 4000)],
        ("tif", ">u2", 0, 4095),
        ("tif", "u4", 0, 2**32 - 1),
        ("tif", "i2", -1000, 3000),
        ("tif", "f4", -1, 1),
    ],
)
def test_deep_grey_images_span_black_to_white(tmp_path, ending, dtype, black, white):
    values, file = (black + RAMP * (white - black)).astype(dtype), tmp_path / f"a.{ending}"
    if ending == "tif":
        tifffile.imwrite(file, values)
    else:
        Image.fromarray(values).save(file)
    assert shows_ramp(load(file)[0])


@pytest.mark.parametrize("white", [1, 255])
def test_floats_keep_their_brightness_and_nan_is_black(tmp_path, white):
    values = np.full((8, 12), 0.4 * white, np.float32)
    values[0, :3] = np.nan, -np.inf, np.inf
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert load(tmp_path)[0, 0, :4, 0].tolist() == [0, 0, 255, 102]


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["png", "tiff", "ppm", "alpha.png"])
def test_deep_colour_images_keep_every_level(tmp_path, kind, bits):
    expected = np.random.default_rng(0).integers(0, 256, (8, 12, 3))
    values = expected * (2**bits - 1) // 255
    if "alpha" in kind:
        values = np.dstack([values, np.full((8, 12), 65535)])
    file = write_deep_colour(tmp_path / f"a.{kind}", values, kind.split(".")[-1])
    assert np.array_equal(load(file)[0], expected)


def test_a_deep_colour_photo_is_turned_as_its_tag_says(tmp_path):
    turn = [(0x0112, "H", 1, 6, True)]
    tifffile.imwrite(tmp_path / "a.tif", 16 * card().astype(np.uint16), extratags=turn)
    assert shows(load(tmp_path)[0], np.rot90(CORNERS, -1))


@pytest.mark.parametrize("pages", [False, True])
def test_a_deep_sequence_that_darkens_does_not_flicker(tmp_path, pages):
    frames = [Image.fromarray((RAMP * peak).astype(np.uint16)) for peak in (4095, 2047, 1023)]
    if pages:
        frames[0].save(tmp_path / "a.tif", save_all=True, append_images=frames[1:])
    else:
        for index, frame in enumerate(frames):
            frame.save(tmp_path / f"{index}.png")
    assert load(tmp_path).max((1, 2, 3)).tolist() == [255, 127, 63]


@pytest.mark.parametrize(
    "values", [np.ones((8, 12, 3), np.float32), np.full((2, 8, 12, 3), 4000, np.uint16)]
)
def test_a_tiff_that_cannot_be_shown_is_refused_by_name(tmp_path, values):
    tifffile.imwrite(tmp_path / "odd.tif", values, photometric="rgb")
    with pytest.raises(UnswayedError, match=r"odd\.tif .*convert it to 8"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.apng", "a.avif", "a.tiff"])
def test_an_animated_image_is_a_clip_of_its_own(tmp_path, name):
    first, *rest = map(Image.fromarray, numbered(20))
    first.save(tmp_path / name, save_all=True, append_images=rest)
    assert numbers(load(tmp_path / name, budget=5 * 8 * 12 * 3)) == list(range(5))
    first.save(tmp_path / "still.png")
    clips = load_clips(tmp_path, (8, 12))
    assert {file.name: numbers(clip) for file, clip in clips.items()} == {
        name: list(range(20)),
        "still.png": [0],
    }
    if name != "a.tiff":  # A cut-off TIFF can be a valid one of fewer pages.
        with pytest.raises(UnswayedError, match=f"cannot read background .*{name}"):
            load(cut(tmp_path / name))


def test_previews_inside_an_image_are_not_frames(tmp_path):
    first, *rest = map(Image.fromarray, numbered(4)[1:])
    first.save(tmp_path / "phone.jpg", "mpo", save_all=True, append_images=rest)
    first.save(tmp_path / "scan.tif", save_all=True, append_images=[rest[0].resize((24, 4))])
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, default_image=True)
    shown = [numbers(load(tmp_path / name)) for name in ("phone.jpg", "scan.tif", "a.png")]
    assert shown == [[1], [1], [2, 3]]


@pytest.mark.parametrize("claimed", [0, 3, 10**6])
def test_the_frame_count_in_a_header_is_not_believed(tmp_path, claimed):
    file = encode(tmp_path / "a.avi", numbered(30), "mjpeg", "yuvj420p")
    content = bytearray(file.read_bytes())
    for chunk, offset in [(b"avih", 24), (b"strh", 40)]:
        struct.pack_into("<I", content, content.index(chunk) + offset, claimed)
    file.write_bytes(content)
    with av.open(io.BytesIO(content)) as container:
        assert container.streams.video[0].frames == claimed
    assert numbers(load(file)) == list(range(30))


def test_a_recording_with_no_length_in_its_header_loads(tmp_path):
    file = encode(tmp_path / "a.webm", numbered(30), "libvpx", muxer={"live": "1"})
    assert numbers(load(file)) == list(range(30))


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    file = encode(tmp_path / "a.mkv", numbered(30))
    content = file.read_bytes()
    assert b"Lavf" in content  # The start of the tag that names the encoder.
    file.write_bytes(content.replace(b"Lavf", "café".encode("latin-1")))
    assert numbers(load(file)) == list(range(30))


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 5 // 8])
    return file


def test_a_cut_off_file_gives_what_decodes_and_says_so_once(tmp_path, notices):
    frames = noise_frames(0, 40)
    file = encode(tmp_path / "a.mp4", frames, muxer={"movflags": "empty_moov"}, bf="0")
    whole = load(file)
    part = load(cut(file))
    assert 10 < len(part) < 40
    assert np.array_equal(part[:-1], whole[: len(part) - 1])
    load(file, size=16)
    assert [str(file) in notice.getMessage() for notice in notices] == [True]


def test_all_unreadable_files_are_named_at_once(tmp_path):
    cut(encode(tmp_path / "no index.mp4", noise_frames(0, 40)))
    Image.fromarray(noise_frames(0)[0]).save(tmp_path / "half.jpg")
    cut(tmp_path / "half.jpg")
    (tmp_path / "moved.mp4").symlink_to(tmp_path / "nowhere")
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        silence.rate = 8000
        container.mux(stream.encode(silence))
    with pytest.raises(UnswayedError, match=r"half\.jpg.*moved\.mp4.*no index\.mp4.*sound\.mkv"):
        load(tmp_path)


def test_files_that_are_passed_over_are_mentioned_unless_they_are_notes(tmp_path, notices):
    write_video(tmp_path / "a.mp4", noise_frames(0))
    for name in ("1.HEIC", "2.heic", "notes.txt", "LICENSE", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).write_text("other")
    load(tmp_path)
    (notice,) = notices
    assert f"{tmp_path}: 2 .heic. To use them, convert" in notice.getMessage()


def test_linked_folders_are_followed_once(tmp_path):
    write_video(tmp_path / "disk/a.mp4", noise_frames(0))
    (tmp_path / "set").mkdir()
    for link, target in [("set/x", "disk"), ("set/y", "disk"), ("disk/back", "set")]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert list(load_clips(tmp_path / "set", 8)) == [tmp_path / "set/x/a.mp4"]


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.mp4", "libx264", "yuv420p"), ("a.webm", "libvpx", "yuv420p"), ("a.gif", "gif", "rgb8")],
)
def test_a_long_clip_is_taken_from_all_along_it(tmp_path, name, codec, pixels):
    file = encode(tmp_path / name, numbered(800), codec, pixels, g="70")
    clip = load(file, budget=350 * 8 * 12 * 3)
    assert numbers(clip) == [*range(100), *range(200, 300), *range(400, 500), *range(600, 650)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(0, 3000))
def test_a_share_is_met_exactly_and_lies_within_any_larger_one(length, share, more):
    assert passages(length, share).sum() == min(length, share)
    assert passages(length, share + more)[passages(length, share)].all()


def test_large_videos_give_fewer_frames_so_that_loading_ends(tmp_path, monkeypatch):
    encode(tmp_path / "large.mp4", [card(64, 96)] * 20)
    encode(tmp_path / "small.mp4", [card(32, 48)] * 20)
    monkeypatch.setattr(footage, "PIXEL_BUDGET", 2 * 4 * 64 * 96)
    assert [len(clip) for clip in load_clips(tmp_path, 8).values()] == [4, 16]


def test_frames_of_a_video_play_and_unrelated_photos_each_hold(tmp_path):
    pans = list(photo_clips(48).values())
    for folder, frames in [("davis/bear", pans[0][:10]), ("album", [pan[0] for pan in pans])]:
        (tmp_path / folder).mkdir(parents=True)
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / folder / f"{index}.jpg", quality=95)
    assert np.abs(load(tmp_path / "davis", 48).astype(int) - pans[0][:10]).mean() < 6
    draw = Background.parse(str(tmp_path / "album")).open(16)(np.random.default_rng(0))
    shown = [draw(step).tobytes() for step in range(10 * STILL_STEPS)]
    assert len(set(shown)) == 10
    assert sum(map(bytes.__ne__, shown, shown[1:])) in (9, 10)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("kind", "budget", "working"), [("4k", 1, 250), ("many", 40, 30)])
def test_peak_memory_is_the_budget_and_the_decoders(tmp_path, kind, budget, working):
    """In MiB. At full size, the 4K frames alone would take 570, and the many clips 240."""
    if kind == "4k":
        encode(tmp_path / "a.mp4", [card(2160, 3840)] * 24, preset="ultrafast")
    else:
        clip = write_video(tmp_path / "0.mp4", noise_frames(0, 12))
        for index in range(1, 1000):
            (tmp_path / f"{index}.mp4").hardlink_to(clip)
    code = f"""
import pathlib, re
from unswayed.scenery.footage import load_clips
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
before = peak()
clips = load_clips(pathlib.Path({str(tmp_path)!r}), 84, {budget} * 2**20 * 106 // 100)
print(sum(map(len, clips.values())), peak() - before)
"""
    frames, grown = subprocess.check_output([sys.executable, "-c", code]).split()
    assert int(frames) == (24 if kind == "4k" else 2000)
    assert float(grown) < budget + working


def pillarboxed(frame):
    return np.asarray(ImageOps.pad(Image.fromarray(frame).resize((36, 64)), (112, 64)))


@pytest.mark.parametrize("bars", [False, True])
def test_a_copy_is_found_however_it_was_saved_and_other_clips_are_not(tmp_path, notices, bars):
    pans = [[*map(pillarboxed, pan[:40])] if bars else pan[:40] for pan in photo_clips(64).values()]
    for index, pan in enumerate(pans):
        encode(tmp_path / ("train" if index % 2 else "test") / f"{index}.mp4", pan)
    train = Background.parse(str(tmp_path / "train"))
    assert not Background.parse(str(tmp_path / "test")).overlaps(train, 84)

    original = [Image.fromarray(frame) for frame in pans[3]]
    copies = {
        "small.webm": ([frame.resize((56, 40)) for frame in original], "libvpx"),
        "large.avi": ([frame.resize((200, 120)) for frame in original], "mpeg4"),
        "grey, trimmed.mp4": ([f.convert("L").convert("RGB") for f in original[9::2]], "libx264"),
    }
    for name, (frames, codec) in copies.items():
        file = encode(tmp_path / name, list(map(np.asarray, frames)), codec)
        assert train.overlaps(Background.parse(str(file)), 84)
        assert Background.parse(str(file)).overlaps(train, 84)
        assert notices[-1].getMessage() == f"{file} shows the same pictures as {train.source}/3.mp4"
