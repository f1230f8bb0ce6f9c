"""The last step of a write, which puts changed counts and totals in the tables."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from ngramdb._util.arrays import Array
from ngramdb._util.threads import read_ahead
from ngramdb.counting.delta import Delta
from ngramdb.counting.rows import Rows
from ngramdb.settings import Settings
from ngramdb.storage import bulk
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.table import Table
from ngramdb.storage.writing.ledger import PendingTexts
from ngramdb.storage.writing.new_rows import new_rows
from ngramdb.storage.writing.pages import PageWriter, has_plain_pages
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.symbols import STOP_ID, UNKNOWN_ID

TOTALS = "documents", "sentences", "tokens", "vocab_size"  # columns of `_models`

_WORTH_A_THREAD = 10_000  # rows


def apply(
    transaction: Transaction, models: Collection[int], delta: Delta, on_rows: Callable[[int], None]
) -> list[Array]:
    """Add a delta to some models' counts, and return the ids of tokens that any of them lost.

    `on_rows` is called with the number of n-grams in each block that is written.
    """
    before, driver = transaction.before, transaction.connection.driver
    if before and not any(row.tokens and row.id in models for row in before.models.values()):
        before = None
    gone = []
    changed = new_rows(delta, before)
    is_large = delta.estimate() > _WORTH_A_THREAD
    with (
        _row_writer(transaction, is_large) as put,
        read_ahead(changed) if is_large else nullcontext(changed) as stream,
    ):
        for table, rows in stream:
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


@contextmanager
def _row_writer(
    transaction: Transaction, is_large: bool
) -> Iterator[Callable[[Table, Rows], None]]:
    """Lend a function that writes rows. A draft's first counts are written as whole pages."""
    driver, draft = transaction.connection.driver, transaction.draft
    is_first = (
        is_large and draft and not driver.execute("SELECT 1 FROM _grams_1 LIMIT 1").fetchall()
    )
    if is_first:
        driver.commit()  # which writes the file's header
        driver.execute("BEGIN")
    if not (is_first and draft and has_plain_pages(draft)):
        yield partial(bulk.put, driver)
        return
    tallies = []  # which don't come in key order

    def put(table: Table, rows: Rows) -> None:
        if table is schema.counts_of_counts:
            tallies.append(rows)
        else:
            rows = rows.where(rows.values[0] > 0)
            pages.append(table.name, [*rows.keys, *rows.values])

    driver.commit()
    with open(draft, "r+b", buffering=1 << 20) as file:
        pages = PageWriter(driver, file)
        yield put
        pages.finish()
    driver.execute("BEGIN")
    for rows in tallies:
        bulk.put(driver, schema.counts_of_counts, rows)


def update_totals(transaction: Transaction, model: int, work: PendingTexts) -> None:
    """Update a model's numbers of documents, sentences and tokens, and its vocabulary size.

    Unless the work only adds texts, the first three are added up again from all the model's texts.
    """
    settings, added = transaction.settings, work.added.values()
    growth = {
        "documents": sum(entry.documents for entry in added),
        "sentences": sum(entry.sentences for entry in added),
        "tokens": work.tokens,
    }
    grown = "documents + :documents, sentences + :sentences, tokens + :tokens"
    totals = f"{grown}, {_vocab_size_sql(settings)}" if work.only_adds else totals_query(settings)
    transaction.connection.driver.execute(
        f"UPDATE _models SET ({', '.join(TOTALS)}) = ({totals}) WHERE id = :model",
        {"model": model, **growth},
    )


def _vocab_size_sql(settings: Settings) -> str:
    """Return an SQL expression for the vocabulary size of the model whose id is `:model`."""
    if settings.fixed_vocab:
        return f"(SELECT count(*) FROM _tokens WHERE id > {STOP_ID}) + 2"
    return (
        "(SELECT coalesce(sum(ngrams), 0) FROM _counts_of_counts WHERE model = :model AND n = 1 "
        "AND NOT adjusted) - (SELECT count(*) FROM _grams_1 WHERE model = :model AND t1 IN "
        f"({UNKNOWN_ID}, {STOP_ID})) + 2"
    )


def totals_query(settings: Settings) -> str:
    """Return SQL that works out the `TOTALS` of the model whose id is `:model` from the tables."""
    return (
        "SELECT coalesce(sum((SELECT max(documents) FROM _sources WHERE text = t.id)), 0), "
        "coalesce(sum(sentences), 0), coalesce(sum(sentences + words), 0), "
        f"{_vocab_size_sql(settings)} FROM _texts t WHERE model = :model"
    )
