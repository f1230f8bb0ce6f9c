"""Listing a pattern's matches in their contexts, counting them, and ranking them."""

import heapq
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from ngramdb import limits
from ngramdb._util.arguments import whole_number
from ngramdb._util.arrays import Array, tallied
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.results import Match, NgramCount
from ngramdb.search.pattern import Pattern
from ngramdb.search.segments import TextScan
from ngramdb.storage.lookup.sources import Entry
from ngramdb.tokens.chunks import END
from ngramdb.tokens.symbols import START
from ngramdb.tokens.tokenizer import Text


def search(
    scan: TextScan, text: Text, k: int, width: int, count: bool, top: bool
) -> list[Match] | list[NgramCount] | int:
    """Return a pattern's concordance lines, its number of matches, or its commonest matches."""
    require(not (count and top), f"give {option('count', True)} or {option('top', True)}, not both")
    k, width = whole_number(k, "k"), whole_number(width, "width", 0, limits.MAX_PATTERN_TOKENS)
    pattern = Pattern.of(text, scan)
    if count:
        return sum(len(pattern.starts(segment)) for _, segment in scan.segments())
    return _commonest_matches(scan, pattern, k) if top else _concordance(scan, pattern, k, width)


def _commonest_matches(scan: TextScan, pattern: Pattern, k: int) -> list[NgramCount]:
    """Return the k n-grams that match a pattern most often. Ties go by text, as in `top`."""
    counts: Counter[bytes] = Counter()
    offsets = np.arange(len(pattern.places))[:, None]
    for _, segment in scan.segments():
        if len(starts := pattern.starts(segment)):
            ngrams, times = tallied(segment.indices.take(starts + offsets).astype(np.int64))
            tokens = segment.tokens()
            for ngram, count in zip(ngrams.T.tolist(), times.tolist(), strict=True):
                words = [tokens[index] for index in ngram]
                if pattern.from_start:
                    words[0] = START.encode()
                counts[b" ".join(words)] += count
    best = heapq.nsmallest(k, counts.items(), key=lambda item: (-item[1], item[0]))
    return [NgramCount(ngram.decode(), count) for ngram, count in best]


@dataclass
class _Line:
    """A concordance line being built, whose right context may go on in the next segment."""

    source: Entry
    sentence: int
    left: list[bytes]
    match: list[bytes]
    right: list[bytes] = field(default_factory=list)

    def extend(self, following: Array, tokens: list[bytes], width: int) -> bool:
        """Add following tokens to the right context, up to `width` or the sentence's end.

        `following` holds indices into `tokens`. Return whether the context is still unfinished.
        """
        indices = following[: width - len(self.right)].tolist()
        self.right += _to_sentence_end(indices, tokens)
        return len(self.right) < width and END not in indices


def _concordance(scan: TextScan, pattern: Pattern, k: int, width: int) -> list[Match]:
    """Return a pattern's first k matches, with up to `width` tokens of the sentence each side."""
    lines: list[_Line] = []
    unfinished: list[_Line] = []
    with closing(scan.segments()) as segments:
        for selected, segment in segments:
            starts = pattern.starts(segment)[: k - len(lines)]
            if len(starts) or unfinished:
                indices, tokens = segment.indices, segment.tokens()
                following = indices[segment.lead :]
                unfinished = [each for each in unfinished if each.extend(following, tokens, width)]
                firsts = starts + 1 if pattern.from_start else starts
                ends = starts + len(pattern.places) - (1 if pattern.to_end else 0)
                for first, end, sentence in np.transpose(
                    [firsts, ends, segment.sentences(firsts)]
                ).tolist():
                    before = indices[max(first - width, 0) : first].tolist()
                    left = _to_sentence_end(before[::-1], tokens)[::-1]
                    match = [tokens[index] for index in indices[first:end].tolist()]
                    line = _Line(selected.source, sentence, left, match)
                    lines.append(line)
                    if line.extend(indices[end:], tokens, width):
                        unfinished.append(line)
            if len(lines) == k and not unfinished:
                break

    def joined(tokens: list[bytes]) -> str:
        return scan.snapshot.tokenizer.join([token.decode() for token in tokens])

    return [
        Match(
            each.source.model,
            each.source.name,
            each.sentence,
            joined(each.left),
            joined(each.match),
            joined(each.right),
            *scan.places(each.source).of(each.sentence),
        )
        for each in lines
    ]


def _to_sentence_end(indices: list[int], tokens: list[bytes]) -> list[bytes]:
    """Return the tokens that some indices stand for, stopping at the first sentence end."""
    return [tokens[index] for index in takewhile(lambda index: index != END, indices)]
