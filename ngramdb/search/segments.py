"""A segment: a chunk of kept text, ready to be searched."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb.tokens.chunks import END
from ngramdb.tokens.normalizing import folded

# Enough for the longest pattern with the widest context on both sides.
_LEAD = 3 * limits.MAX_PATTERN_TOKENS + 2
_FEW_BYTES = 4096  # beyond these, numpy counts faster than `bytes.count`


@dataclass(frozen=True)
class Segment:
    """A chunk of kept text, preceded by a lead of the last tokens before it.

    At the start of a text, the lead is one END. Whatever is found belongs to the segment in which
    it ends, so that nothing is lost at a chunk's edge.
    """

    words: bytes  # the token list, with a space before and after each. It may have repeats
    indices: Array  # the text, as indices into the token list
    lead: int  # how many of the indices belong to the lead
    sentences_before: int  # the sentence ends before the lead, counting the one at the start
    tokens_before: int  # the text's tokens before the lead; -1 at the start, which has an extra END
    numbers: Array | None = None  # of its sentences, where some were left out
    kept: Array | None = None  # the places that its tokens had before that
    whole: "Segment | None" = None  # the segment that they had them in

    def tokens(self) -> list[bytes]:
        """Return the token list that `indices` refers to."""
        return self.words[1:-1].split(b" ")

    @cached_property
    def folded_words(self) -> bytes:
        """Return `words` without the differences of letter case."""
        if self.whole:
            return self.whole.folded_words
        return folded(self.words.decode(errors="replace")).encode()

    def containing(self, needle: bytes, ignore_case: bool = False) -> list[int]:
        """Return the indices in the token list of the tokens that hold some bytes.

        A space at either end of `needle` stands for that end of the token.
        """
        words, found = self.folded_words if ignore_case else self.words, []
        index, counted, place = -1, 0, 0
        while (place := words.find(needle, place)) >= 0:
            index += _count_spaces(words, counted, place + 1)
            found.append(index)
            counted = place + 1
            place = words.find(b" ", counted)
        return found

    def positions(self, places: Array) -> Array:
        """Return where the tokens at some places are among all the tokens of the text."""
        return self.tokens_before + (places if self.kept is None else self.kept.take(places))

    def sentences(self, places: Array) -> Array:
        """Return the number of the sentence at each place, counting from 1 within the text."""
        ends_before = np.flatnonzero(self.indices == END).searchsorted(places)
        if self.numbers is None:
            return self.sentences_before + ends_before
        return self.numbers.take(ends_before)

    def only(self, chosen: Array) -> "Segment":
        """Return the segment with only the sentences that a mask of all the text's picks."""
        is_end = self.indices == END
        ends_before = np.cumsum(is_end) - is_end
        numbers = self.sentences_before + np.arange(ends_before[-1] + 1)
        wanted = chosen.take(numbers - 1, mode="clip") & (numbers > 0)
        kept = np.flatnonzero(wanted.take(ends_before))
        indices, lead = self.indices.take(kept), int(kept.searchsorted(self.lead))
        if not wanted[0]:  # the first sentence that is left needs an end before it
            indices, kept = np.insert(indices, 0, END), np.insert(kept, 0, 0)
            lead, wanted[0] = lead + 1, True
        return Segment(
            self.words, indices, lead, 0, self.tokens_before, numbers[wanted], kept, self
        )


def with_lead(words: bytes, indices: Array, previous: Segment | None) -> Segment:
    """Return the segment for an unpacked chunk, led by the last tokens of the previous segment."""
    if previous is None:
        indices = np.concatenate([np.zeros(1, indices.dtype), indices])
        return Segment(b" %b " % words, indices, 1, 0, -1)
    before, tail = previous.indices[:-_LEAD], previous.indices[-_LEAD:]
    used, lead = np.unique(np.concatenate([[END], tail]), return_inverse=True)  # END stays 0
    edges = np.flatnonzero(np.frombuffer(previous.words, np.uint8) == ord(" "))
    added = [previous.words[edges[index] + 1 : edges[index + 1]] for index in used[1:].tolist()]
    last = words.count(b" ")
    lead = np.where(lead[1:] == END, END, lead[1:] + last)
    dtype = np.min_scalar_type(max(last + len(added), 256))
    return Segment(
        b" ".join([b"", words, *added, b""]),
        np.concatenate([lead, indices], dtype=dtype, casting="unsafe"),
        len(tail),
        previous.sentences_before + int(np.count_nonzero(before == END)),
        previous.tokens_before + len(before),
    )


def _count_spaces(words: bytes, start: int, stop: int) -> int:
    if stop - start <= _FEW_BYTES:
        return words.count(b" ", start, stop)
    return int(np.count_nonzero(np.frombuffer(words, np.uint8)[start:stop] == ord(" ")))
