"""The conditions of an audit, and playing one of them."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

from unswayed.auditing.subject import Subject
from unswayed.envs.family import Family
from unswayed.errors import UnswayedError
from unswayed.runs.pictures import write_clip
from unswayed.settings.learners import CorruptionKind
from unswayed.training.corrupted import STRENGTHS, Corruption
from unswayed.training.evaluable import Evaluable
from unswayed.training.evaluation import Evaluation

CLIP_STEPS = 120


@dataclass(frozen=True)
class Trial:
    name: str
    corruption: Corruption | None = None
    scenery: str | None = None
    """In place of the clean one."""


CLEAN = Trial("clean")


class Played(NamedTuple):
    evaluation: Evaluation
    """Without its frames, which may be large."""
    picture: bytes = b""
    """A PNG file."""
    clip: bytes = b""
    """An MP4 file."""


def corruption_trials(kinds: Collection[CorruptionKind], cameras: Sequence[str]) -> list[Trial]:
    """Returns each kind at each severity, and then at the highest in each camera alone."""
    corruptions = [Corruption(kind, severity) for kind in kinds for severity in STRENGTHS]
    if len(cameras) > 1:
        corruptions += [Corruption(kind, max(STRENGTHS), c) for kind in kinds for c in cameras]
    return [Trial(str(corruption), corruption) for corruption in corruptions]


def scenery_trials(family: Family, sceneries: Sequence[str]) -> list[Trial]:
    if sceneries and not family.looks_only:
        raise UnswayedError(f"other {family.scenery_kind} would not give the same episodes")
    trials: dict[str, Trial] = {}
    for scenery in dict.fromkeys(map(family.find, sceneries)):
        name = f"{family.scenery_kind}-{family.label(scenery)}"
        if name in trials:
            raise UnswayedError(
                f"{trials[name].scenery} and {scenery} would both be called {name}. Rename one."
            )
        trials[name] = Trial(name, scenery=scenery)
    return list(trials.values())


def play(
    agent: Evaluable, subject: Subject, trial: Trial, episodes: int | None, filmed: bool
) -> Played:
    where = subject.where
    if trial.scenery:
        where = {"env": where["env"], "data": where["data"], "scenery": trial.scenery}
    result = agent.evaluate(episodes=episodes, corruption=trial.corruption, **where)
    frames, scores = result.clip[:CLIP_STEPS], replace(result, clip=[])
    if not (filmed and frames):
        return Played(scores)
    picture = io.BytesIO()
    Image.fromarray(frames[len(frames) // 2]).save(picture, "PNG")
    with TemporaryDirectory() as folder:
        write_clip(file := Path(folder, "clip.mp4"), frames, result.fps)
        return Played(scores, picture.getvalue(), file.read_bytes())
