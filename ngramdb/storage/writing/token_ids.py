"""Giving ids to the tokens of kept text, and forgetting tokens that no model holds."""

from collections.abc import Sequence
from itertools import count, repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import damaged
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.symbols import NO_ID, STOP_ID

_CACHED_TOKENS = 250_000


class TokenIds:
    """The store's tokens, of which a bounded number are held in memory."""

    def __init__(self, connection: Connection, writable: bool = True) -> None:
        self._driver = connection.driver
        self._writable = writable
        self._ids: dict[str, int] = {}

    def encode(self, chunks: Sequence[Chunk]) -> list[Array]:
        """The ids of each chunk's token list."""
        if len(self._ids) > _CACHED_TOKENS:
            self._ids.clear()
        encoded = [self._cached(chunk.tokens) for chunk in chunks]
        strangers: dict[str, int] = {}  # and how often each is used
        gaps = []
        for chunk, ids in zip(chunks, encoded, strict=True):
            uses = np.bincount(chunk.indices, minlength=len(ids))
            places = np.flatnonzero((ids == NO_ID) & (uses > 0))
            tokens = [chunk.tokens[place] for place in places.tolist()]
            gaps.append((ids, places, tokens))
            for token, times in zip(tokens, uses[places].tolist(), strict=True):
                strangers[token] = strangers.get(token, 0) + times
        asked = sorted(strangers)
        self._ids.update(zip(asked, bulk.token_ids(self._driver, asked).tolist(), strict=True))
        new = [token for token in asked if self._ids[token] == NO_ID]
        # Small ids take fewer bytes, so common tokens get them.
        self._add(sorted(new, key=strangers.__getitem__, reverse=True))
        for ids, places, tokens in gaps:
            ids[places] = self._cached(tokens)
        return encoded

    def _cached(self, tokens: list[str]) -> Array:
        return np.fromiter(map(self._ids.get, tokens, repeat(NO_ID)), np.int32, len(tokens))

    def texts(self, ids: Array) -> list[str]:
        return bulk.token_texts(self._driver, ids)

    def _add(self, tokens: list[str]) -> None:
        if tokens and not self._writable:
            raise damaged(f"the kept text has the token {tokens[0]!r}, which the store lacks")
        (last,) = self._driver.execute("SELECT max(id) FROM _tokens").fetchone()
        self._ids.update(zip(tokens, count(last + 1)))
        bulk.add_tokens(self._driver, last + 1, tokens)

    def forget_unused(self, ids: Array) -> None:
        self._driver.executemany(
            f"DELETE FROM _tokens WHERE id = ? AND {UNUSED}", ids[:, None].tolist()
        )


UNUSED = (
    f"id > {STOP_ID} AND NOT EXISTS "
    "(SELECT 1 FROM _models m CROSS JOIN _grams_1 g ON g.model = m.id AND g.t1 = _tokens.id)"
)


def fixed_vocabulary(connection: Connection) -> frozenset[str]:
    """The tokens of a store with a fixed vocabulary, the reserved ones included."""
    return frozenset(text for (text,) in connection.driver.execute("SELECT text FROM _tokens"))
