"""Writing a model's counts, or its words. Lines go by text, so equal counts give equal files."""

from contextlib import closing
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array, distinct
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.finished.parts import stored_ngrams
from ngramdb.lm.counted import CountedModel
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources
from ngramdb.tokens.symbols import START, START_ID
from ngramdb.tokens.vocabulary import Vocabulary

_LINES_AT_ONCE = 100_000


def write_vocab(vocabulary: Vocabulary, file: BinaryIO) -> None:
    """One token a line."""
    for start in range(0, len(vocabulary.ids), _LINES_AT_ONCE):
        words = vocabulary.decode(vocabulary.ids[start : start + _LINES_AT_ONCE])
        file.write("\n".join(words).encode() + b"\n")


def write_counts(
    model: CountedModel, file: BinaryIO, resources: Resources, progress: ProgressCallback | None
) -> None:
    """SRILM's count file."""
    ids = np.append(np.int32(START_ID), model.vocabulary.ids)
    ranks = np.zeros(ids.max() + 1, np.int32)
    ranks[ids] = np.arange(len(ids))
    total = sum(model.lookup.counts_of_counts(model.row.id).ngrams[: model.order])
    meter = ProgressMeter(progress, "exporting", total, "n-grams")
    if model.row.sentences:
        file.write(f"{START}\t{model.row.sentences}\n".encode())
    for n in range(1, model.order + 1):
        with closing(Sorter(resources.batch_size(n), resources.spill_dir)) as sorter:
            for rows in stored_ngrams(model, n):
                sorter.add(Rows(ranks.take(rows.keys), rows.values[:1]))
            for block in sorter.blocks():
                for start in range(0, len(block), _LINES_AT_ONCE):
                    rows = block[start : start + _LINES_AT_ONCE]
                    texts = _texts(model.vocabulary, ids.take(rows.keys))
                    file.write(
                        "".join(map("{}\t{}\n".format, texts, rows.values[0].tolist())).encode()
                    )
                    meter.advance(len(rows))


def _texts(vocabulary: Vocabulary, ngrams: Array) -> list[str]:
    (ids,), inverse = distinct(ngrams.reshape(1, -1))
    tokens = np.array(vocabulary.decode(ids), object).take(inverse.reshape(ngrams.shape))
    return list(map(" ".join, zip(*tokens.tolist(), strict=True)))
