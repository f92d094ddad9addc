import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from unswayed.extras import DM_CONTROL

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_the_wheel_holds_the_whole_package_and_its_help_needs_no_library(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    assert files_of(tmp_path / "installed/unswayed") == files_of(ROOT / "src/unswayed")
    # -S hides every installed package, this checkout included.
    command = [sys.executable, "-S", "-m", "unswayed", "--help"]
    shown = subprocess.run(command, cwd=tmp_path / "installed", capture_output=True, check=True)
    assert b"export" in shown.stdout


def files_of(package):
    paths = (path for path in package.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package) for path in paths}


def test_a_clone_is_held_to_one_version_of_everything_that_it_names():
    file = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project, groups = file["project"], file["dependency-groups"]
    pins = list(map(Requirement, groups["constraints"]))
    assert all([each.operator for each in pin.specifier] == ["=="] and not pin.url for pin in pins)
    lines = chain(
        project["dependencies"], *project["optional-dependencies"].values(), groups["dev"]
    )
    assert {Requirement(line).name for line in lines} - {pin.name for pin in pins} == {"unswayed"}
    assert DM_CONTROL in groups["constraints"]


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = chain(project["dependencies"], *project["optional-dependencies"].values())
    declared = {Requirement(line).name for line in lines} | {"unswayed"}
    declared |= {"kornia", "stable-baselines3"}  # References, which bench can do without.
    source = "\n".join(file.read_text("utf-8") for file in ROOT.glob("src/**/*.py"))
    imports = re.findall(r"^ *(?:import (\w+)|from (\w+)[\w.]* import )", source, re.MULTILINE)
    modules = {first or second for first, second in imports} - sys.stdlib_module_names
    providers = packages_distributions()
    for module in modules:
        assert declared & set(map(canonicalize_name, providers.get(module, [module]))), module
