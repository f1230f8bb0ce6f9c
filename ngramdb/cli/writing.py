"""Commands that change or look after a store."""

from typing import Any

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.options import PATH, Arguments
from ngramdb.cli.output import print_json, print_result, print_table, shown
from ngramdb.cli.terminal import progress_bars
from ngramdb.results import OUTCOMES

commands = click.Group()


@commands.command()
@options.store
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@options.model
@click.option("--name", help="Record the sources under this name in place of PATH.")
@options.update
@click.option("--sync", is_flag=True, help="Also update changed files and remove vanished ones.")
@options.settings
@options.reading
@options.work
@click.option("--dask", metavar="ADDRESS", help="Read and count on a Dask cluster.")
@options.as_json
def ingest(
    store: str,
    paths: tuple[str, ...],
    settings: Arguments,
    reading: Arguments,
    work: Arguments,
    as_json: bool,
    **how: Any,
) -> None:
    """Add files or folders, creating STORE if need be.

    PATH may be - for standard input. Labelled text goes to one model per label.

    \b
    Example:
      ngramdb ingest news.db corpus/ --order 3 --lowercase
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.ingest(
            options.expanded(paths), progress=progress, **how, **reading, **work
        )
    _report(changes, as_json)
    if not as_json and changes.documents and reading.keys() & {"label_from", "label_column"}:
        print_table(["model", "documents"], changes.documents.items())


@commands.command("import")
@options.store
@click.argument("file", type=PATH)
@options.model
@click.option("--name", help="Record the source under this name in place of FILE.")
@click.option("--update", is_flag=True, help="Replace the model if the file is another.")
@options.import_settings
@options.memory
@options.as_json
def import_arpa(
    store: str, file: str, settings: Arguments, work: Arguments, as_json: bool, **how: Any
) -> None:
    """Keep an ARPA file as a read-only model.

    It can be queried with SQL, and mixed with counted models. STORE is created
    if need be.

    \b
    Example:
      ngramdb import asr.db general.arpa.gz -m general
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.import_arpa(file, progress=progress, **how, **work)
    _report(changes, as_json)


@commands.command()
@options.store
@click.argument("names", metavar="NAME...", type=PATH, nargs=-1)
@options.model
@click.option("--all", "whole", is_flag=True, help="Take out the whole model.")
@options.work
@options.as_json
def remove(
    store: str,
    names: tuple[str, ...],
    model: str | None,
    whole: bool,
    work: Arguments,
    as_json: bool,
) -> None:
    """Take out sources by name, path or folder.

    The files need not exist any more. Without -m, a name goes from every model.

    \b
    Example:
      ngramdb remove news.db corpus/2019/
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        changes = opened.remove(names, model=model, all=whole, progress=progress, **work)
    _report(changes, as_json)


@commands.command()
@options.store
@click.argument("others", metavar="OTHER...", type=PATH, nargs=-1, required=True)
@options.update
@options.work
@options.as_json
def merge(
    store: str, others: tuple[str, ...], update: bool, work: Arguments, as_json: bool
) -> None:
    """Ingest the sources of other stores.

    Their settings must match. STORE is created if need be.

    \b
    Example:
      ngramdb merge all.db news.db books.db
    """
    with ngramdb.open_or_create(store) as opened, progress_bars() as progress:
        changes = opened.merge(options.expanded(others), update=update, progress=progress, **work)
    _report(changes, as_json)


@commands.command()
@options.store
@options.work
@options.as_json
def check(store: str, work: Arguments, as_json: bool) -> None:
    """Verify the file, and recount the kept text.

    \b
    Example:
      ngramdb check news.db
    """
    try:
        with ngramdb.open(store) as opened, progress_bars() as progress:
            verdict = opened.check(progress=progress, **work)
    except ngramdb.DamageError as error:
        verdict = ngramdb.Verdict(False, [str(error)])
    if as_json:
        print_json([verdict])
    else:
        print("\n".join(map(shown, verdict.problems)) or "ok")
    if not verdict.ok:
        raise ngramdb.DamageError(
            f"{store} failed its check; restore a backup, or merge it into a new store to count "
            "its kept text again"
        )


@commands.command()
@options.store
@click.argument("out", type=PATH)
@options.as_json
def backup(store: str, out: str, as_json: bool) -> None:
    """Write a compact single-file copy.

    \b
    Example:
      ngramdb backup news.db backups/news.db
    """
    with ngramdb.open(store) as opened:
        opened.backup(out)
    print_result({"written": out}, as_json)


@commands.command()
@options.store
@options.as_json
def upgrade(store: str, as_json: bool) -> None:
    """Migrate a store of an older format.

    \b
    Example:
      ngramdb upgrade news.db
    """
    result = ngramdb.upgrade(store)
    if as_json:
        print_json([result])
    elif result.before == result.after:
        print(f"The store has the latest format, {result.after}.")
    else:
        print(f"Upgraded from format {result.before} to {result.after}.")


def _report(changes: ngramdb.Changes, as_json: bool) -> None:
    if as_json:
        print_json([changes])
        return
    counts = [f"{n:,} {name}" for name in OUTCOMES if (n := getattr(changes, name))]
    summary = f"Sources: {', '.join(counts) or 'none'}."
    if changes.words:
        summary += f" Counted {changes.words:,} words in {changes.sentences:,} sentences."
    print(summary)
