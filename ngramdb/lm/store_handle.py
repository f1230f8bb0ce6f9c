"""The handle on a model of a store."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from ngramdb._util.outfiles import Guard
from ngramdb.errors import ModelError
from ngramdb.lm.handles import Contents, ModelHandle
from ngramdb.lm.mixture import parts_of
from ngramdb.lm.preloading import preload
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import build_model, cache_parameters, language_model
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.storage.database import Database
from ngramdb.storage.guard import store_guard
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot


class StoreHandle(ModelHandle):
    """It gives the model at the latest commit or, if preloaded, as it was at the start."""

    def __init__(self, database: Database, spec: ModelSpec, preloaded: bool = False) -> None:
        self.database, self.spec = database, spec
        self._preloaded, self._preloaded_cache = None, None
        with database.snapshot() as snapshot:
            if preloaded:
                self._preloaded = preload(snapshot, spec)
                self._preloaded_cache = cache_parameters(snapshot, spec)
            elif snapshot.models:  # a store without any may get this one later
                spec.models(snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreHandle, (self.database, self.spec, self._preloaded is not None)

    def __str__(self) -> str:
        spec = self.spec
        names = "+".join(name for name, _ in spec.weights) or "the default model"
        order = f"order {spec.order}" if spec.order else "its own order"
        described = f"{names} of {self.database.path}, {spec.smoothing}, {order}"
        return f"{described}, preloaded" if self._preloaded else described

    @contextmanager
    def current(self) -> Iterator[LanguageModel]:
        if self._preloaded:
            yield self._preloaded[0]
        else:
            with self.database.snapshot() as snapshot:
                yield language_model(snapshot, self.spec)

    def for_running_text(self) -> AbstractContextManager[LanguageModel]:
        return nullcontext(self._preloaded[1]) if self._preloaded else self.current()

    @contextmanager
    def pinned(self) -> Iterator[ModelHandle]:
        if self._preloaded:
            yield self
        else:
            with self.database.snapshot() as snapshot:
                yield _Pinned(self, snapshot)

    def order(self) -> int:
        """An empty store has one too."""
        if self._preloaded:
            return self._preloaded[0].order
        with self.database.snapshot() as snapshot:
            rows = self._rows(snapshot)
            return (
                self.spec.order_of(snapshot, rows)
                if rows
                else self.spec.order or snapshot.settings.order
            )

    def smoothing(self) -> str:
        if self._preloaded:
            return self._preloaded[0].smoothing
        with self.database.snapshot() as snapshot:
            imported = any(row.imported_order for row in self._rows(snapshot))
            return (
                language_model(snapshot, self.spec).smoothing if imported else self.spec.smoothing
            )

    def cache_parameters(self) -> CacheParameters:
        if self._preloaded_cache:
            return self._preloaded_cache
        with self.database.snapshot() as snapshot:
            return snapshot.cached(
                ("cache", self.spec), lambda: cache_parameters(snapshot, self.spec)
            )

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        with self.database.snapshot() as snapshot:
            model = build_model(snapshot, self.spec)
            yield Contents(model.vocabulary, parts_of(model), snapshot.settings)

    def guard(self) -> Guard:
        return store_guard(self.database)

    def _rows(self, snapshot: Snapshot) -> list[ModelRow]:
        with suppress(ModelError):  # they may be added later
            return [row for row, _ in self.spec.models(snapshot)]
        return []


class _Pinned(ModelHandle):
    """Each thread has a snapshot of its own until a commit comes. Then they share the first."""

    def __init__(self, handle: StoreHandle, first: Snapshot) -> None:
        self._handle, self._first, self._turns = handle, first, threading.Lock()

    @contextmanager
    def current(self) -> Iterator[LanguageModel]:
        with self._handle.database.snapshot() as snapshot:
            if snapshot.revision == self._first.revision:
                yield language_model(snapshot, self._handle.spec)
                return
        with self._turns:
            yield language_model(self._first, self._handle.spec)


def stored(handle: ModelHandle) -> StoreHandle:
    """The handle, for what can't be done without a store's counts."""
    if not isinstance(handle, StoreHandle):
        raise ModelError("this needs counts, and a model file holds only probabilities")
    return handle
