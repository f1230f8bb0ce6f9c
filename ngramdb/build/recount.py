"""The second stage of every write: kept text to a delta, and the delta to the tables."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb.build.workers import Workers
from ngramdb.counting.delta import Delta, count_batch
from ngramdb.counting.windows import with_history
from ngramdb.results import Changes
from ngramdb.storage.lookup.kept_text import texts_of, unpacked
from ngramdb.storage.writing.apply import apply, update_totals
from ngramdb.storage.writing.imports import delete_import
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.token_ids import TokenIds
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.chunks import Chunk

_TOKENS_ENCODED_AT_ONCE = 400_000


def update_counts(transaction: Transaction, ledger: Ledger, workers: Workers) -> Changes:
    """Bring the counts into line with the ledger."""
    connection, order = transaction.connection, transaction.settings.order
    pending = ledger.pending()
    tokens = ledger.tokens_pending(pending)
    counting = ProgressMeter(workers.progress, "counting", tokens, "tokens")
    writing = None
    vocabulary = TokenIds(transaction)
    gone: list[Array] = []
    for model, texts in pending.items():
        is_imported = model in ledger.imported
        if is_imported and len(texts.removed) == len(texts_of(connection, model)):
            gone.append(delete_import(transaction, model))
        elif not is_imported and (texts.added or texts.removed):
            with closing(Delta(order, workers.resources)) as delta:
                for sign, ids in (1, texts.added), (-1, texts.removed):
                    count_into(
                        delta, sign, unpacked(connection, ids), vocabulary, workers, counting
                    )
                writing = writing or ProgressMeter(workers.progress, "writing", None, "n-grams")
                writing.expect(delta.estimate())
                gone += apply(transaction, model, delta, writing.advance)
        for text in texts.removed:
            ledger.discard(text)
        if not is_imported:
            update_totals(transaction, model)
        ledger.forget_if_unused(model)
    if not transaction.settings.fixed_vocab:
        for tokens_gone in gone:
            vocabulary.forget_unused(tokens_gone)
    return ledger.report()


def count_into(
    delta: Delta,
    sign: int,
    chunks: Iterable[Chunk],
    vocabulary: TokenIds,
    workers: Workers,
    meter: ProgressMeter,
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
