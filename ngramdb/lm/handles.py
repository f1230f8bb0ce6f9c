"""How the public `Model` gets hold of a language model for the length of one call."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ngramdb.errors import ModelError
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import build_model, counted_parts, language_model
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.preloaded import Preloaded


class ModelHandle(ABC):
    """It lasts as long as the public model does, and goes with it into a pickle."""

    @abstractmethod
    def current(self) -> AbstractContextManager[LanguageModel]:
        """The language model to use now. It must not be kept past the `with` block."""

    def order(self) -> int:
        with self.current() as model:
            return model.order

    def smoothing(self) -> str:
        with self.current() as model:
            return model.smoothing

    def stored(self) -> "StoreHandle":
        """The handle on the model's counts, for what can't be done without them."""
        raise ModelError("this needs counts, and the model holds only probabilities")


class FixedHandle(ModelHandle):
    """A model that never changes."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def __str__(self) -> str:
        return f"{type(self._model).__name__}, order {self._model.order}"

    def current(self) -> AbstractContextManager[LanguageModel]:
        return nullcontext(self._model)


class StoreHandle(ModelHandle):
    """A model of a store: at its latest commit or, if preloaded, as it was at the start."""

    def __init__(self, database: Database, spec: ModelSpec, preload: bool = False) -> None:
        self.database, self.spec = database, spec
        self._preloaded = None
        with database.snapshot() as snapshot:
            if preload:
                models = counted_parts(build_model(snapshot, spec))
                rows, estimator = [model.row for model in models], models[0].estimator
                lookup = Preloaded(snapshot, rows, estimator.order, estimator.raw_from)
                self._preloaded = build_model(lookup, spec)
            elif snapshot.models:  # a store without any may get this one later
                spec.models(snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreHandle, (self.database, self.spec, self._preloaded is not None)

    def __str__(self) -> str:
        spec = self.spec
        names = "+".join(name for name, _ in spec.weights) or "the default model"
        order = f"order {spec.order}" if spec.order else "the store's order"
        described = f"{names} of {self.database.path}, {spec.smoothing}, {order}"
        return f"{described}, preloaded" if self._preloaded else described

    @contextmanager
    def current(self) -> Iterator[LanguageModel]:
        if self._preloaded:
            yield self._preloaded
        else:
            with self.database.snapshot() as snapshot:
                yield language_model(snapshot, self.spec)

    def order(self) -> int:
        """An empty store has one too."""
        if self._preloaded:
            return self._preloaded.order
        with self.database.snapshot() as snapshot:
            return self.spec.order or snapshot.settings.order

    def smoothing(self) -> str:
        return self.spec.smoothing

    def stored(self) -> "StoreHandle":
        return self
