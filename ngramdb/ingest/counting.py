"""The third stage of a write, which counts the sentences that came and went.

Counts are a sum over sentences, so no others need counting, wherever they now stand.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from itertools import chain, repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches
from ngramdb._util.workers import Workers
from ngramdb.db.apply import Delta, apply, count_batch, update_totals
from ngramdb.db.connection import Connection
from ngramdb.db.imported import delete_import
from ngramdb.db.ledger import Ledger, PendingTexts
from ngramdb.db.sources import Entry, kept_chunks, texts_of, unpacked
from ngramdb.db.transaction import TokenIds
from ngramdb.documents.identity import NO_HASHES, equal_pairs, span_hashes
from ngramdb.results import Changes
from ngramdb.text.chunks import END, Chunk, are_count_list
from ngramdb.text.windows import with_history

ModelChunk = tuple[int, Chunk]  # a model's id, and a chunk of its text

_BYTES_PER_SENTENCE = 160  # of each text, while two are compared


@dataclass
class _Sentences:
    """The sentences to count, or those to take away, and their size."""

    chunks: list[Iterable[ModelChunk]] = field(default_factory=list)
    models: set[int] = field(default_factory=set)
    sentences: int = 0
    words: int = 0

    def add(self, model: int, chunks: Iterable[Chunk], sentences: int, words: int) -> None:
        self.chunks.append(zip(repeat(model), chunks))
        self.models.add(model)
        self.sentences, self.words = self.sentences + sentences, self.words + words

    def add_texts(self, model: int, texts: dict[int, Entry], connection: Connection) -> None:
        """Add all the sentences of some kept texts, each described by a source."""
        if sizes := [(each.sentences, each.words) for each in texts.values()]:
            self.add(model, unpacked(connection, texts), *map(sum, zip(*sizes, strict=True)))


def update_counts(ledger: Ledger, workers: Workers) -> Changes:
    """Bring the counts, totals and tokens into line with the ledger, and return what changed.

    A dry run stops once that is known.
    """
    transaction, pending, plan = ledger.transaction, ledger.pending(), ledger.transaction.plan
    counted = {model: work for model, work in pending.items() if model not in ledger.imported}
    came, went = _changed_sentences(transaction.connection, counted, workers.resources.memory)
    plan.words_added, plan.words_removed = came.words, went.words
    changes = ledger.report(came.sentences, came.words)
    plan.require_expected(transaction.connection.driver)
    if plan.dry_run:
        return changes
    token_ids, gone = TokenIds(transaction, workers.resources), []  # the tokens that a model lost
    tokens = came.sentences + came.words + went.sentences + went.words
    meter = ProgressMeter(workers.progress, "counting", tokens, "tokens")
    if models := came.models | went.models:
        with closing(Delta(transaction.settings.order, workers.resources)) as delta:
            for sign, side in (1, came), (-1, went):
                if side.chunks:
                    count_into(delta, sign, chain(*side.chunks), token_ids, workers, meter)
            token_ids.drop_cache()
            meter = ProgressMeter(workers.progress, "writing", delta.estimate(), "n-grams")
            gone = apply(transaction, models, delta, meter.advance)
    for model, work in pending.items():
        for text in work.removed:
            ledger.discard(text)
        if model in counted:
            update_totals(transaction, model, work)
        elif not texts_of(transaction.connection, model):
            gone.append(delete_import(transaction, model))
        if not work.added:
            ledger.forget_if_unused(model)
    for ids in gone:
        token_ids.forget_unused(ids)
    return changes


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
            for model, chunk in (item for item in group if item[1].counts is not None):
                ids = token_ids.encode(chunk)
                for keys, counts in chunk.rows():
                    delta.add_counts(model, ids.take(keys), sign * counts)
            if texts := [item for item in group if item[1].counts is None]:
                joined = Chunk.join([chunk for _, chunk in texts])
                sizes = [len(chunk.indices) for _, chunk in texts]
                models = np.repeat([model for model, _ in texts], sizes)
                meter.advance(len(models))
                yield np.array([token_ids.encode(joined).take(joined.indices), models], np.int32)

    count = partial(count_batch, order=delta.order, sign=sign)
    with closing(workers.map(count, with_history(stream(), delta.order, delta.batch_size))) as runs:
        for run in chain.from_iterable(runs):
            delta.add_run(run)


def _changed_sentences(
    connection: Connection, pending: dict[int, PendingTexts], memory: int
) -> tuple[_Sentences, _Sentences]:
    """Return the sentences to count, and those to take away."""
    came, went = _Sentences(), _Sentences()
    for model, work in pending.items():
        added, removed = dict(work.added), dict(work.removed)
        for text, successor in work.successors.items():
            if text in removed and successor in added:
                old, new = kept_chunks(connection, text), kept_chunks(connection, successor)
                if sides := _difference(old, new, memory // _BYTES_PER_SENTENCE):
                    went.add(model, *sides[0])
                    came.add(model, *sides[1])
                    del removed[text], added[successor]
        came.add_texts(model, added, connection)
        went.add_texts(model, removed, connection)
    return came, went


def _difference(
    old: Sequence[bytes], new: Sequence[bytes], most: int
) -> list[tuple[Iterator[Chunk], int, int]]:
    """Return the chunks, sentences and words that only the old text has, and then only the new.

    Return nothing if either is empty or a count list, or has too many sentences to compare.
    """
    if not (old and new) or are_count_list(old) or are_count_list(new):
        return []
    in_old, in_new = _uncommon(old, new)
    texts = partial(_chunks_at, old, in_old), partial(_chunks_at, new, in_new)
    lengths = []
    for chunks in texts:
        ends, done = [NO_HASHES], 0
        for chunk in chunks():
            ends.append(done + np.flatnonzero(chunk.indices == END))
            done += len(chunk.indices)
            if sum(map(len, ends)) > most:
                return []
        lengths.append(np.diff(np.concatenate(ends), prepend=-1) - 1)
    olds, news = (span_hashes(map(Chunk.text, chunks()), None) for chunks in texts)
    pairs = equal_pairs(olds[0], news[0])
    is_equal, sides = olds[1].take(pairs[0]) == news[1].take(pairs[1]), []
    for chunks, words, paired in zip(texts, lengths, pairs, strict=True):
        chosen = np.ones(len(words), bool)
        chosen[paired[is_equal]] = False
        sides.append((_only(chosen, chunks()), int(chosen.sum()), int(words[chosen].sum())))
    return sides


def _uncommon(old: Sequence[bytes], new: Sequence[bytes]) -> list[list[int]]:
    """Return the positions of two texts' chunks, but for the runs of whole sentences in common."""
    hashes = [[hashlib.sha256(blob).digest() for blob in text] for text in (old, new)]
    left = [set(range(len(each))) for each in hashes]

    def starts_a_sentence(side: int, position: int) -> bool:
        return not position or Chunk.unpack((old, new)[side][position - 1]).indices[-1] == END

    for a, b, size in SequenceMatcher(None, hashes[0], hashes[1]).get_matching_blocks():
        firsts = (
            n for n in range(size) if starts_a_sentence(0, a + n) and starts_a_sentence(1, b + n)
        )
        first = next(firsts, size)
        stop = next((n for n in range(size, first, -1) if starts_a_sentence(0, a + n)), first)
        left[0] -= set(range(a + first, a + stop))
        left[1] -= set(range(b + first, b + stop))
    return list(map(sorted, left))


def _chunks_at(blobs: Sequence[bytes], positions: list[int]) -> Iterator[Chunk]:
    return (Chunk.unpack(blobs[position]) for position in positions)


def _only(chosen: Array, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Yield the sentences of some chunks that a mask picks."""
    done = 0
    for chunk in chunks if chosen.any() else ():
        is_end = chunk.indices == END
        if (mask := chosen.take(done + np.cumsum(is_end) - is_end)).any():
            yield chunk.where(mask)
        done += int(np.count_nonzero(is_end))
