"""Keywords: the n-grams typical of one model's text, after Rayson and Garside (2000)."""

from contextlib import closing

import numpy as np

from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError
from ngramdb.messages import option
from ngramdb.results import Keyword
from ngramdb.search.frequencies import TopNgrams, WordCounts, count_ngrams, weighted_logs
from ngramdb.search.segments import TextScan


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
                weighted_logs(ours_seen, size * rate)
                + weighted_logs(theirs_seen, other_size * rate)
            )
            ratio = np.log2(ours_seen / size / (np.maximum(theirs_seen, 0.5) / other_size))
            top.add(rows.keys, likelihood, ours_seen, theirs_seen, ratio)
    return [
        Keyword(ngram, int(count), int(other), likelihood, ratio)
        for ngram, (likelihood, count, other, ratio) in top.best()
    ]
