"""The handles on a store's model: one that follows each commit, and one that is preloaded."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from ngramdb._util.outfiles import Guard
from ngramdb._util.spool import Workspace
from ngramdb.db.database import Database, store_guard
from ngramdb.db.describe import models_version, store_info
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import OpenSnapshot, Snapshot
from ngramdb.errors import ModelError, option
from ngramdb.lm.building import Builder, adapting_parameters, language_model
from ngramdb.lm.copying import LOOKUPS_TO_WEIGH, Copier
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing import estimator_named
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.lm.spec import ModelSpec
from ngramdb.modelfiles.finishing import ModelContents
from ngramdb.modelfiles.tables import DecoderState, Step, Stepper
from ngramdb.results import StoreInfo
from ngramdb.settings import DEFAULT_SMOOTHING, Resources


class StoredModel(ModelHandle):
    """The model or mixture that a spec chooses in a store, as of the latest commit."""

    may_copy = True
    _pin: OpenSnapshot | None = None
    _copier: Copier | None = None

    def __init__(self, database: Database, spec: ModelSpec) -> None:
        self.database, self.spec = database, spec
        with database.snapshot() as snapshot:
            if snapshot.models:  # a store without any may get this one later
                spec.models(snapshot)

    def __str__(self) -> str:
        names = "+".join(name for name, _ in self.spec.weights) or "the default model"
        order = f"order {self.spec.order}" if self.spec.order else "its own order"
        smoothing = self.spec.smoothing or "its default estimator"
        return f"{names} of {self.database.path}, {smoothing}, {order}"

    @contextmanager
    def open(self) -> Iterator[LanguageModel]:
        with self._snapshot() as snapshot:
            if self._copier:
                with self.open_in(snapshot) as model:
                    yield model
            else:
                yield language_model(snapshot, self.spec)

    @contextmanager
    def open_in(self, snapshot: Snapshot, tokens: int = 0) -> Iterator[LanguageModel]:
        """Lend the model as of a snapshot, or a copy if its job, or so many tokens, repay one."""
        spec, copier = self.spec, self._copier or Copier(tokens, Resources.of())
        rows = snapshot.cached((Copier, spec), lambda: spec.all_rows(snapshot))
        with copier.copy(snapshot, spec, rows, lambda builder: builder.model(spec)) as copied:
            if copied and any(row.imported_order for row in rows):
                live = language_model(snapshot, spec)
                if copied not in (joined := live.derived(_by_copy)):
                    joined[copied] = _with_live_imports(copied, live)
                copied = joined[copied]
            yield copied or language_model(snapshot, spec)

    @contextmanager
    def peek(self) -> Iterator[LanguageModel]:
        with self._snapshot() as snapshot:
            model = copy(language_model(snapshot, self.spec))
            if self._copier:
                rows = self.spec.all_rows(snapshot)
                model.batch_chars = self._copier.batch_chars(snapshot, self.spec, rows)
            yield model

    @contextmanager
    def pinned(self) -> Iterator[ModelHandle]:
        with self._snapshot() as snapshot:
            handle = copy(self)
            handle._pin = snapshot.pinned()
            yield handle

    def for_job(self, tokens: int, resources: Resources) -> ModelHandle:
        handle = copy(self)
        if estimator_named(self.spec.smoothing or DEFAULT_SMOOTHING).weighs_contexts:
            tokens *= LOOKUPS_TO_WEIGH
        handle._copier = Copier(tokens, resources)
        return handle

    def version(self) -> str:
        with self._snapshot() as snapshot:
            return self._version_in(snapshot)

    def info(self) -> StoreInfo:
        with self._snapshot() as snapshot:
            return store_info(snapshot, [row for row, _ in self.spec.models(snapshot)])

    @contextmanager
    def contents(self) -> Iterator[ModelContents]:
        with self._snapshot() as snapshot:
            model = language_model(snapshot, self.spec)
            yield ModelContents(model.vocabulary, model.ingredients(), snapshot.settings)

    def guard(self) -> Guard:
        return store_guard(self.database)

    def against(self, name: str) -> ModelHandle:
        return type(self)(self.database, replace(self.spec, against=name))

    def order(self) -> int:
        with self._snapshot() as snapshot:
            if rows := self._existing_rows(snapshot):
                return self.spec.order_of(snapshot, rows)
            return self.spec.order or snapshot.settings.order

    def smoothing(self) -> str:
        with self._snapshot() as snapshot:
            rows = self._existing_rows(snapshot)
            if any(row.imported_order for row in rows):
                return language_model(snapshot, self.spec).smoothing
            return self.spec.smoothing_of(snapshot, rows)

    def adapting_parameters(self) -> CacheParameters:
        with self._snapshot() as snapshot:
            return adapting_parameters(snapshot, self.spec)

    def stepper(self) -> Stepper:
        def step(state: DecoderState, word: str | bytes) -> Step:
            with self.open() as model:
                return model.stepper(state, word)

        return step

    def _snapshot(self) -> AbstractContextManager[Snapshot]:
        return (self._pin or self.database.snapshot)()

    def _version_in(self, snapshot: Snapshot) -> str:
        specs = [self.spec] if self.spec.against is None else [self.spec, self.spec.rival]
        weights = [weight for spec in specs for _, weight in spec.models(snapshot)]
        rows = self.spec.all_rows(snapshot)
        spec = replace(self.spec, smoothing=self.spec.smoothing_of(snapshot, rows))
        return f"{spec} {weights} {models_version(snapshot, rows)}"

    def _existing_rows(self, snapshot: Snapshot) -> list[ModelRow]:
        """Return the chosen models' rows, or none if they have not been added yet."""
        with suppress(ModelError):
            return [row for row, _ in self.spec.models(snapshot)]
        return []


