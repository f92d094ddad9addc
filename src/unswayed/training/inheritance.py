"""The settings that a run takes from the trained run that it starts from."""

from pathlib import Path
from typing import Any

from unswayed.envs.families import family_of
from unswayed.envs.own.family import Own
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own, name_of
from unswayed.runs.header import read_header
from unswayed.runs.moving import as_here
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import Settings
from unswayed.settings.resolution import Values
from unswayed.settings.section import Role
from unswayed.training.teacher_settings import check_python_named, is_code

OF_THE_ENV = Settings.names(Role.SCENERY | Role.INPUT)


def inherited(named: Values, begun: Settings | None) -> dict[str, Any]:
    """Returns the settings beneath those that are `named`. A run that has `begun` has its own."""
    base = begun.model_dump(exclude=Settings.names(Role.MACHINE)) if begun else _from_source(named)
    encoder = base.get("encoder", {}).get("kind", "")
    own = " ".join(filter(is_own, base.get("augmentation", ())))
    for flag, saved, imports, given in [
        ("env", base["env"], family_of(base["env"]).is_code(base["env"]), named.get("env")),
        ("method", base["method"], is_own(base["method"]), named.get("method")),
        ("teacher", base["teacher"], is_code(base["teacher"] or ""), named.get("teacher")),
        ("encoder.kind", encoder, is_own(encoder), named.get("encoder", {}).get("kind")),
        ("augmentation", own, own, "augmentation" in named),
    ]:
        if imports and not given:
            raise UnswayedError(
                f"the {flag} of {named['start_from']} is {saved!r}, and a checkpoint alone "
                f"imports no code. If you trust it, name it again with --{flag}."
            )
    base["test_env"] = [env for env in base["test_env"] if not family_of(env).is_code(env)]
    return base


def _from_source(named: Values) -> dict[str, Any]:
    source = Path(named["start_from"])
    settings = as_here(read_header(source).config(), source)
    check_python_named(settings, named)
    saved = settings.model_dump()
    kept = saved.keys() - Settings.names(Role.MACHINE | Role.SPEED | Role.LABEL)
    if named.get("preset", saved["preset"]) != saved["preset"]:
        kept &= Settings.names(Role.TASK) | OF_THE_ENV
    if name_of(named.get("method", saved["method"])) != saved["method"]:
        kept -= {"options", "augmentation"}
    if named.keys() & {"env", "test_env", *Settings.names(Role.SCENERY)}:
        kept -= {"validate_on"}  # That condition may now be gone, or be trained on.
    if family_of(env := named.get("env", saved["env"])) is not family_of(saved["env"]):
        kept -= OF_THE_ENV
    if env != saved["env"] and Own in (family_of(env), family_of(saved["env"])):
        kept -= {"num_envs", "eval_envs"}  # A simulator's copies say nothing about a robot.
    base = {name: saved[name] for name in kept}
    # A test condition of the source that is now trained on gives way to the source's own.
    for kind in ("background", "weather", "env"):
        if isinstance(now := named.get(kind), str | Path) and base.get(f"test_{kind}"):
            now = str(Background.parse(str(now))) if kind == "background" else now
            base[f"test_{kind}"] = [saved[kind] if t == now else t for t in base[f"test_{kind}"]]
    return base
