"""Finding keywords: the n-grams typical of some text, after Rayson and Garside (2000)."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array
from ngramdb._util.sorter import KeyedRows
from ngramdb.apps.search.collocations import weighted_logs
from ngramdb.apps.search.scan import Scope, TextScan
from ngramdb.apps.search.tally import (
    NgramFilter,
    NgramTally,
    TopNgrams,
    WordCounts,
    text_ngrams,
    within_sentence,
)
from ngramdb.db.selection import Selected, contents_of, counted_once
from ngramdb.db.sources import unpacked
from ngramdb.db.user_sql import Condition
from ngramdb.errors import ModelError, holding_warnings, option, require
from ngramdb.files.corpus import read
from ngramdb.files.count_lists import CountsReader
from ngramdb.results import Keyword
from ngramdb.settings import MAX_ORDER, Bindings, Models, StrPath, Words
from ngramdb.text.chunks import Chunk
from ngramdb.text.normalizing import lowered
from ngramdb.text.symbols import RESERVED, is_word
from ngramdb.text.tokenizer import Tokenizer

_Lists = Callable[[], Iterator[Chunk]]  # reads some count lists


def keywords(
    scope: Scope,
    where: str | None,
    parameters: Bindings,
    against: StrPath | None,
    against_where: str | None,
    order: int,
    k: int,
    ignore_case: bool,
    stopwords: Words | None,
) -> list[Keyword]:
    """Return the k n-grams that are most typical of the chosen text, by log-likelihood.

    Only n-grams that are relatively commoner there than in the other text are listed.
    """
    named = parameters if against_where and isinstance(parameters, Mapping) else ()
    condition = None if where is None and named else Condition.of(where, parameters)
    rival = Condition.of(against_where, named)
    require(
        scope.model or condition,
        f"choose the text whose keywords are wanted, with {option('model')} or {option('where')}",
    )
    order = whole_number(order, "order", 1, MAX_ORDER)
    with replace(scope, condition=condition).scan() as scan:
        texts, lists = _other_side(scan, scope.model, against, rival)
        if not _has_text(scan, scan.chosen):
            raise ModelError(
                "no text meets the condition" if condition else "the model has no text"
            )
        if not (lists or _has_text(scan, texts)):
            raise ModelError(
                f"no text meets {option('against_where')}, so there is none to compare"
                if against_where
                else "keywords compares two or more models or selections, and there are no others"
            )
        filter = NgramFilter.of(True, stopwords, scan.snapshot.tokenizer)
        return _compared(scan, texts, lists, against, order, k, ignore_case, filter)


def _compared(
    scan: TextScan,
    texts: list[Selected],
    lists: _Lists | None,
    name: StrPath | None,
    order: int,
    k: int,
    ignore_case: bool,
    filter: NgramFilter,
) -> list[Keyword]:
    """Return a scan's keywords, against other texts and the count lists that have a `name`."""
    # What a list doesn't record would otherwise count as a difference: case, and punctuation.
    words_only = False
    if lists and not texts:
        with holding_warnings():  # counting the lists gives them
            tokens = {token for chunk in lists() for token in chunk.tokens}.difference(RESERVED)
        words_only = all(map(is_word, tokens))
        ignore_case |= len(set(map(lowered, tokens))) == len(tokens)
    words = WordCounts(ignore_case)
    is_compared = words.are_words if words_only else within_sentence
    top, sizes = TopNgrams(k, words, filter), np.zeros((2, 1), np.int64)

    def measured(side: int, selection: list[Selected]) -> Iterator[KeyedRows]:
        for found in text_ngrams(scan, selection, order, words, with_documents=side == 0):
            rows = found.where(is_compared(found.keys))
            sizes[side] += len(rows)
            yield rows

    with closing(NgramTally(order, scan.counting, texts=2)) as tally:
        tally.add(measured(0, scan.chosen), 0)
        tally.add(measured(1, texts), 1)
        for listed in _listed_ngrams(lists(), order, words, name) if lists else ():
            rows = listed.where(is_compared(listed.keys))
            sizes[1] += rows.values.sum()
            tally.add_counts(rows, 1)
        if not sizes.all():  # one side has no sentence so long
            return []
        for block in tally.blocks():
            ours, others = block.values[1:] / sizes
            rows = block.where(ours > others)
            top.add(rows.keys, *_scores(rows.values[1:], sizes), *rows.values)
    knows_documents = scan.knows_documents
    return [
        Keyword(ngram, int(count), int(other), g2, ratio, int(holders) if knows_documents else None)
        for ngram, (g2, ratio, holders, count, other) in top.best()
    ]


def _scores(counts: Array, sizes: Array) -> tuple[Array, Array]:
    """Return each n-gram's log-likelihood and log ratio, given a row for each of the two texts."""
    expected = sizes * (counts.sum(axis=0) / sizes.sum())
    ours, others = np.maximum(counts, 0.5) / sizes
    return 2 * weighted_logs(counts, expected).sum(axis=0), np.log2(ours / others)


def _other_side(
    scan: TextScan, model: Models, against: StrPath | None, against_where: Condition | None
) -> tuple[list[Selected], _Lists | None]:
    """Return the documents to compare with, and any count lists."""
    if against is None and against_where is None:
        return _others(scan, model if scan.condition else None), None
    if not isinstance(against, str | None):
        require(
            against_where is None,
            f"a file of counts has no documents for {option('against_where')} to choose from",
        )
        return [], partial(_chunks_in, against, scan.snapshot.tokenizer)
    theirs = scan.selections(against or model, against_where)[1] if against_where else None
    theirs = _others(scan, against) if theirs is None else theirs
    lists = {each.source.text for each in theirs if scan.is_count_list(each.source)}
    texts = [each for each in theirs if each.source.text not in lists]
    return texts, partial(unpacked, scan.snapshot.connection, lists) if lists else None


def _others(scan: TextScan, model: Models) -> list[Selected]:
    """Return the documents of some models, or of all, that are not among a scan's own."""
    taken, rest = {source: numbers for source, numbers, _ in scan.matching}, []
    for source, _, _ in scan.selections(model, None)[0]:
        if source not in taken:
            rest.append(Selected(source))
        elif taken[source] is not None:
            layout = contents_of(scan.snapshot, source).layout
            rest.append(Selected(source, layout.numbers[~layout.mask(taken[source])]))
    return list(counted_once(scan.snapshot, rest))


def _chunks_in(path: StrPath, tokenizer: Tokenizer) -> Iterator[Chunk]:
    """Yield the rows of a count file, or of a folder of them."""
    corpus = read(path, format="counts")
    for file in corpus.files:
        with CountsReader(file, corpus.options) as reader:
            yield from reader.chunks(tokenizer)


def _listed_ngrams(
    chunks: Iterable[Chunk], n: int, words: WordCounts, name: StrPath | None
) -> Iterator[KeyedRows]:
    """Yield some count lists' n-grams of one length, or raise ModelError if there are none."""
    has_any = False
    for chunk in chunks:
        for ngrams, counts in chunk.rows():
            if len(ngrams) == n:
                has_any = True
                ids = words.ids(" ".join(chunk.tokens).encode())
                yield KeyedRows(ids.take(ngrams), counts[None])
    if not has_any:
        raise ModelError(
            f"the count list in {name or 'the store'} has no n-grams of {option('order', n)}"
        )


def _has_text(scan: TextScan, selection: list[Selected]) -> bool:
    return any(each.source.words and not scan.is_count_list(each.source) for each in selection)
