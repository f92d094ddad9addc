"""Which corruptions one of our runs has trained on, or on something like them."""

from typing import get_args

from unswayed.agent import Agent
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background
from unswayed.settings.learners import CorruptionKind
from unswayed.settings.methods import AugmentationKind

LIGHT = {"color-jitter", "lighting", "repaint"}
ALIKE: dict[CorruptionKind, set[str]] = {
    "dark": LIGHT,
    "glare": LIGHT,
    "tint": {*LIGHT, "random-convolution", "sigmoid-convolution"},
    "shadows": {"repaint"},
    "bump": {"shift", "crop", "camera"},
    "occlusion": {"cutout", "cutout-color"},
}
"""The augmentations and the changes of scenery that resemble each."""


def exposures(agent: Agent) -> dict[CorruptionKind, str]:
    """Returns seen, unseen, or unchecked where a part of training is not known."""
    s, known = agent.settings, True
    shown: set[str] = set(s.dagger.corrupt if s.teacher and s.dagger.repaint else ())
    for seen in agent.conditions.memory:
        if seen.kind == "background":
            shown |= set(Background.parse(seen.scenery).changes)
    try:
        views = [view for stage in agent.networks.stages() for view in stage.views.values()]
    except UnswayedError:  # Its method is the user's own, and was not named.
        views, known = [], False
    augmentations = {kind for view in views for kind in view.strong}
    shown |= augmentations | {"shift" for view in views if view.shift and s.shift}
    known &= not s.start_from and augmentations <= set(get_args(AugmentationKind))
    otherwise = "unseen" if known else "unchecked"
    return {
        kind: "seen" if shown & {kind, *ALIKE.get(kind, ())} else otherwise
        for kind in get_args(CorruptionKind)
    }
