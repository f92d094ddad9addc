"""Works out what a command means: its preset, then any saved run, then what it names."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from unswayed.envs.conditions import Conditions, read_by_envs
from unswayed.envs.families import family_of, settings_for
from unswayed.envs.own.family import Own
from unswayed.envs.own.sources import Sources
from unswayed.envs.recorded.family import as_cloning
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own
from unswayed.runs.folder import RunFolder
from unswayed.runs.moving import as_here
from unswayed.settings.fields import Settings, flatten, validate
from unswayed.settings.resolution import Values, idle_settings, merge
from unswayed.settings.section import Role
from unswayed.training.inheritance import inherited
from unswayed.training.teacher_settings import check_python_named, is_ours, read_teacher, spelt_out

IDENTITY, MACHINE = Settings.names(Role.IDENTITY), Settings.names(Role.MACHINE)


def configure(named: Values, sources: Sources, out: Path | None = None) -> Settings:
    """Returns the settings of the run, with its conditions filled in. It refuses no folder.

    Args:
        named: What the command or the caller gave.
        sources: The user's envs. The training env is opened if its actions choose the learner.
        out: The run's folder. If the run has begun, its own settings override the preset.
    """
    given = validate(named := as_cloning(named))
    named, start, teacher = merge(named), given.start_from, given.teacher
    for name in ("start_from", "demos"):
        if (path := getattr(given, name)) is not None:
            named[name] = os.path.abspath(os.path.expanduser(path)) if path else None
    if teacher is not None:
        named["teacher"] = teacher = spelt_out(teacher)
    if begun := _begun(out, named):
        check_python_named(begun, named)
    sources.use_python(given.env_python)
    base: dict[str, Any] = {}
    if start:  # Once a run has begun, its source may be gone.
        base = inherited(named, begun if begun and begun.start_from else None)
    if teacher and is_ours(teacher):
        base = merge(base, read_teacher(named, begun))
    new = settings_for(base, named, discrete=bool(begun and begun.learner == "ppo"))
    if begun and begun.model_dump(include=IDENTITY) == new.model_dump(include=IDENTITY):
        settings = _settled(settings_for(base, _kept(begun), named))
        _say_what_is_kept(out, settings, _settled(new))
        return settings
    if (new.teacher or new.from_state) and family_of(new.env) is Own:
        base = merge(_for_own_env(new, sources), base)
    usual_learner = "learner" not in base | named and not new.demos
    if usual_learner and family_of(new.env).is_discrete(new.env, sources):
        return _settled(settings_for(base, named, discrete=True))
    return _settled(settings_for(base, named))


def check_resumable(folder: RunFolder, settings: Settings) -> None:
    """Refuses a folder that holds anything but a run that can go on with these settings."""
    folder.check()
    if not (begun := _begun(folder.path, settings.model_dump())):
        return
    may_change = Settings.names(Role.RESUMABLE | Role.MACHINE)
    theirs, ours = (
        flatten(s.model_dump(mode="json", exclude=may_change)) for s in (begun, settings)
    )
    differences = [
        f"{name} is {theirs.get(name)} there and {ours.get(name)} here"
        for name in ours | theirs
        if theirs.get(name) != ours.get(name)
    ]
    if differences:
        raise UnswayedError(
            f"{folder.path} holds a run with other settings: {'; '.join(differences)}. "
            "Repeat its settings to resume it, or choose another --out."
        )
    if settings.frames != begun.frames and settings.frames < (done := folder.saved_frames()):
        raise UnswayedError(
            f"{folder.path} has been trained for {done:,} frames, so its budget cannot be lowered "
            f"to {settings.frames:,}. Give at least that many, or choose another --out."
        )


def without_effect(settings: Settings) -> dict[str, str]:
    """Returns the settings that differ from the preset's but have no effect, with the reason."""
    chosen = settings.model_dump(include={"env", "method", "learner", "preset", "teacher", "demos"})
    chosen["dagger"] = {"state": settings.dagger.state}
    usual = _settled(settings_for(chosen, {"encoder": {"kind": settings.encoder.kind}}))
    ours, theirs = (flatten(each.model_dump()) for each in (settings, usual))
    idle = idle_settings(settings, read_by_envs(settings))
    return {name: why for name, why in idle.items() if ours.get(name) != theirs.get(name)}


def warn_of_idle_settings(settings: Settings) -> None:
    if idle := [f"{name} (with {why})" for name, why in without_effect(settings).items()]:
        logging.getLogger("unswayed").warning("These settings have no effect: %s", ", ".join(idle))


def _for_own_env(s: Settings, sources: Sources) -> dict[str, Any]:
    """Returns the defaults of a teacher or a student that depend on what the user's env is."""
    simulated = Own.is_simulated(s.env, sources)
    defaults: dict[str, Any] = {"num_envs": 8} if simulated else {}
    if s.teacher and simulated:  # A user's policy for a simulator reads its state.
        defaults["dagger"] = {"state": True}
    if s.teacher and s.background == "none" and Own(_settled(s), sources).is_drawn():
        defaults["test_background"] = ("photos",)
    return defaults


def _settled(settings: Settings) -> Settings:
    return Conditions(settings).settings


def _begun(out: Path | None, named: Values) -> Settings | None:
    config = RunFolder(out).config() if out and RunFolder(out).has_begun() else None
    return as_here(config, out, named) if out and config else None


def _kept(begun: Settings) -> dict[str, Any]:
    kept = begun.model_dump(exclude={*IDENTITY, *MACHINE, "start_from"})
    # A folder alone imports no code, so the command has to name these again.
    if is_own(begun.encoder.kind):
        del kept["encoder"]["kind"]
    if begun.own_augmentations:
        del kept["augmentation"]
    if any(family_of(env).is_code(env) for env in begun.test_env):
        del kept["test_env"]
    return kept


def _say_what_is_kept(out: Path | None, settings: Settings, new: Settings) -> None:
    labels = Settings.names(Role.LABEL)
    own, usual = (flatten(s.model_dump(mode="json", exclude=labels)) for s in (settings, new))
    if kept := [f"{n}={json.dumps(value)}" for n, value in own.items() if value != usual.get(n)]:
        logging.getLogger("unswayed").warning(
            "The run in %s keeps these settings, where a new run would have others: %s",
            out,
            ", ".join(kept),
        )
