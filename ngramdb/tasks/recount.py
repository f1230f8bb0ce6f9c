"""The second stage of every write: kept text to a delta, and the delta to the tables."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

from ngramdb.arrays import Array
from ngramdb.counting.delta import Delta, count_batch
from ngramdb.counting.windows import with_history
from ngramdb.results import Changes
from ngramdb.storage.apply import apply, update_totals
from ngramdb.storage.connection import Connection
from ngramdb.storage.ledger import Ledger, kept_chunks
from ngramdb.storage.transaction import Transaction
from ngramdb.storage.vocabulary import Vocabulary
from ngramdb.tasks.progress import Meter
from ngramdb.tasks.workers import Workers
from ngramdb.text.chunks import Chunk
from ngramdb.text.corpus import batches

_TOKENS_ENCODED_AT_ONCE = 400_000


def settle(transaction: Transaction, ledger: Ledger, workers: Workers) -> Changes:
    """Bring the counts into line with the ledger."""
    connection, order = transaction.connection, transaction.settings.order
    due = ledger.due()
    tokens = ledger.tokens_due(due)
    counting = Meter(workers.progress, "counting", tokens, "tokens")
    writing = None
    vocabulary = Vocabulary(connection)
    gone: list[Array] = []
    for model, texts in due.items():
        if texts.added or texts.removed:
            with closing(Delta(order, workers.resources)) as delta:
                for sign, ids in (1, texts.added), (-1, texts.removed):
                    gather(delta, sign, unpacked(connection, ids), vocabulary, workers, counting)
                writing = writing or Meter(workers.progress, "writing", None, "n-grams")
                writing.expect(delta.estimate())
                gone += apply(transaction, model, delta, writing.advance)
        for text in texts.removed:
            ledger.discard(text)
        update_totals(transaction, model)
        ledger.forget_if_unused(model)
    if not transaction.settings.fixed_vocab:
        for tokens_gone in gone:
            vocabulary.forget_unused(tokens_gone)
    return ledger.changes()


def unpacked(connection: Connection, texts: Iterable[int]) -> Iterator[Chunk]:
    return (Chunk.unpack(blob) for text in texts for blob in kept_chunks(connection, text))


def gather(
    delta: Delta,
    sign: int,
    chunks: Iterable[Chunk],
    vocabulary: Vocabulary,
    workers: Workers,
    meter: Meter,
) -> None:
    """Add whole texts to a delta, or with a sign of -1 take them away."""

    def stream() -> Iterator[Array]:
        for group in batches(chunks, _weight, _TOKENS_ENCODED_AT_ONCE):
            for chunk, ids in zip(group, vocabulary.encode(group), strict=True):
                if chunk.counts is None:
                    meter.advance(len(chunk.indices))
                    yield ids.take(chunk.indices)
                else:
                    for keys, counts in chunk.rows():
                        delta.add_counts(ids.take(keys), sign * counts)

    count = partial(count_batch, order=delta.order, sign=sign)
    with closing(workers.map(count, with_history(stream(), delta.order, delta.batch_size))) as runs:
        for of_batch in runs:
            for run in of_batch:
                delta.add_run(run)


def _weight(chunk: Chunk) -> int:
    return len(chunk.indices) + 2 * len(chunk.tokens)
