"""Turns what earlier versions saved into today's form. Nothing else knows their formats.

Format 1's checkpoint kept all but the tensors as JSON in the header, and had no checksums. Its run
folder had no status.json.
"""

import json
from collections.abc import Mapping
from typing import Any

from unswayed.envs.families import family_of
from unswayed.runs.scores import scores_by_condition


def config(saved: dict[str, Any], version: int) -> dict[str, Any]:
    """Migrates a config of any format. A setting that it lacks has the default."""
    saved = saved | {"settings": _as_taught(_with_renderer(saved["settings"]))}
    if version > 1:
        return saved
    settings = {key: value for key, value in saved["settings"].items() if key != "trained_before"}
    if "normalise_readings" in family_of(settings["env"]).Options.model_fields:
        settings["normalise_readings"] = False
    return saved | {"settings": settings, "footage": {}}


def header_config(metadata: Mapping[str, str]) -> dict[str, Any]:
    state = json.loads(metadata["state"])
    return {"settings": state["settings"], "frames": state["training"]["tally"]["frames"]}


def outline(metadata: Mapping[str, str]) -> dict[str, Any]:
    state = json.loads(metadata["state"])
    settings, spec, tally = state.pop("settings"), state["spec"], state["training"]["tally"]
    state.setdefault("adapts", False)
    state["training"].setdefault("memory", {})
    state["seen"] = _seen(settings)
    envs = len(tally["running_returns"])
    tally |= {"seeds_used": tally["cut_episodes"] + envs, "running_steps": [1] * envs}
    if not spec.get("inputs") and settings["env"] != "own":
        side = settings["render_size"]
        spec["inputs"] = {
            name: {"kind": "image", "dtype": "uint8", "channels": "first"}
            | {"shape": [3, side, round(side * width / height)]}
            for name, (height, width) in spec["cameras"].items()
        }
    return _tagged(state)


def best(saved: dict[str, Any], evaluations: list[dict[str, Any]]) -> dict[str, Any]:
    """Up to 0.6.0, only `stop_early` kept a best policy, chosen where it trained and not dated."""
    if not saved or "frames" in saved:
        return saved
    seen = next(iter(scores_by_condition(evaluations).values()))
    return saved | {"frames": max(seen, key=lambda frames: seen[frames].mean_return)}


def was_finished(budget: int, last_logged: int) -> bool:
    """Takes the frames of the last evaluation, or of the last row of train.csv if it had none."""
    return last_logged >= budget


def _with_renderer(settings: dict[str, Any]) -> dict[str, Any]:
    """Before there was this setting, a user's MuJoCo env always drew itself."""
    kinds = map(family_of, [settings["env"], *settings.get("test_env", ())])
    has_own = any("mujoco_renderer" in kind.Options.model_fields for kind in kinds)
    return {"mujoco_renderer": "env"} | settings if has_own else settings


def _as_taught(settings: dict[str, Any]) -> dict[str, Any]:
    """In 0.5.0, a teacher read the whole state, and its critics had no say in its student."""
    if settings.get("teacher"):
        settings = settings | {"dagger": {"value_weight": 0} | settings["dagger"]}
    distils = settings.get("teacher") or settings.get("from_state")
    if distils and settings["env"].startswith("dmc/"):
        return {"visible_state": False} | settings
    return settings


def _seen(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """It kept no fingerprints, and listed what earlier runs saw as KIND=NAME."""
    env, seen = settings["env"], []
    own = [f"{kind}={settings[kind]}" for kind in ("background", "weather") if settings.get(kind)]
    if settings.get("overlay", "textures") != "textures":
        own.append(f"background={settings['overlay']}")
    for earlier, entries in ((False, own), (True, settings.get("trained_before", ()))):
        for kind, _, name in (entry.partition("=") for entry in entries):
            where = name if kind == "env" else "" if earlier else env
            seen.append({"env": where, "kind": kind, "scenery": name, "earlier": earlier})
    return seen


def _tagged(node: Any) -> Any:
    if isinstance(node, list):
        return ["list", list(map(_tagged, node))]
    if isinstance(node, dict) and "$tensor" in node:
        return ["tensor", node["$tensor"]]
    if isinstance(node, dict):
        return {key: _tagged(value) for key, value in node.items()}
    return node