class PreloadedModel(StoredModel):
    """A stored model that is copied into memory at once, and again when it is unpickled.

    Its scores stay those of that commit. What needs more than scores reads the store.
    """

    may_copy = False

    def __init__(self, database: Database, spec: ModelSpec) -> None:
        super().__init__(database, spec)
        with database.snapshot() as snapshot:
            self._model = Builder(snapshot, Workspace(Resources.of(), math.inf)).model(spec)
            self._version = self._version_in(snapshot)
            self._adapting = adapting_parameters(snapshot, spec)
        self._contrasts: dict[str, ModelHandle] = {}  # by the name of the rival

    def __reduce__(self) -> tuple[Any, ...]:
        return PreloadedModel, (self.database, self.spec)

    def __str__(self) -> str:
        return f"{super().__str__()}, preloaded"

    def open(self) -> AbstractContextManager[LanguageModel]:  # type: ignore[override]
        return nullcontext(self._model)

    def version(self) -> str:
        return self._version

    def adapting_parameters(self) -> CacheParameters:
        return self._adapting

    def against(self, name: str) -> ModelHandle:
        if name not in self._contrasts:
            contrast = super().against(name)
            if super().version() != self._version:
                raise ModelError(
                    f"the model has changed since it was preloaded, so {option('against')} can't "
                    "load its rival as of then; preload it again"
                )
            self._contrasts[name] = contrast
        return self._contrasts[name]

    # The model never changes, so these need no snapshot.
    pinned, for_job = ModelHandle.pinned, ModelHandle.for_job  # type: ignore[assignment]
    peek = ModelHandle.peek  # type: ignore[assignment]
    order, smoothing, stepper = ModelHandle.order, ModelHandle.smoothing, ModelHandle.stepper


def _with_live_imports(copied: LanguageModel, live: LanguageModel) -> LanguageModel:
    """Return a model with the counted parts of a job's copy, and the imports of this snapshot.

    An import is never copied for a job, since hash tables would fill its gaps, which shows.
    """
    model = copy(copied if isinstance(copied, CountedModel | Mixture) else live)
    if isinstance(model, Mixture) and isinstance(live, Mixture):
        pairs = zip(model.parts, live.parts, strict=True)
        model.parts = [own if isinstance(own[0], CountedModel) else other for own, other in pairs]
    model.contrast = tuple(map(_with_live_imports, copied.contrast, live.contrast))
    return model


def _by_copy(_live: LanguageModel) -> WeakKeyDictionary[LanguageModel, LanguageModel]:
    return WeakKeyDictionary()


def in_store(handle: ModelHandle) -> StoredModel:
    """Return a handle if it is a store's, or else raise `ModelError`."""
    if not isinstance(handle, StoredModel):
        raise ModelError("this needs counts, and a model file holds only probabilities")
    return handle
