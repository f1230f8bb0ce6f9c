"""Finding the likeliest whole words after some text, whatever a model's tokens are."""

import re
from abc import ABC, abstractmethod

from ngramdb.lm.protocol import LanguageModel
from ngramdb.query.predict import TYPO_ODDS, Ranking
from ngramdb.results import Prediction
from ngramdb.spelling.prefixes import in_any_case, one_edit_away
from ngramdb.spelling.trust import TrustedWords
from ngramdb.tokens.symbols import RESERVED, START, UNKNOWN_ID, is_word
from ngramdb.tokens.tokenizer import Tokenizer

_CURLED = re.compile("[“”„«»‘]")


def readable(model: LanguageModel, text: str) -> str:
    """Return text with straight quotation marks for those that the model lacks, as editors curl."""

    def known(mark: re.Match[str]) -> str:
        if UNKNOWN_ID not in model.vocabulary.encode_few(model.tokenizer.tokens(mark[0])):
            return mark[0]
        return "'" if mark[0] == "‘" else '"'

    return _CURLED.sub(known, text)


class WordFinder(ABC):
    """A finder of words. `tokenizer` is what splits text into such words.

    `sentence` is always the text of a sentence so far, with any space before the word.
    """

    tokenizer: Tokenizer

    @abstractmethod
    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start as typed, in any letter case, best first."""

    @abstractmethod
    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        """Return the k likeliest next words, and punctuation marks if they are wanted."""

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start one slip away, with the slip's odds included."""
        return []


class TokenFinder(WordFinder):
    """A finder for a model whose tokens are words."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self.tokenizer = model, model.tokenizer
        self._doubts = model.derived(TrustedWords).doubts

    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        return self._ranking(sentence, k, False).starting_with(in_any_case(self.tokenizer, typed))

    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        return self._ranking(sentence, k, with_marks).starting_with([""])

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        slips = one_edit_away(self._model, in_any_case(self.tokenizer, typed))
        found = self._ranking(sentence, k, False).among(slips)
        return [Prediction(each.token, each.prob * TYPO_ODDS) for each in found]

    def _ranking(self, sentence: str, k: int, with_marks: bool) -> Ranking:
        def is_offered(token: str) -> bool:
            is_fit = token not in RESERVED if with_marks else is_word(token)
            return is_fit and not self._doubts(token)

        tokens = self.tokenizer.tokens(readable(self._model, sentence))
        context = self._model.context_of([START, *tokens])
        return Ranking(self._model, context, None, k, is_offered)
