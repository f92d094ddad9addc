"""A private name of torch or Ray may go in any release, so each needs a bound and a test."""

import ast
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
DECLARED = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["ray"]]


def private_names(source):
    """Those that it imports, reaches through an import, or spells in a string."""
    nodes, aliases, names = list(ast.walk(ast.parse(source))), {}, set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            aliases |= {each.asname or each.name: prefix + each.name for each in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            names.add(f"{aliases.get(first, first)}.{rest}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
    pattern = r"(torch|ray)(\.\w+)*\._[^\W_]\w*(\.\w+)*"
    return {name for name in (*names, *aliases.values()) if re.fullmatch(pattern, name)}


USED = sorted(set().union(*(private_names(f.read_text("utf-8")) for f in ROOT.glob("src/**/*.py"))))


def test_the_scan_finds_each_way_of_naming_one():
    source = """
import torch.nn.functional as F
from torch.utils._pytree import tree_map
from torch import nn
F._canonical_mask(torch.__version__, torch._foreach_add_, nn.Module._apply, self._own, F.relu_)
patch("ray._private.utils.get_user_temp_dir")
"""
    assert private_names(source) == {
        "torch.nn.functional._canonical_mask",
        "torch.utils._pytree.tree_map",
        "torch._foreach_add_",
        "torch.nn.Module._apply",
        "ray._private.utils.get_user_temp_dir",
    }


@pytest.mark.parametrize("name", USED)
def test_it_exists(name):
    if not find_spec(library := name.partition(".")[0]):
        pytest.skip(f"needs the {library} extra")
    resolve_name(name)  # Raises if it does not.


@pytest.mark.parametrize("library", sorted({name.partition(".")[0] for name in USED}))
def test_its_library_is_bounded_at_a_minor_version(library):
    (requirement,) = (each for each in map(Requirement, DECLARED) if each.name == library)
    (bound,) = (each.version for each in requirement.specifier if each.operator == "<")
    assert re.fullmatch(r"\d+\.[1-9]\d*", bound)
