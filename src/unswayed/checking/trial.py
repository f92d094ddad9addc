"""Checks of one run, by setting it up as `train` would. Nothing is learnt or written."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from unswayed.agent import Agent
from unswayed.checking.agreement import check_agreement
from unswayed.checking.episodes import Record, check_episodes, check_inputs, check_seeding
from unswayed.checking.findings import Finding, Level, guarded, in_bytes
from unswayed.envs.conditions import Condition
from unswayed.nn.observations import Spec
from unswayed.runs.folder import RunFolder
from unswayed.settings.fields import Settings
from unswayed.training.configuration import check_resumable
from unswayed.training.evaluation import open_stepper
from unswayed.training.stepper import Stepper


def check_run(settings: Settings, out: Path, most_steps: int) -> Iterator[Finding]:
    # The folder has a check of its own, but a run that has begun may have outlived its source.
    with Agent(**settings.model_dump(), out=out if settings.start_from else None) as agent:
        s = agent.settings
        yield Finding("run", "ok", f"{s.title} ({agent.plan})")
        yield from _spaces(agent.spec)
        (learning,) = guarded("learning", "problem", _buffer(agent))
        yield learning
        trains = learning.level == "ok"
        if agent.plan.captured:
            yield from guarded("updates", "problem", check_agreement(agent))
        yield from guarded("env", "problem", _play(agent, trains, most_steps))
        # A run that never evaluates never opens these envs.
        level: Level = "problem" if s.eval_episodes else "warning"
        for condition in (agent.conditions.seen, *agent.conditions.unseen):
            yield from guarded("evaluation", level, _evaluation(agent, condition))
        yield from guarded("folder", "problem", _folder(agent, out, trains))


def _spaces(spec: Spec) -> Iterator[Finding]:
    for name in (*spec.cameras, *spec.vectors):
        form = spec.inputs[name]
        found = f"{name}, {form.dtype} {tuple(form.shape)}, is read as "
        if name in spec.cameras:
            kind = {"depth": "depth", "image": "grey" if form.channel_count == 1 else "colour"}
            height, width = spec.cameras[name]
            found += f"{kind[form.kind]} from {form.low:g} to {form.high:g}, "
            found += f"at {height}x{width} in stacks of {spec.frame_stack}"
        else:
            found += f"a {form.kind}, of length {spec.vectors[name]}"
        yield Finding("observation", "ok", found)
    bounds = f"continuous, from {min(spec.action_low):g} to {max(spec.action_high):g}"
    yield Finding("actions", "ok", f"{spec.action_size} {'discrete' if spec.discrete else bounds}")


def _buffer(agent: Agent) -> Iterator[Finding]:
    """A buffer refuses what does not fit, and on a CPU it takes no memory until it is filled."""
    buffer = agent.trainer.buffer
    found = f"the {buffer.name} takes up to {in_bytes(buffer.nbytes)}, and fits on {buffer.device}"
    yield Finding("learning", "ok", found)


def _play(agent: Agent, trains: bool, most_steps: int) -> Iterator[Finding]:
    spec, s = agent.spec, agent.settings
    stepper = agent.trainer.stepper if trains else Stepper(agent.conditions.for_training(), spec)
    record = Record.of(stepper, spec, s.seed, most_steps)
    yield from check_inputs(record, spec, s)
    if not s.data:
        yield from check_episodes(record, s)
        yield from check_seeding(record, stepper, spec, s.seed)


def _evaluation(agent: Agent, condition: Condition) -> Iterator[Finding]:
    where = agent.conditions, condition, 1, str(agent.plan.device)
    stepper = open_stepper(*where, agent.policy.spec)
    Record.of(stepper, stepper.spec, agent.settings.seed, most_steps=2)
    remark = agent.remarks[condition.name]
    yield Finding("evaluation", "ok", f"{condition.name} ({remark}) loads and steps")


def _folder(agent: Agent, out: Path, trains: bool) -> Iterator[Finding]:
    folder = RunFolder(out)
    check_resumable(folder, agent.settings)
    folder.check_trainable()
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("folder", "problem", f"cannot write to {nearest}", "Choose another --out.")
        return
    state = "holds this run, which would resume" if folder.checkpoint.exists() else "is free"
    yield Finding("folder", "ok", f"{out} {state}")
    # Weights and Adam's two moments are certain. A short run fills only part of its buffer.
    weights = sum(tensor.nbytes for tensor in agent.networks.weights().values())
    most = 3 * weights + (agent.trainer.buffer.nbytes if trains else 0)
    free = shutil.disk_usage(nearest).free
    found = f"{in_bytes(free)} free, and a checkpoint takes up to about {in_bytes(most)}"
    if free > 2 * most:
        yield Finding("disk", "ok", found)
    else:
        fix = "Saving needs room for two. Free some, choose another --out, or lower --replay-size."
        yield Finding("disk", "problem" if free < weights else "warning", found, fix)
