"""A stand-in for the `kenlm` module, which reads a store in place of an ARPA or binary file.

Names, arguments and results are that module's. Call `install()` before importing code that does
`import kenlm`.
"""

import enum
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import total_ordering
from typing import Any

import ngramdb
from ngramdb.smoothing.registry import ESTIMATORS
from ngramdb.symbols import START, STOP, UNKNOWN

Word = str | bytes

_LOG_ZERO = -99.0  # as in an ARPA file


def install() -> None:
    """Make `import kenlm` give this module."""
    sys.modules["kenlm"] = sys.modules[__name__]


class LoadMethod(enum.IntEnum):
    """Accepted and ignored: pass `preload=True` to `Model` to hold it in memory."""

    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(enum.IntEnum):
    """Accepted and ignored."""

    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """Accepted and ignored."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


@dataclass(frozen=True, slots=True)
class FullScoreReturn:
    """A word's log10 probability, the length of its longest seen n-gram, and whether it is OOV."""

    log_prob: float
    ngram_length: int
    oov: bool


@total_ordering
class State:
    """The words that can still matter to the next. Equal states give equal scores."""

    __slots__ = ("_words",)

    def __init__(self) -> None:
        self._words: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<State: {' '.join(self._words)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._words == other._words

    def __lt__(self, other: "State") -> bool:
        return self._words < other._words

    def __hash__(self) -> int:
        return hash(self._words)


class Model:
    """Further keyword arguments go to `Store.model`: `name`, `order`, `smoothing`, `preload`…"""

    def __init__(
        self, path: str | bytes | os.PathLike[str], config: Config | None = None, **options: Any
    ) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            self._model = ngramdb.open(os.fsdecode(path)).model(**options)
            self.order = self._model.order
        except ngramdb.NgramDBError as error:
            raise _LoadError(f"Cannot read model '{os.fsdecode(path)}' ({error})") from error

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __contains__(self, word: Word) -> bool:
        return not self._step((), _text(word))[0].oov

    def score(self, sentence: Word, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of words that are separated by white space."""
        return sum((score for score, _, _ in self.full_scores(sentence, bos, eos)), 0.0)

    def perplexity(self, sentence: Word) -> float:
        return float(10.0 ** (-self.score(sentence) / (len(_words(sentence)) + 1)))

    def full_scores(
        self, sentence: Word, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Each word's log10 probability, matched length, and whether it is an OOV."""
        for score in self._model.trace(_words(sentence) + [STOP] * eos, [START] * bos):
            result = _result(score)
            yield result.log_prob, result.ngram_length, result.oov

    def BeginSentenceWrite(self, state: State) -> None:
        state._words = (START,)

    def NullContextWrite(self, state: State) -> None:
        state._words = ()

    def BaseScore(self, in_state: State, word: Word, out_state: State) -> float:
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def BaseFullScore(self, in_state: State, word: Word, out_state: State) -> FullScoreReturn:
        result, out_state._words = self._step(in_state._words, _text(word))
        return result

    def _step(self, context: tuple[str, ...], word: str) -> tuple[FullScoreReturn, tuple[str, ...]]:
        (score,) = self._model.trace([word], context)
        # Only a seen n-gram can be the context of another, unless the estimator doesn't back off.
        kept = score.matched if self._model.smoothing in _BACKING_OFF else self.order
        words = (*context, UNKNOWN if score.oov else score.token)
        kept = 0 if word == STOP else min(kept, self.order - 1, len(words))
        return _result(score), words[len(words) - kept :]


LanguageModel = Model

_BACKING_OFF = {name for name, kind in ESTIMATORS.items() if kind.exportable}


class _LoadError(ngramdb.StoreError, OSError):
    pass


def _result(score: ngramdb.TokenScore) -> FullScoreReturn:
    oov = score.oov or score.token == UNKNOWN
    return FullScoreReturn(max(score.log10_prob, _LOG_ZERO), score.matched, oov)


def _text(word: Word) -> str:
    return word.decode(errors="replace") if isinstance(word, bytes) else word


def _words(sentence: Word) -> list[str]:
    return _text(sentence).split()
