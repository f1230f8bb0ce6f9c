"""The last stage of every write, which counts the sentences that came and went.

Counts are a sum over sentences, so no others need counting, wherever they now stand.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import compress

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches
from ngramdb._util.workers import Workers
from ngramdb.db.apply import apply, update_totals
from ngramdb.db.delta import Delta, count_batch
from ngramdb.db.imported import delete_import
from ngramdb.db.ledger import Ledger, PendingTexts
from ngramdb.db.sources import Entry, kept_chunks, texts_of
from ngramdb.db.transaction import TokenIds, Transaction
from ngramdb.documents.identity import equal_pairs, span_hashes
from ngramdb.results import Changes
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.windows import with_history

_BYTES_PER_SENTENCE = 80  # while they are paired


@dataclass
class Sentences:
    """Some of the sentences in some of a text's chunks, and their size."""

    blobs: Sequence[bytes]
    positions: Sequence[int]
    chosen: Array | None = None  # a mask of the sentences in those chunks, or None for all
    sentences: int = 0
    words: int = 0

    def chunks(self) -> Iterator[Chunk]:
        """Yield the sentences as chunks."""
        done = 0
        for position in self.positions:
            chunk = Chunk.unpack(self.blobs[position])
            if self.chosen is None:
                yield chunk
                continue
            is_end = chunk.indices == END
            numbers = done + np.cumsum(is_end) - is_end
            done += int(np.count_nonzero(is_end))
            if (mask := self.chosen.take(numbers)).any():
                yield chunk.where(mask)


def difference(
    old: Sequence[bytes], new: Sequence[bytes], memory: int
) -> tuple[Sentences, Sentences] | None:
    """Return the sentences that only the old chunks have, and those that only the new have.

    Return None if either text is empty or a count list, or if too much differs to compare within
    `memory` bytes. Then all of the old text must be taken away, and all of the new one counted.
    """
    if not (old and new) or any(Chunk.unpack(each[0]).counts is not None for each in (old, new)):
        return None
    sides = _without_common_chunks(old, new)
    hashes, lengths = [], []
    for side in sides:
        if (ends := _sentence_ends(side, memory // 2 // _BYTES_PER_SENTENCE)) is None:
            return None
        lengths.append(np.diff(ends, prepend=-1))
        hashes.append(span_hashes(side.chunks(), None))
    pairs = equal_pairs(hashes[0][0], hashes[1][0])
    is_equal = hashes[0][1].take(pairs[0]) == hashes[1][1].take(pairs[1])
    for side, sizes, paired in zip(sides, lengths, pairs, strict=True):
        side.chosen = np.ones(len(sizes), bool)
        side.chosen[paired[is_equal]] = False
        side.sentences = int(side.chosen.sum())
        side.words = int(sizes[side.chosen].sum()) - side.sentences
    return sides


def _sentence_ends(side: Sentences, most: int) -> Array | None:
    """Return the place of each sentence's end among the tokens, or None if there are too many."""
    parts, done, found = [], 0, 0
    for chunk in side.chunks():
        parts.append(done + np.flatnonzero(chunk.indices == END))
        done, found = done + len(chunk.indices), found + len(parts[-1])
        if found > most:
            return None
    return np.concatenate(parts)


def _without_common_chunks(
    old: Sequence[bytes], new: Sequence[bytes]
) -> tuple[Sentences, Sentences]:
    """Return two texts without the insides of the runs of chunks that they have in common.

    A chunk may stop in mid-sentence, so each run keeps its first and last chunk. If both have a
    sentence's end, the halves that meet between them make the same sentence in both texts.
    """
    keeps = [True] * len(old), [True] * len(new)
    if min(map(len, keeps)) > 2:
        olds, news = ([hashlib.sha256(blob).digest() for blob in text] for text in (old, new))
        for *starts, size in SequenceMatcher(None, olds, news).get_matching_blocks():
            edges = starts[0], starts[0] + size - 1
            if size > 2 and all(END in Chunk.unpack(old[edge]).indices for edge in edges):
                for keep, start in zip(keeps, starts, strict=True):
                    keep[start + 1 : start + size - 1] = [False] * (size - 2)
    positions = [list(compress(range(len(keep)), keep)) for keep in keeps]
    return Sentences(old, positions[0]), Sentences(new, positions[1])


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
