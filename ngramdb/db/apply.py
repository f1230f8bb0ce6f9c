"""The last stage of a write, which turns a signed delta into new rows of counts and totals.

A key is the model's id and then the n-gram, so that one pass serves any number of models. Each
n-gram has two values: its raw count and its adjusted count. Only n-grams that nothing can extend
to the left are counted from text: those of the highest order and those that begin with `<s>`. The
rest follow from them when the delta is applied, highest order first.

A write puts these rows in the tables, and `check` compares them with the tables.
"""

import math
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array, group_starts, tallied
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb._util.threads import read_ahead
from ngramdb.db import bulk, schema
from ngramdb.db.damage import damaged
from ngramdb.db.ledger import PendingTexts
from ngramdb.db.pages import PageWriter, has_plain_pages
from ngramdb.db.schema import Table
from ngramdb.db.transaction import Transaction
from ngramdb.lm.smoothing.estimator import LARGEST_TALLIED, summaries
from ngramdb.settings import Resources
from ngramdb.text.symbols import NO_ID, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.text.windows import windows

TableRows = tuple[Table, KeyedRows]

TOTALS = "documents", "sentences", "tokens", "vocab_size"  # columns of `_models`
_VOCAB_SIZE = f"""2 + iif(
    (SELECT vocab_sha256 IS NOT NULL FROM _settings),
    (SELECT count(*) FROM _tokens WHERE id > {STOP_ID}),
    (SELECT coalesce(sum(ngrams), 0) FROM _counts_of_counts
        WHERE model = :model AND n = 1 AND NOT adjusted)
    - (SELECT count(*) FROM _grams_1 WHERE model = :model AND t1 IN ({UNKNOWN_ID}, {STOP_ID})))"""
_GROWN_TOTALS = f"documents + :documents, sentences + :sentences, tokens + :tokens, {_VOCAB_SIZE}"
TOTALS_QUERY = f"""SELECT coalesce(sum((SELECT max(documents) FROM _sources WHERE text = t.id)), 0),
    coalesce(sum(sentences), 0), coalesce(sum(sentences + words), 0), {_VOCAB_SIZE}
    FROM _texts t WHERE model = :model"""

_FOLLOWERS = schema.SUMMARY.index("followers")
_TALLIES = LARGEST_TALLIED + 2
_WORTH_A_THREAD = 10_000  # rows
_MOST_ORDERS_CACHED = 3  # whose reads and writes all fit in one connection's cache of statements


class Delta:
    """Pending changes to the counts of n-grams of every order, sorted in bounded memory."""

    def __init__(self, order: int, resources: Resources) -> None:
        self.order = order
        self.batch_size = resources.batch_size(order)
        self._sorters = [Sorter(self.batch_size, resources.spill_dir) for _ in range(order)]

    def add_run(self, rows: KeyedRows) -> None:
        """Add rows of one order that are distinct and in key order."""
        self._sorters[len(rows.keys) - 2].add_run(rows)

    def add_counts(self, model: int, ngrams: Array, counts: Array) -> None:
        """Add n-grams of one order from a count file, with their counts.

        A count file lists the lower orders itself, so the count that `pass_down` will later add to
        each n-gram's suffix is subtracted here.
        """
        keys = np.vstack([np.full_like(ngrams[0], model), ngrams])
        self.add_run(_with_adjusted(keys, counts, self.order).summed())
        if len(ngrams) > 1:
            self.add_run(
                KeyedRows(_suffixes(keys), np.array([-counts, np.zeros_like(counts)])).summed()
            )

    def pass_down(self, keys: Array, counts: Array, births: Array) -> None:
        """Add the changes of some n-grams to their suffixes, which are one order lower.

        `counts` changes a suffix's raw count. `births` changes its adjusted count, the number of
        its distinct left neighbours: it is 1 for a new n-gram, -1 for one that has gone, or else 0.
        """
        if (n := len(keys) - 1) > 1:
            self._sorters[n - 2].add(KeyedRows(_suffixes(keys), np.array([counts, births])))

    def blocks(self, n: int) -> Iterator[KeyedRows]:
        """Yield the changes of order `n` in key order. Pass the higher orders down first."""
        return self._sorters[n - 1].blocks()

    def estimate(self) -> int:
        """Return roughly how many rows will change, for a progress bar.

        The estimate allows for lower orders having fewer rows.
        """
        return sum(sorter.sorted_rows for sorter in self._sorters) * max(self.order, 2) * 2 // 5

    def close(self) -> None:
        for sorter in self._sorters:
            sorter.close()


