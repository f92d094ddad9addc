"""Decides which conditions of different runs are the same, and gives each one label."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from unswayed.analysis.setups import Setup, portable
from unswayed.scenery.backgrounds import BUILT_IN, Background
from unswayed.settings.fields import TEXTURES


def label_conditions(setups: Sequence[Setup]) -> None:
    """Fills in each setup's `labels`, and gives each overlay's footage one path in its `values`."""
    paths = _footage_paths(setups)
    shown: dict[Hashable, list[Background]] = defaultdict(list)
    labels: dict[Hashable, tuple[str, str]] = {}
    keys: dict[tuple[Setup, str], Hashable] = {}
    for setup in setups:
        for name, condition in setup.conditions.items():
            if background := setup.backgrounds.get(name):
                source = paths.get((setup, background.source), background.source)
                key: Hashable = source, background.grey and source != "none", background.changes
                shown[key].append(replace(background, source=source))
            else:
                env = "" if condition.env == setup.settings.env else portable(condition.env)
                key = env, name
                labels[key] = name, env
            keys[setup, name] = key
        if setup.settings.overlay != TEXTURES:
            overlay = Background.parse(setup.settings.overlay)
            source = paths.get((setup, overlay.source), overlay.source)
            setup.values["overlay"] = str(replace(overlay, source=source))
    sources = {alike[0].source for alike in shown.values()}
    for key, alike in shown.items():
        labels[key] = _label(alike, sources), PurePath(alike[0].source).parent.name
    # Footage may be named as another family's scenery is, and two test envs may share a name.
    plain = [label for label, _ in labels.values()]
    for (setup, name), key in keys.items():
        label, origin = labels[key]
        setup.labels[name] = f"{label} ({origin})" if origin and plain.count(label) > 1 else label


def telling_end(path: str, others: Iterable[str]) -> str:
    """Returns the fewest last parts of a path that tell it from the others."""
    parts, rivals = path.split("/"), [other.split("/") for other in others if other != path]
    length = 1
    while length < len(parts) and any(rival[-length:] == parts[-length:] for rival in rivals):
        length += 1
    return "/".join(parts[-length:])


def _footage_paths(setups: Sequence[Setup]) -> dict[tuple[Setup, str], str]:
    """Maps each path in each setup to one path that all copies of that footage share.

    Footage is known by its digest. Where a run kept none, it is known by its whole path.
    """
    digests: dict[str, set[str]] = defaultdict(set)
    for setup in setups:
        for path, digest in setup.footage.items():
            digests[path].add(str(digest))
    first: dict[str, str] = {}
    for path, held in sorted(digests.items(), key=lambda item: (len(item[1]), item[0])):
        for digest in held:
            first.setdefault(digest, path if len(held) == 1 else f"{path}@{digest[:6]}")
    unchanged = {path: next(iter(held)) for path, held in digests.items() if len(held) == 1}
    return {
        (setup, path): first[str(digest)]
        for setup in setups
        for path, digest in (unchanged | setup.footage).items()
        if path not in BUILT_IN
    }


def _label(alike: Sequence[Background], sources: Iterable[str]) -> str:
    """Names the tone if it is not the source's usual one, or if every run names it."""
    background = alike[0]
    usual = background.source == "none" or background.grey == Background(background.source).grey
    unsaid = usual and not all(each.tone for each in alike)
    tone = None if unsaid else "grey" if background.grey else "colour"
    folders, slash, _ = telling_end(background.source, sources).rpartition("/")
    return folders + slash + replace(background, tone=tone).name
