"""Reading LeRobot's formats, and naming what is wrong with a data set."""

import io
import json
import pickle
import shutil
from itertools import islice

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from recorded import CAMERA, STATE, random_episodes, write_data_set
from skimage.data import astronaut

from unswayed import UnswayedError
from unswayed.datasets.data_set import DataSet
from unswayed.datasets.keys import key_of
from unswayed.envs.parts import Part
from unswayed.nn.frames import to_bytes

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
LENGTHS = {3: 9, 4: 14, 1200: 6}
"""By the episode's number. They have a gap, and the last is in the second chunk."""
TABLE, VIDEO = (
    "data/chunk-000/episode_000004.parquet",
    f"videos/chunk-000/{CAMERA}/episode_000004.mp4",
)
LISTING = "meta/episodes/chunk-000/file-000.parquet"


def shade(number, step):
    """Each frame is one grey, which outlasts compression and tells it from its neighbours."""
    return 20 + 15 * step + 5 * (number % 3)


def write_video(file, shades, fps=10, size=(32, 48)):
    """It has one key frame and stores frames out of order, unlike those that we write."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", fps, {"bf": "3", "b_strategy": "0", "qp": "4"})
        stream.codec_context.height, stream.codec_context.width = size
        for each in shades:
            pixels = np.full((*size, 3), each, np.uint8) if np.ndim(each) == 0 else each
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": "frame.png"}


def write_format_2(folder, dtype="video"):
    """Its info.json has the wrong size for the camera, with the channels first."""
    features = {
        CAMERA: {"dtype": dtype, "shape": [3, 480, 640]},
        STATE: {"dtype": "float64", "shape": [1]},
        "action": {"dtype": "float32", "shape": [2]},
    }
    info = {"codebase_version": "v2.1", "fps": 10, "chunks_size": 1000, "features": features}
    name = "episode_{episode_index:06d}"
    info["data_path"] = f"data/chunk-{{episode_chunk:03d}}/{name}.parquet"
    info["video_path"] = f"videos/chunk-{{episode_chunk:03d}}/{{video_key}}/{name}.mp4"
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info))
    lines = [json.dumps({"episode_index": n, "length": length}) for n, length in LENGTHS.items()]
    (folder / "meta/episodes.jsonl").write_text("\n".join(lines))
    for number, length in LENGTHS.items():
        at = {"episode_index": number, "episode_chunk": number // 1000, "video_key": CAMERA}
        steps = np.arange(length)
        columns = {"episode_index": [number] * length, "timestamp": np.float32(steps / 10)}
        columns |= {STATE: steps / 2, "action": [[number, step / 4] for step in range(length)]}
        if dtype == "video":
            write_video(folder / info["video_path"].format(**at), shade(number, steps))
        else:
            columns[CAMERA] = [png(np.full((32, 48), x, np.uint8)) for x in shade(number, steps)]
        (file := folder / info["data_path"].format(**at)).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), file, row_group_size=4)
    return folder


def edit_info(folder, change):
    info = json.loads((file := folder / "meta/info.json").read_text())
    change(info)
    file.write_text(json.dumps(info))


def edit_column(file, key, change):
    columns = pq.read_table(file).to_pydict()
    columns[key] = change(columns.get(key))
    pq.write_table(pa.table({k: x for k, x in columns.items() if x is not None}), file)


def read(data, episode, size=None):
    return np.stack(list(data.frames(episode, next(iter(data.cameras)), size)))


def assert_shades(data, episode):
    expected = shade(episode.number, np.arange(episode.length))
    np.testing.assert_allclose(read(data, episode).mean((1, 2, 3)), expected, atol=2)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_format_2(tmp_path_factory.mktemp("original"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "a [copy]")


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_format_2(tmp_path, dtype):
    data = DataSet.open(write_format_2(tmp_path, dtype))
    assert (data.fps, data.cameras, data.readings) == (10, {CAMERA: (32, 48)}, {STATE: (1,)})
    assert (data.action_shape, data.discrete, data.has_reward) == ((2,), False, False)
    assert {each.number: each.length for each in data.episodes} == LENGTHS
    for episode in [*data.episodes, data.episodes[1], data.episodes[1]]:
        assert_shades(data, episode)
        assert episode.action[-1].tolist() == [episode.number, (episode.length - 1) / 4]
        assert episode.readings[STATE].dtype == np.float32
        assert (episode.done, episode.terminated, episode.success) == (False, None, None)
    assert read(data, episode, (5, 7)).shape == (14, 5, 7, 3)


def with_images(folder, episodes):
    """Moves the camera of a data set of format 3.0 into its table, in one row group."""
    shutil.rmtree(folder / "videos")
    edit_info(folder, lambda info: info["features"][CAMERA].update(dtype="image"))
    images = [png(frame) for episode in episodes for frame in episode[CAMERA]]
    edit_column(folder / "data/chunk-000/file-000.parquet", CAMERA, lambda _: images)
    listing = pq.read_table(folder / LISTING)
    videos = [name for name in listing.column_names if name.startswith("videos/")]
    pq.write_table(listing.drop_columns(videos), folder / LISTING)


@given(
    lengths=st.lists(st.integers(1, 24), min_size=1, max_size=4),
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    shrunk=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    fps=st.sampled_from([0.5, 10, 12.5, 30, 30000 / 1001, 1 / 0.06, 500]),
    as_images=st.booleans(),
    reads=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=6),
)
def test_what_is_written_is_read_exactly_in_any_order(
    tmp_path_factory, lengths, size, shrunk, fps, as_images, reads
):
    episodes = random_episodes(lengths, size)
    folder = write_data_set(tmp_path_factory.mktemp("any"), episodes, fps)
    if as_images:
        with_images(folder, episodes)
    data = DataSet.open(folder)
    assert (data.cameras, data.fps) == ({CAMERA: size}, pytest.approx(fps))
    for number, count in reads:  # Some stop partway.
        written, episode = episodes[number % len(lengths)], data.episodes[number % len(lengths)]
        frames = list(islice(data.frames(episode, CAMERA), count))
        assert np.array_equal(frames, list(written[CAMERA][:count]))
        assert np.array_equal(episode.action, written["action"])
        assert np.array_equal(episode.reward, written["next.reward"])
        assert np.array_equal(episode.readings[STATE], written[STATE])
    assert np.array_equal(read(data, episode, shrunk), as_an_agent_shrinks(written[CAMERA], shrunk))


def test_a_shared_video_is_opened_once_and_can_be_read_at_two_places(tmp_path, monkeypatch):
    episodes = random_episodes([3] * 12)
    data, opened, really_open = DataSet.open(write_data_set(tmp_path, episodes)), [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: opened.append(a) or really_open(*a, **k))
    for episode in data.episodes:
        read(data, episode)
    assert len(opened) == 1
    data = pickle.loads(pickle.dumps(data))
    pairs = list(zip(*(data.frames(data.episodes[n], CAMERA) for n in (7, 2)), strict=True))
    assert np.array_equal(pairs, np.stack([episodes[7][CAMERA], episodes[2][CAMERA]], 1))


def test_episodes_are_found_in_a_shared_video_whose_frames_are_out_of_order(tmp_path):
    write_data_set(tmp_path, random_episodes([9, 14, 6]))
    shades = [shade(n, step) for n, length in enumerate([9, 14, 6]) for step in range(length)]
    write_video(next(tmp_path.rglob("*.mp4")), shades)
    data = DataSet.open(tmp_path)
    for number in 1, 2, 0, 2, 0, 1:
        assert_shades(data, data.episodes[number])


def test_rows_get_the_frames_of_their_timestamps(folder):
    write_video(folder / VIDEO, [0] * 3 + [x for s in range(14) for x in (shade(4, s), 0)], fps=20)
    edit_column(folder / TABLE, "timestamp", lambda times: [t + 0.15 for t in times])
    data = DataSet.open(folder)
    assert_shades(data, data.episodes[1])


def as_an_agent_shrinks(frames, size):
    camera = Part("image", list(frames.shape[1:]), "uint8", "last")
    return to_bytes(torch.from_numpy(frames)[:, None], camera, size).movedim(1, 3).numpy()


@pytest.mark.parametrize("kind", ["ours", "yuv420p", "images"])
def test_a_large_camera_is_stored_and_shrunk_closely(tmp_path, kind):
    frames = np.array([astronaut()[start : start + 280, 100:400] for start in (0, 30, 60)])
    write_data_set(tmp_path, episodes := [{CAMERA: frames, "action": [0, 1, 2]}])
    if kind == "yuv420p":
        write_video(next(tmp_path.rglob("*.mp4")), frames, size=(280, 300))
    if kind == "images":
        with_images(tmp_path, episodes)
    data = DataSet.open(tmp_path)
    for size in (280, 300), (56, 75):
        expected = as_an_agent_shrinks(frames, size).astype(int)
        assert np.abs(read(data, data.episodes[0], size) - expected).mean() < 2.5


def test_the_statistics_cover_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.datasets.writer.FILE_STEPS", 6)
    episodes = random_episodes()
    statistics = json.loads((write_data_set(tmp_path, episodes) / "meta/stats.json").read_text())
    assert len(list(tmp_path.rglob("*.mp4"))) == 2
    states = np.concatenate([each[STATE] for each in episodes])
    for name, expected in ("mean", np.mean), ("std", np.std), ("min", np.min), ("q50", np.median):
        np.testing.assert_allclose(statistics[STATE][name], expected(states, axis=0), atol=1e-6)
    np.testing.assert_allclose(statistics[CAMERA]["mean"], np.full((3, 1, 1), 0.5), atol=0.05)


def test_truncation_is_told_by_either_column(folder):
    flags = {key: {"dtype": "bool", "shape": [1]} for key in ("next.done", "next.truncated")}
    edit_info(folder, lambda info: info["features"].update(flags))
    for file, cut in zip(sorted(folder.rglob("*.parquet")), [True, False, True], strict=True):
        length = pq.read_metadata(file).num_rows
        for key, last in ("next.done", True), ("next.truncated", cut):
            edit_column(file, key, lambda _, flags=[False] * (length - 1) + [last]: flags)
    assert [each.terminated for each in DataSet.open(folder).episodes] == [False, True, False]


def test_untidy_metadata_is_read(original, folder):
    def untidy(info):
        info["codebase_version"] = "v2.0"
        info["features"]["observation.images.old_name"] = info["features"].pop(CAMERA)
        info["features"]["observation.depth"] = {"dtype": "video", "info": {"is_depth_map": True}}
        info["features"]["observation.words"] = {"dtype": "string", "shape": [1]}
        info["features"]["action"]["shape"] = [7]

    edit_info(folder, untidy)
    lines = (file := folder / "meta/episodes.jsonl").read_text().splitlines()
    file.write_bytes("\r\n\r\n".join(reversed(lines)).encode("utf-8-sig"))
    data = DataSet.open(folder)
    assert (list(data.cameras), data.digest) == ([CAMERA], DataSet.open(original).digest)


def test_the_digest_follows_the_content(folder):
    digests = {DataSet.open(folder).digest}
    edit_column(folder / TABLE, STATE, lambda values: [9, *values[1:]])
    digests.add(DataSet.open(folder).digest)
    write_video(folder / VIDEO, range(15))
    assert len(digests | {DataSet.open(folder).digest}) == 3


def file_fault(name, change):
    return lambda folder: change(folder / name)


def column_fault(key, change):
    return lambda folder: edit_column(folder / TABLE, key, change)


def info_fault(**changes):
    return lambda folder: edit_info(folder, lambda info: info.update(changes))


def listing_fault(text):
    return file_fault("meta/episodes.jsonl", lambda file: file.write_text(text))


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def point(file):
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")


FAULTS = {
    "episode 4: .*04.mp4 is missing": file_fault(VIDEO, lambda file: file.unlink()),
    "episode 4: .*04.mp4 is too short": file_fault(VIDEO, lambda f: write_video(f, range(13))),
    "04.mp4 is misaligned: step 1 ": file_fault(VIDEO, lambda f: write_video(f, range(30), 15)),
    r"04.mp4 has frames .* \(16, 16\)": file_fault(
        VIDEO, lambda file: write_video(file, range(14), size=(16, 16))
    ),
    "episode 4: .*04.mp4 is damaged": file_fault(VIDEO, halve),
    "04.mp4 is only a Git LFS pointer": file_fault(VIDEO, point),
    "episode 4: .*04.parquet is missing": file_fault(TABLE, lambda file: file.unlink()),
    "episode 4: .*04.parquet is damaged": file_fault(TABLE, halve),
    "04.parquet is only a Git LFS pointer": file_fault(TABLE, point),
    "episode 4: .* NaN.* action at step 2": column_fault(
        "action", lambda rows: [*rows[:2], [0, np.nan], *rows[3:]]
    ),
    f"nothing in {STATE} at step 0": column_fault(STATE, lambda rows: [None, *rows[1:]]),
    "04.parquet has no column action": column_fault("action", lambda _: None),
    "equally many numbers in each row": column_fault("action", lambda rows: [[0.0], *rows[1:]]),
    r"shape \(4,\) in action, and episode 3": column_fault("action", lambda r: [x * 2 for x in r]),
    "rising timestamps": column_fault("timestamp", lambda rows: rows[::-1]),
    "has 14 rows of it, and the metadata says 15": listing_fault('{"episode_index":4,"length":15}'),
    "episode 4: .* lists it twice": listing_fault('{"episode_index": 4, "length": 14}\n' * 2),
    "line 1: length: field required": listing_fault('{"episode_index": 4}'),
    "line 2 is not one JSON object": listing_fault("\n{"),
    "lists no episodes": listing_fault(""),
    "more than 20,000,000 steps": listing_fault('{"episode_index": 4, "length": 1e9}'),
    "more than 200,000 episodes": listing_fault("{}\n" * 200_001),
    "episodes.jsonl is only a Git LFS pointer": file_fault("meta/episodes.jsonl", point),
    "has no tables of episodes": info_fault(codebase_version="v3.0"),
    "it has no meta/info.json": file_fault("meta/info.json", lambda file: file.unlink()),
    "info.json is damaged": file_fault("meta/info.json", halve),
    "codebase_version 'v1.6'": info_fault(codebase_version="v1.6"),
    "fps: input should be greater than 0": info_fault(fps=0),
    "unknown dtype 'Video'": info_fault(features={CAMERA: {"dtype": "Video"}}),
    "no feature called action": info_fault(features={}),
    "'../x.parquet', which leads outside": info_fault(data_path="../x.parquet"),
    "'/x.mp4', which leads outside": info_fault(video_path="/x.mp4"),
    "which is unclear": info_fault(data_path="{episode_index.real}"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_on_opening(folder, message):
    FAULTS[message](folder)
    with pytest.raises(UnswayedError, match=message):
        DataSet.open(folder)


@pytest.mark.parametrize(("shift", "cause"), [(0.03, "step 0"), (0.1, "ends at"), (-0.1, "also")])
def test_an_episode_that_is_shifted_in_a_shared_video_is_named(tmp_path, shift, cause):
    write_data_set(tmp_path, random_episodes())
    key = f"videos/{CAMERA}/from_timestamp"
    edit_column(tmp_path / LISTING, key, lambda starts: np.add(starts, [0, shift, 0]))
    with pytest.raises(UnswayedError, match=f"episode 1: .* is misaligned: .*{cause}"):
        DataSet.open(tmp_path)


def test_damage_within_the_frames_is_named_when_they_are_read(folder, tmp_path):
    with av.open(str(folder / VIDEO)) as video:
        place = list(video.demux())[5].pos
    with (folder / VIDEO).open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 8)
    images = write_format_2(tmp_path / "images", "image")
    edit_column(images / TABLE, CAMERA, lambda rows: [*rows[:-1], {"bytes": b"\x89PNG"}])
    for data in DataSet.open(folder), DataSet.open(images):
        with pytest.raises(UnswayedError, match=r"episode 4: .* is damaged"):
            read(data, data.episodes[1])
        assert_shades(data, data.episodes[0])


@pytest.mark.parametrize(
    ("name", "is_camera", "key"),
    [
        ("pixels/front", True, CAMERA),
        ("front", True, CAMERA),
        (CAMERA, True, CAMERA),
        ("observation.image", True, "observation.image"),
        ("state", True, "observation.images.state"),
        ("state", False, STATE),
        ("agent_pos", False, STATE),
        (STATE, False, STATE),
        ("@state", False, "observation.environment_state"),
        ("arm/joints", False, "observation.arm.joints"),
    ],
)
def test_keys(name, is_camera, key):
    assert key_of(name, is_camera) == key
