"""Giving ids to the tokens of kept text, and forgetting tokens that no model holds."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import damaged
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.symbols import NO_ID, STOP_ID

_CACHED_TOKENS = 250_000


class TokenIds:
    """The store's tokens, of which a bounded number are held in memory."""

    def __init__(self, store: Transaction | Snapshot) -> None:
        self._store, self._driver = store, store.connection.driver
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
        new.sort(key=strangers.__getitem__, reverse=True)
        self._ids.update(zip(new, self.add(new), strict=True))
        for ids, places, tokens in gaps:
            ids[places] = self._cached(tokens)
        return encoded

    def _cached(self, tokens: list[str]) -> Array:
        return np.fromiter(map(self._ids.get, tokens, repeat(NO_ID)), np.int32, len(tokens))

    def texts(self, ids: Array) -> list[str]:
        return bulk.token_texts(self._driver, ids)

    def add(self, tokens: list[str]) -> range:
        """Give ids to tokens that the store lacks."""
        if tokens and isinstance(self._store, Snapshot):
            raise damaged(f"the kept text has the token {tokens[0]!r}, which the store lacks")
        (last,) = self._driver.execute("SELECT max(id) FROM _tokens").fetchone()
        bulk.add_tokens(self._driver, last + 1, tokens)
        return range(last + 1, last + 1 + len(tokens))

    def forget_unused(self, ids: Array) -> None:
        """Delete those of some tokens that no model holds."""
        condition = unused(self._store.format_version)
        self._driver.executemany(
            f"DELETE FROM _tokens WHERE id = ? AND {condition}", ids[:, None].tolist()
        )


def unused(format_version: int) -> str:
    """The condition that no model holds a row of `_tokens`."""
    held = (
        "EXISTS (SELECT 1 FROM _models m CROSS JOIN {} g ON g.model = m.id AND g.t1 = _tokens.id)"
    )
    tables = ["_grams_1", "_arpa_1"] if format_version > 1 else ["_grams_1"]
    return " AND NOT ".join([f"id > {STOP_ID}", *map(held.format, tables)])


def fixed_vocabulary(connection: Connection) -> frozenset[str]:
    """The tokens of a store with a fixed vocabulary, the reserved ones included."""
    return frozenset(text for (text,) in connection.driver.execute("SELECT text FROM _tokens"))
