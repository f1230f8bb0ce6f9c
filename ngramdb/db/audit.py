"""The checks that compare a store's tables with what they should hold."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ngramdb._util.threads import read_ahead
from ngramdb.db import bulk, schema
from ngramdb.db.apply import TOTALS, TOTALS_QUERY, Delta, new_rows
from ngramdb.db.connection import Connection, allow_interrupts
from ngramdb.db.imported import ImportDigest, ImportedTables
from ngramdb.db.lookup import ModelRow
from ngramdb.db.models import has_right_constants
from ngramdb.db.requested import vocabulary_hash
from ngramdb.db.schema import Table
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import entries
from ngramdb.db.transaction import UNUSED, fixed_vocabulary
from ngramdb.db.withheld import WithheldTables
from ngramdb.errors import DamageError
from ngramdb.text.symbols import RESERVED

# Rows that a sound store doesn't have: how to describe them, and the SQL to select them from.
_STRAYS = {
    "source(s) without their text": (
        "_sources s WHERE NOT EXISTS (SELECT 1 FROM _texts WHERE id = text AND model = s.model)"
    ),
    "text(s) that no source holds": "_texts WHERE id NOT IN (SELECT text FROM _sources)",
    "text(s) of no model": "_texts WHERE model NOT IN (SELECT id FROM _models)",
    "chunk(s) of no text": "_chunks WHERE text NOT IN (SELECT id FROM _texts)",
    "set(s) of tuned parameters of no model": (
        "_parameters WHERE model NOT IN (SELECT id FROM _models)"
    ),
    "row(s) of no counted model in _constants": (
        "_constants WHERE model NOT IN (SELECT id FROM _models WHERE tokens) "
        "OR n NOT BETWEEN 1 AND (SELECT max_order FROM _settings)"
    ),
    "revision(s) later than its own": (
        "(SELECT revision FROM _models UNION ALL SELECT revision FROM _parameters) "
        "WHERE revision > (SELECT max(revision, 1) FROM _settings)"
    ),
    "row(s) of no source in _documents": "_documents WHERE source NOT IN (SELECT id FROM _sources)",
    "row(s) of no source in _wording": "_wording WHERE source NOT IN (SELECT id FROM _sources)",
    "row(s) of no entry in _log_sources": (
        "_log_sources WHERE revision NOT IN (SELECT revision FROM _log)"
    ),
    "source(s) with a malformed record": (
        "_sources WHERE documents < 0 OR added_at IS NOT strftime('%Y-%m-%dT%H:%M:%SZ', added_at)"
    ),
}
_LOG_SUMS = "SELECT total(added - removed), total(words_added - words_removed) FROM _log"
_TOTALS = "SELECT (SELECT count(*) FROM _sources), total(words) FROM _texts"
_COUNTS_TABLES = [*schema.grams.values(), *schema.contexts.values(), schema.counts_of_counts]


def file_problems(snapshot: Snapshot) -> Iterator[str]:
    """Yield a message for each fault in the pages, schema, tokens and links between tables."""
    execute = snapshot.driver.execute
    allow_interrupts(snapshot.driver)
    faults = execute("PRAGMA main.integrity_check(10)").fetchall()
    if faults != [("ok",)]:
        yield from (f"the file is damaged: {message}" for (message,) in faults)
    for name in schema.altered_tables(snapshot.driver):
        yield f"the table {name} is missing, or its columns were changed"
    if not snapshot.is_outdated:  # or else its views are replaced as it is read or upgraded
        views = dict(execute("SELECT name, sql FROM sqlite_master WHERE type = 'view'").fetchall())
        for name, definition in schema.view_definitions(snapshot.settings.order).items():
            if views.get(name) != definition:
                yield f"the view {name} is missing or was changed"
    yield from _token_problems(snapshot)
    recorded = dict(execute("SELECT id, record_checksum FROM _sources").fetchall())
    for source in entries(snapshot):
        if source.record_checksum != recorded.get(source.id):
            yield f"the name, model, time or options of the source {source.name} were changed"
    WithheldTables(snapshot).samples()  # which verifies them
    has_log = not snapshot.is_outdated or execute("SELECT 1 FROM _log LIMIT 1").fetchall()
    if has_log and execute(_LOG_SUMS).fetchall() != execute(_TOTALS).fetchall():
        yield "the log's sums differ from the numbers of sources and words"
    strays = dict(_STRAYS)
    if not snapshot.settings.fixed_vocab:
        strays["token(s) that no model holds"] = f"_tokens WHERE {UNUSED}"
    owners = dict.fromkeys([*_COUNTS_TABLES, schema.imports], "SELECT id FROM _models")
    owners |= dict.fromkeys(schema.arpa.values(), "SELECT model FROM _imports")
    for table, ids in owners.items():
        strays[f"row(s) of no model in {table.name}"] = f"{table.name} WHERE model NOT IN ({ids})"
    for what, rows in strays.items():
        if number := execute(f"SELECT count(*) FROM {rows}").fetchone()[0]:
            yield f"the store has {number} {what}"


def _token_problems(snapshot: Snapshot) -> Iterator[str]:
    """Yield a message if the reserved tokens or the fixed vocabulary were changed."""
    if snapshot.ids(list(RESERVED)).tolist() != list(RESERVED.values()):
        yield "the reserved tokens have the wrong ids"
    if snapshot.settings.fixed_vocab:
        words = fixed_vocabulary(snapshot.connection).difference(RESERVED)
        if vocabulary_hash(words) != snapshot.settings.vocab_sha256:
            yield "the fixed vocabulary doesn't match its hash"


def import_problems(snapshot: Snapshot, model: ModelRow) -> Iterator[str]:
    """Yield a message if an imported model's rows or totals are not those that were written."""
    tables = ImportedTables(snapshot, model)
    digest = ImportDigest(tables.order, snapshot.texts(tables.store_ids), tables.store_ids)
    for n in range(1, tables.order + 1):
        for rows in tables.rows(n):
            digest.add(rows)
    if (digest.ngrams, digest.checksum) != tables.recorded():
        yield "its imported n-grams don't match their checksum; import the file again"
    if (model.vocab_size, model.tokens) != (digest.ngrams[0] - 1, 0):
        yield "its totals don't match its imported n-grams"


