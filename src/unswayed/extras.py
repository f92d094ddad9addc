"""Our extras: whether one is installed, and the command that installs it."""

import json
import shlex
import sys
from importlib.metadata import Distribution, PackageNotFoundError, distributions, version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.version import Version

EXTRAS = {
    "dmc": "dm_control",
    "highway": "mujoco_warp",
    "procgen": "envpool",
    "carla": "carla",
    "recordings": "pyarrow",
    "timm": "timm",
    "slurm": "submitit",
    "ray": "ray",
}
"""The module that each brings."""
DM_CONTROL = "dm-control==1.0.54"
"""From Python 3.13 on, the extra `dmc` brings only what this needs. See pyproject.toml."""


def unsuitable(extra: str) -> list[str]:
    """Describes the extra's packages that are installed at a version outside its bounds."""
    clashes, ours = [], _our_record()
    for wanted in map(Requirement, ours.requires or () if ours else ()):
        marker = wanted.marker
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            found = installed(wanted.name)
            if found and not wanted.specifier.contains(found, prereleases=True):
                clashes.append(f"{wanted.name}{wanted.specifier} (you have {found})")
    return clashes


def installed(package: str) -> str | None:
    """Its version, if it is installed."""
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def install_command(*extras: str) -> str:
    """A shell command that adds extras to this Python, from wherever unswayed came."""
    ours = _our_record()
    origin = json.loads((ours and ours.read_text("direct_url.json")) or "{}")
    pip, commands = [sys.executable, "-m", "pip"], []
    install = [*pip, "install"]
    if ours and (ours.read_text("INSTALLER") or "").strip() == "uv":  # Which brings no pip.
        install = ["uv", "pip", "install", "--python", sys.executable]
        clone = Path(sys.prefix).parent
        if origin.get("url") == clone.as_uri() and (clone / "uv.lock").exists():
            flags = [word for extra in extras for word in ("--extra", extra)]
            return shlex.join(["uv", "sync", "--inexact", "--project", str(clone), *flags])
    elif {"dmc", "highway"} & set(extras) and Version(installed("mujoco") or "4").major < 4:
        # MuJoCo 4 moved its files to mujoco-core, and pip's upgrade from 3 would delete them.
        commands.append([*pip, "uninstall", "--yes", "mujoco"])
    commands.append([*install, *_source(origin, f"[{','.join(extras)}]")])
    if "dmc" in extras and sys.version_info >= (3, 13):
        commands.append([*install, "--no-deps", DM_CONTROL])
    return " && ".join(map(shlex.join, commands))


def _our_record() -> Distribution | None:
    """There is none if the source is only on PYTHONPATH."""
    return next(iter(distributions(name="unswayed")), None)


def _source(origin: dict[str, Any], extras: str) -> list[str]:
    """`origin` is the installer's record of a path or URL. We are on no package index."""
    url = origin.get("url", "file:PATH_OF_YOUR_CLONE")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if not url.startswith("file:"):
        return [f"unswayed{extras} @ {url}"]
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return [*editable, url2pathname(urlsplit(url).path) + extras]
