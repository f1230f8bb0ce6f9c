"""A stand-in for the `kenlm` module, which reads a store in place of an ARPA or binary file.

Names, arguments and results are that module's. Call `install()` before importing code that does
`import kenlm`.
"""

import enum
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import total_ordering

from ngramdb.errors import NgramDBError, StoreError
from ngramdb.lm.handles import StoreHandle
from ngramdb.lm.protocol import last
from ngramdb.lm.spec import Mix, ModelSpec
from ngramdb.query.probability import trace
from ngramdb.results import TokenScore
from ngramdb.storage.database import Database
from ngramdb.tokens.symbols import START, STOP, UNKNOWN
from ngramdb.tokens.verbatim import Verbatim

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
    """A model of a store.

    Args:
        path: The store.
        config: Accepted and ignored.
        name, mix, preload, delta, lambdas, order, smoothing, uniform_weight, vocab_size: As for
            `Store.model`.

    Raises:
        OSError: The model can't be read. It is an `ngramdb.StoreError` too.
    """

    def __init__(
        self,
        path: str | bytes | os.PathLike[str],
        config: Config | None = None,
        *,
        name: str | None = None,
        mix: Mix | None = None,
        preload: bool = False,
        delta: float | None = None,
        lambdas: Sequence[float] | None = None,
        order: int | None = None,
        smoothing: str | None = None,
        uniform_weight: float | None = None,
        vocab_size: int | None = None,
    ) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            spec = ModelSpec.of(
                name,
                mix,
                delta=delta,
                lambdas=lambdas,
                order=order,
                smoothing=smoothing,
                uniform_weight=uniform_weight,
                vocab_size=vocab_size,
            )
            self._handle = StoreHandle(Database(os.fsdecode(path)), spec, preload)
            self.order = self._handle.order()
        except NgramDBError as error:
            raise _LoadError(f"Cannot read model '{os.fsdecode(path)}' ({error})") from error

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __contains__(self, word: Word) -> bool:
        return not self._step((), _text(word))[0].oov

    def score(self, sentence: Word, bos: bool = True, eos: bool = True) -> float:
        """Score a sentence.

        Args:
            sentence: Words that are separated by white space.
            bos: Start with `<s>`.
            eos: Score `</s>` at the end.

        Returns:
            The log10 probability.
        """
        return sum((score for score, _, _ in self.full_scores(sentence, bos, eos)), 0.0)

    def perplexity(self, sentence: Word) -> float:
        """Score a sentence, whatever its length.

        Args:
            sentence: As for `score`.

        Returns:
            The perplexity of its words and its end.
        """
        return float(10.0 ** (-self.score(sentence) / (len(_words(sentence)) + 1)))

    def full_scores(
        self, sentence: Word, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Score each word of a sentence.

        Args:
            sentence, bos, eos: As for `score`.

        Returns:
            Each word's log10 probability, its matched length, and whether it is an OOV.
        """
        words = [*_words(sentence), STOP] if eos else _words(sentence)
        with self._handle.current() as model:
            scores = trace(model, words, [START] if bos else [])
        for result in map(_result, scores):
            yield result.log_prob, result.ngram_length, result.oov

    def BeginSentenceWrite(self, state: State) -> None:
        """Start a sentence.

        Args:
            state: Is set to `<s>`.
        """
        state._words = (START,)

    def NullContextWrite(self, state: State) -> None:
        """Start with no context.

        Args:
            state: Is emptied.
        """
        state._words = ()

    def BaseScore(self, in_state: State, word: Word, out_state: State) -> float:
        """Score one word.

        Args:
            in_state: The state before it.
            word: The word.
            out_state: Is set to the state after it.

        Returns:
            The log10 probability.
        """
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def BaseFullScore(self, in_state: State, word: Word, out_state: State) -> FullScoreReturn:
        """Score one word, in detail.

        Args:
            in_state, word, out_state: As for `BaseScore`.

        Returns:
            The log10 probability, the matched length, and whether the word is an OOV.
        """
        result, out_state._words = self._step(in_state._words, _text(word))
        return result

    def _step(self, context: tuple[str, ...], word: str) -> tuple[FullScoreReturn, tuple[str, ...]]:
        with self._handle.current() as model:
            (score,) = trace(model, [word], context)
            relevant = score.matched if model.backs_off else model.order
        words = (*context, UNKNOWN if score.oov else score.token)
        return _result(score), () if word == STOP else last(words, min(relevant, self.order - 1))


LanguageModel = Model


class _LoadError(StoreError, OSError):
    pass


def _result(score: TokenScore) -> FullScoreReturn:
    oov = score.oov or score.token == UNKNOWN
    return FullScoreReturn(max(score.log10_prob, _LOG_ZERO), score.matched, oov)


def _text(word: Word) -> str:
    return word.decode(errors="replace") if isinstance(word, bytes) else word


def _words(sentence: Word) -> list[str]:
    return Verbatim().runs(_text(sentence))
