"""Opens a policy and its envs, and records them."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from unswayed.agent import Agent
from unswayed.auditing.subject import Subject
from unswayed.datasets.tables import arrow
from unswayed.datasets.writer import Writer, check_unused
from unswayed.envs.conditions import Condition, refuse_misplaced
from unswayed.errors import UnswayedError
from unswayed.policies.spaces import check_fit
from unswayed.recording.recorder import Recorder, Recording
from unswayed.seeding import derive_seed
from unswayed.settings.fields import validate
from unswayed.training.corrupted import Corrupted
from unswayed.training.foreign_agent import ForeignAgent
from unswayed.training.interrupts import Waiting, deferred_signals
from unswayed.training.randomness import RandomStream
from unswayed.training.stepper import Stepper
from unswayed.training.threads import thread_share

EPISODES = 10
TRIES_PER_SUCCESS = 10
PICTURES = {"render_size", "cameras", "observe", "value_range", "mujoco_renderer", "grey_footage"}
"""The settings that say what is recorded of a policy that acts on the state."""


def record(
    policy: Any,
    env: Any = None,
    *,
    out: str | PathLike[str],
    episodes: int = EPISODES,
    only_successes: bool = False,
    tries: int | None = None,
    task: str | None = None,
    scenery: str | PathLike[str] | None = None,
    device: str = "auto",
    **settings: Any,
) -> Recording:
    """Plays a policy, and writes its episodes as a data set in LeRobot's format 3.0.

    Args:
        policy: An `Agent`, a run folder, a checkpoint, a policy file, an ONNX file, a function of
            the env's own observation, or an object with `predict`.
        env: An id, a Gymnasium env or a function that builds one. One of our runs knows its own.
        out: A new or empty folder. After an error or Ctrl-C, it holds the episodes that had ended.
        episodes: How many to write.
        only_successes: Whether to throw away the episodes that fail, and play on.
        tries: With that, the most episodes to play. By default ten times `episodes`.
        task: What the episodes show, in words. By default the env's name.
        scenery: A background, levels or a weather. By default that of training.
        device: Where one of our policies runs, if it is loaded from a file.
        **settings: `seed`, and for someone else's policy those that describe its env. A policy
            that acts on the state takes those of its pictures, as `render_size` and `cameras`.
    """
    where = {} if scenery is None else {"scenery": str(scenery)}
    subject = Subject(policy, env, where, settings, device=device)
    return run_record(subject, Path(out), episodes, only_successes, tries, task)


def run_record(
    subject: Subject,
    out: Path,
    episodes: int,
    only_successes: bool,
    tries: int | None,
    task: str | None,
    progress: Callable[[Recording], None] = lambda _: None,
) -> Recording:
    tries, out = _checked_tries(episodes, only_successes, tries), out.expanduser()
    if subject.data is not None:
        raise UnswayedError("record plays an env, and --data names recordings. Give --env.")
    arrow()
    check_unused(out)
    # One of ours keeps the settings of its run, but for these.
    own = {
        n: x for n, x in subject.settings.items() if subject.is_ours and n in {"seed", *PICTURES}
    }
    others = {name: each for name, each in subject.settings.items() if name not in own}
    with ExitStack() as stack:
        agent = replace(subject, settings=others).open()
        if agent is not subject.policy:
            stack.enter_context(agent)
        s, condition = agent.settings, agent.find_condition(**subject.where)
        seed = validate({"seed": own.pop("seed", s.seed)}).seed
        if own and not s.from_state:
            raise UnswayedError(
                f"{min(own)} is for a policy from elsewhere, or one that acts on the state. "
                f"{subject.name} keeps the cameras of its run."
            )
        share = stack.enter_context(thread_share(s.threads))
        stepper = _stepper(agent, condition, episodes, own, stack)
        device = agent.plan.device if isinstance(agent, Agent) else torch.device("cpu")
        stack.enter_context(RandomStream(device, derive_seed(seed, "recording draws")).in_use())
        task = task or agent.conditions.family_of(condition.env).env_label(condition.env)
        writer = Writer(out, stepper.envs.metadata.get("render_fps") or 30, task)

        def rescue() -> None:
            with writer:
                recorder.keep_finished()

        def each_step() -> None:
            check_signals()
            share()
            progress(recorder.recording)

        try:
            with deferred_signals(rescue) as check_signals, writer:
                recorder = Recorder(stepper, agent._player(True), writer, episodes, only_successes)
                recorder.play(seed, tries, s.eval_steps or stepper.envs.episode_limit, each_step)
                if recorder.recording.episodes < episodes:
                    raise _too_few(recorder.recording, episodes)
        except BaseException as error:
            if writer.saved:
                error.add_note(
                    f"{out} holds {writer.saved} whole episode{'s' * (writer.saved > 1)}."
                )
            raise
    return recorder.recording


def _checked_tries(episodes: int, only_successes: bool, tries: int | None) -> int:
    if episodes < 1:
        raise UnswayedError(f"episodes must be at least 1, got {episodes}")
    if tries is None:
        return episodes * (TRIES_PER_SUCCESS if only_successes else 1)
    if not only_successes:
        raise UnswayedError("tries has no effect without --only-successes")
    if tries < episodes:
        raise UnswayedError(f"tries must be at least the {episodes} episodes, got {tries}")
    return tries


def _stepper(
    agent: Agent | ForeignAgent,
    condition: Condition,
    episodes: int,
    pictures: Mapping[str, Any],
    stack: ExitStack,
) -> Stepper:
    """Returns the envs that `eval` would play, with cameras even if the policy needs none."""
    if isinstance(agent, ForeignAgent):
        stepper = agent._evaluator.prepare(condition, episodes)
        # This shows any background to a policy that reads the env's own observation.
        return Stepper(Corrupted(stepper.envs, None), stepper.spec)
    if not agent.settings.from_state:
        return agent._evaluator.prepare(condition, episodes)
    usual, device = agent.conditions.family_of(condition.env), str(agent.plan.device)
    # As a student's, its envs are drawn. Unlike a student's, they show only the named scenery.
    s = validate(usual.settings.model_dump() | dict(pictures) | {"vary": ()})
    refuse_misplaced(s)
    family = type(usual)(s, agent.conditions.sources)
    stack.callback(family.close)
    count = min(episodes, agent.conditions.eval_envs(condition, device))
    with Waiting():
        envs = family.open_for_student(
            condition.scenery, count, s.render_device or device, state=True, masks=False
        )
    check_fit(agent.policy.spec, envs, s, condition.name)
    return Stepper(agent.conditions.paced(envs), agent.policy.spec)


def _too_few(recording: Recording, episodes: int) -> UnswayedError:
    if recording.success is None:
        return UnswayedError(
            f"the env reported no success in {recording.played} episodes. It must give is_success "
            "or success in its info, or else leave out --only-successes."
        )
    return UnswayedError(
        f"only {recording.episodes} of {recording.played} episodes succeeded, and {episodes} were "
        "asked for. Allow more with --tries, or record a better policy."
    )
