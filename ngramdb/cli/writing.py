"""Commands that add text to a store, or take it out."""

from typing import Any

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Heading, command, flag, option
from ngramdb.cli.options import PATH, expand_wildcards
from ngramdb.cli.output import print_changes, print_table, progress_bars

_update_flag = flag("--update", "Replace sources whose text or fields have changed.")


@command
@options.store_argument
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@option("-m --model NAME", "Add the text to this model.  [default: default]")
@option("--name", "Record the sources under this name in place of PATH.")
@_update_flag
@flag("--sync", "Do as --update does, and also remove the sources whose files have vanished.")
@option(
    "--max-removed N",
    "Refuse a --sync that would lose more documents than this number, or percentage such as 10%. "
    "Without it, one that would lose over half of the words is refused.",
)
@options.readmit_flag
@option(
    "--keep COLUMN", "Keep this column as a field of each row. It can be repeated.", multiple=True
)
@option(
    "--fields TABLE",
    "Give each file the fields of its row in TABLE.",
    type=PATH,
)
@option("--fields-key COLUMN", "Find each file's name in this column of TABLE.  [default: file]")
@option("--count-column COLUMN", "Read frequency tables, whose counts are in this column.")
@options.dry_run_flag
@options.note
@options.ingest_settings
@options.reading_with_counts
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
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add files, folders or archives, creating STORE if need be.

    PATH may be - for standard input. Labelled text goes to one model per label.
    With --update or --sync, a reading option that you leave out has its last value.

    \b
    Example:
      ngramdb ingest news.db corpus/ --order 3 --lowercase
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.ingest(expand_wildcards(paths), progress=progress, **arguments, **reading)
    print_changes(changes, as_json)
    if not as_json and changes.documents and reading.keys() & {"label_from", "label_column"}:
        print_table(["model", "documents"], changes.documents.items())


@command
@options.store_argument
@click.argument("file", type=PATH)
@option("-m --model NAME", "Give the model this name.  [default: default]")
@option("--name", "Record the source under this name in place of FILE.")
@flag("--update", "Replace the model if it was imported from another file, or if FILE has changed.")
@options.note
@options.import_settings
@options.memory_and_spill_dir
@options.json_flag
def import_(
    store: str,
    file: str,
    settings: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add an ARPA file or a KenLM trie as a read-only model.

    It can be queried with SQL, and mixed with counted models. STORE is created
    if need be.

    \b
    Example:
      ngramdb import asr.db general.arpa.gz -m general
    """
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.import_arpa(file, progress=progress, **arguments)
    print_changes(changes, as_json)


@command
@options.store_argument
@click.argument("names", metavar="NAME...", type=PATH, nargs=-1)
@option("-m --model NAME", "Remove from this model only.")
@flag(
    "--all",
    "Remove the whole model with its tuned parameters, or a saved mixture, in place of sources.",
    name="whole_model",
)
@options.where("Remove only")
@option("--expect N", "Refuse unless this many documents would go, as in a dry run.", type=int)
@options.dry_run_flag
@options.note
@options.all_resources
@options.json_flag
def remove(
    store: str,
    names: tuple[str, ...],
    whole_model: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Remove sources or documents, and their counts.

    NAME is a source's name, path or folder, and the files need not exist any more.
    Without -m, a source is removed from every model that has it. Documents that
    --where removes stay out of the whole store, until you pass --readmit.

    \b
    Example:
      ngramdb remove news.db corpus/2019/
      ngramdb remove news.db --where "author = 'Austen'"
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        changes = opened.remove(names, all=whole_model, progress=progress, **arguments)
    print_changes(changes, as_json)


@command
@options.store_argument
@click.argument("others", metavar="OTHER...", type=PATH, nargs=-1, required=True)
@_update_flag
@options.where("Take only")
@options.readmit_flag
@options.dry_run_flag
@options.note
@options.merge_settings
@options.all_resources
@options.json_flag
def merge(
    store: str,
    others: tuple[str, ...],
    settings: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Add the sources of other stores, or rebuild a store.

    STORE is created if need be. The text is rebuilt under any settings that you
    give, and the other settings must match.

    \b
    Example:
      ngramdb merge all.db news.db books.db
      ngramdb merge news-5.db news.db --order 5
    """
    if settings.pop("no_lowercase", False) and settings.setdefault("lowercase", False):
        raise click.UsageError("give either --lowercase or --no-lowercase, not both")
    with ngramdb.open_or_create(store, **settings) as opened, progress_bars() as progress:
        changes = opened.merge(expand_wildcards(others), progress=progress, **arguments)
    print_changes(changes, as_json)
