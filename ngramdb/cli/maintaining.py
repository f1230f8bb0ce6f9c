"""Commands that look after a store."""

from dataclasses import fields
from typing import Any

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import command, flag, option
from ngramdb.cli.options import PATH
from ngramdb.cli.output import (
    format_value,
    print_changes,
    print_result,
    print_results,
    print_summary,
    progress_bars,
)


@command
@options.store_argument
@click.argument("revision", type=int, required=False)
@option("-k", "List this many commits.", default=20)
@options.json_flag
def log(store: str, revision: int | None, k: int, as_json: bool) -> None:
    """List the commits that changed a store, newest first.

    With REVISION, list the sources that that commit changed.

    \b
    Example:
      ngramdb log news.db -k 5
    """
    with ngramdb.open(store) as opened:
        found = opened.log(revision, k)
    kind = ngramdb.LogEntry if revision is None else ngramdb.SourceChange
    print_results(found, as_json, *(each.name for each in fields(kind)))


@command
@options.store_argument
@options.all_resources
@options.json_flag
def check(store: str, as_json: bool, **resources: Any) -> None:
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
    print_summary(verdict, as_json, "\n".join(map(format_value, verdict.problems)) or "ok")
    if verdict.needs_compact:
        raise ngramdb.DamageError(f"{store} failed its check; run compact, and check it again")
    if not verdict.ok:
        raise ngramdb.DamageError(
            f"{store} failed its check; move it and its side files away, and restore a backup in "
            "its place. If only counts are wrong, merging it into a new store mends them"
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
@click.argument("backup", type=PATH)
@flag("--force", "Go ahead even if BACKUP shares no source with STORE.")
@options.readmit_flag
@options.dry_run_flag
@options.note
@options.all_resources
@options.json_flag
def restore(store: str, backup: str, as_json: bool, **arguments: Any) -> None:
    """Make a store hold what a backup holds, while it is in use.

    BACKUP must have the same settings, and is only read. STORE is created if need be.
    Documents that were removed since then stay out.

    \b
    Example:
      ngramdb restore news.db backups/news.db --note "undo last night"
    """
    with ngramdb.open_or_create(store) as opened, progress_bars() as progress:
        changes = opened.restore(backup, progress=progress, **arguments)
    print_changes(changes, as_json)


@command
@options.store_argument
@options.note
@options.json_flag
def compact(store: str, note: str | None, as_json: bool) -> None:
    """Shrink a store, and erase every trace of removed text.

    \b
    Example:
      ngramdb compact news.db
    """
    with ngramdb.open(store) as opened:
        result = opened.compact(note=note)
    print_summary(result, as_json, f"Compacted from {result.before:,} to {result.after:,} bytes.")


@command
@options.store_argument
@options.tokens_only_flag
@options.note
@options.json_flag
def upgrade(store: str, as_json: bool, **arguments: Any) -> None:
    """Convert a store of an older format to the latest.

    \b
    Example:
      ngramdb upgrade news.db
    """
    result = ngramdb.upgrade(store, **arguments)
    if result.before == result.after:
        print_summary(result, as_json, f"The store has the latest format, {result.after}.")
    else:
        print_summary(result, as_json, f"Upgraded from format {result.before} to {result.after}.")
