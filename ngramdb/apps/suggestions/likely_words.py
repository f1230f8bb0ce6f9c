"""Finding the likeliest whole words after a sentence so far, whatever a model's tokens are.

That sentence is text, and ends in any space that comes before the word. A finder's `tokenizer` is
what splits text into its words.
"""

import heapq
import re
from bisect import bisect_left
from functools import partial
from itertools import count

import numpy as np
import regex

from ngramdb._util.arrays import Array
from ngramdb._util.progress import check_deadline
from ngramdb.apps.spelling.lexicon import TrustedWords
from ngramdb.lm.predict import TYPO_ODDS, Ranking, in_any_case, one_edit_away
from ngramdb.lm.protocol import LanguageModel, last
from ngramdb.results import Prediction
from ngramdb.text.basic_tokenizers import Words
from ngramdb.text.normalizing import folded
from ngramdb.text.spacing import runs_together
from ngramdb.text.symbols import RESERVED, START, UNKNOWN_ID, is_word

_CURLED = re.compile("[“”„«»‘]")
_WORD_PART = regex.compile(r"[\w'’\ufffd]+ ?")  # U+FFFD stands for a part of a character
_STEPS_PER_WORD = 60  # the search gives up after so many tokens for each word wanted
_BRANCHES = 12
_LONGEST_WORD = 100  # bytes


def readable(model: LanguageModel, text: str) -> str:
    """Return text with straight quotation marks for those that the model lacks, as editors curl."""

    def known(mark: re.Match[str]) -> str:
        if UNKNOWN_ID not in model.vocabulary.encode_few(model.tokenizer.tokens(mark[0])):
            return mark[0]
        return "'" if mark[0] == "‘" else '"'

    return _CURLED.sub(known, text)


class TokenFinder:
    """A finder for a model whose tokens are words."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self.tokenizer = model, model.tokenizer
        self._doubts = model.derived(TrustedWords).doubts

    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start as typed, in any letter case, best first."""
        return self._ranking(sentence, k, False).starting_with(in_any_case(self.tokenizer, typed))

    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        """Return the k likeliest next words, and punctuation marks if they are wanted."""
        return self._ranking(sentence, k, with_marks).starting_with([""])

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        """Return the k likeliest words that start one slip away, with the slip's odds included."""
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


class PieceFinder:
    """A finder for a model whose tokens are characters or subwords. It mends no slips.

    A best-first search adds a token at a time. A word is finished with the probability that the
    next token starts something else: a space, a punctuation mark, or the sentence's end.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model, self.tokenizer = model, Words(model.tokenizer.lowercase)
        self._ids = model.vocabulary.ids
        tokens = model.vocabulary.decode(self._ids)
        self._spellings = [
            (token not in RESERVED and model.tokenizer.written(token)) or b"" for token in tokens
        ]
        self._places = {spelling: place for place, spelling in enumerate(self._spellings)}
        self._sorted = sorted(range(len(tokens)), key=self._spellings.__getitem__)
        self._goes_on = np.array(list(map(_continues_a_word, self._spellings)))
        self._after_a_space = np.flatnonzero(
            [each[:1] == b" " and _continues_a_word(each[1:] or b"a") for each in self._spellings]
        )

    def starting_with(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        # Any letters can go on in capitals here, so those are tried only if they were typed.
        forms = typed, typed.lower(), typed.capitalize()
        starts = {typed, *(start for form in forms for start in self.tokenizer.prefixes(form))}
        return self._search(sentence, [start.encode() for start in starts], k)

    def following(self, sentence: str, k: int, with_marks: bool) -> list[Prediction]:
        return self._search(sentence, [b""], k)

    def mistyped_as(self, sentence: str, typed: str, k: int) -> list[Prediction]:
        return []

    def _search(self, sentence: str, starts: list[bytes], k: int) -> list[Prediction]:
        """Return the k likeliest words that have any of some starts, each in any case."""
        model, stripped = self._model, readable(self._model, sentence.strip())
        context = model.context_of([START, *model.tokenizer.tokens(stripped)])
        has_space = sentence[-1:].isspace() and len(self._after_a_space) > 0
        gaps = [b" " * has_space] if stripped else [b"", b" "]
        # Each item is a path: minus its probability, its turn, its context, its bytes, and what
        # they must start with. A finished word has no context.
        turns = count()
        paths: list[tuple[float, int, tuple[int, ...] | None, bytes, bytes]] = [
            (-1.0, next(turns), context, b"", gap + start)
            for gap in gaps
            for start in sorted(starts)
        ]
        found: dict[str, float] = {}
        for _ in range(_STEPS_PER_WORD * (k + 1) + 4 * max(map(len, starts))):
            if not paths or len(set(map(folded, found))) >= k:
                break
            check_deadline()
            score, _, ids, spelled, wanted = heapq.heappop(paths)
            word = spelled.decode(errors="replace").strip()
            if ids is None:
                found[word] = found.get(word, 0) - score
                continue
            probabilities = model.distribution(ids)
            if spelled.startswith(wanted) and is_word(word) and "\ufffd" not in word:
                is_whole = spelled.endswith(b" ") or runs_together(word, word[-1])
                ending = 1.0 if is_whole else float(probabilities[~self._goes_on].sum())
                heapq.heappush(paths, (score * ending, next(turns), None, spelled, wanted))
                if is_whole:
                    continue
            for place in self._next_places(probabilities, spelled, wanted):
                longer = last((*ids, int(self._ids[place])), model.order - 1)
                path = longer, spelled + self._spellings[place], wanted
                heapq.heappush(paths, (score * float(probabilities[place]), next(turns), *path))
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return [Prediction(word, found[word]) for word in ranked if found[word]]

    def _next_places(self, probabilities: Array, spelled: bytes, wanted: bytes) -> list[int]:
        """Return the places in the vocabulary of the tokens that are worth adding to a word."""
        if len(spelled) > _LONGEST_WORD or (spelled.strip() and spelled.endswith(b" ")):
            return []
        rest = wanted[len(spelled) :]
        if rest in (b"", b" "):
            fitting = self._after_a_space if rest else np.flatnonzero(self._goes_on)
        else:
            place_of = partial(bisect_left, self._sorted, key=self._spellings.__getitem__)
            fitting = np.array(self._sorted[place_of(rest) : place_of(rest + b"\xff")], np.int64)
        best = fitting.take(np.argsort(-probabilities.take(fitting), kind="stable")[:_BRANCHES])
        shorter = (self._places.get(rest[:size]) for size in range(1, len(rest)))
        return [*(place for place in shorter if place is not None), *best.tolist()]


def _continues_a_word(spelling: bytes) -> bool:
    """Return whether a token's bytes can be a part of a word that has begun."""
    return bool(_WORD_PART.fullmatch(spelling.decode(errors="replace")))
