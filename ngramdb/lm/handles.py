"""How the public `Model` gets hold of a language model for the length of one call."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from ngramdb._util.outfiles import Guard, not_an_input
from ngramdb.finished.listing import NgramListing
from ngramdb.lm.mixture import parts_of
from ngramdb.lm.protocol import LanguageModel
from ngramdb.settings import Settings
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.tokens.vocabulary import Vocabulary


class Contents(NamedTuple):
    """What an export is made from."""

    vocabulary: Vocabulary
    parts: Sequence[tuple[LanguageModel | NgramListing, float]]  # with their weights
    settings: Settings


class ModelHandle(ABC):
    """It lasts as long as the public model does, and goes with it into a pickle."""

    @abstractmethod
    def current(self) -> AbstractContextManager[LanguageModel]:
        """The model to use now, in this thread. It must not be kept past the `with` block."""

    def for_running_text(self) -> AbstractContextManager[LanguageModel]:
        """The current model, or one with other ids that scores running text alike, but faster."""
        return self.current()

    def pinned(self) -> AbstractContextManager["ModelHandle"]:
        """A handle through which several threads see the model as it is now."""
        return nullcontext(self)

    def order(self) -> int:
        with self.current() as model:
            return model.order

    def smoothing(self) -> str:
        with self.current() as model:
            return model.smoothing

    def cache_parameters(self) -> CacheParameters:
        """How the model adapts to a document, if it is asked to."""
        return CacheParameters()

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        """The model's parts, for an export."""
        with self.current() as model:
            yield Contents(model.vocabulary, parts_of(model), Settings())

    def guard(self) -> Guard:
        """Keeps outputs off the files that the model comes from."""
        return not_an_input([])


class FixedHandle(ModelHandle):
    """A model in memory that never changes."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def __str__(self) -> str:
        return f"{type(self._model).__name__}, order {self._model.order}"

    def current(self) -> AbstractContextManager[LanguageModel]:
        return nullcontext(self._model)
