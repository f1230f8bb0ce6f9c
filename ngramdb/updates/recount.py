"""The second stage of every write, which counts kept text and puts the changes in the tables."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.delta import Delta, count_batch
from ngramdb.counting.windows import with_history
from ngramdb.results import Changes
from ngramdb.storage.lookup.kept_text import kept_chunks, texts_of
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.writing.apply import apply, update_totals
from ngramdb.storage.writing.imports import delete_import
from ngramdb.storage.writing.ledger import Ledger, PendingTexts
from ngramdb.storage.writing.token_ids import TokenIds
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.chunks import Chunk
from ngramdb.updates.difference import Sentences, difference
from ngramdb.updates.workers import Workers

ModelChunk = tuple[int, Chunk]  # a model's id, and a chunk of its text
ModelSentences = tuple[int, Sentences]


def update_counts(transaction: Transaction, ledger: Ledger, workers: Workers) -> Changes:
    """Bring the counts, totals and tokens into line with the ledger, and return what changed.

    A dry run stops once that is known.
    """
    pending = ledger.pending()
    counted = {model: work for model, work in pending.items() if model not in ledger.imported}
    token_ids = TokenIds(transaction, workers.resources)
    came, went = _changed_sentences(transaction, counted, workers.resources.memory)
    plan = transaction.plan
    plan.words_added = sum(each.words for _, each in came)
    plan.words_removed = sum(each.words for _, each in went)
    changes = ledger.report(sum(each.sentences for _, each in came), plan.words_added)
    if plan.dry_run:
        return changes
    gone = _recount(transaction, came, went, token_ids, workers)
    for model, work in pending.items():
        for text in work.removed:
            ledger.discard(text)
        if model in counted:
            update_totals(transaction, model, work)
        elif not texts_of(transaction.connection, model):
            gone.append(delete_import(transaction, model))
        if not work.added:
            ledger.forget_if_unused(model)
    for tokens in gone:
        token_ids.forget_unused(tokens)
    transaction.only_adds = all(pending[model].only_adds and model in counted for model in pending)
    return changes


def _changed_sentences(
    transaction: Transaction, pending: dict[int, PendingTexts], memory: int
) -> tuple[list[ModelSentences], list[ModelSentences]]:
    """Return the sentences to count, and those to take away."""
    chunks = partial(kept_chunks, transaction.connection)

    def whole(text: int, entry: Entry) -> Sentences:
        blobs = chunks(text)
        return Sentences(blobs, range(len(blobs)), None, entry.sentences, entry.words)

    came, went = [], []
    for model, work in pending.items():
        added = dict(work.added)
        for text, entry in work.removed.items():
            successor = work.successors.get(text, 0)
            sides = successor in added and difference(chunks(text), chunks(successor), memory)
            if sides:
                del added[successor]
                came.append((model, sides[1]))
            went.append((model, sides[0] if sides else whole(text, entry)))
        came += ((model, whole(text, entry)) for text, entry in added.items())
    return came, went


def _recount(
    transaction: Transaction,
    came: list[ModelSentences],
    went: list[ModelSentences],
    token_ids: TokenIds,
    workers: Workers,
) -> list[Array]:
    """Count some sentences and take others away. Return the tokens that a model lost."""
    tokens = sum(each.sentences + each.words for _, each in came + went)
    meter = ProgressMeter(workers.progress, "counting", tokens, "tokens")
    if not (came or went):
        return []
    with closing(Delta(transaction.settings.order, workers.resources)) as delta:
        for sign, texts in (1, came), (-1, went):
            chunks = ((model, chunk) for model, each in texts for chunk in each.chunks())
            count_into(delta, sign, chunks, token_ids, workers, meter)
        token_ids.drop_cache()
        writing = ProgressMeter(workers.progress, "writing", delta.estimate(), "n-grams")
        return apply(transaction, {model for model, _ in came + went}, delta, writing.advance)


def count_into(
    delta: Delta,
    sign: int,
    chunks: Iterable[ModelChunk],
    token_ids: TokenIds,
    workers: Workers,
    meter: ProgressMeter,
) -> None:
    """Add the n-grams of whole texts to a delta, or take them away if `sign` is -1."""

    def stream() -> Iterator[Array]:
        group_bytes = workers.resources.memory // 24
        for group in batches(chunks, lambda item: item[1].footprint(), group_bytes):
            texts = [item for item in group if item[1].counts is None]
            count_files = [item for item in group if item[1].counts is not None]
            for model, chunk in count_files:
                ids = token_ids.encode(chunk)
                for keys, counts in chunk.rows():
                    delta.add_counts(model, ids.take(keys), sign * counts)
            if texts:
                joined = Chunk.join([chunk for _, chunk in texts])
                sizes = [len(chunk.indices) for _, chunk in texts]
                models = np.repeat([model for model, _ in texts], sizes)
                meter.advance(len(models))
                yield np.array([token_ids.encode(joined).take(joined.indices), models], np.int32)

    count = partial(count_batch, order=delta.order, sign=sign)
    with closing(workers.map(count, with_history(stream(), delta.order, delta.batch_size))) as runs:
        for of_batch in runs:
            for run in of_batch:
                delta.add_run(run)
