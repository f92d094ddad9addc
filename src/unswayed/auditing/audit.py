"""An audit from start to end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from unswayed.agent import Agent
from unswayed.auditing.drift import DriftAudit, DriftScore
from unswayed.auditing.exposure import exposures
from unswayed.auditing.hardening import hardening
from unswayed.auditing.page import check_out, write_page
from unswayed.auditing.results import Audit, TrialScore
from unswayed.auditing.subject import Subject
from unswayed.auditing.trials import (
    CLEAN,
    Played,
    Trial,
    corruption_trials,
    play,
    scenery_trials,
)
from unswayed.auditing.workers import Helpers
from unswayed.envs.family import Family
from unswayed.envs.recorded.family import Recorded
from unswayed.errors import UnswayedError, unknown
from unswayed.nn.corruptions import CORRUPTIONS
from unswayed.training.evaluable import Evaluable

SCENERY = "scenery"
"""Among the kinds of change, it stands for backgrounds and weathers."""

Progress = Callable[[Iterator[Any], int], Iterable[Any]]


def audit(
    policy: Any,
    env: Any = None,
    *,
    data: str | PathLike[str] | None = None,
    episodes: int | None = None,
    out: str | PathLike[str] | None = None,
    only: Sequence[str] = (),
    scenery: str | PathLike[str] | None = None,
    test_scenery: Sequence[str | PathLike[str]] = (),
    device: str = "auto",
    **settings: Any,
) -> Audit:
    """Plays the same episodes clean and under each change, and returns what each costs.

    Args:
        policy: An `Agent`, a run folder, a checkpoint, a policy file, an ONNX file, a function of
            the env's own observation, or an object with `predict`.
        env: An id, a Gymnasium env or a function that builds one. One of our runs knows its own.
        data: A LeRobot data set to show it in place of an env. The audit then measures drift.
        episodes: For each condition. By default as many as `eval` plays.
        out: A folder for the page. Without one, nothing is written.
        only: The kinds of change to try, such as `blur` or `scenery`. By default all.
        scenery: The background, levels or weather that counts as clean. By default training's.
        test_scenery: More backgrounds or weathers to try.
        device: Where one of our policies runs, if it is loaded from a file.
        **settings: For someone else's policy, those that describe its env, as `action_repeat`.
    """
    clean = {} if scenery is None else {"scenery": str(scenery)}
    subject = Subject(policy, env, clean, settings, device=device, data=data)
    folder = None if out is None else Path(out).expanduser()
    return run_audit(subject, episodes, folder, only, list(map(str, test_scenery)))


def run_audit(
    subject: Subject,
    episodes: int | None,
    out: Path | None,
    only: Sequence[str],
    more: Sequence[str],
    workers: int = 1,
    progress: Progress = lambda played, _: played,
) -> Audit:
    """With several `workers`, the subject's policy and env must be names."""
    only = [only] if isinstance(only, str) else only
    for kind in set(only) - {*CORRUPTIONS, SCENERY}:
        raise unknown("kind of change", kind, [*CORRUPTIONS, SCENERY])
    if out:
        check_out(out)
    with ExitStack() as stack:
        agent = subject.open()
        if agent is not subject.policy:
            stack.enter_context(agent)
        if agent.settings.from_state:
            raise UnswayedError(f"{subject.name} acts on the state, so it has no camera to change")
        condition = agent.find_condition(**subject.where)
        family = agent.conditions.family_of(condition.env)
        usual = family.alternatives(condition.scenery) if SCENERY in only or not only else []
        trials = scenery_trials(family, [*more, *usual])
        helpers = None
        if workers > 1 and family.side_by_side() and not family.exclusive():
            helpers = Helpers(workers - 1, subject, episodes, bool(out))
            stack.callback(helpers.close)
        play_here = partial(play, agent, subject, episodes=episodes, filmed=bool(out))
        clean = play_here(CLEAN)
        if not (cameras := clean.evaluation.cameras):
            raise UnswayedError(f"{condition.env} has no colour or grey camera to change")
        trials += corruption_trials([k for k in CORRUPTIONS if k in only or not only], cameras)
        alone = zip(trials, map(play_here, trials), strict=True)
        played = helpers.share(trials, play_here) if helpers else alone
        by_trial = dict(progress(played, len(trials)))
        scores = _scores(agent, family, {trial: by_trial[trial] for trial in trials}, clean)
        result = DriftAudit if isinstance(family, Recorded) else Audit
        found = result(subject.name, family.settings.data or condition.env, scores, agent.used)
        command = hardening(subject, agent, found.broken.values(), family)
    found = replace(found, hardening=command)
    if out:
        write_page(out, found)
    return found


def _scores(
    agent: Evaluable, family: Family, played: dict[Trial, Played], clean: Played
) -> dict[str, Any]:
    """Returns the clean score, and then the others with the worst first."""
    seen = exposures(agent) if isinstance(agent, Agent) else {}

    def score(trial: Trial, each: Played) -> TrialScore:
        kind = trial.corruption and trial.corruption.kind
        exposure = seen.get(kind, "unchecked") if kind else each.evaluation.exposure
        found = TrialScore.of(trial, each, clean, exposure)
        if isinstance(family, Recorded):
            return DriftScore.beside(found, clean, family.recordings.actions)
        return found

    changed = sorted(map(score, played, played.values()), key=lambda each: -each.loss.value)
    return {each.trial.name: each for each in (score(CLEAN, clean), *changed)}
