"""A store as of one commit: its settings, models and tokens, and what is cached about them."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import FIFOCache

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import declare_closed, declare_open, own_files
from ngramdb.db import bulk, schema
from ngramdb.db.connection import Connection, retry_while_busy
from ngramdb.db.damage import COUNT, checked_row
from ngramdb.db.format import format_version, read_settings
from ngramdb.db.lookup import ModelRow
from ngramdb.db.models import (
    Mixtures,
    read_counts_of_counts,
    read_mixtures,
    read_models,
    read_parameters,
)
from ngramdb.lm.smoothing.estimator import CountsOfCounts
from ngramdb.results import SavedParameters
from ngramdb.text import tokenizer_of
from ngramdb.text.symbols import UNKNOWN
from ngramdb.text.tokenizer import Tokenizer

Derived = TypeVar("Derived")
OpenSnapshot = Callable[[], AbstractContextManager["Snapshot"]]
Shared = dict[tuple[type, int], Any]  # by the kind of value, and a model's id

WHOLE_STORE = 0  # in place of that id

_CACHED_ITEMS, _CACHED_LISTS, _CACHED_TEXTS = 24, 2048, 50_000


class Snapshot:
    """A connection that sees a single commit from `begin` to the end of its transaction.

    It can be reused, and keeps its caches from one use to the next, unless the store has changed.
    `pool` gives the source of the store's other snapshots, or None once that has gone.
    """

    def __init__(
        self,
        connection: Connection,
        path: str,
        shared: Shared,
        pool: Callable[[], OpenSnapshot | None],
    ) -> None:
        self.connection, self.driver, self.path = connection, connection.driver, path
        self.shared, self._pool = shared, pool
        self.revision, self.file_format = -1, schema.FORMAT_VERSION
        self.windows_looked_up = 0  # in the tables of counts, over the connection's life
        self.functions: set[str] = set()  # the names of all that users' SQL has been given
        # These two outlast the commits that only add text.
        self.while_growing: FIFOCache[Hashable, Any] = FIFOCache(_CACHED_LISTS)
        self._texts: dict[int, str] = {}  # of tokens, by id

    def begin(self) -> None:
        """Start reading the latest commit, and drop whatever it makes stale in the caches."""
        self.driver.execute("BEGIN")
        if is_first := self.revision < 0:  # the file may not be a store at all
            self._read_settings()
        query = "SELECT revision FROM main._settings"
        rows = retry_while_busy(lambda: self.driver.execute(query).fetchall())
        if not is_first and rows == [(self.revision,)]:
            return
        earlier = self.revision
        (self.revision,) = checked_row(rows, f"the settings of {self.path}", COUNT)
        if not (is_first or self.only_grew_since(earlier)):
            self._read_settings()
            self.while_growing, self._texts = FIFOCache(_CACHED_LISTS), {}
        self._cache: FIFOCache[Hashable, Any] = FIFOCache(_CACHED_ITEMS)
        self._tallies: dict[int, CountsOfCounts] = {}  # by model; there may be thousands
        self.models = read_models(self.connection)
        ids = {WHOLE_STORE, *(row.id for row in self.models.values())}
        for key in [key for key in list(self.shared) if key[1] not in ids]:
            self.shared.pop(key, None)
        declare_open(self, own_files(self.path))

    def only_grew_since(self, revision: int) -> bool:
        """Return whether the log shows that every commit after a revision only added text."""
        query = (
            "SELECT count(*) FROM _log WHERE revision > ? AND action IN ('add', 'ingest') "
            "AND updated = 0 AND removed = 0 AND words_removed = 0"
        )
        expected = [(self.revision - revision,)]
        return (
            not self.is_outdated and self.driver.execute(query, [revision]).fetchall() == expected
        )

    def pinned(self) -> OpenSnapshot:
        """Return a function that lends any thread a snapshot of this commit, until this one ends.

        Each thread gets its own until another commit comes, and then they take turns with this one.
        """
        turns, pool = threading.RLock(), self._pool()

        @contextmanager
        def lend() -> Iterator[Snapshot]:
            if pool:
                with pool() as other:
                    if other.revision == self.revision and other.shared is self.shared:
                        yield other
                        return
            with turns:
                yield self

        return lend

    @property
    def is_outdated(self) -> bool:
        """Whether the file has an older format, which this connection sees as the latest."""
        return self.file_format < schema.FORMAT_VERSION

    def drop_overlay(self) -> None:
        """Let the connection see an older format as the file has it."""
        if self.is_outdated:
            query = "SELECT type, name FROM sqlite_temp_master WHERE type != 'index'"
            for kind, name in self.driver.execute(query).fetchall():
                self.driver.execute(f"DROP {kind} temp.{name}")

    def _read_settings(self) -> None:
        """Read the settings, after laying what migrating would change over an older format."""
        self.drop_overlay()
        self.file_format = format_version(self.connection, self.path)
        if self.is_outdated:
            from ngramdb.db.migrating import Overlay

            revision = self.driver.execute("SELECT revision FROM _settings").fetchall()
            made_at, overlay = self.shared.get((Overlay, WHOLE_STORE), (None, None))
            if made_at != revision:
                overlay = Overlay.of(self.connection, self.path, self.file_format)
                self.shared[Overlay, WHOLE_STORE] = revision, overlay
            overlay.lay_over(self.connection)
        self.settings = read_settings(self.connection, self.path)

    def close(self) -> None:
        declare_closed(self)
        self.connection.close()

    def cached(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return the value cached under `key`, calling `build` to make it if there is none.

        A value lasts until the store changes, or until it is the oldest of too many.
        """
        try:
            return cast(Derived, self._cache[key])
        except KeyError:
            pass  # not built here, or an error in `build` would seem to follow from this one
        derived = self._cache[key] = build()
        return derived

    def lasting(self, model: ModelRow) -> dict[object, Any]:
        """Return a cache that all snapshots of the store share, until a model changes."""
        row, kept = self.shared.get((ModelRow, model.id), (None, {}))
        if row and row.revision > model.revision:  # this snapshot is behind another
            return {}
        if row != model:
            kept.clear()  # old models may linger in cycles, and must not keep what they cached
            row, kept = self.shared[ModelRow, model.id] = model, {}
        return cast(dict[object, Any], kept)

    @property
    def is_live(self) -> bool:
        """Whether the store has a write-ahead log, which a backup lacks until it is written."""
        return self.driver.execute("PRAGMA journal_mode").fetchall() == [("wal",)]

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.settings)

    @property
    def mixtures(self) -> Mixtures:
        """Return the weights of each saved mixture."""
        return self.cached("mixtures", partial(read_mixtures, self.connection))

    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]:
        """Return the parameters that were tuned for a model, for each estimator and order."""
        return read_parameters(self.connection, model)

    def counts_of_counts(self, model: int) -> CountsOfCounts:
        """Return how many of a model's n-grams of each order have each small count."""
        if model not in self._tallies:
            self._tallies[model] = read_counts_of_counts(
                self.connection, model, self.settings.order
            )
        return self._tallies[model]

    def restricted(self, tokens: list[str]) -> list[str]:
        """Return the tokens as they would be counted, with `<unk>` for each unknown one."""
        tokens = self.tokenizer.counted(tokens)
        if not self.settings.fixed_vocab:
            return tokens
        pairs = zip(tokens, self.ids(tokens), strict=True)
        return [token if id else UNKNOWN for token, id in pairs]

    def ids(self, tokens: Sequence[str]) -> Array:
        """Return the id of each token, or NO_ID for one that the store lacks."""
        return bulk.token_ids(self.driver, tokens)

    def texts(self, ids: Array) -> list[str]:
        """Return the token that has each id."""
        if len(ids) > _CACHED_TEXTS // 10:
            return bulk.token_texts(self.driver, ids)
        if len(self._texts) > _CACHED_TEXTS:
            self._texts.clear()
        texts, wanted = self._texts, ids.tolist()
        if new := [id for id in wanted if id not in texts]:
            texts.update(zip(new, bulk.token_texts(self.driver, np.array(new)), strict=True))
        return [texts[id] for id in wanted]
