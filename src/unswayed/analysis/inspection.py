"""Opens some of a study's checkpoints, and shows each agent the same states."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from unswayed.agent import Agent
from unswayed.analysis.records import Record
from unswayed.analysis.saliency import action_map
from unswayed.analysis.scenes import Scene, play
from unswayed.envs.driving.weather import Climate
from unswayed.envs.ids import is_built_in
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own
from unswayed.scenery.backgrounds import Background
from unswayed.training.threads import thread_share

MOST_CONDITIONS = 4


@dataclass
class Inspection:
    scenes: dict[str, Scene] = field(default_factory=dict)
    """By condition."""
    alike: list[str] = field(default_factory=list)
    """The conditions whose scenes hold the same states."""
    latents: dict[str, np.ndarray] = field(default_factory=dict)
    """By row: (states, conditions in `alike`, length)."""
    maps: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By row, then by condition, for the first state."""
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """By reason, the rows and conditions that could not be opened."""

    def skip(self, what: str, why: str) -> None:
        if what not in self.skipped.setdefault(why, []):
            self.skipped[why].append(what)


def inspect(runs: Mapping[str, Record], env: str | None, encoder: str | None) -> Inspection:
    """The first run that opens drives, and its conditions are the ones shown."""
    found, frames = Inspection(), max(run.settings["frame_stack"] for run in runs.values())
    with thread_share(1):  # So that the figures do not depend on the cores.
        for row, run in runs.items():
            own_env = None if is_built_in(run.settings["env"]) else env
            own_encoder = encoder if is_own(run.settings["encoder.kind"]) else None
            try:
                with Agent.load(run.folder, own_env, "cpu", encoder=own_encoder) as agent:
                    if not found.scenes:
                        _stage(found, agent, frames)
                    if found.scenes:
                        _show(found, row, agent)
            except UnswayedError as error:
                found.skip(row, str(error))
    return found


def _stage(found: Inspection, agent: Agent, frames: int) -> None:
    for condition in [agent.conditions.seen, *agent.conditions.unseen][:MOST_CONDITIONS]:
        if getattr(condition, "env", agent.settings.env).startswith("carla/"):
            found.skip(condition.name, "a report never connects to CARLA. Use unswayed distance.")
            continue
        only_looks = isinstance(condition, Background | Climate)
        first = found.scenes[found.alike[0]] if found.alike and only_looks else None
        try:
            scene = play(agent, condition, frames, first.actions if first else None)
        except UnswayedError as error:
            found.skip(condition.name, str(error))
            continue
        found.scenes[condition.name] = scene
        if only_looks and (not first or np.array_equal(first.rewards, scene.rewards)):
            found.alike.append(condition.name)


def _show(found: Inspection, row: str, agent: Agent) -> None:
    spec, encode = agent.spec, on_bytes(agent.networks.learner.latent, agent.plan)
    seen = {name: spec.read(scene.inputs, spec.frame_stack) for name, scene in found.scenes.items()}
    if len(found.alike) > 1:
        found.latents[row] = np.stack([encode(seen[name]) for name in found.alike], axis=1)
    found.maps[row] = {
        name: action_map(agent, {key: part[:1] for key, part in states.items()})
        for name, states in seen.items()
    }
