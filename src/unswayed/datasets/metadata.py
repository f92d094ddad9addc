"""Reads a data set's `meta` folder: its features, and where each episode's rows and videos are."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from unswayed.datasets.files import fault, reading
from unswayed.datasets.keys import OBSERVATION
from unswayed.datasets.tables import open_table
from unswayed.errors import UnswayedError

INFO = "meta/info.json"
VERSIONS = ("2.0", "2.1", "3.0")
MOST_EPISODES = 200_000
MOST_STEPS = 20_000_000
SPLIT_IT = "Split the data set, and give a part of it."
_CORRECT_IT = "Correct that file."
_OTHER_TYPES = ("video", "image", "string", "language", "audio")
_PLACEHOLDER = re.compile(r"\{\w+(:0?\d?d)?\}")


class Feature(BaseModel):
    dtype: str
    shape: list[NonNegativeInt] = []
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None
    """What `info` was called in the first data sets of format 2.0."""

    @property
    def is_numeric(self) -> bool:
        return bool(re.fullmatch(r"(float|u?int)\d*|double|bool", self.dtype))

    @property
    def is_depth(self) -> bool:
        about = self.info or self.video_info or {}
        return any(about.get(name) is True for name in ("is_depth_map", "video.is_depth_map"))


class Info(BaseModel):
    """The part of info.json that is read. Its totals are often stale, and so are not."""

    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000
    storage_format: Literal["lerobot"] | None = None
    """Any other, such as lance, has no parquet files."""

    def cameras(self, dtype: str) -> list[str]:
        """Returns the keys of the colour and grey cameras that are a `video`, or an `image`."""
        return [key for key, f in self.features.items() if f.dtype == dtype and not f.is_depth]


class Span(NamedTuple):
    """An episode's place in a video, in seconds."""

    file: Path
    start: float = 0
    end: float = float("inf")


@dataclass(frozen=True)
class Entry:
    """Where one episode is."""

    number: int
    length: int
    table: Path
    videos: dict[str, Span]


class _Row(BaseModel):
    episode_index: NonNegativeInt
    length: NonNegativeInt


class _Place(BaseModel):
    chunk_index: NonNegativeInt
    file_index: NonNegativeInt


class _VideoPlace(_Place):
    from_timestamp: float = Field(allow_inf_nan=False)
    to_timestamp: float = Field(allow_inf_nan=False)


def read_metadata(folder: Path) -> tuple[Info, list[Entry]]:
    """Returns the data set's description, and its episodes in the order of their numbers."""
    file = folder / INFO
    if not file.is_file():
        cause = f"it has no {INFO}" if folder.is_dir() else "there is no such folder"
        raise UnswayedError(
            f"{folder} is not a LeRobot data set: {cause}. Name the folder above meta and data."
        )
    with reading(file, None, RecursionError):
        given = json.loads(file.read_bytes())
    named = given.get("codebase_version") if isinstance(given, dict) else None
    if (version := str(named).removeprefix("v")) not in VERSIONS:
        fix = f"Formats {', '.join(VERSIONS)} are read, and lerobot converts older ones."
        raise fault(file, None, f"has the codebase_version {named!r}", fix)
    info = _validated(Info, given, file)
    for key, f in info.features.items():
        if key.startswith(OBSERVATION) and not f.is_numeric and f.dtype not in _OTHER_TYPES:
            fix = "Make it video, image or a type of number, or remove that feature."
            raise fault(file, None, f"has the unknown dtype {f.dtype!r} for {key}", fix)
    entries = (_entries_3 if version == "3.0" else _entries_2)(folder, info)
    return info, _checked(folder, entries)


def _check_count(folder: Path, episodes: int) -> None:
    if episodes > MOST_EPISODES:
        raise fault(folder, None, f"has more than {MOST_EPISODES:,} episodes", SPLIT_IT)


def _checked(folder: Path, listed: Iterable[Entry]) -> list[Entry]:
    entries = sorted(listed, key=lambda entry: entry.number)
    if sum(entry.length for entry in entries) > MOST_STEPS:
        raise fault(folder, None, f"has more than {MOST_STEPS:,} steps", SPLIT_IT)
    for one, other in pairwise(entries):
        if one.number == other.number:
            raise fault(folder / "meta", one.number, "lists it twice", "Remove one of the two.")
    if not (entries := [entry for entry in entries if entry.length]):
        raise fault(folder / "meta", None, "lists no episodes", "Record some first.")
    return entries


