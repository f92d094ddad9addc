"""The papers' figures, for the blocks of a report that repeat their experiments."""

import tomllib
from functools import cache
from importlib.resources import files
from math import nan
from typing import Any, NamedTuple

from unswayed.analysis.labels import preset_settings
from unswayed.analysis.protocol import backgrounds_of, is_footage, seen_in
from unswayed.analysis.study import Block, Score

SPD_SOURCE = (
    "Published: the SPD paper's table 3, mean ± standard deviation over 3 seeds after 500,000 "
    "steps. Its videos are grey Kinetics clips, and its PAD adapts. Not measured here."
)
PROCGEN_SOURCE = (
    "Published: the mean over 10 seeds after training on 200 levels, from the scores that come "
    "with rliable (Agarwal et al., 2021). Not measured here."
)


class Published(NamedTuple):
    task: str
    method: str
    mean: float
    deviation: float
    frames: int
    source: str


@cache
def figures() -> dict[str, Any]:
    return tomllib.loads((files("unswayed.analysis") / "published.toml").read_text("utf-8"))


def published_beside(block: Block) -> list[Published]:
    found = []
    for task, score in block.examples().items():
        if scores := _spd_scores(task, score):
            methods, source = figures()["spd"]["methods"], SPD_SOURCE
        elif (game := procgen_game(task)) and block.tested in ("test", "full"):
            scores = [(mean, nan) for mean in game["test"]]
            methods, source = figures()["procgen"]["methods"], PROCGEN_SOURCE
        else:
            continue
        frames = preset_settings("paper", task, "none", "sac")["frames"]
        found += [
            Published(task, method, mean, deviation, frames, source)
            for method, (mean, deviation) in zip(methods, scores, strict=True)
        ]
    return found


def procgen_game(task: str) -> dict[str, Any]:
    suite, _, game = task.partition("/")
    return figures()["procgen"]["games"].get(game, {}) if suite == "procgen" else {}


def _spd_scores(task: str, score: Score) -> list[Any]:
    kinds = {
        name: "video" if is_footage(background) else name.removesuffix("-grey")
        for name, background in backgrounds_of(score.run).items()
        if not background.changes
    }
    seen = seen_in(score.run)
    trained, tested = kinds.get(seen), kinds.get(score.logged)
    if not task.startswith("dmc/") or (trained == tested and seen != score.logged):
        return []
    table = figures()["spd"]["trained"].get(trained, {}).get("tested", {}).get(tested, {})
    return table.get(task.removeprefix("dmc/"), [])
