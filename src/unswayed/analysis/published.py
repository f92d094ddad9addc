"""The papers' figures, for the blocks of a report that repeat their experiments."""

import tomllib
from functools import cache
from importlib.resources import files
from math import nan
from typing import Any, NamedTuple

from unswayed.analysis.measures import plus_minus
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
    tested: str
    """What the paper tested on."""
    method: str
    mean: float
    deviation: float
    frames: int
    source: str

    @property
    def text(self) -> str:
        return plus_minus(self.mean, self.deviation, 1)


@cache
def figures() -> dict[str, Any]:
    return tomllib.loads((files("unswayed.analysis") / "published.toml").read_text("utf-8"))


def published_beside(block: Block) -> list[Published]:
    """Returns the figures for each of a block's tasks. The newest method of each comes last."""
    found = []
    for task, score in block.examples().items():
        env = score.run.setup.settings.env
        if scores := _spd_scores(env, score):
            methods, source = figures()["spd"]["methods"], SPD_SOURCE
            tested = _spd_kinds(score)[score.logged]
        elif (game := _procgen_game(env)) and score.logged in ("test", "full"):
            scores = [(mean, nan) for mean in game["test"]]
            methods, source = figures()["procgen"]["methods"], PROCGEN_SOURCE
            tested = "test levels"
        else:
            continue
        frames = preset_values("paper", env, "none", "sac", "conv")["frames"]
        found += [
            Published(task, tested, method, mean, deviation, frames, source)
            for method, (mean, deviation) in zip(methods, scores, strict=True)
        ]
    return found


def known_range(env: str) -> tuple[float, float, str] | None:
    """Returns the returns that count as 0 and as 1, and their source, if the task has any."""
    if game := _procgen_game(env):
        low, high = game["range"]
        return low, high, "Procgen's constants"
    # lqr's returns are not bounded as the others' are.
    if env == "demo/chase" or (env.startswith("dmc/") and not env.startswith("dmc/lqr")):
        return 0, 1000, "the task's bounds"
    return None


def _procgen_game(env: str) -> dict[str, Any]:
    suite, _, game = env.partition("/")
    return figures()["procgen"]["games"].get(game, {}) if suite == "procgen" else {}


def _spd_kinds(score: Score) -> dict[str, str]:
    """Returns which of the paper's kinds of background each condition of a run is, if any."""
    return {
        name: name.removesuffix("-grey") if background.source in BUILT_IN else "video"
        for name, background in score.run.setup.backgrounds.items()
        if not background.changes
    }


def _spd_scores(env: str, score: Score) -> list[Any]:
    kinds = _spd_kinds(score)
    seen = next(iter(score.run.setup.conditions))
    trained, tested = kinds.get(seen), kinds.get(score.logged)
    if not env.startswith("dmc/") or (trained == tested and seen != score.logged):
        return []
    table = figures()["spd"]["trained"].get(trained, {}).get("tested", {}).get(tested, {})
    return table.get(env.removeprefix("dmc/"), [])
