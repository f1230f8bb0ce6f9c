"""Commands that change or look after a store."""

from typing import Any

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Heading, command, flag, option
from ngramdb.cli.opening import expand_wildcards
from ngramdb.cli.options import PATH
from ngramdb.cli.output import format_value, print_json, print_result, print_table
from ngramdb.cli.terminal import progress_bars
from ngramdb.results import OUTCOMES

_update_flag = flag("--update", "Replace sources whose text or fields have changed.")


@command
@options.store_argument
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@option("-m --model NAME", "Add the text to this model.  [default: default]")
@option("--name", "Record the sources under this name in place of PATH.")
@_update_flag
@flag("--sync", "Do as --update does, and also remove the sources whose files have vanished.")
@option(
    "--keep COLUMN", "Keep this column as a field of each row. It can be repeated.", multiple=True
)
@option(
    "--fields TABLE",
    "Give each file the fields of its row in TABLE, whose column `file` names it.",
    type=PATH,
)
@options.ingest_settings
@options.reading
@options.all_resources
@option(
    "--dask ADDRESS",
    "Read and count on the Dask cluster whose scheduler has this address.",
    Heading.RESOURCES,
)
@options.json_flag
def ingest(
    store: str,
    paths: tuple[str, ...],
    settings: Arguments,
    reading: Arguments,
    resources: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add the text of files or folders, creating STORE if need be.

    PATH may be - for standard input. Labelled text goes to one model per label.

    \b
    Example:
      ngramdb ingest news.db corpus/ --order 3 --lowercase
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.ingest(
            expand_wildcards(paths), progress=progress, **arguments, **reading, **resources
        )
    _print_changes(changes, as_json)
    if not as_json and changes.documents and reading.keys() & {"label_from", "label_column"}:
        print_table(["model", "documents"], changes.documents.items())


@command
@options.store_argument
@click.argument("file", type=PATH)
@option("-m --model NAME", "Give the model this name.  [default: default]")
@option("--name", "Record the source under this name in place of FILE.")
@flag("--update", "Replace the model if it was imported from another file, or if FILE has changed.")
@options.import_settings
@options.memory_and_spill_dir
@options.json_flag
def import_(
    store: str,
    file: str,
    settings: Arguments,
    resources: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add an ARPA file to a store as a read-only model.

    It can be queried with SQL, and mixed with counted models. STORE is created
    if need be.

    \b
    Example:
      ngramdb import asr.db general.arpa.gz -m general
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.import_arpa(file, progress=progress, **arguments, **resources)
    _print_changes(changes, as_json)


@command
@options.store_argument
@click.argument("names", metavar="NAME...", type=PATH, nargs=-1)
@option("-m --model NAME", "Remove from this model only.")
@flag(
    "--all",
    "Remove the whole model, with its tuned parameters, in place of named sources.",
    name="whole_model",
)
@options.where("Remove only")
@options.all_resources
@options.json_flag
def remove(
    store: str,
    names: tuple[str, ...],
    model: str | None,
    whole_model: bool,
    where: str | None,
    resources: Arguments,
    as_json: bool,
) -> None:
    """Remove sources or documents, and their counts.

    NAME is a source's name, path or folder, and the files need not exist any more.
    Without -m, a source is removed from every model that has it. Documents that
    --where removes stay out when their file is read again.

    \b
    Example:
      ngramdb remove news.db corpus/2019/
      ngramdb remove news.db --where "author = 'Austen'"
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        changes = opened.remove(
            names, model=model, all=whole_model, where=where, progress=progress, **resources
        )
    _print_changes(changes, as_json)


@command
@options.store_argument
@click.argument("others", metavar="OTHER...", type=PATH, nargs=-1, required=True)
@_update_flag
@options.where("Take only")
@options.merge_settings
@options.all_resources
@options.json_flag
def merge(
    store: str,
    others: tuple[str, ...],
    settings: Arguments,
    resources: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add the sources of other stores to STORE.

    Their settings must match. STORE is created if need be.

    \b
    Example:
      ngramdb merge all.db news.db books.db
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.merge(
            expand_wildcards(others), progress=progress, **arguments, **resources
        )
    _print_changes(changes, as_json)


@command
@options.store_argument
@options.all_resources
@options.json_flag
def check(store: str, resources: Arguments, as_json: bool) -> None:
    """Verify a store's file, and its counts against its text.

    \b
    Example:
      ngramdb check news.db
    """
    try:
        with ngramdb.open(store) as opened, progress_bars() as progress:
            verdict = opened.check(progress=progress, **resources)
    except ngramdb.DamageError as error:
        verdict = ngramdb.Verdict(False, [str(error)])
    if as_json:
        print_json([verdict])
    else:
        print("\n".join(map(format_value, verdict.problems)) or "ok")
    if not verdict.ok:
        raise ngramdb.DamageError(
            f"{store} failed its check; restore a backup, or merge it into a new store to count "
            "its kept text again"
        )


@command
@options.store_argument
@click.argument("out", type=PATH)
@options.json_flag
def backup(store: str, out: str, as_json: bool) -> None:
    """Write a compact copy of a store, as the single file OUT.

    \b
    Example:
      ngramdb backup news.db backups/news.db
    """
    with ngramdb.open(store) as opened:
        opened.backup(out)
    print_result({"written": out}, as_json)


@command
@options.store_argument
@options.tokens_only_flag
@options.json_flag
def upgrade(store: str, tokens_only: bool, as_json: bool) -> None:
    """Convert a store of an older format to the latest.

    \b
    Example:
      ngramdb upgrade news.db
    """
    result = ngramdb.upgrade(store, tokens_only=tokens_only)
    if as_json:
        print_json([result])
    elif result.before == result.after:
        print(f"The store has the latest format, {result.after}.")
    else:
        print(f"Upgraded from format {result.before} to {result.after}.")


def _print_changes(changes: ngramdb.Changes, as_json: bool) -> None:
    """Print how many sources a write added, updated or removed, and how much text it counted."""
    if as_json:
        print_json([changes])
        return
    counts = [f"{n:,} {name}" for name in OUTCOMES if (n := getattr(changes, name))]
    summary = f"Sources: {', '.join(counts) or 'none'}."
    if changes.words:
        summary += f" Counted {changes.words:,} words in {changes.sentences:,} sentences."
    if changes.removed_documents and changes.updated:
        summary += f" Removed {changes.removed_documents:,} document(s)."
    if changes.withheld:
        summary += f" Left out {changes.withheld:,} removed document(s)."
    print(summary)
