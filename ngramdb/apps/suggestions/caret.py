"""Reading the text around an editor's caret: the sentence so far, and the word being typed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import regex

from ngramdb.text.places import token_places
from ngramdb.text.spacing import runs_together
from ngramdb.text.symbols import is_word
from ngramdb.text.tokenizer import Tokenizer

_REACH = 400  # characters on either side of the caret that can matter
_CLUSTER = regex.compile(r"\X")
_LINE_START = regex.compile(r"(?r)[\n\r\u2028\u2029]")
# A full stop needs a space after it, to tell it from that in a number or an address. A sentence
# often goes on after a quoted question.
_SENTENCE_END = regex.compile(
    r"(?r)(?P<word>[\w.]{0,20})(?:(?:\.[\p{Pe}\p{Pf}\"']*|[!?])\s|[\p{Sentence_Terminal}--[.!?]][\p{Pe}\p{Pf}]*+)",
    regex.V1,
)
_ABBREVIATION = regex.compile(r"(?:\p{Lu}\p{Ll}{0,3}|\p{L}|(?:\p{L}{1,2}\.)+\p{L}|mrs?|dr|vs)\.\s")
_REST_OF_WORD = regex.compile(r"(?:['’]?[\w--_]+)*", regex.V1)
_NEXT_WORD = regex.compile(r" *(\w[\w'’]*|\S)")
_LETTER = regex.compile(r"\w")
_OPENING = regex.compile(r"(?r)(?:[\p{Ps}—]|(?<![^\s\p{Ps}])[\"'\p{Pi}»])\Z")
_ADDRESS = regex.compile(r"(?r)(?:@|(?<!\S)#|://|www\.)[!-~]*\Z")
_RUN = regex.compile(r"(?r)\S*\Z")


@dataclass(frozen=True)
class Caret:
    """A place in a text, which is never inside a character or a cluster of them."""

    text: str
    place: int

    @staticmethod
    def at(text: str, place: int) -> "Caret":
        """Return the caret at a place, or at the end of the cluster that the place is in."""
        return Caret(text, _cluster_bounds(text, place)[1])

    @cached_property
    def before(self) -> str:
        """Return the line up to the caret, as far back as can matter."""
        start = max(self.place - _REACH, 0)
        found = _LINE_START.search(self.text, start, self.place)
        return self.text[found.end() if found else start : self.place]

    @cached_property
    def word_end(self) -> int:
        """Return where the word that the caret is in ends. Without spaces, that is at the caret."""
        text, place = self.text, self.place
        if runs_together(text[place - 1 : place], text[place - 1 : place]):
            return place
        rest = _REST_OF_WORD.match(text, place, place + _REACH)
        return _cluster_bounds(text, rest.end() if rest else place)[1]

    @property
    def next_word(self) -> str:
        """Return the word or mark that comes next on the line, or "" if there is none."""
        found = _NEXT_WORD.match(self.text, self.place, self.place + _REACH)
        return found[1] if found else ""

    @property
    def follows_letter(self) -> bool:
        return bool(_LETTER.match(self.text, self.place - 1))

    @property
    def follows_opening(self) -> bool:
        """Return whether a quotation, a bracket or an aside has just been opened."""
        return bool(_OPENING.match(self.before))

    @property
    def is_in_address(self) -> bool:
        """Return whether a web or mail address or a tag is being typed, which has no words."""
        return bool(_ADDRESS.match(self.before))

    def keeps_clusters(self, new: str) -> bool:
        """Return whether putting some text at the caret would join it to no cluster there."""
        before, after = self.before, self.text[self.place : self.place + _REACH]
        edges = len(before), len(before) + len(new)
        return all(_cluster_bounds(before + new + after, edge)[0] == edge for edge in edges)

    def word_starts(self, tokenizer: Tokenizer) -> list[int]:
        """Return where the word being typed may start, or nothing if the caret follows no word.

        A mark after a word, as in `don'`, may turn out to be a part of it. Where the tokenizer
        leaves punctuation on its words, a word may also start after that.
        """
        found = _RUN.search(self.before)
        if not found or not (run := found[0]):
            return []
        if run.isascii() and run.isalpha():  # the commonest case, which needs no tokenizer
            return [self.place - len(run)]
        chunk, _ = tokenizer.encode(run)
        tokens = [chunk.tokens[index] for index in chunk.indices.tolist()]
        starts = token_places(tokenizer, run, chunk)[0].tolist() if len(tokens) > 1 else [0]
        words = [
            start for start, token in zip(starts[-2:], tokens[-2:], strict=False) if is_word(token)
        ]
        places = [self.place - len(run) + start for start in words[-1:]]
        if words and not run[words[-1]].isalnum():
            letter = next((n for n, each in enumerate(run) if each.isalnum()), 0)
            places.append(self.place - len(run) + letter)
        return [
            each for each in dict.fromkeys(places) if _cluster_bounds(self.text, each)[0] == each
        ]


def last_sentence(before: str, is_abbreviation: Callable[[str], bool]) -> str:
    """Return the unfinished sentence that a line ends in, which may be blank.

    `is_abbreviation` is asked about each short word with a full stop.
    """
    for end in _SENTENCE_END.finditer(before):
        if not (_ABBREVIATION.fullmatch(end[0]) and is_abbreviation(end[0].rstrip())):
            return before[end.end() :]
    return before


def _cluster_bounds(text: str, place: int) -> tuple[int, int]:
    """Return the bounds of the cluster that a place is in, or the place twice if it is a bound."""
    start = max(place - _REACH, 0)
    if not text[max(place - 1, 0) : place + 1].isascii() or text[place - 1 : place] == "\r":
        for cluster in _CLUSTER.finditer(text[start : place + _REACH]):
            if start + cluster.start() < place < start + cluster.end():
                return start + cluster.start(), start + cluster.end()
    return place, place
