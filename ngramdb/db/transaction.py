"""A write in progress, and the ids that it gives to new tokens."""

import json
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.threads import release_freed_blocks
from ngramdb.db import bulk
from ngramdb.db.connection import Connection
from ngramdb.db.damage import checked_rows, checksum, damaged
from ngramdb.db.format import saved_examples, write_settings
from ngramdb.db.log import Plan
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import StoreError
from ngramdb.lm.smoothing.estimator import Parameters
from ngramdb.settings import Resources, Settings
from ngramdb.text.chunks import Chunk, string_bytes
from ngramdb.text.symbols import NO_ID, STOP_ID
from ngramdb.text.tokenizer import Examples

_MANY_TOKENS = 50_000
_HELD = "EXISTS (SELECT 1 FROM _models m CROSS JOIN {} g ON g.model = m.id AND g.t1 = _tokens.id)"
# The condition that is true for a row of `_tokens` that no model holds.
UNUSED = " AND NOT ".join([f"id > {STOP_ID}", *map(_HELD.format, ["_grams_1", "_arpa_1"])])


@dataclass(slots=True)
class Transaction:
    """An open write to a store, with its connection and settings.

    `before` goes on seeing the store as it was, and is None if the store is being created.
    """

    connection: Connection
    settings: Settings
    before: Snapshot | None
    plan: Plan
    order_is_open: bool = False  # a new store whose order was not given
    draft: str | None = None  # the private file of a store that is being created

    def touch(self) -> None:
        """Make this write count as a change, so that it is logged even if it changes no row."""
        self.connection.driver.execute("UPDATE _settings SET revision = revision")

    def set_order(self, order: int) -> None:
        """Set the order of a store that is being created, which then can't change."""
        self.settings, self.order_is_open = replace(self.settings, order=order), False
        write_settings(self.connection, self.settings)

    def require_same_splitting(self, examples: Examples | None) -> None:
        """Raise StoreError unless new text is split as the store's was, to judge by examples.

        The first examples are saved.
        """
        if examples is None:
            return
        saved = saved_examples(self.connection)
        if saved is None:
            self.connection.driver.execute(
                "UPDATE _tokenizer SET examples = ?, library = ?", examples
            )
        elif saved.pieces != examples.pieces:
            raise StoreError(
                f"the store's text was split by {saved.library}, but this text by "
                f"{examples.library}, which gives other pieces; install {saved.library}, or "
                "ingest all the text into a new store"
            )

    def save_mixture(self, name: str, weights: dict[str, float] | None) -> None:
        """Save a mixture's weights under a name, or delete the mixture if they are None."""
        self.connection.driver.execute("DELETE FROM _mixtures WHERE name = ?", [name])
        if weights is not None:
            row = name, json.dumps(weights)
            insert = "INSERT INTO _mixtures VALUES (?, ?, ?)"
            self.connection.driver.execute(insert, (*row, checksum(*row)))

    def save_parameters(
        self, model: ModelRow, smoothing: str, order: int, parameters: Parameters | None
    ) -> None:
        """Save a model's tuned parameters for an estimator and order, or delete them if None."""
        key, execute = (model.id, smoothing, order), self.connection.driver.execute
        execute("DELETE FROM _parameters WHERE (model, smoothing, n) = (?, ?, ?)", key)
        if parameters is not None:
            row = *key, json.dumps(parameters), model.revision
            execute("INSERT INTO _parameters VALUES (?, ?, ?, ?, ?, ?)", (*row, checksum(*row[1:])))


class TokenIds:
    """A mapping between the store's tokens and their ids, cached within a memory budget.

    On a transaction it adds the tokens that are new. On a snapshot a missing token is damage.
    """

    def __init__(self, store: Transaction | Snapshot, resources: Resources) -> None:
        self._store, self._driver = store, store.connection.driver
        self._ids: dict[str, int] = {}
        self._cached_bytes, self._cache_limit = 0, resources.memory // 12

    def encode(self, chunk: Chunk) -> Array:
        """Return the id of each token in a chunk's list, adding those that the store lacks."""
        if self._cached_bytes > self._cache_limit:
            self.drop_cache()
        tokens = chunk.tokens
        ids = np.fromiter(map(self._ids.get, tokens, repeat(NO_ID)), np.int32, len(tokens))
        uses = np.bincount(chunk.indices, minlength=len(ids))
        places = np.flatnonzero((ids == NO_ID) & (uses > 0))
        asked, which = _distinct([tokens[place] for place in places.tolist()])
        found = bulk.token_ids(self._driver, asked)
        if len(new := np.flatnonzero(found == NO_ID)):
            times = np.bincount(which, uses[places])[new]
            new = new[np.argsort(-times, kind="stable")]  # small ids take fewer bytes
            found[new] = self.add([asked[place] for place in new.tolist()])
        self._ids.update(zip(asked, found.tolist(), strict=True))
        self._cached_bytes += string_bytes(asked)
        ids[places] = found[which]
        return ids

    def drop_cache(self) -> None:
        """Forget the cached ids, and if they were many, give their memory back to the system."""
        were_many = len(self._ids) > _MANY_TOKENS
        self._ids, self._cached_bytes = {}, 0
        if were_many:
            release_freed_blocks()

    def texts(self, ids: Array) -> list[str]:
        return bulk.token_texts(self._driver, ids)

    def add(self, tokens: list[str]) -> range:
        """Insert tokens that the store lacks, and return their new ids."""
        if tokens and isinstance(self._store, Snapshot):
            raise damaged(f"the kept text has the token {tokens[0]!r}, which the store lacks")
        last = bulk.last_token_id(self._driver)
        bulk.add_tokens(self._driver, last + 1, tokens)
        return range(last + 1, last + 1 + len(tokens))

    def forget_unused(self, ids: Array) -> None:
        """Delete each of these tokens, unless a model still holds it or the vocabulary is fixed."""
        if self._store.settings.fixed_vocab:
            return
        self._driver.executemany(
            f"DELETE FROM _tokens WHERE id = ? AND {UNUSED}", ids[:, None].tolist()
        )


def _distinct(tokens: list[str]) -> tuple[list[str], Array]:
    """Return the distinct tokens in sorted order, and the place of each token among them."""
    places = {token: place for place, token in enumerate(sorted(set(tokens)))}
    return list(places), np.fromiter(map(places.__getitem__, tokens), np.intp, len(tokens))


def fixed_vocabulary(connection: Connection) -> frozenset[str]:
    """Return the tokens of a store with a fixed vocabulary, including the reserved ones."""
    rows = connection.driver.execute("SELECT text FROM _tokens")
    return frozenset(text for (text,) in checked_rows(rows, "the vocabulary", str))
