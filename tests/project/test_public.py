"""Public names stay public. Add to fixtures/public.txt, and never remove anything from it."""

import dataclasses
import inspect

import click
import pytest
from helpers import ROOT

import ngramdb
from ngramdb._util.arguments import parameters_of
from ngramdb.cli import program
from ngramdb.compat import kenlm


def argument_names(function):
    return [name for name in parameters_of(function) if name != "self"]


def public_names(store):
    """Yield a tuple for each line of public.txt: a name, then its arguments, flags or fields."""
    for name in ngramdb.__all__:
        thing = getattr(ngramdb, name)
        if dataclasses.is_dataclass(thing):
            yield name, *(field.name for field in dataclasses.fields(thing))
        elif inspect.isfunction(thing):
            yield name, *argument_names(thing)
        else:
            yield (name,)
    for prefix, kinds in (
        ("", [ngramdb.Store, ngramdb.Model, ngramdb.Corpus, ngramdb.QueryResult]),
        ("kenlm.", [kenlm.Model]),
    ):
        for kind in kinds:
            for name, member in vars(kind).items():
                if not name.startswith("_"):
                    yield (
                        f"{prefix}{kind.__name__}.{name}",
                        *(argument_names(member) if callable(member) else ()),
                    )
    for name, command in program.commands.items():
        yield (
            f"ngramdb {name}",
            *(flag for p in command.params if isinstance(p, click.Option) for flag in p.opts),
        )
    for (view,) in list(store.sql("SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY 1")):
        yield f"view {view}", *store.sql(f"SELECT * FROM {view}").columns


def test_public_names_stay(store):
    present = {name: set(parts) for name, *parts in public_names(store)}
    for line in (ROOT / "tests/fixtures/public.txt").read_text().splitlines():
        name, *parts = line.split()
        if name in ("ngramdb", "view"):
            name = f"{name} {parts.pop(0)}"
        assert present[name] >= set(parts), name


def test_a_misspelt_option_is_never_ignored(store):
    lm = store.model()
    required = {"out": "out.csv", "query": "SELECT 1", "labelled": [("a", "b")]}
    for owner in ngramdb, store, lm:
        for name, function in inspect.getmembers(owner, inspect.isroutine):
            parameters = inspect.signature(function).parameters if name[0] != "_" else {}
            if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                needed = [n for n, p in parameters_of(function).items() if p.default is p.empty]
                given = {each: required.get(each, "s.db") for each in needed}
                given |= {"all": True} if name == "remove" else {}
                with pytest.raises((TypeError, ngramdb.ParameterError), match="mispelt"):
                    function(**given, mispelt=1)
