"""The shape of the source: imports point one way, and SQL stays in one package."""

import ast
import re

import pytest
from helpers import ROOT

LAYERS = [
    "__main__", "cli", "server", "compat", "__init__", "store", "searching", "model", "pipeline",
    "tuning", "query", "search", "spelling", "outputs", "updates", "lm", "storage", "finished",
    "smoothing", "counting", "inputs", "tokens", "_util",
    "as_json", "results", "settings", "limits", "errors", "messages",
]  # fmt: skip
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
MODULES = sorted(path.relative_to(ROOT / "ngramdb") for path in ROOT.glob("ngramdb/**/*.py"))


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [alias.name for alias in node.names] if node.module == "ngramdb" else [""]
            yield from (f"{node.module}.{name}".strip(".").split(".") for name in names)


def test_the_source_was_found():
    assert {module.parts[0].removesuffix(".py") for module in MODULES} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer(layer):
    for module in (m for m in MODULES if m.parts[0].removesuffix(".py") == layer):
        source = (ROOT / "ngramdb" / module).read_text("utf-8")
        tree = ast.parse(source)
        for package, *inner in imports(ast.walk(tree)):
            if package == "ngramdb" and layer != "finished":
                assert LAYERS.index([*inner, "__init__"][0]) >= LAYERS.index(layer), module
            assert layer == "storage" or package not in ("sqlite3", "sqlalchemy", "alembic"), module
        assert layer == "storage" or not re.search(r"\.execute(many)?\(|\.driver\b", source), module
        assert not POSIX_ONLY & {package for package, *_ in imports(tree.body)}, module


@pytest.mark.parametrize(
    "module",
    ["batch", "score", "perplexity", "probability", "predict", "generate", "classify"],
)
def test_a_query_sees_only_the_protocol(module):
    tree = ast.parse((ROOT / f"ngramdb/query/{module}.py").read_text("utf-8"))
    used = {".".join(name[1:3]) for name in imports(ast.walk(tree)) if name[0] == "ngramdb"}
    inner = {name for name in used if name.startswith(("lm.", "storage", "smoothing"))}
    assert inner and inner <= {"lm.protocol", "lm.classes"}


def test_only_the_command_line_spells_flags():
    """The server tells its clients how it would have to be started."""
    for module in (m for m in MODULES if m.parts[0] not in ("cli", "server", "messages.py")):
        tree = ast.parse((ROOT / "ngramdb" / module).read_text("utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in set(ast.walk(tree)) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(^| )(--[a-z]|-[kmns]\b)", node.value), module
