"""How the public `Model` borrows a language model for the length of one call."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from ngramdb.errors import ModelError
from ngramdb.finished.tables import DecoderState, Step, Stepper
from ngramdb.lm.building import adapting_parameters, language_model
from ngramdb.lm.origins import Loaded, ModelOrigin, StoreOrigin
from ngramdb.lm.protocol import LanguageModel
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot


class Pinned(NamedTuple):
    """A model as it was at one moment, which any thread may borrow, whatever is committed."""

    current: Callable[[], AbstractContextManager[LanguageModel]]
    adapting_parameters: Callable[[], CacheParameters]
    version: Callable[[], str]  # gives a text that differs for any model with other answers


class ModelHandle(ABC):
    """Lends a language model. It lasts as long as the public `Model`, and is pickled with it."""

    origin: ModelOrigin

    @abstractmethod
    def current(self) -> AbstractContextManager[LanguageModel]:
        """Lend the model to use now, in this thread. Don't keep it past the `with` block."""

    @abstractmethod
    def pinned(self) -> AbstractContextManager[Pinned]:
        """Hold the model as it is now, for the length of a `with` block."""

    @abstractmethod
    def against(self, name: str) -> "ModelHandle":
        """Return a handle on the same model, whose scores are compared with another's."""

    def order(self) -> int:
        """Return the model's order, which is known even before any text is added."""
        with self.current() as model:
            return model.order

    def smoothing(self) -> str:
        """Return the estimator's name, which is known even before any text is added."""
        with self.current() as model:
            return model.smoothing

    @abstractmethod
    def adapting_parameters(self) -> CacheParameters:
        """Return the parameters with which the model adapts to a document."""

    def stepper(self) -> Stepper:
        """Return a function that scores one word for a decoder, and that may be kept."""

        def step(state: DecoderState, word: str | bytes) -> Step:
            with self.current() as model:
                return model.stepper(state, word)

        return step

    def require_unchanged(self) -> None:  # noqa: B027
        """Raise `StoreError` if a kept stepper would read a file that has been overwritten."""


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
            if any(row.imported_order for row in self._existing_rows(snapshot)):
                return language_model(snapshot, self._spec).smoothing
            return self._spec.smoothing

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


class FixedHandle(ModelHandle):
    """Lends a model that never changes: a model file's, or a preloaded copy of a store's.

    With `preload` it is loaded at once, and again when it is unpickled. Otherwise the first query
    loads it.
    """

    def __init__(self, origin: ModelOrigin, preload: bool = False) -> None:
        self.origin, self._preload = origin, preload
        if preload:
            self._loaded = origin.load()

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedHandle, (self.origin, self._preload)

    def __str__(self) -> str:
        return f"{self.origin}, preloaded" if self._preload else str(self.origin)

    @cached_property
    def _loaded(self) -> Loaded:
        return self.origin.load()

    def current(self) -> AbstractContextManager[LanguageModel]:
        self._loaded.require_unchanged()
        return nullcontext(self._loaded.model)

    def pinned(self) -> AbstractContextManager[Pinned]:
        return nullcontext(
            Pinned(self.current, self.adapting_parameters, lambda: self._loaded.version)
        )

    def against(self, name: str) -> "FixedHandle":
        return FixedHandle(self.origin.against(name), self._preload)

    def require_unchanged(self) -> None:
        self._loaded.require_unchanged()

    def adapting_parameters(self) -> CacheParameters:
        return self._loaded.adapting_parameters

    def stepper(self) -> Stepper:
        return self._loaded.model.stepper
