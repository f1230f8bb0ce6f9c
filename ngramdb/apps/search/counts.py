"""Looking at a model's raw counts, and at the tokens that a text would be counted as."""

from dataclasses import dataclass

import numpy as np

from ngramdb._util.arguments import whole_number
from ngramdb.apps.search.frequencies import (
    NgramFilter,
    Stopwords,
    WordCounts,
    commonest_ngrams,
    text_ngrams,
)
from ngramdb.apps.search.scan import TextScan, sought
from ngramdb.db.condition import Condition
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot, commonest
from ngramdb.db.user_sql import Bindings
from ngramdb.errors import ModelError, few, option, require, warn
from ngramdb.lm.handles import StoreOrigin
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import NgramCount, ProgressCallback
from ngramdb.settings import MAX_ORDER, Resources
from ngramdb.text.symbols import START_ID
from ngramdb.text.tokenizer import Text


def count(snapshot: Snapshot, spec: ModelSpec, ngram: Text) -> int:
    """Return how often an n-gram occurs in a model's text."""
    model, ids = _one_model(snapshot, spec), snapshot.ids(sought(snapshot, ngram)).tolist()
    order = snapshot.settings.order
    require(
        1 <= len(ids) <= order,
        f"give 1 to {order} tokens, the store's order, not {len(ids)}; search counts a phrase of "
        "any length, or a pattern",
    )
    if ids == [START_ID]:
        return model.sentences
    found = int(snapshot.ngram_levels(model.id, tuple(ids), raw_from=1)[-1].count)
    if not found and isinstance(ngram, str) and any(run.endswith("*") for run in ngram.split()):
        warn(
            f"count reads * as a character; for a pattern, use search with {option('count', True)}"
        )
    return found


@dataclass(frozen=True)
class Wanted:
    """The arguments of `Model.top` that say which n-grams to list."""

    k: int
    order: int | None
    after: Text
    before: Text
    words_only: bool
    stopwords: Stopwords


def top(
    stored: StoreOrigin,
    wanted: Wanted,
    where: str | None,
    parameters: Bindings,
    resources: Resources,
    progress: ProgressCallback | None,
) -> list[NgramCount]:
    """Return the commonest n-grams: from the counts if they can tell, or else from the text."""
    k, condition = whole_number(wanted.k, "k"), Condition.of(where, parameters)
    order = stored.spec.order
    if wanted.order is not None:
        order = whole_number(wanted.order, "order", 1, MAX_ORDER)
    with stored.database.snapshot_for(condition) as snapshot:
        model = _one_model(snapshot, stored.spec)
        filter = NgramFilter.of(wanted.words_only, wanted.stopwords, snapshot.tokenizer)
        first, last = sought(snapshot, wanted.after), sought(snapshot, wanted.before)
        given, highest = len(first) + len(last), snapshot.settings.order
        order = order or (min(given + 1, highest) if given else highest)
        require(
            given < order,
            f"{option('after')} and {option('before')} hold {given} token(s), which leaves no room "
            f"in n-grams of order {order}; give a higher {option('order')}",
        )
        tokens = dict([*enumerate(first), *enumerate(last, order - len(last))])
        if condition is None and order <= highest:
            return _top_of_counts(snapshot, model, tokens, order, k, filter)
        scan = TextScan(snapshot, model.name, condition, None, resources, progress)
        return _top_of_text(scan, tokens, order, k, filter)


def _top_of_counts(
    snapshot: Snapshot, model: ModelRow, given: dict[int, str], n: int, k: int, filter: NgramFilter
) -> list[NgramCount]:
    """Return the k commonest of the store's n-grams that have the `given` token at each place."""
    ids = dict(zip(given, snapshot.ids([*given.values()]).tolist(), strict=True))
    excluded = []
    if filter:
        known = np.concatenate([snapshot.vocabulary([model.id]), [START_ID]])
        excluded = [known[~mask].tolist() for mask in filter.allowed(snapshot.texts(known), n)]
    return commonest(snapshot, model.id, list(map(ids.get, range(n))), excluded, k)


def _top_of_text(
    scan: TextScan, given: dict[int, str], n: int, k: int, filter: NgramFilter
) -> list[NgramCount]:
    """Return the k commonest of the text's n-grams that have the `given` token at each place."""
    if lists := [each.source.name for each in scan.chosen if scan.is_count_list(each.source)]:
        raise ModelError(
            f"these n-grams are counted from text, and a count list has none: {few(lists)}; "
            f"leave it out with {option('where')}"
        )
    words = WordCounts(ignore_case=False)
    found = text_ngrams(scan, scan.chosen, n, words, with_documents=True)
    if given:
        ids = np.array([[words.id(token)] for token in scan.with_one_unknown([*given.values()])])
        found = (rows.where(np.all(rows.keys[[*given]] == ids, axis=0)) for rows in found)
    return list(commonest_ngrams(scan, found, n, words, k, filter))


def _one_model(snapshot: Snapshot, spec: ModelSpec) -> ModelRow:
    """Return the row of the one counted model that a spec chooses, or refuse the spec."""
    require(
        len(spec.models(snapshot)) == 1,
        f"a mixture has no counts of its own; choose one model with {option('model')}",
    )
    return spec.counted_rows(snapshot)[0]


def tokenize(snapshot: Snapshot, text: Text) -> list[str]:
    """Return the tokens that a text would be counted as, without the last `</s>`."""
    tokenizer = snapshot.tokenizer
    chunk, _ = tokenizer.encode(tokenizer.line(text) + "\n")
    return snapshot.restricted([chunk.tokens[index] for index in chunk.indices[:-1].tolist()])
