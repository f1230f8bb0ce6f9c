"""Finding collocations and keywords.

Collocations are words that occur together more often than chance would have them. Keywords are the
n-grams typical of one model's text, after Rayson and Garside (2000).
"""

from collections import Counter
from contextlib import closing

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError, require
from ngramdb.messages import option
from ngramdb.results import Collocation, Keyword
from ngramdb.search.frequencies import TopNgrams, WordCounts, count_ngrams
from ngramdb.search.segments import TextScan
from ngramdb.tokens.symbols import START, STOP, STOP_ID


def collocates(
    scan: TextScan, word: str, models: set[str], window: int, measure: str, min_count: int, k: int
) -> list[Collocation]:
    """Return the k words most associated with `word`, among those within `window` tokens of it.

    The window reaches to both sides, but not beyond the sentence.
    """
    tokens, words = scan.tokens(word), WordCounts()
    require(
        len(tokens) == 1 and tokens[0] not in (START, STOP),
        f"{word!r} is not one word; for what surrounds a phrase, use search with a wildcard",
    )
    node, near = words.id(tokens[0]), Counter[int]()
    for _, segment in scan.segments(models):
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
    top = TopNgrams(k, words)
    if near:
        others, counts = np.array(list(near.items())).T
        first, second = words.counts[[node]], words.counts[others]
        scores = _association(measure, counts, first, second, words.total, 2 * window)
        wanted = (counts >= min_count) & ~np.isnan(scores)
        top.add(others[None, wanted], scores[wanted], counts[wanted])
    return [Collocation(ngram, int(count), score) for ngram, (score, count) in top.best()]


def pairs(
    scan: TextScan, models: set[str], measure: str, min_count: int, k: int
) -> list[Collocation]:
    """Return the k pairs of adjacent words that are most associated by `measure`."""
    words = WordCounts()
    top = TopNgrams(k, words)
    with closing(Sorter(scan.resources.batch_size(2), scan.resources.spill_dir)) as sorter:
        count_ngrams(scan, [models], 2, words, sorter)
        for block in sorter.blocks():
            rows = block.where((block.values[0] >= min_count) & (block.keys > STOP_ID).all(axis=0))
            first, second = words.counts.take(rows.keys)
            scores = _association(measure, rows.values[0], first, second, words.total, 1)
            wanted = ~np.isnan(scores)
            top.add(rows.keys[:, wanted], scores[wanted], rows.values[0, wanted])
    return [Collocation(ngram, int(count), score) for ngram, (score, count) in top.best()]


def keywords(scan: TextScan, model: str, against: str | None, order: int, k: int) -> list[Keyword]:
    """Return the k n-grams most typical of a model's text, ranked by log-likelihood.

    The text is compared with that of the model `against`, or else of all the other models. Only
    n-grams that are relatively commoner in `model` are listed.
    """
    ours, words = scan.models(model), WordCounts()
    theirs, top = scan.models(against) - ours, TopNgrams(k, words)
    with closing(Sorter(scan.resources.batch_size(order), scan.resources.spill_dir)) as sorter:
        size, other_size = count_ngrams(scan, [ours, theirs], order, words, sorter)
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