def count_problems(snapshot: Snapshot, model: ModelRow, recount: Delta) -> Iterator[str]:
    """Yield a message for each difference between a model's tables and a recount of its text.

    At most five differing values are listed for each block of rows.
    """
    found: Counter[Table] = Counter()
    with read_ahead(new_rows(recount, None)) as stream:
        for table, rows in stream:
            stored = bulk.get(snapshot.driver, table, None, rows.keys, table.values)
            found[table] += int(np.count_nonzero(stored.any(axis=0)))
            for row, column in np.argwhere((stored != rows.values).T)[:5].tolist():
                key = rows.keys[1:, row]
                is_tally = table is schema.counts_of_counts
                where = key.tolist() if is_tally else " ".join(snapshot.texts(key))
                yield (
                    f"{table.name} has {table.values[column]} = {stored[column, row]} for "
                    f"{where!r}, but the kept text gives {rows.values[column, row]}"
                )
    for table in _COUNTS_TABLES:
        query = f"SELECT count(*) FROM {table.name} WHERE model = ?"
        if extra := snapshot.driver.execute(query, [model.id]).fetchone()[0] - found[table]:
            yield f"{table.name} has {extra} row(s) that the kept text doesn't give"
    totals = snapshot.driver.execute(TOTALS_QUERY, {"model": model.id}).fetchone()
    for name, total in zip(TOTALS, totals, strict=True):
        if getattr(model, name) != total:
            yield f"{name} is {getattr(model, name)}, but should be {total}"
    with suppress(DamageError):  # damaged parameters or tallies have been reported already
        if model.tokens and not has_right_constants(snapshot.connection, model, recount.order):
            yield "_constants lacks the discounts and weights that its counts and tuning give"


def totals_by_model(connection: Connection) -> list[Any]:
    """Return each model's totals and counts of counts, in a form that doesn't depend on ids."""
    return connection.driver.execute(
        "SELECT name, sentences, tokens, n, adjusted, count, ngrams "
        "FROM _models m LEFT JOIN _counts_of_counts c ON c.model = m.id ORDER BY 1, 4, 5, 6"
    ).fetchall()
