"""An index of stretches of one length, for finding them in other text.

Equal stretches are of one kind, and kinds are numbered.
"""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.search.substrings import StretchHashes


class Windows:
    """The windows of one `length` that begin at some `starts` in a sequence of ids."""

    def __init__(self, ids: Array, hashes: StretchHashes, starts: Array, length: int) -> None:
        self.starts, self.length, self._ids = starts, length, ids
        keys = hashes.at(starts, length)
        self._keys, firsts, self.kinds = np.unique(keys, return_index=True, return_inverse=True)
        self.examples = starts.take(firsts)
        # A window whose hash is another's by chance is taken for no kind, rather than a wrong one.
        self.kinds[~self._equal(ids, starts, self.kinds)] = len(firsts)
        self.found = np.zeros(len(firsts) + 1, bool)
        self._shift = np.uint64(64 - min(max(len(firsts).bit_length() + 6, 12), 26))
        self._hash_filter = np.zeros(1 << 64 - int(self._shift), bool)
        self._hash_filter[self._keys >> self._shift] = True

    def find(self, ids: Array, hashes: StretchHashes, lead: int) -> tuple[Array, Array]:
        """Return the start and kind of each indexed window in `ids` that ends after the lead."""
        keys = hashes.of_length(self.length)
        starts = np.flatnonzero(self._hash_filter.take((keys >> self._shift).view(np.int64)))
        starts = starts[starts + self.length > lead]
        kinds = np.minimum(self._keys.searchsorted(keys.take(starts)), len(self._keys) - 1)
        proposed = self._keys.take(kinds) == keys.take(starts)
        starts, kinds = starts[proposed], kinds[proposed]
        equal = self._equal(ids, starts, kinds)
        return starts[equal], kinds[equal]

    def _equal(self, ids: Array, starts: Array, kinds: Array) -> Array:
        """Return whether the window at each start in `ids` really has the tokens of its kind."""
        equal, examples = np.ones(len(starts), bool), self.examples.take(kinds)
        for offset in range(self.length):
            equal &= ids.take(starts + offset) == self._ids.take(examples + offset)
        return equal
