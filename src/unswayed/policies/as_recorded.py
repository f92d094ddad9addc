"""Lets a policy meet recordings, or a clone an env, though the two name their parts differently."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from unswayed.datasets.keys import key_of
from unswayed.envs.parts import Part, leaves
from unswayed.envs.protocol import Envs, Seeds, Summary
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec

MOST_STRETCH = 0.05
"""How far two cameras' proportions may differ, as a share."""


def matching(spec: Spec, offered: Mapping[str, Part], name: str, whom: str) -> dict[str, str]:
    """Returns which of the `offered` parts each of a spec's is, or says why they do not fit.

    Parts match if LeRobot would give them one key. Where each side has one camera, those match.
    """
    by_key = {key_of(each, part.is_camera): each for each, part in offered.items()}
    cameras = [each for each, part in offered.items() if part.is_camera]
    found, faults = {}, []
    for ours in [*spec.cameras, *spec.vectors]:
        part, key = spec.inputs[ours], key_of(ours, ours in spec.cameras)
        alone = part.is_camera and len(cameras) == len(spec.cameras) == 1
        if (theirs := cameras[0] if alone else by_key.get(key)) is None:
            faults.append(f"it has no {key}, only {', '.join(by_key)}")
        elif fault := _misfit(part, offered[theirs]):
            faults.append(f"its {theirs} {fault}")
        else:
            found[ours] = theirs
    if faults:
        raise UnswayedError(f"{name} does not fit the {whom}: {'; '.join(faults)}")
    return found


def check_actions(spec: Spec, space: spaces.Space[Any], name: str, whom: str) -> None:
    """Refuses actions of another length, and a continuous policy where they are discrete."""
    ours, theirs = (int(np.prod(shape or ())) for shape in (spec.action_shape, space.shape))
    if ours != theirs:
        fault = f"an action has {theirs} numbers there and {ours} here"
    elif spec.discrete == isinstance(space, spaces.Box):
        kinds = ("discrete", "continuous")
        fault = f"actions are {kinds[spec.discrete]} there and {kinds[not spec.discrete]} here"
    else:
        return
    raise UnswayedError(f"{name} does not fit the {whom}: {fault}")


def reading(spec: Spec, offered: Mapping[str, Part], names: Mapping[str, str]) -> Spec:
    """Returns the spec that takes the matched cameras in the form in which they are offered."""
    cameras = {ours: offered[names[ours]] for ours in spec.cameras}
    return replace(spec, inputs={ours: spec.inputs[ours] for ours in names} | cameras)


class Renamed(Envs):
    """Gives other envs' parts under a policy's names. It keeps actions within a real env's bounds.

    Attributes:
        reader: The spec that reads its observations.
    """

    def __init__(self, envs: Envs, spec: Spec, name: str, whom: str = "agent") -> None:
        self._envs, self._names = envs, matching(spec, envs.parts, name, whom)
        check_actions(spec, envs.single_action_space, name, whom)
        self.reader = reading(spec, envs.parts, self._names)
        self._bare = next(iter(envs.parts))
        offered = leaves(envs.single_observation_space, self._bare)
        space = spaces.Dict([(ours, offered[theirs]) for ours, theirs in self._names.items()])
        super().__init__(envs.num_envs, space, envs.single_action_space)
        self.metadata, self.episode_limit = envs.metadata, envs.episode_limit
        self.recorded, self.rate = envs.recorded, envs.rate

    @property
    def parts(self) -> dict[str, Part]:
        return dict(self.reader.inputs)

    def shrink(self, sizes: Mapping[str, Sequence[int]]) -> None:
        self._envs.shrink({self._names[ours]: size for ours, size in sizes.items()})

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self._envs.reset(seed=seed, options=options)  # type: ignore[arg-type]
        return self._renamed(observation), info

    def step(self, actions: Any) -> Any:
        space = self.single_action_space
        actions = actions.reshape(self.num_envs, *space.shape or ())
        if isinstance(space, spaces.Box) and not self.recorded:
            actions = actions.clip(space.low, space.high).astype(space.dtype)
        observation, *outcome, info = self._envs.step(actions)
        final = {"final_obs": self._renamed(info["final_obs"])} if "final_obs" in info else {}
        return self._renamed(observation), *outcome, info | final

    def summarise(self, summaries: Sequence[Summary]) -> dict[str, float]:
        return self._envs.summarise(summaries)

    def _renamed(self, observation: Any) -> dict[str, Any]:
        parts = leaves(observation, self._bare)
        found = {ours: parts[theirs] for ours, theirs in self._names.items()}
        shapes = {ours: self.reader.inputs[ours].shape for ours in self.reader.vectors}
        return found | {ours: found[ours].reshape(-1, *shape) for ours, shape in shapes.items()}


def _misfit(ours: Part, theirs: Part) -> str | None:
    if "depth" in (ours.kind, theirs.kind):
        return "stands for depth, which we do not read from recordings"
    if ours.is_camera:
        (height, width), (their_height, their_width) = ours.size, theirs.size
        stretched = abs(their_width / their_height * height / width - 1) > MOST_STRETCH
        sizes = f"{their_height}x{their_width}, which has other proportions than {height}x{width}"
        return f"is {sizes}" if stretched else None
    lengths = [int(np.prod(part.shape)) for part in (theirs, ours)]
    return "has {} numbers, not {}".format(*lengths) if lengths[0] != lengths[1] else None
