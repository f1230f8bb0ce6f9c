"""Where a model comes from. A model file's origin is here, and a store's is in `stored.py`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.errors import ModelError
from ngramdb.finished.contents import Contents, Listed
from ngramdb.finished.formats.detect import model_format
from ngramdb.finished.formats.registry import format_named
from ngramdb.finished.formats.settings_file import recorded_settings, settings_path
from ngramdb.finished.mapped_file import MappedFile
from ngramdb.inputs.files import path_text
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.habits import SomeHabit
from ngramdb.lm.protocol import LanguageModel
from ngramdb.messages import option
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import StrPath
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.storage.requested import RequestedSettings
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.vocabulary import WordList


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