def _entries_2(folder: Path, info: Info) -> Iterator[Entry]:
    """Formats 2.0 and 2.1 have a line, a table and videos for each episode."""
    file, keys = folder / "meta/episodes.jsonl", None
    with reading(file, None), file.open(encoding="utf-8-sig") as opened:
        filled = ((count, line) for count, line in enumerate(opened, 1) if line.strip())
        lines = list(islice(filled, MOST_EPISODES + 1))
    _check_count(folder, len(lines))
    for count, line in lines:
        try:
            row = _validated(_Row, json.loads(line), file, f"line {count}: ")
        except (ValueError, RecursionError):
            with reading(file, None):  # It may be a Git LFS pointer.
                raise ValueError(f"line {count} is not one JSON object") from None
        number = row.episode_index
        at = {"episode_index": number, "episode_chunk": number // info.chunks_size}
        if keys is None:
            keys = _video_keys(info, _keys_on_disk(folder, info, at))
        videos = {key: Span(_video(folder, info, key, at)) for key in keys}
        yield Entry(number, row.length, _path(folder, info.data_path, at), videos)


def _entries_3(folder: Path, info: Info) -> Iterator[Entry]:
    """Format 3.0 has tables of episodes, which say where in the shared files each one is."""
    files, keys, count = sorted(folder.glob("meta/episodes/*/[!.]*.parquet")), None, 0
    if not files:
        fix = "Copy the data set again. A recording that was killed may never have written them."
        raise fault(folder / "meta/episodes", None, "has no tables of episodes", fix)
    for file in files:
        with open_table(file, None) as table:
            _check_count(folder, count := count + table.metadata.num_rows)
    for file in files:
        with open_table(file, None) as table:
            names = [name for name in table.schema_arrow.names if not name.startswith("stats/")]
            if keys is None:
                listed = (re.fullmatch("videos/(.+)/file_index", name) for name in names)
                keys = _video_keys(info, [found[1] for found in listed if found])
            for batch in table.iter_batches(1024, columns=names, use_threads=False):
                for given in batch.to_pylist():
                    yield _entry_3(folder, info, keys, given, file)


def _entry_3(folder: Path, info: Info, keys: list[str], given: dict[str, Any], file: Path) -> Entry:
    row = _validated(_Row, given, file)

    def under[Model: BaseModel](prefix: str, model: type[Model]) -> Model:
        values = {
            name: given[prefix + name] for name in model.model_fields if prefix + name in given
        }
        return _validated(model, values, file, prefix, row.episode_index)

    videos = {}
    for key in keys:
        place = under(f"videos/{key}/", _VideoPlace)
        video = _video(folder, info, key, place.model_dump(include=set(_Place.model_fields)))
        videos[key] = Span(video, place.from_timestamp, place.to_timestamp)
    table = _path(folder, info.data_path, under("data/", _Place).model_dump())
    return Entry(row.episode_index, row.length, table, videos)


def _video_keys(info: Info, present: list[str]) -> list[str]:
    """Cameras that were renamed after info.json was written go by the names that they have now."""
    declared = info.cameras("video")
    kept = [key for key in declared if key in present]
    renamed = sorted(key for key in present if key not in info.features)
    return kept + renamed if len(kept + renamed) == len(declared) else declared


def _keys_on_disk(folder: Path, info: Info, at: dict[str, int]) -> list[str]:
    if not info.cameras("video"):
        return []
    pattern = _video(folder, info, "*", at).relative_to(folder).as_posix()
    before, _, after = pattern.partition("*")
    found = (file.relative_to(folder).as_posix() for file in folder.glob(pattern))
    return [name.removeprefix(before).removesuffix(after) for name in found]


def _video(folder: Path, info: Info, key: str, at: dict[str, int]) -> Path:
    if not info.video_path:
        raise fault(folder / INFO, None, f"has the video {key}, and no video_path", _CORRECT_IT)
    return _path(folder, info.video_path, {**at, "video_key": key})


def _path(folder: Path, template: str, values: dict[str, Any]) -> Path:
    """Fills in a path of info.json. Links are let be, as the Hub's cache is made of them."""
    name = ""
    if "{" not in _PLACEHOLDER.sub("", template):
        with suppress(KeyError, ValueError):
            name = template.format_map(values)
    if not name:
        fix = f"It may hold only {', '.join(values)} in braces."
        raise fault(folder / INFO, None, f"has the path {template!r}, which is unclear", fix)
    either = PureWindowsPath(name)  # It splits at both kinds of slash.
    if either.anchor or ".." in either.parts:
        cause = f"has the path {name!r}, which leads outside the data set"
        raise fault(folder / INFO, None, cause, "Make it a path within the folder.")
    return folder / PurePosixPath(either)


def _validated[Model: BaseModel](
    model: type[Model], given: Any, file: Path, prefix: str = "", episode: int | None = None
) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"is invalid ({prefix}{'/'.join(map(str, first['loc']))}: {first['msg'].lower()})"
        raise fault(file, episode, cause, _CORRECT_IT) from None
