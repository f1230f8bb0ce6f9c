"""A model that is in a store: its origin, and the handle that follows the store's commits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from ngramdb._util.outfiles import Guard
from ngramdb.errors import ModelError
from ngramdb.finished.contents import Contents
from ngramdb.lm.building import adapting_parameters, build_model, language_model
from ngramdb.lm.habits import SomeHabit
from ngramdb.lm.handles import ModelHandle, Pinned
from ngramdb.lm.origins import Loaded, ModelOrigin
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import StoreInfo
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.storage.database import Database
from ngramdb.storage.guard import store_guard
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.describe import store_info
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.versions import models_version


@dataclass(frozen=True)
class StoreOrigin(ModelOrigin):
    """The model or mixture that a spec chooses in a store. Each method reads the latest commit."""

    database: Database
    spec: ModelSpec

    def __str__(self) -> str:
        names = "+".join(name for name, _ in self.spec.weights) or "the default model"
        order = f"order {self.spec.order}" if self.spec.order else "its own order"
        smoothing = self.spec.smoothing or "its default estimator"
        return f"{names} of {self.database.path}, {smoothing}, {order}"

    def load(self) -> Loaded:
        with self.database.snapshot() as snapshot:
            model = build_model(snapshot, self.spec, preload=True)
            return Loaded(model, self.version(snapshot), adapting_parameters(snapshot, self.spec))

    def version(self, snapshot: Snapshot) -> str:
        """Return a text that changes whenever the model's answers may."""
        specs = [self.spec] if self.spec.against is None else [self.spec, self.spec.rival]
        weights = [weight for spec in specs for _, weight in spec.models(snapshot)]
        rows = self.spec.all_rows(snapshot)
        spec = replace(self.spec, smoothing=self.spec.smoothing_of(snapshot, rows))
        return f"{spec} {weights} {models_version(snapshot, rows)}"

    def against(self, name: str) -> "StoreOrigin":
        return replace(self, spec=replace(self.spec, against=name))

    def habits(self, kind: type[SomeHabit]) -> list[SomeHabit]:
        from ngramdb.lm.wording_samples import habit_of

        with self.database.snapshot() as snapshot:
            return [habit_of(snapshot, row, kind) for row, _ in self.spec.models(snapshot)]

    def info(self) -> StoreInfo:
        with self.database.snapshot() as snapshot:
            return store_info(snapshot, [row for row, _ in self.spec.models(snapshot)])

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        with self.database.snapshot() as snapshot:
            model = language_model(snapshot, self.spec)
            yield Contents(model.vocabulary, model.ingredients(), snapshot.settings)

    def guard(self) -> Guard:
        return store_guard(self.database)


def in_store(origin: ModelOrigin) -> StoreOrigin:
    """Return a model's store and spec, or raise `ModelError` if it has no store."""
    if not isinstance(origin, StoreOrigin):
        raise ModelError("this needs counts, and a model file holds only probabilities")
    return origin


class LiveHandle(ModelHandle):
    """Lends a store's model as of the latest commit."""

    origin: StoreOrigin

    def __init__(self, origin: StoreOrigin) -> None:
        self.origin, self._database, self._spec = origin, origin.database, origin.spec
        with self._database.snapshot() as snapshot:
            if snapshot.models:  # a store without any may get this one later
                self._spec.models(snapshot)

    def __str__(self) -> str:
        return str(self.origin)

    @contextmanager
    def current(self) -> Iterator[LanguageModel]:
        with self._database.snapshot() as snapshot:
            yield language_model(snapshot, self._spec)

    @contextmanager
    def pinned(self) -> Iterator[Pinned]:
        """Let each thread use its own snapshot until a commit comes, and then share the first."""
        turns = threading.Lock()

        @contextmanager
        def lend() -> Iterator[LanguageModel]:
            with self._database.snapshot() as snapshot:
                if snapshot.revision == first.revision:
                    yield language_model(snapshot, self._spec)
                    return
            with turns:
                yield language_model(first, self._spec)

        with self._database.snapshot() as first:
            parameters = partial(adapting_parameters, first, self._spec)
            yield Pinned(lend, parameters, partial(self.origin.version, first))

    def against(self, name: str) -> "LiveHandle":
        return LiveHandle(self.origin.against(name))

    def order(self) -> int:
        with self._database.snapshot() as snapshot:
            if rows := self._existing_rows(snapshot):
                return self._spec.order_of(snapshot, rows)
            return self._spec.order or snapshot.settings.order

    def smoothing(self) -> str:
        with self._database.snapshot() as snapshot:
            rows = self._existing_rows(snapshot)
            if any(row.imported_order for row in rows):
                return language_model(snapshot, self._spec).smoothing
            return self._spec.smoothing_of(snapshot, rows)

    def adapting_parameters(self) -> CacheParameters:
        with self._database.snapshot() as snapshot:
            return snapshot.cached(
                (CacheParameters, self._spec), lambda: adapting_parameters(snapshot, self._spec)
            )

    def _existing_rows(self, snapshot: Snapshot) -> list[ModelRow]:
        """Return the chosen models' rows, or none if they have not been added yet."""
        with suppress(ModelError):
            return [row for row, _ in self._spec.models(snapshot)]
        return []
