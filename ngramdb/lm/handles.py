"""What the public `Model` holds and opens for each call, and the handle on a model file.

The handles on a store's models are in `stored.py`, so that a query of a file imports none of that.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.db.requested import RequestedSettings
from ngramdb.errors import ModelError, option
from ngramdb.files.input_file import path_text
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.modelfiles import format_named
from ngramdb.modelfiles.finishing import Listed, ModelContents
from ngramdb.modelfiles.format import model_format, recorded_settings, settings_path
from ngramdb.modelfiles.tables import Stepper
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import Resources, StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.vocabulary import WordList


class ModelHandle(ABC):
    """A model that can be opened. It lasts as long as a public `Model`, and is pickled with it."""

    may_copy = False  # whether `for_job` has a choice to make

    @abstractmethod
    def open(self) -> AbstractContextManager[LanguageModel]:
        """Lend the model to use now, in this thread. Don't keep it past the `with` block."""

    @abstractmethod
    def version(self) -> str:
        """Return a text that changes whenever the model's answers may."""

    @abstractmethod
    def info(self) -> StoreInfo:
        """Return the model's settings and sizes."""

    @abstractmethod
    def contents(self) -> AbstractContextManager[ModelContents]:
        """Lend what an export of the model is made from."""

    @abstractmethod
    def guard(self) -> Guard:
        """Return the guard that keeps an output from replacing the model's own files."""

    def pinned(self) -> AbstractContextManager["ModelHandle"]:
        """Lend a handle that any thread may open, and that sees no later commit."""
        return nullcontext(self)

    def for_job(self, tokens: int, resources: Resources) -> "ModelHandle":
        """Return a handle for scoring about so many tokens, or 0 for a stream.

        Opening it may copy the model into memory.
        """
        return self

    def peek(self) -> AbstractContextManager[LanguageModel]:
        """Lend the model as `open` does, but only to plan a job, so that nothing is copied."""
        return self.open()

    def against(self, name: str) -> "ModelHandle":
        """Return a handle on the same model, whose scores are compared with another's."""
        raise ModelError(
            f"{option('against')} compares two models of one store, so import this file into it"
        )

    def order(self) -> int:
        """Return the model's order, which is known even before any text is added."""
        with self.open() as model:
            return model.order

    def smoothing(self) -> str:
        """Return the estimator's name, which is known even before any text is added."""
        with self.open() as model:
            return model.smoothing

    def adapting_parameters(self) -> CacheParameters:
        """Return the parameters with which the model adapts to a document."""
        return CacheParameters()

    def stepper(self) -> Stepper:
        """Return a function that scores one word for a decoder, and that may be kept."""
        with self.open() as model:
            return model.stepper

    def require_unchanged(self) -> None:  # noqa: B027
        """Raise `StoreError` if a kept stepper would read a file that has been overwritten."""


class FileModel(ModelHandle):
    """The finished model in an ARPA file or a binary. It is read when it is first opened."""

    def __init__(
        self, path: StrPath, tokenizer: str | None = None, lowercase: bool | None = None
    ) -> None:
        self.path = os.path.abspath(path)
        self._requested = RequestedSettings(None, tokenizer, lowercase)
        self._read_description()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __str__(self) -> str:
        return f"{self.path}, {self._settings.tokenizer}"

    def open(self) -> AbstractContextManager[LanguageModel]:
        self.require_unchanged()
        return nullcontext(self._model)

    def require_unchanged(self) -> None:
        if file := self._model.tables.file:
            file.require_unchanged()

    def version(self) -> str:
        self.require_unchanged()
        return f"{self._stamp} {self._settings.fingerprint()}"

    def info(self) -> StoreInfo:
        """Describe the file as if it were a store of format 0 with one imported model."""
        self.require_unchanged()
        model, settings = self._model, self._settings
        described = ModelInfo(
            model.name, 0, 0, 0, model.vocab_size, model.tables.sizes, [], [], imported=True
        )
        return StoreInfo(
            self.path, 0, model.order, settings.tokenizer, settings.lowercase, False, [described]
        )

    @contextmanager
    def contents(self) -> Iterator[ModelContents]:
        """Lend the file's n-grams. A text file is streamed, so that it needs no memory."""
        self._follow_replacement()
        asked = self._requested
        options = [option("tokenizer", asked.tokenizer)] if asked.tokenizer else []
        options += [option("lowercase", True)] if asked.lowercase else []
        if self._format.is_binary:
            with self.open() as model:
                yield ModelContents(model.vocabulary, model.ingredients(), self._settings, options)
        else:
            with closing(self._format.open_listing(self.path)) as listing:
                listed = Listed(listing.order, lambda: listing)
                yield ModelContents(WordList(listing.words), [listed], self._settings, options)

    def guard(self) -> Guard:
        return not_an_input([self.path, settings_path(self.path)])

    @cached_property
    def _model(self) -> FinishedModel:
        self._follow_replacement()
        name, tables = path_text(os.path.basename(self.path)), self._format.open_tables(self.path)
        return FinishedModel(name, tables, tokenizer_of(self._settings))

    def _read_description(self) -> None:
        """Find out the file's settings and format, and note which version of it they describe."""
        self._stamp = _stamp_of(self.path)
        self._settings, _ = self._requested.over(recorded_settings(self.path))
        # The ARPA reader says what is wrong with a file of no known format.
        self._format = model_format(self.path) or format_named("arpa")

    def _follow_replacement(self) -> None:
        """Read the description again if the file was replaced before this process had read it."""
        if "_model" not in vars(self) and _stamp_of(self.path) != self._stamp:
            self._read_description()


def _stamp_of(path: str) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is missing."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None