def count_batch(batch: Array, order: int, sign: int) -> list[KeyedRows]:
    """Count a batch's n-grams, and return one sorted run of rows for each order that has any.

    The batch has two rows: token ids, starting with their history, and the model of each. `sign` is
    1 to add the text and -1 to remove it. This runs on a worker.
    """
    ids, models = batch
    keys = np.concatenate([models[None, order - 1 :], windows(ids, order)])
    keys, counts = tallied(keys)
    counted = KeyedRows(keys, sign * counts[None])
    lengths = (keys[1:] != NO_ID).sum(axis=0, dtype=np.int8)
    runs = []
    for n in range(min(order, 2), order + 1):  # any window has a word and the token before it
        if rows := counted.where(lengths == n):
            ngrams = rows.keys[[0, *range(-n, 0)]]
            runs.append(_with_adjusted(ngrams, rows.values[0], order).narrowed())
    return runs


def _with_adjusted(keys: Array, counts: Array, order: int) -> KeyedRows:
    """Return rows that hold each n-gram's raw count and its starting adjusted count.

    That is the raw count for an n-gram that begins with `<s>`, and 0 for any other. The highest
    order always gets 0, since it is only ever asked for raw counts.
    """
    adjusted = counts * (keys[1] == START_ID) if len(keys) - 1 < order else np.zeros_like(counts)
    return KeyedRows(keys, np.array([counts, adjusted]))


def _suffixes(keys: Array) -> Array:
    """Return the keys without each n-gram's first token, keeping the model's id."""
    return np.concatenate([keys[:1], keys[2:]])


def apply(
    transaction: Transaction, models: Collection[int], delta: Delta, on_rows: Callable[[int], None]
) -> list[Array]:
    """Add a delta to some models' counts, and return the ids of tokens that any of them lost.

    `on_rows` is called with the number of n-grams in each block that is written.
    """
    before, driver, gone = transaction.before, transaction.connection.driver, []
    is_large = delta.estimate() > _WORTH_A_THREAD
    if not (before and any(row.tokens and row.id in models for row in before.models.values())):
        changed = new_rows(delta, None)
    elif is_large or delta.order > _MOST_ORDERS_CACHED:
        changed = new_rows(delta, before.driver)
    else:  # the writer's cache has most of these pages, but it must read all before it writes
        changed = iter(list(new_rows(delta, driver)))
    with _row_writer(transaction, is_large) as put, read_ahead(changed, is_large) as stream:
        for table, rows in stream:
            if rows:
                put(table, rows)
            if table is schema.grams[1]:
                gone.append(rows.keys[1, rows.values[0] == 0])
            if table in schema.grams.values():
                on_rows(len(rows))
    driver.executemany(
        "UPDATE _models SET revision = (SELECT revision + 1 FROM _settings) WHERE id = ?",
        [[model] for model in models],
    )
    return gone


def new_rows(delta: Delta, before: sqlite3.Connection | None) -> Iterator[TableRows]:
    """Yield each block of rows that a delta changes, with its table and its new values.

    The highest order comes first, and each table's rows are in key order. `before` gives the old
    counts, and is None if none of the delta's models has any yet.
    """
    tallies: list[KeyedRows] = []
    for n in range(delta.order, 0, -1):
        held = None  # the last block's contexts; the final one may continue in the next block
        for block in delta.blocks(n):
            old, new = None, block.values
            if before:
                old = bulk.get(before, schema.grams[n], None, block.keys, schema.KINDS)
                new = old + new
            if new.min() < 0:
                raise damaged("the counts are lower than the kept text's")
            yield schema.grams[n], KeyedRows(block.keys, new)

            starts = group_starts(block.keys[:-1])
            gains = _summaries(new, starts)
            births = (new[0] > 0).astype(np.int8)  # 1 for a new n-gram, and -1 for one that is gone
            if old is not None:
                gains -= _summaries(old, starts)
                births -= old[0] > 0
            delta.pass_down(block.keys, block.values[0], births)
            tallies.append(_tally_gains(n, block.keys[0], new, old))
            contexts = KeyedRows(block.keys[:-1].take(starts, axis=1), gains)
            if held:
                if np.array_equal(held[-1:].keys, contexts[:1].keys):
                    gains[:, :1] += held[-1:].values
                    held = held[:-1]
                yield _summary_rows(held, before)
            held = contexts
        if held:
            yield _summary_rows(held, before)
    if tallies:
        table, sums = schema.counts_of_counts, KeyedRows.join(tallies).summed()
        earlier = bulk.get(before, table, None, sums.keys, ["ngrams"]) if before else 0
        yield table, KeyedRows(sums.keys, sums.values + earlier)


