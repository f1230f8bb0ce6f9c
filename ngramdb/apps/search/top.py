"""Listing a model's commonest n-grams: from the counts if they can tell, or else from the text."""

from functools import partial

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb.apps.search.frequencies import (
    NgramFilter,
    Stopwords,
    WordCounts,
    commonest_ngrams,
    text_ngrams,
)
from ngramdb.apps.search.scan import TextScan
from ngramdb.db.commonest import commonest
from ngramdb.db.condition import Condition
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import ModelError, few, option, require
from ngramdb.lm.raw_counts import counted_model, sought
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import NgramCount, ProgressCallback
from ngramdb.settings import MAX_ORDER, Resources
from ngramdb.text.tokenizer import Text


def top(
    snapshot: Snapshot,
    spec: ModelSpec,
    k: int,
    order: int | None,
    after: Text,
    before: Text,
    condition: Condition | None,
    words_only: bool,
    stopwords: Stopwords,
    resources: Resources,
    progress: ProgressCallback | None,
) -> list[NgramCount]:
    """Return the k commonest n-grams, given the arguments of `Model.top`."""
    k, model = whole_number(k, "k"), counted_model(snapshot, spec)
    n = spec.order if order is None else whole_number(order, "order", 1, MAX_ORDER)
    filter = NgramFilter.of(words_only, stopwords, snapshot.tokenizer)
    first, last = sought(snapshot, after), sought(snapshot, before)
    given, highest = first + last, snapshot.settings.order
    n = n or (min(len(given) + 1, highest) if given else highest)
    require(
        len(given) < n,
        f"{option('after')} and {option('before')} hold {len(given)} token(s), which leaves no "
        f"room in n-grams of order {n}; give a higher {option('order')}",
    )
    places = [*range(len(first)), *range(n - len(last), n)]
    if condition is None and n <= highest:
        fixed = dict(zip(places, snapshot.ids(given).tolist(), strict=True))
        allowed = partial(filter.allowed, n=n) if filter else None
        return commonest(snapshot, model, n, fixed, allowed, k)
    scan = TextScan(snapshot, model.name, condition, None, resources, progress)
    if lists := [each.source.name for each in scan.chosen if scan.is_count_list(each.source)]:
        raise ModelError(
            f"these n-grams are counted from text, and a count list has none: {few(lists)}; "
            f"leave it out with {option('where')}"
        )
    words = WordCounts(ignore_case=False)
    found = text_ngrams(scan, scan.chosen, n, words, with_documents=True)
    if given:
        ids = np.array([[words.id(token)] for token in scan.with_one_unknown(given)])
        found = (rows.where(np.all(rows.keys[places] == ids, axis=0)) for rows in found)
    return list(commonest_ngrams(scan, found, n, words, k, filter))
