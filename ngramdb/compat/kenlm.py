"""A stand-in for the `kenlm` module, which reads a store as well as an ARPA or binary file.

Names, arguments and results are that module's. Call `install()` before importing code that does
`import kenlm`.
"""

import enum
import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any, Unpack

from ngramdb.db.database import Database
from ngramdb.errors import NgramDBError, StoreError, require
from ngramdb.lm.handles import FileModel, ModelHandle
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import PreloadedModel, StoredModel
from ngramdb.modelfiles.format import model_format
from ngramdb.modelfiles.tables import LOG_ZERO, DecoderState, Stepper
from ngramdb.settings import EstimatorOptions, Mix
from ngramdb.text.symbols import START, STOP
from ngramdb.text.tokenizer import Verbatim

Word = str | bytes

_NEVER = -math.inf
# Looking at a binary's size and times for every word would slow `BaseScore` by a third.
_SECONDS_BETWEEN_CHECKS = 1e-4


def install() -> None:
    """Make `import kenlm` give this module."""
    sys.modules["kenlm"] = sys.modules[__name__]


class LoadMethod(enum.IntEnum):
    """KenLM's ways to load a file. They are ignored; `preload=True` holds a store in memory."""

    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(enum.IntEnum):
    """KenLM's levels of warning about an ARPA file. They are accepted and ignored."""

    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """KenLM's options for loading a model. They are accepted and ignored."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


@dataclass(frozen=True, slots=True)
class FullScoreReturn:
    """A word's log10 probability, the length of its longest seen n-gram, and whether it is OOV."""

    log_prob: float
    ngram_length: int
    oov: bool


@dataclass(order=True, unsafe_hash=True, slots=True)
class State:
    """What a decoder must remember of the words so far. Equal states give equal scores."""

    _words: DecoderState = ()


class Model:
    """A model of a store, or a model file.

    Args:
        path: The store, ARPA file or KenLM binary.
        config: Accepted and ignored.
        name, mix, preload, estimator: As for `Store.model`. A model file takes only `preload`,
            which it ignores.

    Raises:
        OSError: The model can't be read. It is an `ngramdb.StoreError` too.
    """

    _next_check = 0.0

    def __init__(
        self,
        path: str | bytes | os.PathLike[str],
        config: Config | None = None,
        *,
        name: str | None = None,
        mix: Mix | None = None,
        preload: bool = False,
        **estimator: Unpack[EstimatorOptions],
    ) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            spec = ModelSpec.of(name, mix, **estimator)
            self._handle = _open(os.fsdecode(path), spec, preload)
            self.order = self._handle.order()
        except NgramDBError as error:
            raise _LoadError(f"Cannot read model '{os.fsdecode(path)}' ({error})") from error

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __contains__(self, word: Word) -> bool:
        self._handle.require_unchanged()
        return not self._step((), _text(word))[2]

    def score(self, sentence: Word, bos: bool = True, eos: bool = True) -> float:
        """Return the log10 probability of a sentence, whose words are separated by white space.

        With `bos` it starts with `<s>`, and with `eos` a `</s>` is scored at its end.
        """
        return sum((score for score, _, _ in self.full_scores(sentence, bos, eos)), 0.0)

    def perplexity(self, sentence: Word) -> float:
        """Return the perplexity of a sentence's words and its end."""
        return float(10.0 ** (-self.score(sentence) / (len(_words(sentence)) + 1)))

    def full_scores(
        self, sentence: Word, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Yield each word's log10 probability, its matched length, and whether it is an OOV."""
        words = [*_words(sentence), STOP] if eos else _words(sentence)
        with self._handle.open() as model:
            state, scores = model.stepper((), START)[3] if bos else (), []
            for word in words:
                score, matched, oov, state = model.stepper(state, word)
                scores.append((_finite(score), matched, oov))
        if eos:  # KenLM doesn't call the end an OOV, even in a model that lacks `</s>`
            scores[-1] = _finite(score), matched, False
        yield from scores

    def BeginSentenceWrite(self, state: State) -> None:
        """Set a state to `<s>`."""
        self._handle.require_unchanged()
        state._words = self._step((), START)[3]

    def NullContextWrite(self, state: State) -> None:
        """Set a state to no context."""
        state._words = ()

    def BaseScore(self, in_state: State, word: Word, out_state: State) -> float:
        """Return a word's log10 probability after `in_state`, and set `out_state` to follow it."""
        if perf_counter() > self._next_check:
            self._handle.require_unchanged()
            self._next_check = perf_counter() + _SECONDS_BETWEEN_CHECKS
        text = word if isinstance(word, str) else _text(word)
        score, _, _, out_state._words = self._step(in_state._words, text)
        return score if score > _NEVER else LOG_ZERO

    def BaseFullScore(self, in_state: State, word: Word, out_state: State) -> FullScoreReturn:
        """Do as `BaseScore` does, and also give the matched length and whether the word is OOV."""
        self._handle.require_unchanged()
        score, matched, oov, out_state._words = self._step(in_state._words, _text(word))
        return FullScoreReturn(_finite(score), matched, oov)

    @cached_property
    def _step(self) -> Stepper:
        """Return the function that scores a word. It is kept, since a decoder calls it often."""
        return self._handle.stepper()

    def __getstate__(self) -> dict[str, Any]:
        local = "_step", "_next_check"  # they mean nothing in another process
        return {name: value for name, value in vars(self).items() if name not in local}


LanguageModel = Model


class _LoadError(StoreError, OSError):
    """A failure to load, which programs written for KenLM can catch as `OSError`."""


def _open(path: str, spec: ModelSpec, preload: bool) -> ModelHandle:
    """Return a handle on a store's model or on a model file, whichever the path holds."""
    if not model_format(path):
        return (PreloadedModel if preload else StoredModel)(Database(path), spec)
    require(
        spec == ModelSpec(), "a model file holds one finished model, so there is nothing to choose"
    )
    return FileModel(path)


def _finite(score: float) -> float:
    """Return a log10 probability with -99 for minus infinity, as KenLM's are always finite."""
    return score if score > _NEVER else LOG_ZERO


def _text(word: Word) -> Word:
    """Return a word as a string, unless it is bytes that are not UTF-8. A binary may hold those."""
    try:
        return word.decode() if isinstance(word, bytes) else word
    except UnicodeDecodeError:
        return word


def _words(sentence: Word) -> Sequence[Word]:
    text = _text(sentence)
    return list(map(_text, text.split())) if isinstance(text, bytes) else Verbatim().runs(text)
