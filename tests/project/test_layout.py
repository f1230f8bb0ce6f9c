"""The direction of imports, checked in every module."""

import ast
import re
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

# A module may import from its own layer, and from those after it.
LAYERS = [
    "__main__", "cli", "server", "compat", "__init__", "store", "model", "apps",
    "batch", "ingest", "lm", "db", "documents", "modelfiles", "lm.smoothing", "files", "text",
    "_util", "settings", "results", "limits", "errors",
]  # fmt: skip
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for path in sorted(ROOT.glob("ngramdb/**/*.py"))
}
TREES = {module: ast.parse(source) for module, source in SOURCES.items()}


def layer_of(module):
    return "lm.smoothing" if ".lm.smoothing." in module else module.split(".")[1]


def imported_names(nodes):
    """Yield the full dotted name of each thing that some statements import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_modules(module):
    """Return the modules of ours that one imports anywhere, in functions and for types too."""
    found = set()
    for name in imported_names(ast.walk(TREES[module])):
        parent = name.rpartition(".")[0]
        candidates = name, f"{name}.__init__", parent, f"{parent}.__init__"
        found.add(next((each for each in candidates if each in TREES), None))
    return found - {None, module}


def test_there_is_no_import_cycle():
    graph = {module: imported_modules(module) for module in TREES}
    assert "ngramdb.errors" in graph["ngramdb.store"]
    TopologicalSorter(graph).prepare()  # which raises CycleError, and names the cycle


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_sql_stays_in_db(layer):
    for module in (each for each in TREES if layer_of(each) == layer):
        for other in imported_modules(module):
            assert LAYERS.index(layer_of(other)) >= LAYERS.index(layer), (module, other)
        if layer != "db":
            assert "sqlite3" not in imported_names(ast.walk(TREES[module])), module
            assert not re.search(r"\.execute(many)?\(", SOURCES[module]), module
        at_the_top = {name.split(".")[0] for name in imported_names(TREES[module].body)}
        assert not POSIX_ONLY & at_the_top, module
