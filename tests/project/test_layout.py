"""The shape of the source, checked in every module: imports, SQL, models and flags."""

import ast
import re
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

# A module may import from its own layer, and from those after it.
LAYERS = [
    "__main__", "cli", "server", "compat", "__init__", "store", "searches", "model", "pipeline",
    "rescoring", "tuning", "suggesting", "query", "search", "spelling", "updates", "lm", "storage",
    "conditions", "documents", "outputs", "finished", "smoothing", "counting", "inputs", "tokens",
    "_util", "as_json", "results", "settings", "limits", "errors", "messages",
]  # fmt: skip
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
KINDS_OF_MODEL = {"CountedModel", "FinishedModel", "Mixture", "OverUnionVocabulary"}
KINDS_OF_HANDLE = {"LiveHandle", "FixedHandle"}

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for path in sorted(ROOT.glob("ngramdb/**/*.py"))
}
TREES = {module: ast.parse(source) for module, source in SOURCES.items()}


def layer_of(module):
    return module.split(".")[1]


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


def subclasses_of(base):
    return {
        node.name
        for tree in TREES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef) and {ast.unparse(each) for each in node.bases} & base
    }


def test_every_module_has_a_layer():
    assert set(map(layer_of, TREES)) == set(LAYERS)


def test_there_is_no_import_cycle():
    graph = {module: imported_modules(module) for module in TREES}
    assert "ngramdb.lm.protocol" in graph["ngramdb.lm.counted"]
    TopologicalSorter(graph).prepare()  # which raises CycleError, and names the cycle


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_sql_stays_in_storage(layer):
    for module in (each for each in TREES if layer_of(each) == layer):
        for other in imported_modules(module):
            assert LAYERS.index(layer_of(other)) >= LAYERS.index(layer), (module, other)
        if layer != "storage":
            packages = {name.split(".")[0] for name in imported_names(ast.walk(TREES[module]))}
            assert not packages & {"sqlite3", "sqlalchemy", "alembic"}, module
            assert not re.search(r"\.execute(many)?\(|\.driver\b", SOURCES[module]), module
        at_the_top = {name.split(".")[0] for name in imported_names(TREES[module].body)}
        assert not POSIX_ONLY & at_the_top, module


def test_the_kinds_of_model_and_handle_are_few():
    assert subclasses_of({"LanguageModel", *KINDS_OF_MODEL}) == KINDS_OF_MODEL
    assert subclasses_of({"ModelHandle", *KINDS_OF_HANDLE}) == KINDS_OF_HANDLE


def test_no_module_asks_what_kind_of_model_or_handle_it_has():
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
                tested = set(re.findall(r"\w+", ast.unparse(node.args[1])))
                assert not tested & (KINDS_OF_MODEL | KINDS_OF_HANDLE), module


def test_only_tuning_looks_past_the_protocol():
    for module in (each for each in TREES if layer_of(each) not in ("lm", "tuning")):
        names = {name.rpartition(".")[2] for name in imported_names(ast.walk(TREES[module]))}
        assert not names & KINDS_OF_MODEL, module


def test_only_the_command_line_spells_flags():
    """The server is exempt, since it tells its clients how it would have to be started."""
    for module, tree in TREES.items():
        if layer_of(module) not in ("cli", "server", "messages"):
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            for node in set(ast.walk(tree)) - docstrings:
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    assert not re.search(r"(^| )(--[a-z]|-[kmns]\b)", node.value), module
