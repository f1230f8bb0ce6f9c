"""Finding keywords: the n-grams typical of some text, after Rayson and Garside (2000)."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import cast

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, distinct
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError, require
from ngramdb.inputs.corpus import read
from ngramdb.inputs.formats.counts import CountsReader
from ngramdb.messages import holding_warnings, option
from ngramdb.results import Keyword
from ngramdb.search.collocations import weighted_logs
from ngramdb.search.frequencies import TopNgrams, WordCounts, listed_ngrams, text_ngrams
from ngramdb.search.scan import Models, TextScan
from ngramdb.search.substrings import StretchHashes
from ngramdb.search.windows import Windows
from ngramdb.settings import MAX_ORDER, StrPath
from ngramdb.storage.lookup.kept_text import unpacked
from ngramdb.storage.selection import Selected
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.symbols import START_ID, STOP_ID
from ngramdb.tokens.tokenizer import Tokenizer


def keywords(
    scan: TextScan, model: Models, against: StrPath | None, order: int, k: int, ignore_case: bool
) -> list[Keyword]:
    """Return the k n-grams most typical of the chosen text, ranked by log-likelihood.

    It is compared with the rest of the model `against`, count lists included, or with the count
    list in that file. By default it is compared with the text of all the other models or, for
    documents that a condition chose, with the others of those that it chose from. Only n-grams that
    are relatively commoner in the chosen text are listed.
    """
    require(
        model or scan.condition,
        f"choose the text whose keywords are wanted, with {option('model')} or {option('where')}",
    )
    order, words = whole_number(order, "order", 1, MAX_ORDER), WordCounts(ignore_case)
    texts, lists = _other_side(scan, model, against)
    top = TopNgrams(k, words)
    with closing(Sorter(scan.resources.batch_size(order), scan.resources.spill_dir)) as sorter:
        ours = _added(sorter, 0, text_ngrams(scan, scan.chosen, order, words))
        others = _added(sorter, 1, text_ngrams(scan, texts, order, words))
        listed = _added(sorter, 1, listed_ngrams(lists or (), order, words))
        if lists and not listed[0]:
            raise ModelError(
                f"the count list in {against} has no n-grams of {option('order', order)}"
            )
        others += listed
        # A list without sentence ends can only be compared with a text without them.
        size, other_size = (
            each[0] - (each[1] if lists and not listed[1] else 0) for each in (ours, others)
        )
        _require_both(size, other_size, bool(scan.condition))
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
    best = top.best()
    holders = _documents_holding(scan, words, [ids for _, ids, _ in best])
    return [
        Keyword(ngram, int(count), int(other), likelihood, ratio, documents)
        for (ngram, _, (likelihood, count, other, ratio)), documents in zip(
            best, holders, strict=True
        )
    ]


def _other_side(
    scan: TextScan, model: Models, against: StrPath | None
) -> tuple[list[Selected], Iterator[Chunk] | None]:
    """Return the documents to compare with, and the chunks of any count lists."""
    if against is None:
        return scan.documents(model if scan.condition else None, but=scan.chosen), None
    if not isinstance(against, str):
        return [], _chunks_in(against, scan.snapshot.tokenizer)
    theirs = scan.documents(against, but=scan.chosen)
    lists = {each.source.text for each in theirs if scan.is_count_list(each.source)}
    texts = [each for each in theirs if each.source.text not in lists]
    return texts, unpacked(scan.snapshot.connection, lists) if lists else None


def _chunks_in(path: StrPath, tokenizer: Tokenizer) -> Iterator[Chunk]:
    """Yield the rows of a count file, or of a folder of them."""
    corpus = read(path, format="counts")
    for file in corpus.files:
        with CountsReader(file, corpus.options) as reader:
            yield from reader.chunks(tokenizer)


def _added(sorter: Sorter, side: int, runs: Iterable[Rows]) -> Array:
    """Add one side's counts to the sorter. Return their sum, and that of those with a marker."""
    totals = np.zeros(2, np.int64)
    for run in runs:
        values = np.zeros((2, len(run)), np.int64)
        values[side] = counts = run.values[0]
        sorter.add_run(Rows(run.keys, values))
        totals += counts.sum(), counts[(run.keys[0] == START_ID) | (run.keys[-1] == STOP_ID)].sum()
    return totals


def _require_both(size: int, other_size: int, has_condition: bool) -> None:
    """Raise ModelError unless both sides have some n-grams."""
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


def _documents_holding(
    scan: TextScan, words: WordCounts, ngrams: list[list[int]]
) -> list[int | None]:
    """Return how many of the chosen documents hold each n-gram, or None if the store can't say."""
    if not ngrams:
        return [None] * len(ngrams)
    sought, n = np.ravel(ngrams), len(ngrams[0])
    index = Windows(sought, StretchHashes(sought), np.arange(0, len(sought), n), n)
    is_first = np.zeros(len(words.texts), bool)
    is_first[sought[::n]] = True
    holders, latest = np.zeros((2, len(index.found)), np.int64)
    with holding_warnings():  # the first pass gave them
        for (source, _, _), segment in scan.segments():
            ids = words.ids(segment)
            starts = np.flatnonzero(is_first.take(ids).take(segment.indices))
            starts = starts[(starts + n > segment.lead) & (starts + n <= len(segment.indices))]
            if not len(starts):
                continue
            ngram_ids = ids.take(segment.indices.take(starts[:, None] + np.arange(n))).ravel()
            places, kinds = index.find(ngram_ids, StretchHashes(ngram_ids), 0)
            starts, kinds = starts.take(places[places % n == 0] // n), kinds[places % n == 0]
            documents = scan.places(source).indices(segment.sentences(starts))
            (kinds, documents), _ = distinct(np.array([kinds, documents]))
            keys = source.id << 32 | documents
            np.add.at(holders, kinds[keys != latest.take(kinds)], 1)
            latest[kinds] = keys
    return cast(list[int | None], holders.take(index.kinds).tolist())
