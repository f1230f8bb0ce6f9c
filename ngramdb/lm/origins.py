"""Where a model comes from: a store, or a model file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.errors import ModelError
from ngramdb.finished.contents import Contents, Listed
from ngramdb.finished.formats.detect import model_format
from ngramdb.finished.formats.registry import format_named
from ngramdb.finished.formats.settings_file import recorded_settings, settings_path
from ngramdb.inputs.files import path_text
from ngramdb.lm.building import adapting_parameters, build_model, language_model
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import StrPath
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.storage.database import Database
from ngramdb.storage.guard import store_guard
from ngramdb.storage.lookup.describe import store_info
from ngramdb.storage.requested import RequestedSettings
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.vocabulary import WordList


class Loaded(NamedTuple):
    """A model in memory, with the parameters that it adapts by."""

    model: LanguageModel
    adapting_parameters: CacheParameters = CacheParameters()


class ModelOrigin(ABC):
    """The place that holds a model. It answers the questions that are not about probabilities."""

    @abstractmethod
    def load(self) -> Loaded:
        """Return the model in memory, where it never changes."""

    @abstractmethod
    def info(self) -> StoreInfo:
        """Return the model's settings and sizes."""

    @abstractmethod
    def contents(self) -> AbstractContextManager[Contents]:
        """Lend what an export of the model is made from."""

    @abstractmethod
    def guard(self) -> Guard:
        """Return the guard that keeps an output from replacing the model's own files."""

    def require_store(self) -> "StoreOrigin":
        """Return the model's store and spec, or raise `ModelError` if it has no store."""
        raise ModelError("this needs counts, and a model file holds only probabilities")


@dataclass(frozen=True)
class StoreOrigin(ModelOrigin):
    """The model or mixture that a spec chooses in a store. Each method reads the latest commit."""

    database: Database
    spec: ModelSpec

    def __str__(self) -> str:
        names = "+".join(name for name, _ in self.spec.weights) or "the default model"
        order = f"order {self.spec.order}" if self.spec.order else "its own order"
        return f"{names} of {self.database.path}, {self.spec.smoothing}, {order}"

    def load(self) -> Loaded:
        with self.database.snapshot() as snapshot:
            model = build_model(snapshot, self.spec, preload=True)
            return Loaded(model, adapting_parameters(snapshot, self.spec))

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

    def require_store(self) -> "StoreOrigin":
        return self


class FileOrigin(ModelOrigin):
    """A file that holds a finished model. It is read once, when it is first loaded."""

    def __init__(self, path: StrPath, tokenizer: str | None, lowercase: bool | None) -> None:
        self.path = os.path.abspath(path)
        requested = RequestedSettings(None, tokenizer, lowercase)
        self.settings, _ = requested.over(recorded_settings(self.path))
        # The ARPA reader says what is wrong with a file of no known format.
        self._format = model_format(self.path) or format_named("arpa")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __str__(self) -> str:
        return f"{self.path}, {self.settings.tokenizer}"

    def load(self) -> Loaded:
        return Loaded(self._model)

    @cached_property
    def _model(self) -> FinishedModel:
        name, tables = path_text(os.path.basename(self.path)), self._format.open_tables(self.path)
        return FinishedModel(name, tables, tokenizer_of(self.settings))

    def info(self) -> StoreInfo:
        """Describe the file as if it were a store of format 0 with one imported model."""
        model, settings = self._model, self.settings
        described = ModelInfo(
            model.name, 0, 0, 0, model.vocab_size, model.tables.sizes, [], [], imported=True
        )
        return StoreInfo(
            self.path, 0, model.order, settings.tokenizer, settings.lowercase, False, [described]
        )

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        """Lend the file's n-grams. A text file is streamed, so that it needs no memory."""
        if self._format.is_binary:
            yield Contents(self._model.vocabulary, self._model.ingredients(), self.settings)
        else:
            with closing(self._format.open_listing(self.path)) as listing:
                listed = Listed(listing.order, lambda: listing)
                yield Contents(WordList(listing.words), [listed], self.settings)

    def guard(self) -> Guard:
        return not_an_input([self.path, settings_path(self.path)])