def _summaries(counts: Array, starts: Array) -> Array:
    """Return the summary of each group of n-grams: four raw figures, then four adjusted ones."""
    raw, adjusted = counts
    sums = summaries(raw, starts)
    return np.concatenate([sums, summaries(adjusted, starts) if adjusted.any() else 0 * sums])


def _summary_rows(gains: KeyedRows, before: sqlite3.Connection | None) -> TableRows:
    """Add gains to contexts' old summaries, and return the new rows of their table.

    A context that is left with too few followers for a summary gets zeros, which delete its row.
    """
    n = len(gains.keys)  # the model, and n - 1 tokens
    table = schema.contexts[n]
    new, had_summary = gains.values, np.zeros(len(gains), bool)
    if before:
        old = bulk.get(before, table, None, gains.keys, table.values)
        had_summary = old[0] > 0
        # Any other context has few followers, and matters only if it gains some.
        if len(growing := np.flatnonzero(~had_summary & (new[_FOLLOWERS] > 0))):
            keys = gains.keys.take(growing, axis=1)
            places, counts = bulk.find(before, schema.grams[n], None, keys, schema.KINDS)
            starts = group_starts(places[None])
            old[:, growing[places[starts]]] = _summaries(counts, starts)
        new = old + new
    has_summary = new[_FOLLOWERS] >= schema.SUMMARY_FOLLOWERS
    return table, KeyedRows(gains.keys, new * has_summary).where(had_summary | has_summary)


def _tally_gains(n: int, models: Array, new: Array, old: Array | None) -> KeyedRows:
    """Return the changes to the counts of counts, keyed like their table. `models` is sorted."""
    first = int(models[0])
    shape = int(models[-1]) - first + 1, len(schema.KINDS), _TALLIES
    cells = (models - first) * (len(schema.KINDS) * _TALLIES) + np.array([[0], [_TALLIES]])

    def tallies(counts: Array) -> Array:
        capped = np.minimum(counts, _TALLIES - 1)
        return np.bincount((cells + capped).ravel(), minlength=math.prod(shape)).reshape(shape)

    gains = tallies(new) if old is None else tallies(new) - tallies(old)
    gains[..., 0] = 0
    model, kind, count = places = gains.nonzero()
    return KeyedRows(
        np.array([model + first, np.full(len(kind), n), kind, count]), gains[places][None]
    )


@contextmanager
def _row_writer(
    transaction: Transaction, is_large: bool
) -> Iterator[Callable[[Table, KeyedRows], None]]:
    """Lend a function that writes rows. A draft's first counts are written as whole pages."""
    driver, draft = transaction.connection.driver, transaction.draft
    if not (is_large and draft) or driver.execute("SELECT 1 FROM _grams_1 LIMIT 1").fetchall():
        yield partial(bulk.put, driver)
        return
    driver.commit()  # which writes the file's header
    if not has_plain_pages(draft):
        driver.execute("BEGIN")
        yield partial(bulk.put, driver)
        return

    def put(table: Table, rows: KeyedRows) -> None:
        rows = rows.where(rows.values[0] > 0)
        pages.append(table.name, [*rows.keys, *rows.values])

    with open(draft, "r+b", buffering=1 << 20) as file:
        pages = PageWriter(driver, file)
        yield put
        pages.finish()
    driver.execute("BEGIN")


def update_totals(transaction: Transaction, model: int, work: PendingTexts) -> None:
    """Update a model's `TOTALS`. Unless the work only adds texts, they are all added up again."""
    driver, added = transaction.connection.driver, work.added.values()
    growth = {
        "documents": sum(entry.documents for entry in added),
        "sentences": sum(entry.sentences for entry in added),
        "tokens": sum(entry.sentences + entry.words for entry in added),
    }
    driver.execute(
        "UPDATE _models SET (documents, sentences, tokens, vocab_size) = "
        f"({_GROWN_TOTALS if work.only_adds else TOTALS_QUERY}) WHERE id = :model",
        {"model": model, **growth},
    )
