"""Finding collocations: words that occur together more often than chance would have them."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.results import Collocation
from ngramdb.search.frequencies import TopNgrams, WordCounts, text_ngrams
from ngramdb.search.hits import REACH, Query, Sought
from ngramdb.search.scan import TextScan
from ngramdb.settings import MEASURES, SIDES
from ngramdb.tokens.symbols import START, STOP, STOP_ID

# Some n-grams as ids, with f(x,y), f(x) and f(y) for each.
_Candidates = tuple[Array, Array, Array, Array]


def collocations(
    scan: TextScan,
    word: str | None,
    k: int,
    window: int,
    side: str,
    measure: str,
    min_count: int,
    regex: bool,
    ignore_case: bool,
) -> list[Collocation]:
    """Return a pattern's k best collocates or, without one, the best pairs of adjacent words."""
    one_of(measure, "measure", MEASURES)
    one_of(side, "side", SIDES)
    window, min_count = (
        whole_number(window, "window", 1, REACH),
        whole_number(min_count, "min_count", 0),
    )
    words = WordCounts(ignore_case)
    top = TopNgrams(k, words)
    if word is None:
        require(side == "both", f"{option('side')} needs a pattern to be on one side of")
        blocks, places = _pairs(scan, words), 1
    else:
        require(
            word.strip() not in (START, STOP), f"{word!r} is not one word, or a pattern of words"
        )
        # Alone, a star can only be meant as the character.
        query = Sought(r"\*" if word == "*" else word, regex, ignore_case).query(scan)
        sides = ["left", "right"] if side == "both" else [side]
        blocks, places = _neighbours(scan, words, query, sides, window), len(sides) * window
    for ngrams, together, first, second in blocks:
        wanted = np.flatnonzero((together >= min_count) & (ngrams > STOP_ID).all(axis=0))
        counts = [each.take(wanted) for each in (together, first, second)]
        scores = _association(measure, counts[0], counts[1], counts[2], words.total, places)
        is_scored = ~np.isnan(scores)
        top.add(ngrams[:, wanted[is_scored]], scores[is_scored], counts[0][is_scored])
    return [Collocation(ngram, int(count), score) for ngram, _, (score, count) in top.best()]


def _neighbours(
    scan: TextScan, words: WordCounts, query: Query, sides: list[str], window: int
) -> Iterator[_Candidates]:
    """Yield the tokens that lie within `window` places of a match, in its sentence."""
    matches, near = 0, np.zeros(0, np.int64)
    for selected, segment in scan.segments():
        ids, hits = words.read(segment), query.hits_in(selected.source, segment)
        matches += len(hits)
        near = (
            np.pad(near, (0, len(words.counts) - len(near)))
            if len(near) < len(words.counts)
            else near
        )
        for some in hits.in_parts(window):
            for side in sides:
                np.add.at(near, ids.take(some.context(side, window)).ravel(), 1)
    others = np.flatnonzero(near)
    yield others[None], near.take(others), np.full(len(others), matches), words.counts.take(others)


def _pairs(scan: TextScan, words: WordCounts) -> Iterator[_Candidates]:
    """Yield the pairs of adjacent tokens, in blocks."""
    with closing(Sorter(scan.resources.batch_size(2), scan.resources.spill_dir)) as sorter:
        for run in text_ngrams(scan, scan.chosen, 2, words):
            sorter.add_run(run)
        for block in sorter.blocks():
            first, second = words.counts.take(block.keys)
            yield block.keys, block.values[0], first, second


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
    g2 = 2 * np.sum([weighted_logs(*cell) for cell in zip(observed, expected, strict=True)], axis=0)
    return np.where(together > expected[0], g2, np.nan)


def weighted_logs(observed: Array, expected: Array) -> Array:
    """Return each term of a log-likelihood ratio: O · ln(O / E), or 0 unless both are positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((observed > 0) & (expected > 0), observed * np.log(observed / expected), 0)
