"""Writing a model's counts, in text order so that equal models give equal files."""

from contextlib import closing
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, distinct
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.finished.contents import Counts
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources
from ngramdb.tokens.symbols import START, START_ID
from ngramdb.tokens.vocabulary import Vocabulary

_LINES_AT_ONCE = 100_000


def write_counts(
    model: Counts,
    vocabulary: Vocabulary,
    file: BinaryIO,
    resources: Resources,
    progress: ProgressCallback | None,
) -> None:
    """Write a model's raw counts as SRILM does: an n-gram, a tab and its count on each line."""
    ids = np.append(np.int32(START_ID), vocabulary.ids)
    ranks = np.zeros(ids.max() + 1, np.int32)
    ranks[ids] = np.arange(len(ids))
    total = sum(model.estimator.counts_of_counts.ngrams[: model.order])
    meter = ProgressMeter(progress, "exporting", total, "n-grams")
    if model.sentences:
        file.write(f"{START}\t{model.sentences}\n".encode())
    for n in range(1, model.order + 1):
        with closing(Sorter(resources.batch_size(n), resources.spill_dir)) as sorter:
            for rows in model.ngrams(n, False):
                sorter.add(Rows(ranks.take(rows.keys), rows.values))
            for block in sorter.blocks():
                for start in range(0, len(block), _LINES_AT_ONCE):
                    rows = block[start : start + _LINES_AT_ONCE]
                    texts = _texts(vocabulary, ids.take(rows.keys))
                    file.write(
                        "".join(map("{}\t{}\n".format, texts, rows.values[0].tolist())).encode()
                    )
                    meter.advance(len(rows))


def _texts(vocabulary: Vocabulary, ngrams: Array) -> list[str]:
    """Return each n-gram of ids as its tokens joined by spaces."""
    (ids,), inverse = distinct(ngrams.reshape(1, -1))
    tokens = np.array(vocabulary.decode(ids), object).take(inverse.reshape(ngrams.shape))
    return list(map(" ".join, zip(*tokens.tolist(), strict=True)))
