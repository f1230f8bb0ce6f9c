"""Finding collocations: words that occur together more often than chance would have them."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb.apps.search.pattern import Hits, Query
from ngramdb.apps.search.scan import REACH, Scope, TextScan
from ngramdb.apps.search.tally import (
    NgramFilter,
    NgramTally,
    TopNgrams,
    WordCounts,
    text_ngrams,
    within_sentence,
)
from ngramdb.db.commonest import common_bigrams, common_tokens, is_only_text
from ngramdb.db.lookup import ModelRow
from ngramdb.errors import option, require
from ngramdb.results import Collocation
from ngramdb.settings import MEASURES, SIDES, Words
from ngramdb.text.symbols import START, STOP, STOP_ID


class _Pairs(NamedTuple):
    """Some candidates y, or pairs x y, as ids, with the counts that measure their association."""

    ngrams: Array
    together: Array  # the positions near an x that hold y
    first: Array | int  # how often x occurs
    second: Array  # how often y occurs
    near: Array | int  # the positions near an x
    total: int  # the text's tokens, without sentence ends


def collocations(
    scope: Scope,
    word: str | None,
    k: int,
    window: int,
    side: str,
    measure: str,
    min_count: int,
    regex: bool,
    ignore_case: bool,
    stopwords: Words | None,
) -> list[Collocation]:
    """Return a pattern's k best collocates or, without one, the best pairs of adjacent words."""
    one_of(measure, "measure", MEASURES)
    one_of(side, "side", SIDES)
    window = whole_number(window, "window", 1, REACH)
    min_count = max(whole_number(min_count, "min_count", 0), 1)
    words = WordCounts(ignore_case)
    with scope.scan() as scan:
        top = TopNgrams(k, words, NgramFilter.of(True, stopwords, scan.snapshot.tokenizer))
        if word is None:
            require(side == "both", f"{option('side')} needs a pattern to be on one side of")
            blocks = _adjacent(scan, words, min_count)
        else:
            is_marker = word.strip() in (START, STOP)
            require(not is_marker, f"{word!r} is not one word, or a pattern of words")
            # Alone, a star can only be meant as the character.
            query = Query.of(scan, r"\*" if word == "*" else word, regex, ignore_case)
            left, right = window * (side != "right"), window * (side != "left")
            blocks = _neighbours(scan, words, query, left, right, min_count)
        for pairs in blocks:
            top.add(pairs.ngrams, _association(measure, pairs), pairs.together)
    return [Collocation(ngram, int(count), score) for ngram, (score, count) in top.best()]


def _neighbours(
    scan: TextScan, words: WordCounts, query: Query, left: int, right: int, min_count: int
) -> Iterator[_Pairs]:
    """Yield the tokens within so many places to the left or right of a match, in its sentence."""
    matches, near = 0, np.zeros(0, np.int64)
    source, counted = None, np.zeros(0, np.int64)  # the latest positions that were counted in it
    for passage in scan.passages():
        ids, hits = words.read(passage), query.hits_in(passage)
        if len(near) < len(words.counts):
            near = np.pad(near, (0, len(words.counts) - len(near)))
        if not hits:
            continue
        if source is not hits.source:
            source, counted = hits.source, counted[:0]
        offset, places = hits.segment.tokens_before, _places_near(hits, left, right)
        places = places[~np.isin(offset + places, counted)]  # the lead comes twice
        counted = np.sort(np.append(counted, offset + places))[-4 * REACH :]
        np.add.at(near, ids.take(places), 1)
        matches += len(hits)
    others = np.flatnonzero(near >= min_count)
    figures = near[others], matches, words.counts[others], int(near.sum()), words.total
    yield _Pairs(others[None], *figures)


def _places_near(hits: Hits, left: int, right: int) -> Array:
    """Return the places in a segment that lie in the window of any match, each once."""
    starts, stops = hits.sentence_bounds()
    afters, size = hits.firsts + hits.length, len(hits.segment.indices) + 1
    opens = np.append(np.maximum(hits.firsts - left, starts), afters)
    closes = np.append(hits.firsts, np.minimum(afters + right, stops))
    steps = np.bincount(opens, minlength=size) - np.bincount(closes, minlength=size)
    return np.flatnonzero(steps.cumsum())


def _adjacent(scan: TextScan, words: WordCounts, min_count: int) -> Iterator[_Pairs]:
    """Yield the pairs of adjacent tokens, in blocks: from the counts, if those are the same."""
    snapshot, names = scan.snapshot, {each.source.model for each in scan.chosen}
    is_one_model = len(names) == 1 and not (scan.condition or words.ignore_case)
    model = snapshot.models[names.pop()] if is_one_model and snapshot.settings.order > 1 else None
    if model and is_only_text(snapshot, model):
        yield from _counted_pairs(scan, model, words, min_count)
        return
    with closing(NgramTally(2, scan.counting)) as tally:
        tally.add(text_ngrams(scan, scan.chosen, 2, words, with_documents=False))
        for block in tally.blocks():
            rows = block.where((block.values[1] >= min_count) & within_sentence(block.keys))
            first, second = words.counts.take(rows.keys)
            yield _Pairs(rows.keys, rows.values[1], first, second, first, words.total)


def _counted_pairs(
    scan: TextScan, model: ModelRow, words: WordCounts, min_count: int
) -> Iterator[_Pairs]:
    """Yield a model's bigrams that reach a count and hold no marker, in blocks."""
    stored, texts, counts = zip(*common_tokens(scan.snapshot, model, min_count), strict=True)
    figures = np.zeros((2, max(stored) + 2), np.int64)  # each one's id in `words`, and its count
    tokens = scan.with_one_unknown([text.replace(" ", "") for text in texts])  # even if damaged
    figures[:, stored] = words.ids(" ".join(tokens).encode()), counts
    for block in common_bigrams(scan.snapshot, model, min_count):
        block = block[:, (figures[0].take(block[:2], mode="clip") > STOP_ID).all(axis=0)]
        ids, (first, second) = figures.take(block[:2], axis=1)
        yield _Pairs(ids, block[2], first, second, first, model.tokens - model.sentences)


def _association(measure: str, pairs: _Pairs) -> Array:
    """Return each pair's score, which by log-likelihood is NaN unless it is above chance."""
    _, together, first, second, near, total = pairs
    if measure == "logdice":  # Rychlý (2008)
        return np.asarray(14 + np.log2(2 * together / (first + second)))
    if measure == "pmi":
        return np.asarray(np.log2(together / (near * (second / total))))
    observed = contingency_table(together, near, second, total)
    expected = observed.sum(1)[:, None] * observed.sum(0) / observed.sum((0, 1))
    g2 = 2 * weighted_logs(observed, expected).sum((0, 1))  # Dunning (1993)
    return np.where(observed[0, 0] > expected[0, 0], g2, np.nan)


def contingency_table(together: Array, near: Array | int, second: Array, total: int) -> Array:
    """Return the numbers of positions near x and elsewhere, each split into y and other tokens."""
    # In pairs of one word that is most of the text, its two places can add up to more than `total`.
    neither = np.maximum(total - near - second + together, 0)
    return np.array([[together, near - together], [second - together, neither]], float)


def weighted_logs(observed: Array, expected: Array) -> Array:
    """Return each term of a log-likelihood ratio: O · ln(O / E), which is 0 where O is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(observed == 0, 0, observed * np.log(observed / expected))
