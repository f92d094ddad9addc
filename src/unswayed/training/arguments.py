"""Turns the envs and classes that a caller passes into settings and sources."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from unswayed.envs.families import family_of
from unswayed.envs.ids import OWN_ENV, label_of
from unswayed.envs.own.family import Own
from unswayed.envs.own.naming import TestEnvs, TrainingEnv, add_test_envs, add_training_env
from unswayed.envs.own.sources import OwnEnv, Sources
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own, name_of, short_name
from unswayed.runs.moving import as_here
from unswayed.settings.fields import Settings, validate
from unswayed.settings.resolution import Values, merge
from unswayed.settings.section import Role
from unswayed.training.methods import find_method, not_named
from unswayed.training.snapshot import Snapshot
from unswayed.training.teacher_settings import taught_by

Classes = str | type | Sequence[str | type]
FREE_AT_LOAD = Settings.names(Role.MACHINE) | {"rate"}


def settings_named(
    env: TrainingEnv | None, test_env: TestEnvs | None, settings: Values, sources: Sources
) -> dict[str, Any]:
    """Returns all that a caller of `Agent` has named, and adds its envs to `sources`."""
    named: dict[str, Any] = {}
    if made := getattr(env, "unswayed_settings", None):
        named = made | family_of(made["env"]).training_on(getattr(env, "unswayed_scenery", ""))
        env = made["env"]
    if env is not None:
        named["env"] = add_training_env(env, sources)
    if test_env is not None:
        named["test_env"] = add_test_envs(test_env, sources)
    teacher = settings.get("teacher")
    if teacher is None or isinstance(teacher, str | PathLike):
        return merge(named, settings)
    kind = "Agent" if isinstance(teacher, Snapshot) else type(teacher).__name__
    name = getattr(teacher, "__name__", kind)
    named = merge(named, {**settings, "teacher": f"{OWN_ENV}/{label_of(name)}"})
    if isinstance(teacher, Snapshot):
        return merge(taught_by(teacher.config.settings, named), named)
    return named


def arguments_for_loading(
    path: Path,
    machine: Values,
    env: str | OwnEnv | None,
    test_env: TestEnvs | None,
    method: str | type | None,
    encoder: str | type | None,
    augmentation: Classes | None,
) -> tuple[Snapshot, Sources]:
    """Reads a saved agent, and gives it the user's code that is named here and no other."""
    saved, sources = Snapshot.read(path), Sources()
    s = as_here(saved.config, path)
    # A clone has never had an env, so it takes any setting that describes one.
    if not s.data and (kept := machine.keys() - FREE_AT_LOAD):
        raise kept_by_run(min(kept), str(path))
    if env is not None and family_of(s.env) is not Own:
        raise UnswayedError(f"this run is on {s.env}, so it loads without `env`")
    if is_own(s.encoder.kind) and not encoder:
        raise not_named("encoder", s.encoder.kind)
    if env is not None:
        sources.add(s.env, env)
    if test_env is not None:
        add_test_envs(test_env, sources)
    classes = {
        "method": _renamed("method", s.method, method),
        "encoder": {"kind": _renamed("encoder", s.encoder.kind, encoder)},
        "augmentation": _renamed_augmentations(s, augmentation),
    }
    s = validate(merge(s.model_dump(), machine, classes))
    sources.use_python(s.env_python if "env_python" in machine else None)
    unnamed = (is_own(s.method) and not method) or (s.own_augmentations and not augmentation)
    found = None if unnamed else find_method(s)
    return replace(saved, config=replace(saved.config, settings=s), method=found), sources


def kept_by_run(setting: str, policy: str) -> UnswayedError:
    return UnswayedError(
        f"{setting} is for a policy from elsewhere. {policy} is one of ours, and keeps the "
        "settings of its run."
    )


def _renamed(what: str, saved: str, given: str | type | None) -> str:
    """A user's class may have moved since the run was saved."""
    name = name_of(given) or saved
    if name != saved and not (is_own(saved) and is_own(name)):
        raise UnswayedError(f"this run's {what} is {saved}, so it cannot be loaded as {name}")
    return name


def _renamed_augmentations(s: Settings, given: Classes | None) -> tuple[str, ...]:
    """Each class that is given takes the place of the run's class of the same name."""
    if not given:
        return s.augmentation
    named = {short_name(n): n for n in validate({"augmentation": given}).own_augmentations}
    if not named or named.keys() != set(map(short_name, s.own_augmentations)):
        raise UnswayedError(
            f"this run's own augmentations are {', '.join(s.own_augmentations) or 'none'}, so it "
            f"cannot be loaded with {', '.join(named.values()) or given}"
        )
    return tuple(named[short_name(name)] if is_own(name) else name for name in s.augmentation)
