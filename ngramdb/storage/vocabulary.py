"""Giving ids to the tokens of kept text, and forgetting tokens that no model holds."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np

from ngramdb.arrays import Array
from ngramdb.errors import DamageError
from ngramdb.storage import bulk
from ngramdb.storage.connection import Connection
from ngramdb.symbols import NO_ID, STOP_ID
from ngramdb.text.chunks import Chunk

_CACHED_TOKENS = 250_000


class Vocabulary:
    """The store's tokens, of which a bounded number are held in memory."""

    def __init__(self, connection: Connection, writable: bool = True) -> None:
        self._driver = connection.driver
        self._writable = writable
        self._ids: dict[str, int] = {}

    def encode(self, chunks: Sequence[Chunk]) -> list[Array]:
        """The ids of each chunk's token list."""
        if len(self._ids) > _CACHED_TOKENS:
            self._ids.clear()
        ids = self._ids
        strangers: Counter[str] = Counter()
        for chunk in chunks:
            uses = np.bincount(chunk.indices, minlength=len(chunk.tokens)).tolist()
            for token, times in zip(chunk.tokens, uses, strict=True):
                if times and token not in ids:
                    strangers[token] = strangers.get(token, 0) + times
        tokens = sorted(strangers)
        ids.update(zip(tokens, bulk.token_ids(self._driver, tokens).tolist(), strict=True))
        new = [token for token in tokens if not ids[token]]
        # Small ids take fewer bytes, so common tokens get them.
        self._add(sorted(new, key=strangers.__getitem__, reverse=True))
        return [np.array([ids.get(token, NO_ID) for token in c.tokens], np.int32) for c in chunks]

    def texts(self, ids: Array) -> list[str]:
        return bulk.token_texts(self._driver, ids)

    def _add(self, tokens: list[str]) -> None:
        if tokens and not self._writable:
            raise DamageError(f"the kept text has the token {tokens[0]!r}, which the store lacks")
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
