"""Choosing documents by a condition. Listing, removing, merging and searching all start here."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents, entries, field_kinds
from ngramdb.db.user_sql import Condition
from ngramdb.documents.fields import column_names, joined_kinds
from ngramdb.errors import warn


class Selected(NamedTuple):
    """Some of the documents of one source."""

    source: Entry
    numbers: Array | None = None  # sorted; None for all of them
    sentence_mask: Array | None = None  # the source's sentences to read; None for all


def all_sources(snapshot: Snapshot, model: str | None = None) -> list[Entry]:
    """Return the sources of one model, or of all, in order of name and model."""
    found = snapshot.cached(Entry, lambda: entries(snapshot))
    return found if model is None else [source for source in found if source.model == model]


def contents_of(snapshot: Snapshot, source: Entry) -> StoredContents:
    """Return a source's contents. Those of the latest few keep the layout that they have read."""
    reader = partial(StoredContents, snapshot)
    return snapshot.cached(StoredContents, lambda: lru_cache(16)(reader))(source)


def select(
    snapshot: Snapshot, sources: list[Entry], condition: Condition | None, removing: bool = False
) -> list[Selected]:
    """Return the documents of some sources that meet a condition, or all without one.

    If the documents are for `removing`, a condition that orders some values as text and others as
    numbers is refused.
    """
    if condition is None:
        return list(map(Selected, sources))
    from ngramdb.db.evaluation import Evaluation  # which most commands can start without

    found = Evaluation(snapshot, all_sources(snapshot), sources, condition).matching(removing)
    if not any(map(len, found)):
        warn("no document meets the condition")
    return [
        Selected(source, None if len(numbers) == source.rows else numbers)
        for source, numbers in zip(sources, found, strict=True)
        if len(numbers)
    ]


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
            layout = contents_of(snapshot, source).layout
            mask = np.repeat(layout.mask(numbers), layout.sentences)
        if isinstance(earlier, np.ndarray):
            mask = ~earlier if mask is None else mask & ~earlier
        if mask is None or mask.any():
            covered[source.text] = None if mask is None else mask | earlier
            yield Selected(source, numbers, mask)
