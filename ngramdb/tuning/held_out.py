"""Refusing to tune on the text that a model was built from.

Every n-gram of that text has been seen, so the fit would leave no probability for any other text.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb._util.batches import batches
from ngramdb.counting.windows import all_windows
from ngramdb.errors import require
from ngramdb.lm.building import language_model
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.messages import option
from ngramdb.search.substrings import StretchHashes
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.kept_text import kept_chunks, texts_of
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.chunks import Chunk, are_count_list, is_count_list
from ngramdb.tokens.symbols import SPACE, STOP, STOP_ID

_LONGER = 8  # tokens; shorter sentences come again in any text
_RUN_TOKENS, _RUN_CHARACTERS = 10, 40  # so many in a row seldom come again by chance
_TELLING_ORDER = 3  # below it, a model may list every n-gram of a sentence that it never saw
_TOKENS_AT_ONCE = 200_000
_FILTER_BITS = 24


def require_held_out(snapshot: Snapshot, spec: ModelSpec, ids: Array) -> None:
    """Raise ParameterError if a text's longer sentences are mostly in a spec's models.

    `ids` has the text as the spec's model reads it. Each distinct sentence counts by its length.
    """
    used, indices = np.unique(np.abs(ids), return_inverse=True)
    chunk = Chunk(language_model(snapshot, spec).vocabulary.decode(used), indices)
    text, rows = _Sentences(_token_hashes(chunk)), [row for row, _ in spec.models(snapshot)]
    _, firsts = np.unique(text.hashes, return_index=True)
    if not len(longer := firsts[text.lengths[firsts] >= _LONGER]):
        return
    run = _RUN_CHARACTERS if snapshot.tokenizer.space_token else _RUN_TOKENS
    blobs = chain.from_iterable(blobs for row in rows for blobs in _kept(snapshot, row))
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


class _Sentences:
    """Some text's sentences, with a hash of each, and of any stretch of their words."""

    def __init__(self, tokens: Array) -> None:
        is_end = tokens == hash(STOP)
        is_word = ~is_end & (tokens != hash(SPACE))
        ends = np.cumsum(is_word)[is_end]
        self.lengths = np.diff(ends, prepend=0)
        self.starts = ends - self.lengths
        self.stretches = StretchHashes(tokens[is_word])
        self.hashes = self.stretches.at(self.starts, self.lengths)


def _token_hashes(chunk: Chunk) -> Array:
    return np.fromiter(map(hash, chunk.tokens), np.int64).take(chunk.indices)


def _kept(snapshot: Snapshot, row: ModelRow) -> Iterator[Iterable[bytes]]:
    """Yield the packed chunks of each of a model's texts and count lists."""
    for text, *_ in texts_of(snapshot.connection, row.id):
        yield kept_chunks(snapshot.connection, text)


def _are_in_text(text: _Sentences, chosen: Array, run: int, blobs: Iterable[bytes]) -> Array:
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
        kept = _Sentences(np.concatenate(batch))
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
