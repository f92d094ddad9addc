import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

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
