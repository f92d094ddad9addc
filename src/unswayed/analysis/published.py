"""The papers' figures, for the blocks of a report that repeat their experiments."""

import tomllib
from functools import cache
from importlib.resources import files
from math import nan
from typing import Any, NamedTuple

from unswayed.analysis.setups import preset_values
from unswayed.analysis.study import Block, Score
from unswayed.scenery.backgrounds import BUILT_IN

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
        elif (game := _procgen_game(task)) and score.logged in ("test", "full"):
            scores = [(mean, nan) for mean in game["test"]]
            methods, source = figures()["procgen"]["methods"], PROCGEN_SOURCE
        else:
            continue
        frames = preset_values("paper", task, "none", "sac", "conv")["frames"]
        found += [
            Published(task, method, mean, deviation, frames, source)
            for method, (mean, deviation) in zip(methods, scores, strict=True)
        ]
    return found


def known_range(task: str) -> tuple[float, float, str] | None:
    """Returns the returns that count as 0 and as 1, and their source, if the task has any."""
    if game := _procgen_game(task):
        low, high = game["range"]
        return low, high, "Procgen's constants"
    # lqr's returns are not bounded as the others' are.
    if task == "demo/chase" or (task.startswith("dmc/") and not task.startswith("dmc/lqr")):
        return 0, 1000, "the task's bounds"
    return None


def _procgen_game(task: str) -> dict[str, Any]:
    suite, _, game = task.partition("/")
    return figures()["procgen"]["games"].get(game, {}) if suite == "procgen" else {}


def _spd_scores(task: str, score: Score) -> list[Any]:
    kinds = {
        name: name.removesuffix("-grey") if background.source in BUILT_IN else "video"
        for name, background in score.run.setup.backgrounds.items()
        if not background.changes
    }
    seen = next(iter(score.run.setup.conditions))
    trained, tested = kinds.get(seen), kinds.get(score.logged)
    if not task.startswith("dmc/") or (trained == tested and seen != score.logged):
        return []
    table = figures()["spd"]["trained"].get(trained, {}).get("tested", {}).get(tested, {})
    return table.get(task.removeprefix("dmc/"), [])
