"""What an agent will see: its own observations in each condition, and its own views of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import get_args

import torch

from unswayed.agent import Agent
from unswayed.checking.playing import play
from unswayed.checking.sheet import Rows
from unswayed.engine.stages import View
from unswayed.envs.conditions import Condition
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation
from unswayed.own_code import short_name
from unswayed.seeding import derive_seed
from unswayed.settings.methods import AugmentationKind
from unswayed.training.evaluation import open_stepper
from unswayed.training.randomness import RandomStream
from unswayed.training.stepper import Stepper

STEPS_APART = 8
"""Each episode is shown this much later than the one before."""


def preview(agent: Agent, episodes: int, every_kind: bool = False) -> dict[str, Rows]:
    """Rows of frames under their headings. A column is an episode, but in the stack's row."""
    seen, remarks = agent.conditions.seen, agent.conditions.exposure()
    if agent.settings.from_state:
        raise UnswayedError("a teacher sees no frames. To preview a student, give --teacher state.")
    stacks = {
        c.name: _cameras(agent, _stacks(agent, _stepper(agent, c), episodes))
        for c in (seen, *agent.conditions.unseen)
    }
    trained_on = stacks[seen.name]
    sections = {
        "Conditions": {
            f"{name} ({remarks[name]})": _newest(stack, 255) for name, stack in stacks.items()
        }
    }
    if (depth := agent.spec.frame_stack) > 1:
        frames = {name: part[-1].unflatten(0, (-1, 3)) for name, part in trained_on.items()}
        shown = {name: part[-episodes:] / 255 for name, part in frames.items()}
        label = f"its {depth} frames, newest last" if depth <= episodes else "its newest frames"
        sections["One observation"] = {label: shown}
    used = dict(_used_views(agent))
    others = {kind: View(strong=(kind,)) for kind in get_args(AugmentationKind) if every_kind}
    others = {kind: view for kind, view in others.items() if not _among(kind, used)}
    with RandomStream(agent.plan.device, derive_seed(agent.settings.seed, "preview")).in_use():
        if agent.settings.teacher:
            training = _stacks(agent, agent.trainer.stepper, episodes)
            trained_on = _cameras(agent, agent.networks.repaint(training))
        for heading, views in (("Views that it learns from", used), ("Other kinds", others)):
            if views:
                sections[heading] = dict(_augmented(agent, trained_on, views))
    return sections


def _stepper(agent: Agent, condition: Condition) -> Stepper:
    """One env plays all episodes, as CARLA has one."""
    return open_stepper(agent.conditions, condition, 1, "cpu", agent.policy.spec)


def _cameras(agent: Agent, observation: Observation) -> Observation:
    return {name: observation[name] for name in agent.spec.cameras}


def _stacks(agent: Agent, stepper: Stepper, episodes: int) -> Observation:
    """The first env's observation at one moment of each episode."""
    moments = []
    for episode in range(episodes):
        steps = play(stepper, agent.spec, agent.settings.seed, episode)
        moment = stepper.observation
        for step in islice(steps, agent.spec.frame_stack + STEPS_APART * episode):
            if step.ended[0]:
                break
            moment = stepper.observation
        moments.append(moment)
    return {name: torch.stack([each[name][0] for each in moments]).cpu() for name in moments[0]}


def _used_views(agent: Agent) -> Iterator[tuple[str, View]]:
    networks = agent.networks
    stages = [*networks.stages(), *networks.method.adaptation()]
    views = [view for stage in stages for view in stage.views.values()]
    for view in sorted(views, key=lambda view: (bool(view.strong), view.shift)):
        choices: list[tuple[str, ...]] = [(kind,) for kind in view.strong]
        for kinds in choices or [()]:
            names = ["shift"] * view.shift + [short_name(kind) for kind in kinds]
            yield " + ".join(names) or "clean", View(shift=view.shift, strong=kinds)


def _among(kind: str, used: dict[str, View]) -> bool:
    return any(kind in label.split(" + ") for label in used)


def _augmented(
    agent: Agent, stacks: Observation, views: dict[str, View]
) -> Iterator[tuple[str, Observation]]:
    stage = replace(agent.networks.stages()[-1], views=views)
    maker = agent.networks.engine([stage], agent.plan).view_maker
    make = maker.views_of(
        {"now": stacks}, {v.strong: v.strong[0] for v in views.values() if v.strong}
    )
    for label, view in views.items():
        frames = _newest(make(view), 1)
        if all(part.min() > -0.01 and part.max() < 1.01 for part in frames.values()):
            yield label, frames
        else:
            yield f"{label} (rescaled)", {name: _spread(part) for name, part in frames.items()}


def _newest(stacks: Observation, white: int) -> Observation:
    return {name: part[:, -3:].float() / white for name, part in stacks.items()}


def _spread(frames: torch.Tensor) -> torch.Tensor:
    """Each frame's values over [0, 1], which is all that a picture can show."""
    frames = frames - frames.amin((1, 2, 3), keepdim=True)
    return frames / frames.amax((1, 2, 3), keepdim=True).clamp(min=1e-6)
