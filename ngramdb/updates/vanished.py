"""Keeping removed documents out when their file has been renamed or split."""

from collections import defaultdict

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.documents.identity import (
    NO_HASHES,
    UNPAIRED,
    DocumentKeys,
    among,
    partners,
    row_hashes,
)
from ngramdb.messages import few, warn
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.tokens.tokenizer import Tokenizer

_MOST_COPIED_HASHES = 100_000


class VanishedSources:
    """What is left of the sources whose files a sync finds gone. Any new file may be one of them.

    New sources keep out what these did. An equal text that these still held may come in again,
    once, in the same model. Each hash passes to the new sources that have its text. A hash that
    none has passes to all of them, or to the first few if there are very many.

    Attributes:
        hashes: The withheld hashes of all the vanished sources, sorted.
    """

    def __init__(self, sources: list[StoredContents], tokenizer: Tokenizer) -> None:
        own = [contents.withheld() for contents in sources]
        self.hashes = np.unique(np.concatenate([NO_HASHES, *own]))
        self._names = sorted({c.source.name for c, h in zip(sources, own, strict=True) if len(h)})
        self._is_passed_on = np.zeros(len(self.hashes), bool)
        self._new_sources: list[Entry] = []
        held = defaultdict(list)
        for contents in sources if len(self.hashes) else ():
            keys = DocumentKeys.of(contents, self.hashes, tokenizer)
            held[contents.source.model].append(keys.where(among(keys.loose, self.hashes)))
        self._held: dict[str, DocumentKeys] = {}  # by model, and sorted by text hash
        for model, parts in held.items():
            keys = DocumentKeys.join(parts)
            self._held[model] = keys.where(np.argsort(keys.loose, kind="stable"))
        self._is_free = {model: np.ones(len(k.loose), bool) for model, k in self._held.items()}

    def claim(self, model: str, new: DocumentKeys, by_fields: bool) -> Array:
        """Return a mask of a new source's documents that are equal texts which were still held."""
        if model not in self._held:
            return np.zeros(len(new.loose), bool)
        held, is_free, texts = self._held[model], self._is_free[model], np.unique(new.loose)
        starts = held.loose.searchsorted(texts)
        places = ranges(starts, held.loose.searchsorted(texts, "right") - starts)
        places = places[is_free.take(places)]
        found = partners(held.where(places), new, self.hashes, by_fields)
        is_free[places.take(found[found != UNPAIRED])] = False
        return np.asarray(found != UNPAIRED)

    def pass_on(self, ledger: Ledger, entry: Entry, new: DocumentKeys) -> None:
        """Give a new source the hashes of the removed documents that its file has."""
        hashes = np.append(new.loose, row_hashes(new.loose, new.fields))
        hashes = hashes[among(hashes, self.hashes)]
        ledger.withhold(entry, hashes)
        self._is_passed_on[self.hashes.searchsorted(hashes)] = True
        self._new_sources.append(entry)

    def finish(self, ledger: Ledger) -> None:
        """Pass on the hashes that no new source had, or warn that there is no new source."""
        rest = self.hashes[~self._is_passed_on]
        for entry in self._new_sources[: _MOST_COPIED_HASHES // max(len(rest), 1) + 1]:
            ledger.withhold(entry, rest)
        if len(rest) and not self._new_sources:
            warn_of_forgetting(self._names)


def warn_of_forgetting(names: list[str]) -> None:
    """Warn that some sources are gone, and their withheld hashes with them."""
    warn(
        f"the store no longer knows which documents were removed from {few(names)}, so they will "
        "come back if the file does"
    )
