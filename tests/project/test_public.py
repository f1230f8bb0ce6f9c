"""Public names stay public. Add to fixtures/public.txt, and never remove anything from it."""

import dataclasses
import inspect
import re

import click
import pytest
from helpers import ROOT, members

import ngramdb
from ngramdb.cli import program
from ngramdb.compat import kenlm


def argument_names(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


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
            for name, member in members(kind).items():
                if not name.startswith("_"):
                    yield (
                        f"{prefix}{kind.__name__}.{name}",
                        *(argument_names(member) if callable(member) else ()),
                    )
    for name, command in program.commands.items():
        yield (
            "ngramdb",
            name,
            *(flag for p in command.params if isinstance(p, click.Option) for flag in p.opts),
        )
    for (view,) in list(store.sql("SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY 1")):
        yield "view", view, *store.sql(f"SELECT * FROM {view}").columns


def test_public_names_are_pinned(store):
    pinned = (ROOT / "tests/fixtures/public.txt").read_text().splitlines()
    assert [" ".join(names) for names in public_names(store)] == pinned


def public_functions():
    """Yield each public function, and each public method of the public classes."""
    yield from filter(inspect.isfunction, (getattr(ngramdb, name) for name in ngramdb.__all__))
    for kind in ngramdb.Store, ngramdb.Model, ngramdb.Corpus, ngramdb.QueryResult, kenlm.Model:
        for name, member in members(kind).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                yield member


@pytest.mark.parametrize("function", list(public_functions()), ids=lambda each: each.__qualname__)
def test_help_shows_every_argument_and_the_result(function):
    signature = inspect.signature(function)
    text = inspect.getdoc(function)
    assert all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values())
    described = re.search(r"Args:\n(.*?)(\n\n|$)", text, re.DOTALL)
    for name in argument_names(function):
        assert re.search(rf"\b{name}[,:]", described[1]), name
    assert ("Returns:" in text) == (signature.return_annotation is not None)
