"""What runs must share before their scores may stand side by side."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from unswayed.analysis.records import Record
from unswayed.envs import scenery_of
from unswayed.envs.driving.weather import TRAINING_WEATHER
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import BUILT_IN, Background

# In driving a step's reward is a mean over its frames, so the repeat sets the scale of returns.
PROTOCOL = {"levels": ("train_levels",), "weather": ("reward", "action_repeat")}


def protocol_of(record: Record) -> dict[str, Any]:
    s = record.settings
    keys = ("frames", "episode_steps", "eval_steps", *PROTOCOL.get(scenery_of(s["env"]), ()))
    return {key: s[key] for key in keys}


def backgrounds_of(record: Record) -> dict[str, Background]:
    """By the name in eval.csv. Training's comes first."""
    s = record.settings
    if scenery_of(s["env"]) != "background":
        return {}
    texts = (s["background"], *(s["test_background"] or ()))
    parsed = (Background.parse(text, s["grey_footage"]) for text in texts)
    return {background.name: background for background in parsed}


def is_footage(background: Background) -> bool:
    return background.source not in BUILT_IN


def seen_in(record: Record) -> str:
    """What eval.csv calls the scenery of training. It is evaluated first."""
    s = record.settings
    names = {"levels": "train", "weather": s["weather"] or TRAINING_WEATHER}
    name = names.get(scenery_of(s["env"])) or next(iter(backgrounds_of(record)), None)
    return name if name in record.curves else next(iter(record.curves))


def condition_name(record: Record, logged: str) -> str:
    """Footage that `grey_footage` turned grey is not the condition that it is in colour."""
    background = backgrounds_of(record).get(logged)
    toneless = background and not background.tone and background.source not in ("none", "simple")
    return f"{logged}-grey" if toneless and record.settings["grey_footage"] else logged


def trained_on(record: Record) -> str:
    return condition_name(record, seen_in(record))


def refuse_mixed(records: Sequence[Record]) -> None:
    firsts: dict[tuple[str, ...], tuple[Record, Any]] = {}
    for record in records:
        facts = protocol_of(record)
        for name, background in backgrounds_of(record).items():
            if is_footage(background):
                # The whole path would differ between machines that hold the same footage.
                facts[f"the footage called {name}"] = "/".join(
                    PurePath(background.source).parts[-2:]
                )
        env, trained = record.settings["env"], trained_on(record)
        compared = {
            key: (*firsts.setdefault((env, trained, key), (record, value)), value)
            for key, value in facts.items()
        }
        differences = [
            f"{key} is {theirs} in {first.name} and {ours} in {record.name}"
            for key, (first, theirs, ours) in compared.items()
            if theirs != ours
        ]
        if differences:
            raise UnswayedError(
                f"these runs of {env} follow different protocols, so their scores cannot be "
                f"compared: {'; '.join(differences)}. Make a report of each kind."
            )
