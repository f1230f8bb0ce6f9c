"""Finding collocations and keywords.

Collocations are words that occur together more often than chance would have them. Keywords are the
n-grams typical of one model's text, after Rayson and Garside (2000).
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError, require
from ngramdb.messages import option
from ngramdb.results import Collocation, Keyword
from ngramdb.search.frequencies import TopNgrams, WordCounts, count_ngrams
from ngramdb.search.segments import TextScan
from ngramdb.settings import MAX_ORDER, MEASURES
from ngramdb.tokens.symbols import START, STOP, STOP_ID


def collocations(
    scan: TextScan, word: str | None, k: int, window: int, measure: str, min_count: int
) -> list[Collocation]:
    """Return a word's k best collocates or, without a word, the best pairs of adjacent words."""
    one_of(measure, "measure", MEASURES)
    window = whole_number(window, "window", 1, limits.MAX_PATTERN_TOKENS)
    min_count, words = whole_number(min_count, "min_count", 0), WordCounts()
    top = TopNgrams(k, words)
    blocks = _pairs(scan, words) if word is None else _neighbours(scan, words, word, window)
    for block in blocks:
        pairs = block.where((block.values[0] >= min_count) & (block.keys > STOP_ID)[-1])
        first, second = words.counts.take(pairs.keys)
        places = 1 if word is None else 2 * window
        scores = _association(measure, pairs.values[0], first, second, words.total, places)
        wanted = ~np.isnan(scores)
        shown = pairs.keys if word is None else pairs.keys[1:]
        top.add(shown[:, wanted], scores[wanted], pairs.values[0, wanted])
    return [Collocation(ngram, int(count), score) for ngram, (score, count) in top.best()]


def _neighbours(scan: TextScan, words: WordCounts, word: str, window: int) -> Iterator[Rows]:
    """Yield how often each token lies within `window` places of a word, keyed by the two ids.

    The window reaches to both sides, but not beyond the sentence.
    """
    tokens = scan.tokens(word)
    require(
        len(tokens) == 1 and tokens[0] not in (START, STOP),
        f"{word!r} is not one word; for what surrounds a phrase, use search with a wildcard",
    )
    node, near = words.id(tokens[0]), Counter[int]()
    for _, segment in scan.segments():
        ids = words.read(segment)
        for direction in -1, 1:
            places = nodes = np.flatnonzero(ids == node)
            for _ in range(window if len(nodes) else 0):
                places = places + direction
                inside = (
                    (places >= 0) & (ids.take(places, mode="clip") != STOP_ID) & (places < len(ids))
                )
                places, nodes = places[inside], nodes[inside]
                near.update(ids.take(places[np.maximum(places, nodes) >= segment.lead]).tolist())
    if near:
        others, counts = np.array(list(near.items())).T
        yield Rows(np.array([np.full_like(others, node), others]), counts[None])


def _pairs(scan: TextScan, words: WordCounts) -> Iterator[Rows]:
    """Yield the count of each pair of adjacent words, in blocks."""
    with closing(Sorter(scan.resources.batch_size(2), scan.resources.spill_dir)) as sorter:
        count_ngrams(scan, [scan.chosen], 2, words, sorter)
        yield from (block.where(block.keys[0] > STOP_ID) for block in sorter.blocks())


def keywords(
    scan: TextScan, model: str | None, has_condition: bool, against: str | None, order: int, k: int
) -> list[Keyword]:
    """Return the k n-grams most typical of the chosen text, ranked by log-likelihood.

    It is compared with the rest of the model `against`. By default that is all the other models
    or, for documents that a condition chose, the others of those that it chose from. Only n-grams
    that are relatively commoner in the chosen text are listed.
    """
    require(
        model or has_condition,
        f"choose the text whose keywords are wanted, with {option('model')} or {option('where')}",
    )
    order, ours, words = whole_number(order, "order", 1, MAX_ORDER), scan.chosen, WordCounts()
    theirs = scan.documents(model if has_condition and against is None else against, but=ours)
    top = TopNgrams(k, words)
    with closing(Sorter(scan.resources.batch_size(order), scan.resources.spill_dir)) as sorter:
        size, other_size = count_ngrams(scan, [ours, theirs], order, words, sorter)
        if has_condition and not (size and other_size):
            raise ModelError(
                "keywords compares the documents that meet the condition with others, and "
                f"{'there are no others' if size else 'none meets it'}"
            )
        if not (size and other_size):
            raise ModelError(
                "keywords compares the text of two or more models, and "
                f"{'the others have' if size else 'this one has'} none; ingest with "
                f"{option('label_from')} or {option('label_column')}, or with {option('model')} "
                "for each"
            )
        for block in sorter.blocks():
            rows = block.where(block.values[0] / size > block.values[1] / other_size)
            ours_seen, theirs_seen = rows.values
            rate = (ours_seen + theirs_seen) / (size + other_size)
            likelihood = 2 * (
                _weighted_logs(ours_seen, size * rate)
                + _weighted_logs(theirs_seen, other_size * rate)
            )
            ratio = np.log2(ours_seen / size / (np.maximum(theirs_seen, 0.5) / other_size))
            top.add(rows.keys, likelihood, ours_seen, theirs_seen, ratio)
    return [
        Keyword(ngram, int(count), int(other), likelihood, ratio)
        for ngram, (likelihood, count, other, ratio) in top.best()
    ]


def _association(
    measure: str, together: Array, first: Array, second: Array, total: int, places: int
) -> Array:
    """Return each pair's score by a measure of association, or NaN for a pair to leave out.

    `together` is f(x,y), `first` is f(x), `second` is f(y), `total` is N, and `places` is the
    number of places in a window. Log-likelihood leaves out pairs that are no commoner than
    expected.
    """
    if measure == "logdice":  # Rychlý (2008)
        return np.asarray(14 + np.log2(2 * together / (first + second)))
    window = first * float(places)
    if measure == "pmi":
        return np.asarray(np.log2(together / (window * second / total)))
    # Dunning's (1993) G², over the places inside and outside the windows, with and without y.
    observed = [together, window - together, second - together, total - window - second + together]
    expected = [a * b / total for a in (window, total - window) for b in (second, total - second)]
    g2 = 2 * np.sum(
        [_weighted_logs(*cell) for cell in zip(observed, expected, strict=True)], axis=0
    )
    return np.where(together > expected[0], g2, np.nan)


def _weighted_logs(observed: Array, expected: Array) -> Array:
    """Return each term of a log-likelihood ratio: O · ln(O / E), or 0 unless both are positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((observed > 0) & (expected > 0), observed * np.log(observed / expected), 0)
