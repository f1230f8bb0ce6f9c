"""Telling whether some text is held out, or is one that a model was counted from."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb._util.threads import batches
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import kept_chunks, texts_of
from ngramdb.errors import option, require
from ngramdb.lm.building import language_model
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.text.chunks import Chunk, are_count_list, is_count_list
from ngramdb.text.symbols import SPACE, STOP, STOP_ID
from ngramdb.text.windows import all_windows

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64
_SCRAMBLER = 0xC6A4A7935BD1E995  # any odd number with well-mixed bits
_LONGER = 8  # tokens; shorter sentences come again in any text
_RUN_TOKENS, _RUN_CHARACTERS = 10, 40  # so many in a row seldom come again by chance
_TELLING_ORDER = 3  # below it, a model may list every n-gram of a sentence that it never saw
_TOKENS_AT_ONCE = 200_000
_FILTER_BITS = 24


def require_held_out(snapshot: Snapshot, spec: ModelSpec, ids: Array) -> None:
    """Raise ParameterError if a text's longer sentences are mostly in a spec's models.

    Every n-gram of such a text has been seen, so a fit would leave no probability for any other.
    `ids` has the text as the spec's model reads it. Each distinct sentence counts by its length.
    """
    used, indices = np.unique(np.abs(ids), return_inverse=True)
    chunk = Chunk(language_model(snapshot, spec).vocabulary.decode(used), indices)
    text, rows = _HashedSentences(_token_hashes(chunk)), [row for row, _ in spec.models(snapshot)]
    _, firsts = np.unique(text.hashes, return_index=True)
    if not len(longer := firsts[text.lengths[firsts] >= _LONGER]):
        return
    run = _RUN_CHARACTERS if snapshot.tokenizer.space_token else _RUN_TOKENS
    blobs = (blob for row in rows for blobs in _kept(snapshot, row) for blob in blobs)
    is_known = _are_in_text(text, longer, run, blobs)
    for row in rows:
        if row.imported_order or any(map(are_count_list, _kept(snapshot, row))):
            model = language_model(snapshot, ModelSpec(((row.name, 1.0),)))
            if model.order >= _TELLING_ORDER and model.tokenizer.has_words:
                is_known |= _are_listed(model, chunk)[longer]
    require(
        np.average(is_known, weights=text.lengths[longer]) <= 0.5,
        f"{is_known.sum():,} of the text's {len(longer):,} longer sentences are in the model, and "
        "tuning on those would spoil it for any other text; give held-out text, or pass "
        f"{option('force', True)}",
    )


class _StretchHashes:
    """A table that gives a polynomial hash of any stretch of a sequence from two prefix sums."""

    def __init__(self, values: Array) -> None:
        powers, self._inverses = (
            table[: len(values) + 1] for table in _powers(len(values).bit_length())
        )
        scrambled = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(_SCRAMBLER)
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum((scrambled ^ scrambled >> np.uint64(29)) * powers[:-1], out=self._sums[1:])

    def at(self, starts: Array, lengths: Array | int) -> Array:
        """Return the hashes of the stretches with these starts and lengths."""
        sums = self._sums.take(np.add(starts, lengths), mode="clip") - self._sums.take(starts)
        return np.asarray(sums * self._inverses.take(starts))

    def of_length(self, length: int) -> Array:
        """Return the hash of every stretch of one length, in order of start."""
        sums = self._sums[length:] - self._sums[:-length]
        sums *= self._inverses[: len(sums)]
        return sums


@lru_cache(3)
def _powers(bits: int) -> tuple[Array, Array]:
    """Return the first 2^bits powers of the hash's base, and of its inverse, modulo 2^64."""
    tables = np.array([[_BASE], [pow(_BASE, -1, 1 << 64)]], np.uint64).repeat(1 << bits, axis=1)
    tables[:, 0] = 1
    powers, inverses = np.cumprod(tables, axis=1)
    return powers, inverses


class _HashedSentences:
    """Some text's sentences, with a hash of each, and of any stretch of their words."""

    def __init__(self, tokens: Array) -> None:
        is_end = tokens == hash(STOP)
        is_word = ~is_end & (tokens != hash(SPACE))
        ends = np.cumsum(is_word)[is_end]
        self.lengths = np.diff(ends, prepend=0)
        self.starts = ends - self.lengths
        self.stretches = _StretchHashes(tokens[is_word])
        self.hashes = self.stretches.at(self.starts, self.lengths)


def _token_hashes(chunk: Chunk) -> Array:
    return np.fromiter(map(hash, chunk.tokens), np.int64).take(chunk.indices)


def _kept(snapshot: Snapshot, row: ModelRow) -> Iterator[Iterable[bytes]]:
    """Yield the packed chunks of each of a model's texts and count lists."""
    for text, *_ in texts_of(snapshot.connection, row.id):
        yield kept_chunks(snapshot.connection, text)


def _are_in_text(text: _HashedSentences, chosen: Array, run: int, blobs: Iterable[bytes]) -> Array:
    """Return whether packed text holds each chosen sentence, or else most of its runs of words.

    The runs find text that was cut into sentences at other places.
    """
    runs = np.maximum(text.lengths[chosen] - run + 1, 0)
    own = np.append(text.hashes[chosen], text.stretches.at(ranges(text.starts[chosen], runs), run))
    wanted, places = np.unique(own, return_inverse=True)
    shift, is_found = np.uint64(64 - _FILTER_BITS), np.zeros(len(wanted), bool)
    may_be_wanted = np.zeros(1 << _FILTER_BITS, bool)  # which spares most hashes a search
    may_be_wanted[wanted >> shift] = True
    chunks = (Chunk.unpack(blob) for blob in blobs if not is_count_list(blob))
    for batch in batches(map(_token_hashes, chunks), len, _TOKENS_AT_ONCE):
        kept = _HashedSentences(np.concatenate(batch))
        hashes = np.append(kept.hashes, kept.stretches.of_length(run))
        hashes = hashes[may_be_wanted[(hashes >> shift).view(np.int64)]]
        nearest = wanted.searchsorted(hashes) % len(wanted)
        is_found[nearest[wanted[nearest] == hashes]] = True
    whole, in_runs = np.split(is_found[places], [len(chosen)])
    found_runs = np.bincount(np.repeat(np.arange(len(chosen)), runs), in_runs, len(chosen))
    return np.asarray(whole | (2 * found_runs > runs))


def _are_listed(model: LanguageModel, chunk: Chunk) -> Array:
    """Return whether a model lists all the n-grams of each sentence, at its highest order."""
    ids = model.vocabulary.encode_chunk(chunk)
    unlisted = np.concatenate(
        [
            oov | (model.probabilities(windows)[1] < np.count_nonzero(windows, axis=0))
            for windows, oov in all_windows([ids], model.order)
        ]
    )
    return np.asarray(np.diff(np.cumsum(unlisted)[ids == STOP_ID], prepend=0) == 0)
