"""What a run takes from the trained run that it starts from."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from unswayed.envs import scenery_of
from unswayed.envs.own.ids import imports_code, is_built_in, is_object
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.own_code import is_own, name_of
from unswayed.runs.checkpoint import read_checkpoint
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import validate

if TYPE_CHECKING:
    from unswayed.training.networks import Networks

OF_THE_MACHINE = {"device", "render_device", "threads", "engine"}
OF_THE_SCENERY = {"background", "test_background", "train_levels", "test_levels"}
OF_THE_SCENERY |= {"weather", "test_weather"}
OF_THE_ENV = {"observe", "read_as", "value_range", "action_range"}
OF_THE_TASK = {"env", "method", "learner", "options", "test_env", *OF_THE_SCENERY, *OF_THE_ENV}


def inherited(named: Mapping[str, Any], out: Path | None) -> dict[str, Any]:
    """The settings beneath those that are `named`. A run that has begun has its own in `out`."""
    if "trained_before" in named:  # These settings were resolved before.
        return {}
    base = _begun(out) or _from_source(named)
    encoder = named.get("encoder", {})
    for flag, saved, given in [
        ("env", base["env"], named.get("env")),
        ("method", base["method"], named.get("method")),
        ("encoder.kind", base.get("encoder", {}).get("kind", ""), encoder.get("kind")),
    ]:
        needs_naming = _is_code(saved) if flag == "env" else is_own(saved)
        if needs_naming and not given:
            raise UnswayedError(
                f"the {flag} of {named['start_from']} is {saved!r}, and a checkpoint alone "
                f"imports no code. If you trust it, name it again with --{flag}."
            )
    base["test_env"] = [name for name in base.get("test_env", ()) if not _is_code(name)]
    return base


def start_from(source: str, networks: "Networks", spec: Spec, settings: Any) -> None:
    """Copies the learner's weights, and the method's if it is the same method."""
    state = read_checkpoint(Path(source))
    theirs, saved, before = state["settings"], state["weights"], Spec(**state["spec"])
    if theirs["learner"] != settings.learner:
        raise UnswayedError(
            f"{source} was trained with {theirs['learner']}, so its weights do not fit "
            f"{settings.learner}. Leave --learner out."
        )
    faults = [
        f"{name} is {getattr(before, name)} there and {getattr(spec, name)} here"
        for name in ("frame_stack", "discrete", "action_size")
        if getattr(before, name) != getattr(spec, name)
    ]
    faults += [
        f"{name} are {getattr(before, name)} there and {getattr(spec, name)} here"
        for name in ("cameras", "vectors")
        if list(getattr(before, name).values()) != list(getattr(spec, name).values())
    ]
    ours = networks.weights()
    if theirs["method"] != settings.method:
        ours, saved = (
            {name: x for name, x in weights.items() if not name.startswith("method.")}
            for weights in (ours, saved)
        )
    misfits = [name for name in ours | saved if _shape(saved, name) != _shape(ours, name)]
    if misfits and not faults:
        faults = [
            f"{n} is {_shape(saved, n)} there and {_shape(ours, n)} here" for n in misfits[:1]
        ]
    if faults:
        raise UnswayedError(f"the weights of {source} do not fit: {'; '.join(faults)}")
    with torch.no_grad():
        for name, tensor in ours.items():
            # Counted on from the source, the averaged policy would lag behind the new training.
            if name != "learner.average.steps":
                tensor.copy_(saved[name])


def _shape(weights: Mapping[str, torch.Tensor], name: str) -> object:
    return tuple(weights[name].shape) if name in weights else "absent"


def _is_code(env_id: str) -> bool:
    return is_object(env_id) or imports_code(env_id)


def _begun(out: Path | None) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):  # The folder's own check says why.
        saved = json.loads((out / "config.json").read_text("utf-8-sig"))["settings"] if out else {}
        if saved["start_from"]:
            return {
                name: value for name, value in saved.items() if name not in ("device", "threads")
            }
    return None


def _from_source(named: Mapping[str, Any]) -> dict[str, Any]:
    saved = read_checkpoint(Path(named["start_from"]).expanduser())["settings"]
    saved = validate(saved).model_dump(mode="json")  # Settings newer than it get their defaults.
    base = {name: value for name, value in saved.items() if name not in OF_THE_MACHINE}
    env = named.get("env", saved["env"])
    if named.get("preset", saved["preset"]) != saved["preset"]:
        base = {name: value for name, value in base.items() if name in OF_THE_TASK}
    if name_of(named.get("method", saved["method"])) != saved["method"]:
        base |= {"options": {}, "augmentation": ()}
    if (scenery_of(env), is_built_in(env)) != (scenery_of(saved["env"]), is_built_in(saved["env"])):
        base = {k: v for k, v in base.items() if k not in OF_THE_SCENERY | OF_THE_ENV}
    # A test condition of the source that is now trained on gives way to the source's own.
    for kind in ("background", "weather", "env"):
        if isinstance(now := named.get(kind), str | Path) and base.get(f"test_{kind}"):
            now = str(Background.parse(str(now))) if kind == "background" else now
            tests = base[f"test_{kind}"]
            base[f"test_{kind}"] = [saved[kind] if t == now else t for t in tests]
    lineage = [
        f"{kind}={saved[kind]}" for kind in ("env", "background", "weather") if saved.get(kind)
    ]
    if saved.get("overlay", "textures") != "textures":
        lineage.append(f"background={saved['overlay']}")
    base["trained_before"] = list(dict.fromkeys([*saved.get("trained_before", ()), *lineage]))
    return base
