"""Opens some of a study's checkpoints, and shows each agent the same states."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from unswayed.agent import Agent
from unswayed.analysis.choice import Request
from unswayed.analysis.records import Record
from unswayed.analysis.saliency import action_map
from unswayed.analysis.states import States, play
from unswayed.envs.families import family_of
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own
from unswayed.policies.forward import forward_pass
from unswayed.policies.policy import Policy
from unswayed.training.threads import thread_share

MOST_CONDITIONS = 4


@dataclass
class Inspection:
    states: dict[str, States] = field(default_factory=dict)
    """By condition."""
    alike: list[str] = field(default_factory=list)
    """The conditions that show the same states."""
    latents: dict[str, np.ndarray] = field(default_factory=dict)
    """By row: (states, conditions in `alike`, length)."""
    maps: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By row, then by condition, for the first state."""
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """By reason, the rows and conditions that could not be opened."""

    def skip(self, what: str, why: str) -> None:
        if what not in self.skipped.setdefault(why, []):
            self.skipped[why].append(what)


def inspect(runs: Mapping[str, Record], request: Request) -> Inspection:
    """Returns each agent's latents and maps, for states that the first agent to open plays into."""
    found, frames = Inspection(), max(run.setup.settings.frame_stack for run in runs.values())
    with thread_share(1):  # So that the figures do not depend on the cores.
        for row, run in runs.items():
            s = run.setup.settings
            env = request.env if family_of(request.env or "") is family_of(s.env) else None
            encoder = request.encoder if is_own(s.encoder.kind) else None
            python = request.env_python if s.env_python else None
            try:
                with Agent.load(
                    run.folder.path, env, "cpu", encoder=encoder, env_python=python
                ) as agent:
                    if not found.states:
                        _collect(found, agent, run.setup.labels, frames)
                    if found.states:
                        _measure(found, row, agent.policy)
            except UnswayedError as error:
                found.skip(row, str(error))
    return found


def _collect(found: Inspection, agent: Agent, labels: Mapping[str, str], frames: int) -> None:
    """Adds the states of the agent's first few conditions."""
    conditions = agent.conditions
    for condition in [conditions.seen, *conditions.unseen][:MOST_CONDITIONS]:
        label = labels.get(condition.name, condition.name)
        family = conditions.family_of(condition.env)
        if family.exclusive():
            found.skip(label, "a report never connects to a server. Use unswayed distance.")
            continue
        only_looks = family is conditions.family and family.looks_only
        first = found.states[found.alike[0]] if found.alike and only_looks else None
        try:
            states = play(agent, condition, frames, first.actions if first else None)
        except UnswayedError as error:
            found.skip(label, str(error))
            continue
        found.states[label] = states
        if only_looks and (not first or np.array_equal(first.rewards, states.rewards)):
            found.alike.append(label)


def _measure(found: Inspection, row: str, policy: Policy) -> None:
    """Adds this row's latents and maps."""
    spec = policy.spec
    encode = forward_pass(policy.learner.latent, spec, policy.plan)
    seen = {name: spec.read(own.inputs, spec.frame_stack) for name, own in found.states.items()}
    if len(found.alike) > 1:
        found.latents[row] = np.stack([encode(seen[name]) for name in found.alike], axis=1)
    found.maps[row] = {
        name: action_map(policy, {key: part[:1] for key, part in states.items()})
        for name, states in seen.items()
    }
