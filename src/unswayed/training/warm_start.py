"""Starts a run from the weights of a trained one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from unswayed.envs.family import Seen
from unswayed.errors import UnswayedError
from unswayed.settings.fields import Settings
from unswayed.training.networks import Networks
from unswayed.training.snapshot import Snapshot


def warm_start(networks: Networks, settings: Settings) -> list[Seen]:
    """Copies the learner's weights, and the method's if it is the same method.

    Returns the scenery that those weights have seen.
    """
    source, spec = settings.start_from, networks.spec
    trained = Snapshot.read(Path(str(source)))
    theirs, saved, before = trained.config.settings, trained.weights, trained.spec
    if theirs.learner != settings.learner:
        raise UnswayedError(
            f"{source} was trained with {theirs.learner}, so its weights do not fit "
            f"{settings.learner}. Leave --learner out."
        )
    faults = [
        f"{name} is {getattr(before, name)} there and {getattr(spec, name)} here"
        for name in ("frame_stack", "discrete", "action_size")
        if getattr(before, name) != getattr(spec, name)
    ]
    faults += [
        f"{name} are {getattr(before, name)} there and {getattr(spec, name)} here"
        for name in ("cameras", "vectors")
        if list(getattr(before, name).values()) != list(getattr(spec, name).values())
    ]
    ours = networks.weights()
    if theirs.method != settings.method:
        ours, saved = (
            {name: x for name, x in weights.items() if not name.startswith("method.")}
            for weights in (ours, saved)
        )
    misfits = [name for name in {**ours, **saved} if _shape(saved, name) != _shape(ours, name)]
    if misfits and not faults:
        faults = [
            f"{n} is {_shape(saved, n)} there and {_shape(ours, n)} here" for n in misfits[:1]
        ]
    if faults:
        raise UnswayedError(f"the weights of {source} do not fit: {'; '.join(faults)}")
    with torch.no_grad():
        for name, tensor in ours.items():
            # Counted on from the source, the averaged policy would lag behind the new training.
            if name != "learner.average.steps":
                tensor.copy_(saved[name])
    return [replace(seen, earlier=True) for seen in trained.seen]


def _shape(weights: Mapping[str, torch.Tensor], name: str) -> object:
    return tuple(weights[name].shape) if name in weights else "absent"
