"""Choosing documents by a condition. Listing, removing, merging and searching all start here."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.fields import column_names, joined_kinds
from ngramdb.errors import QueryError
from ngramdb.messages import option, warn
from ngramdb.storage.condition import Condition
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries, field_kinds

if TYPE_CHECKING:
    from ngramdb.storage.evaluating import Evaluation


class Selected(NamedTuple):
    """Some of the documents of one source."""

    source: Entry
    numbers: Array | None = None  # sorted; None for all of them
    sentence_mask: Array | None = None  # the source's sentences to read; None for all


def all_sources(snapshot: Snapshot, model: str | None = None) -> list[Entry]:
    """Return the sources of one model, or of all, in order of name and model."""
    found = snapshot.cached(Entry, lambda: entries(snapshot))
    return found if model is None else [source for source in found if source.model == model]


def select(
    snapshot: Snapshot, sources: list[Entry], condition: Condition | None, removing: bool = False
) -> list[Selected]:
    """Return the documents of some sources that meet a condition, or all without one.

    The snapshot must come from `Database.snapshot_for`. If the documents are for `removing`, a
    condition that orders some values as text and others as numbers is refused.
    """
    if condition is None:
        return list(map(Selected, sources))
    test = _evaluation(snapshot, sources, condition, is_test=True)
    keys = np.sort(np.fromiter(chain.from_iterable(test.rows(test.KEY, test.sql)), np.int64))
    test.report(removing)
    ids = np.array([source.id for source in sources], np.int64)
    spans = zip(keys.searchsorted(ids << 32), keys.searchsorted(ids + 1 << 32), strict=True)
    if not len(keys):
        warn("no document meets the condition")
    return [
        Selected(source, None if stop - start == source.rows else keys[start:stop] & 0xFFFFFFFF)
        for source, (start, stop) in zip(sources, spans, strict=True)
        if start < stop
    ]


def evaluated(
    snapshot: Snapshot, sources: list[Entry], expression: Condition
) -> tuple[list[Any], list[Array]]:
    """Return the distinct values of an expression, and three rows for each source's documents.

    Those are their sentences, their words, and the indices of their values.
    """
    value, index = _evaluation(snapshot, sources, expression, is_test=False), dict[Any, int]()
    rows = value.rows(f"{value.KEY}, sentences, words, {value.sql}, {value.bare_type}")
    figures = ((key, a, b, index.setdefault((v, kind), len(index))) for key, a, b, v, kind in rows)
    found = np.fromiter(chain.from_iterable(figures), np.int64).reshape(-1, 4).T
    value.report()
    found = found.take(found[0].argsort(), axis=1)
    starts = found[0].searchsorted([source.id << 32 for source in sources]).tolist()
    if found.shape[1] != sum(source.rows for source in sources):
        raise QueryError(f"{option('by')} must give a value for each document, as year does")
    groups: dict[Any, int] = {}
    places = [groups.setdefault(each, len(groups)) for each in value.groups(list(index))]
    found[3] = np.array(places, np.int64).take(found[3])
    return list(groups), [
        found[1:, start : start + source.rows]
        for source, start in zip(sources, starts, strict=True)
    ]


def _evaluation(
    snapshot: Snapshot, sources: list[Entry], expression: Condition, is_test: bool
) -> "Evaluation":
    from ngramdb.storage.evaluating import Evaluation  # which most commands can start without

    return Evaluation(snapshot, all_sources(snapshot), sources, expression, is_test)


def field_columns(selection: Iterable[Selected], taken: Sequence[str]) -> dict[str, str]:
    """Return a table's column for each field of some documents, given the names that are taken."""
    kinds = map(field_kinds, {each.source.field_kinds for each in selection})
    return column_names(joined_kinds(kinds), taken)


def counted_once(snapshot: Snapshot, selection: Iterable[Selected]) -> Iterator[Selected]:
    """Yield a selection so that text which several sources share comes only under the first.

    Each gets the `sentence_mask` of the sentences that come there.
    """
    covered: dict[int, Array | None] = {}  # by text
    for source, numbers, _ in selection:
        earlier, mask = covered.get(source.text, False), None
        if earlier is None:
            continue
        if numbers is not None:
            layout = StoredContents(snapshot, source).layout
            mask = np.repeat(layout.mask(numbers), layout.sentences)
        if isinstance(earlier, np.ndarray):
            mask = ~earlier if mask is None else mask & ~earlier
        if mask is None or mask.any():
            covered[source.text] = None if mask is None else mask | earlier
            yield Selected(source, numbers, mask)
