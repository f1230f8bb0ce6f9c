"""Giving ids to the tokens of kept text, and forgetting tokens that no model holds."""

from itertools import repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.settings import Resources
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import damaged
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.chunks import Chunk, string_bytes
from ngramdb.tokens.symbols import NO_ID, STOP_ID


class TokenIds:
    """The store's tokens, of which as many are held in memory as the budget allows."""

    def __init__(self, store: Transaction | Snapshot, resources: Resources) -> None:
        self._store, self._driver = store, store.connection.driver
        self._ids: dict[str, int] = {}
        self._cached_bytes, self._cache_limit = 0, resources.memory // 12

    def encode(self, chunk: Chunk) -> Array:
        """The ids of a chunk's token list. Tokens that are new to the store are added to it."""
        if self._cached_bytes > self._cache_limit:
            self.drop_cache()
        tokens = chunk.tokens
        ids = np.fromiter(map(self._ids.get, tokens, repeat(NO_ID)), np.int32, len(tokens))
        uses = np.bincount(chunk.indices, minlength=len(ids))
        places = np.flatnonzero((ids == NO_ID) & (uses > 0))
        strangers = [tokens[place] for place in places.tolist()]
        asked = sorted(set(strangers))
        self._ids.update(zip(asked, bulk.token_ids(self._driver, asked).tolist(), strict=True))
        self._cached_bytes += string_bytes(asked)
        if new := [token for token in asked if self._ids[token] == NO_ID]:
            times = dict.fromkeys(asked, 0)
            for token, more in zip(strangers, uses[places].tolist(), strict=True):
                times[token] += more
            new.sort(key=times.__getitem__, reverse=True)  # small ids take fewer bytes
            self._ids.update(zip(new, self.add(new), strict=True))
        ids[places] = [self._ids[token] for token in strangers]
        return ids

    def drop_cache(self) -> None:
        self._ids, self._cached_bytes = {}, 0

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
