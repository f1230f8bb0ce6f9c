"""Where a model comes from, and how the public `Model` borrows it for the length of one call."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.db.database import Database, store_guard
from ngramdb.db.describe import models_version, store_info
from ngramdb.db.lookup import ModelRow
from ngramdb.db.requested import RequestedSettings
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import ModelError, option
from ngramdb.files.finding import path_text
from ngramdb.lm.building import adapting_parameters, build_model, language_model
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.habits import SomeHabit
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.lm.spec import ModelSpec
from ngramdb.modelfiles import format_named
from ngramdb.modelfiles.detect import model_format
from ngramdb.modelfiles.finishing import Contents, Listed
from ngramdb.modelfiles.settings_file import recorded_settings, settings_path
from ngramdb.modelfiles.tables import DecoderState, MappedFile, Step, Stepper
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.vocabulary import WordList


class Loaded(NamedTuple):
    """A model in memory, with the parameters that it adapts by."""

    model: LanguageModel
    version: str  # changes whenever its answers may
    adapting_parameters: CacheParameters = CacheParameters()
    file: MappedFile | None = None  # if the model is mapped from one

    def require_unchanged(self) -> None:
        """Raise `StoreError` if the model is mapped from a file that has been overwritten."""
        if self.file:
            self.file.require_unchanged()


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

    def habits(self, kind: type[SomeHabit]) -> list[SomeHabit]:
        """Return one kind of habit for each of the models, as their wording shows it."""
        return []

    def against(self, name: str) -> "ModelOrigin":
        """Return the origin of the same model, to be compared with another one of its store."""
        raise ModelError(
            f"{option('against')} compares two models of one store, so import this file into it"
        )


class FileOrigin(ModelOrigin):
    """A file that holds a finished model. It is read once, when it is first loaded."""

    def __init__(self, path: StrPath, tokenizer: str | None, lowercase: bool | None) -> None:
        self.path = os.path.abspath(path)
        self._requested = RequestedSettings(None, tokenizer, lowercase)
        self._read_description()

    def _read_description(self) -> None:
        """Find out the file's settings and format, and note which version of it they describe."""
        self._version = _version_of(self.path)
        self.settings, _ = self._requested.over(recorded_settings(self.path))
        # The ARPA reader says what is wrong with a file of no known format.
        self._format = model_format(self.path) or format_named("arpa")

    def _follow_replacement(self) -> None:
        """Read the description again if the file was replaced before this process had read it."""
        if "_model" not in vars(self) and _version_of(self.path) != self._version:
            self._read_description()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __str__(self) -> str:
        return f"{self.path}, {self.settings.tokenizer}"

    def load(self) -> Loaded:
        model = self._model
        version = f"{self._version} {self.settings.fingerprint()}"
        return Loaded(model, version, file=model.tables.file)

    @cached_property
    def _model(self) -> FinishedModel:
        self._follow_replacement()
        name, tables = path_text(os.path.basename(self.path)), self._format.open_tables(self.path)
        return FinishedModel(name, tables, tokenizer_of(self.settings))

    def info(self) -> StoreInfo:
        """Describe the file as if it were a store of format 0 with one imported model."""
        self.load().require_unchanged()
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
        self._follow_replacement()
        asked = self._requested
        options = [option("tokenizer", asked.tokenizer)] if asked.tokenizer else []
        options += [option("lowercase", True)] if asked.lowercase else []
        if self._format.is_binary:
            self.load().require_unchanged()
            model = self._model
            yield Contents(model.vocabulary, model.ingredients(), self.settings, options)
        else:
            with closing(self._format.open_listing(self.path)) as listing:
                listed = Listed(listing.order, lambda: listing)
                yield Contents(WordList(listing.words), [listed], self.settings, options)

    def guard(self) -> Guard:
        return not_an_input([self.path, settings_path(self.path)])


def _version_of(path: str) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is missing."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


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
        from ngramdb.lm.habits import habit_of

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
