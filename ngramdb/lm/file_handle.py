"""The handle on an ARPA file or a KenLM binary."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.finished.formats.arpa import ArpaFile
from ngramdb.finished.formats.detect import model_format, recorded_settings, settings_path
from ngramdb.finished.formats.probing import mapped
from ngramdb.finished.hashed.building import hashed_model
from ngramdb.finished.hashed.model import HashedModel
from ngramdb.inputs.files import path_text
from ngramdb.lm.handles import Contents, ModelHandle
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import ModelInfo, StoreInfo
from ngramdb.settings import Settings, StrPath
from ngramdb.storage.requested import RequestedSettings
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.vocabulary import WordList


class FileHandle(ModelHandle):
    """The file is read when it is first queried, and then never again."""

    def __init__(self, path: StrPath, tokenizer: str | None, lowercase: bool | None) -> None:
        self.path = os.path.abspath(path)
        self.settings, _ = RequestedSettings(None, tokenizer, lowercase).over(
            recorded_settings(self.path)
        )
        self._is_binary = model_format(self.path) == "kenlm"
        self._model: HashedModel | None = None
        self._loading = threading.Lock()

    def __getstate__(self) -> tuple[str, Settings, bool]:
        return self.path, self.settings, self._is_binary

    def __setstate__(self, state: tuple[str, Settings, bool]) -> None:
        self.path, self.settings, self._is_binary = state
        self._model, self._loading = None, threading.Lock()

    def __str__(self) -> str:
        return f"{self.path}, {self.settings.tokenizer}"

    def load(self) -> HashedModel:
        """A binary is mapped, and an ARPA file is parsed into the same form."""
        with self._loading:
            if self._model is None:
                tokenizer = tokenizer_of(self.settings)
                if self._is_binary:
                    self._model = HashedModel(mapped(self.path), tokenizer)
                else:
                    with closing(ArpaFile(self.path)) as file:
                        self._model = hashed_model(file, tokenizer)
                self._model.name = path_text(os.path.basename(self.path))
            return self._model

    def current(self) -> AbstractContextManager[LanguageModel]:
        return nullcontext(self._model or self.load())

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        """An ARPA file is streamed, so that an export needs no memory for it."""
        if self._is_binary:
            yield Contents(self.load().vocabulary, [(self.load(), 1.0)], self.settings)
        else:
            with closing(ArpaFile(self.path)) as file:
                yield Contents(WordList(file.words), [(file, 1.0)], self.settings)

    def guard(self) -> Guard:
        return not_an_input([self.path, settings_path(self.path)])

    def info(self) -> StoreInfo:
        """As if it were a store of format 0 with one imported model."""
        model, settings = self.load(), self.settings
        described = ModelInfo(
            model.name, 0, 0, 0, len(model.vocabulary), model.tables.counts, [], [], True
        )
        return StoreInfo(
            self.path, 0, model.order, settings.tokenizer, settings.lowercase, False, [described]
        )
