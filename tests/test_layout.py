"""The shape of the source: imports point one way, and SQL stays in one package."""

import ast
import re

import pytest
from helpers import ROOT

LAYERS = [
    "__main__", "cli", "compat", "__init__", "store", "model", "tasks", "storage", "smoothing",
    "counting", "text", "outfiles", "concurrency", "arrays", "results",
    "settings", "symbols", "errors",
]  # fmt: skip
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
MODULES = sorted(path.relative_to(ROOT / "ngramdb") for path in ROOT.glob("ngramdb/**/*.py"))


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_the_source_was_found():
    assert {module.parts[0].removesuffix(".py") for module in MODULES} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer(layer):
    for module in (m for m in MODULES if m.parts[0].removesuffix(".py") == layer):
        source = (ROOT / "ngramdb" / module).read_text("utf-8")
        tree = ast.parse(source)
        for package, *inner in imports(ast.walk(tree)):
            if package == "ngramdb":
                assert LAYERS.index([*inner, "__init__"][0]) >= LAYERS.index(layer), module
            assert layer == "storage" or package not in ("sqlite3", "sqlalchemy", "alembic"), module
        assert layer == "storage" or not re.search(r"\.execute(many)?\(|\.driver\b", source), module
        assert not POSIX_ONLY & {package for package, *_ in imports(tree.body)}, module
