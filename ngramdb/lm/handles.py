"""How the public `Model` borrows a language model for the length of one call."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

from ngramdb.finished.tables import DecoderState, Step, Stepper
from ngramdb.lm.origins import Loaded, ModelOrigin
from ngramdb.lm.protocol import LanguageModel
from ngramdb.smoothing.cache import CacheParameters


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


class FixedHandle(ModelHandle):
    """Lends a model that never changes: a model file's, or a preloaded copy of a store's.

    With `preload` it is loaded at once, and again when it is unpickled. Otherwise the first query
    loads it.
    """

    def __init__(self, origin: ModelOrigin, preload: bool = False) -> None:
        self.origin, self._preload = origin, preload
        if preload:
            self._loaded.require_unchanged()  # which loads it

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
