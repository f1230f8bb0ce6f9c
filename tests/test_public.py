"""What was once public stays. Add to fixtures/public.txt, and never take from it."""

import dataclasses
import inspect
import typing

import click
from helpers import ROOT

import ngramdb
from ngramdb.cli import program
from ngramdb.compat import kenlm


def arguments(function):
    """Their names, with those that `**options` stands for."""
    for name, parameter in inspect.signature(function).parameters.items():
        if unpacked := parameter.kind is parameter.VAR_KEYWORD and typing.get_args(
            parameter.annotation
        ):
            yield from sorted(unpacked[0].__optional_keys__)
        elif name != "self":
            yield name


def public_names(store):
    for name in ngramdb.__all__:
        thing = getattr(ngramdb, name)
        if dataclasses.is_dataclass(thing):
            yield name, *(field.name for field in dataclasses.fields(thing))
        elif inspect.isfunction(thing):
            yield name, *arguments(thing)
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
                        *(arguments(member) if callable(member) else ()),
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
