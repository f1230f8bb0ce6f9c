"""Writing a delta to a model's tables."""

from collections.abc import Callable

from ngramdb._util.arrays import Array
from ngramdb._util.threads import read_ahead
from ngramdb.counting.delta import Delta
from ngramdb.settings import Settings
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection
from ngramdb.storage.layout import schema
from ngramdb.storage.writing.new_rows import new_rows
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.symbols import STOP_ID, UNKNOWN_ID


def apply(
    transaction: Transaction, model: int, delta: Delta, on_rows: Callable[[int], None]
) -> list[Array]:
    """Returns the ids of the tokens that the model no longer holds."""
    before, driver = transaction.before, transaction.connection.driver
    if before and not any(row.id == model and row.tokens for row in before.models.values()):
        before = None
    gone = []
    with read_ahead(new_rows(delta, before, model)) as stream:
        for table, rows in stream:
            bulk.put(driver, table, model, rows)
            if table is schema.grams[1]:
                gone.append(rows.keys[0, rows.values[0] == 0])
            if table in schema.grams.values():
                on_rows(len(rows))
    driver.execute(
        "UPDATE _models SET revision = (SELECT revision + 1 FROM _settings) WHERE id = ?", [model]
    )
    return gone


def update_totals(transaction: Transaction, model: int) -> None:
    transaction.connection.driver.execute(
        "UPDATE _models SET documents = ?, sentences = ?, tokens = ?, vocab_size = ? WHERE id = ?",
        (*model_totals(transaction.connection, transaction.settings, model), model),
    )


def model_totals(connection: Connection, settings: Settings, model: int) -> tuple[int, ...]:
    """A model's documents, sentences, tokens and V, from its texts and counts."""
    words = (
        "(SELECT coalesce(sum(ngrams), 0) FROM _counts_of_counts "
        "WHERE model = :model AND n = 1 AND NOT adjusted) - "
        f"(SELECT count(*) FROM _grams_1 WHERE model = :model AND t1 IN ({UNKNOWN_ID}, {STOP_ID}))"
    )
    if settings.fixed_vocab:
        words = f"(SELECT count(*) FROM _tokens WHERE id > {STOP_ID})"
    cursor = connection.driver.execute(
        "SELECT coalesce(sum((SELECT max(documents) FROM _sources WHERE text = t.id)), 0), "
        f"coalesce(sum(sentences), 0), coalesce(sum(sentences + words), 0), {words} + 2 "
        "FROM _texts t WHERE model = :model",
        {"model": model},
    )
    return tuple(cursor.fetchone())
