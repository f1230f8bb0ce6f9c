"""Listing the commonest n-grams of a model, or among a query's matches."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb._util.progress import check_deadline
from ngramdb._util.sorter import KeyedRows, Sorter
from ngramdb.apps.search.pattern import Query
from ngramdb.apps.search.scan import Scope, TextScan
from ngramdb.apps.search.tally import (
    NgramFilter,
    NgramTally,
    TopNgrams,
    WordCounts,
    text_ngrams,
    text_order,
)
from ngramdb.db.commonest import commonest_ngrams
from ngramdb.errors import ModelError, few, option, require
from ngramdb.lm.raw_counts import counted_model, sought
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import NgramCount
from ngramdb.settings import MAX_ORDER, Resources, Words
from ngramdb.text.symbols import START, START_ID, STOP_ID
from ngramdb.text.tokenizer import Text


def top(
    scope: Scope,
    spec: ModelSpec,
    k: int,
    order: int | None,
    after: Text,
    before: Text,
    words_only: bool,
    stopwords: Words | None,
) -> list[NgramCount]:
    """Return the k commonest n-grams: from the counts if they can tell, or else from the text."""
    with scope.database.snapshot() as snapshot:
        k, model = whole_number(k, "k"), counted_model(snapshot, spec)
        n = spec.order if order is None else whole_number(order, "order", 1, MAX_ORDER)
        filter = NgramFilter.of(words_only, stopwords, snapshot.tokenizer)
        first, last = sought(snapshot, after), sought(snapshot, before)
        given, highest = first + last, snapshot.settings.order
        n = n or (min(len(given) + 1, highest) if given else highest)
        require(
            len(given) < n,
            f"{option('after')} and {option('before')} hold {len(given)} token(s), which leaves "
            f"no room in n-grams of order {n}; give a higher {option('order')}",
        )
        places = [*range(len(first)), *range(n - len(last), n)]
        if scope.condition is None and n <= highest:
            fixed = dict(zip(places, snapshot.ids(given).tolist(), strict=True))
            allowed = partial(filter.allowed, n=n) if filter else None
            return commonest_ngrams(snapshot, model, n, fixed, allowed, k)
        scan = TextScan(snapshot, replace(scope, model=model.name))
        if lists := [each.source.name for each in scan.chosen if scan.is_count_list(each.source)]:
            raise ModelError(
                f"these n-grams are counted from text, and a count list has none: {few(lists)}; "
                f"leave it out with {option('where')}"
            )
        words = WordCounts(ignore_case=False)
        found = text_ngrams(scan, scan.chosen, n, words, with_documents=True)
        if given:
            ids = np.array([words.ids(each.encode())[:1] for each in scan.with_one_unknown(given)])
            found = (rows.where(np.all(rows.keys[places] == ids, axis=0)) for rows in found)
        return list(_ranked(scan, found, n, words, k, filter))


def top_matches(
    scan: TextScan, query: Query, start: int, stop: int, ignore_case: bool
) -> Iterator[NgramCount]:
    """Return a page of the n-grams that match a query most often, with its pattern's markers."""
    words, places = WordCounts(ignore_case), query.pattern.places
    k = stop if stop * len(places) <= scan.resources.batch_size(0) else None

    def occurrences() -> Iterator[KeyedRows]:
        first = int(places[0] == START)
        for hits in (some for each in query.hits(scan) for some in each.in_parts(each.length)):
            tokens, which = hits.segment.spelled(hits.tokens())
            ngrams = np.full((len(places), len(hits)), STOP_ID, np.int32)
            ngrams[:first] = START_ID
            ngrams[first : first + hits.length] = words.ids(tokens).take(which)
            yield KeyedRows(ngrams, scan.document_keys(hits.source, hits.positions)[None])

    return islice(_ranked(scan, occurrences(), len(places), words, k, NgramFilter()), start, stop)


def _ranked(
    scan: TextScan,
    occurrences: Iterable[KeyedRows],
    n: int,
    words: WordCounts,
    k: int | None,
    filter: NgramFilter,
) -> Iterator[NgramCount]:
    """Yield the k commonest n-grams, with ties in text order. With no k, they all come."""
    with closing(NgramTally(n, scan.counting)) as tally:
        tally.add(occurrences)
        if k is None:
            ranked = _all_by_count(tally.blocks(), n, words, scan.counting)
        else:
            best = TopNgrams(k, words, filter)
            for block in tally.blocks():
                best.add(block.keys, *block.values[::-1])
            ranked = best.best()
        for ngram, (count, documents) in ranked:
            yield NgramCount(ngram, int(count), int(documents) if scan.knows_documents else None)


def _all_by_count(
    blocks: Iterable[KeyedRows], n: int, words: WordCounts, resources: Resources
) -> Iterator[tuple[str, list[float]]]:
    """Yield every n-gram of a tally, commonest first, with its count and documents."""
    ranks = (ids := text_order(words.texts)).argsort()
    sorter = Sorter(resources.batch_size(n + 2), resources.spill_dir, KeyedRows.firsts)
    with closing(sorter):
        for block in blocks:
            # A key has 32 bits, and the count must make it fall.
            high, low = np.divmod((1 << 60) - block.values[1], 1 << 30)
            keys = np.vstack([high, low, ranks.take(block.keys)]).astype(np.int32)
            sorter.add(KeyedRows(keys, block.values[::-1]))
        for rows in sorter.blocks():
            check_deadline()
            yield from words.spelled(KeyedRows(ids.take(rows.keys[2:]), rows.values))
