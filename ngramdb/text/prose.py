"""Telling hard-wrapped prose from true lines, and splitting it into one sentence a line."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from ngramdb._util.arguments import extra
from ngramdb.text.normalizing import normalize
from ngramdb.text.spacing import runs_together

SAMPLE_CHARS = 200_000  # how much of a text's start shows whether it is wrapped
PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n|\u2029")

_LINE_BREAK = re.compile(r"(?<=\S)[^\S\n]*\n\s*(?=\S)")
_WINDOW_CHARS = 20_000  # of a long paragraph, given to the splitter at once
_ITALICS = re.compile(r"_(?<!\w_)([^_\s][^_]*)(?<!\s)_(?!\w)")

_STOPS = ".!?…。！？।॥؟۔።։។။།"
_CLOSERS = "\"'’”»«)]_*」』）》 "
_OPENERS = "\"'‘“«„([_*「『（《 \t"
# A full stop counts where it can hardly be an abbreviation's.
_SENTENCE_END = re.compile(
    rf"[{_STOPS}](?:(?<!\.)|(?<=[a-z]{{6}}.)\s|(?<= .)\s|\W{{0,3}}\n\n|\W{{0,3}}\s[^\W\da-z]\w)"
)
_LEAST_LINES, _LEAST_PAIRS = 10, 6
_MARGINS, _UNSPACED_MARGINS = range(40, 121), range(20, 121)


@dataclass(slots=True)
class Splitter:
    """Finds the sentences in texts, as the option `split` says.

    Attributes:
        found_wrapped: Whether `auto` has taken any text for prose.
    """

    split: str = "auto"
    language: str = "en"
    found_wrapped: bool = False

    def is_prose(self, start: str) -> bool:
        """Return whether a text is prose, given all of it or its first `SAMPLE_CHARS`."""
        if self.split != "auto" or not (("\n" in start or "\r" in start) and is_wrapped(start)):
            return self.split == "sentences"
        self.found_wrapped = True
        return True

    def any_prose(self, texts: list[str]) -> bool:
        """Return whether any of some texts is prose. It is quick for those of one line."""
        joined = "".join(texts)
        may_be = self.split == "sentences" or "\n" in joined or "\r" in joined
        return may_be and any(map(self.is_prose, texts))

    def told(self, blocks: Iterable[str]) -> tuple[bool, Iterator[str]]:
        """Return whether the text in some blocks is prose, and the blocks."""
        rest, start, size = iter(blocks), [], 0
        for block in rest if self.split == "auto" else ():
            start.append(block)
            if (size := size + len(block)) >= SAMPLE_CHARS:
                break
        return self.is_prose("".join(start)), chain(start, rest)

    def lines(self, blocks: Iterable[str]) -> Iterator[str]:
        """Return some blocks with LF for their line ends as pieces that have a sentence a line."""
        is_prose, blocks = self.told(blocks)
        return self.sentences(blocks) if is_prose else blocks

    def text(self, text: str) -> str:
        """Return what `lines` does for one string."""
        return "".join(self.sentences([text])).rstrip("\n") if self.is_prose(text) else text

    def sentences(self, blocks: Iterable[str]) -> Iterator[str]:
        """Yield the sentences of prose, each ending in LF. A very long one comes in pieces.

        An empty string follows each block's sentences, so that a caller can keep pace with the
        blocks. Blank lines separate paragraphs, whose other line breaks are unwrapped.
        """
        pending = ""
        for block in blocks:
            *paragraphs, pending = PARAGRAPH_BREAK.split(pending + normalize(block))
            for paragraph in paragraphs:
                yield from self._of_paragraph(paragraph)
            words = pending.rstrip()
            # Of trailing white space, only a line end matters: it may begin a paragraph break.
            gap = "\n" if "\n" in pending[len(words) :] else " "
            if len(words) > _WINDOW_CHARS:
                *finished, words = self._of_paragraph(words)
                yield from finished
            pending = words.rstrip() + gap
            yield ""
        yield from self._of_paragraph(pending)

    def _of_paragraph(self, paragraph: str) -> Iterator[str]:
        text = unwrapped(paragraph)
        if "_" in text:  # the marks of italics become punctuation, under every tokenizer alike
            text = _ITALICS.sub(r"_ \1 _", text)
        return _sentences(text, self.language)


def is_wrapped(text: str) -> bool:
    """Return whether a text's first lines were plainly broken at a margin, in mid-sentence.

    Joining true lines is worse than missing some prose, so every one of the signs must be there.
    """
    if text.count("\n") < _LEAST_LINES - 1 and text.count("\r") < _LEAST_LINES - 1:
        return False
    # The sample is the same whichever line ends the text has, and however its accents are spelled.
    sample = text[:SAMPLE_CHARS].replace("\r\n", "\n").replace("\r", "\n")
    if not unicodedata.is_normalized("NFC", sample):
        sample = normalize(sample)
    sample = sample[: SAMPLE_CHARS * 3 // 4]
    lines = list(map(str.rstrip, sample.split("\n")))
    pairs = list(filter(all, pairwise(lines)))
    if len(pairs) < _LEAST_PAIRS or len(lines) - lines.count("") < _LEAST_LINES:
        return False
    margin = sorted([len(line) for line, _ in pairs])[len(pairs) * 98 // 100 - 1]
    if margin not in _UNSPACED_MARGINS:
        return False
    slack, unspaced, running_on, starts = len(pairs) * 0.3, 0, 0, Counter[str]()
    for line, following in pairs:
        word = following.split(None, 1)[0]
        if is_unspaced := runs_together(line[-1], word):
            word, unspaced = word[0], unspaced + 1
        if len(line) + 1 + len(word) <= 0.85 * margin and (slack := slack - 1) < 0:
            return False  # too many next words would have fitted
        first = word.lstrip(_OPENERS)[:1]
        if first.isalpha() and not (first.isupper() or ends_sentence(line)):
            running_on += line[-1].isalpha() or not is_unspaced  # verse ends its lines in commas
            starts[word] += 1
    return (
        (margin in _MARGINS or 2 * unspaced > len(pairs))
        and running_on >= 0.4 * len(pairs)
        and 2 * max(starts.values()) < running_on  # as the lines of a log or a template are not
        and 20 * len(_SENTENCE_END.findall(sample)) > len(pairs)
    )


def ends_sentence(text: str) -> bool:
    """Return whether a text ends in a full stop or the like, perhaps within quotes."""
    return (text.rstrip(_CLOSERS)[-1:] or " ") in _STOPS


def unwrapped(paragraph: str) -> str:
    """Return a paragraph on one line, with single spaces."""
    if "\n" in paragraph and not paragraph.isascii():
        paragraph = _LINE_BREAK.sub(_unwrapped, paragraph)
    return " ".join(paragraph.split())


def _unwrapped(line_break: re.Match[str]) -> str:
    """Return what replaces a line break in a paragraph: a space, or "" in an unspaced script."""
    text, (start, end) = line_break.string, line_break.span()
    return "" if runs_together(text[start - 1], text[end]) else " "


def _sentences(text: str, language: str) -> Iterator[str]:
    """Yield each sentence of an unwrapped paragraph, ending in LF.

    A sentence longer than `_WINDOW_CHARS` comes in pieces, of which only the last has the LF.
    """
    segment = extra("sentencex", "sentences", "splitting sentences").segment
    start = 0
    while start < len(text):
        stop = text.find(" ", start + _WINDOW_CHARS) + 1 or len(text)
        window = text[start:stop]
        sentences = [s for s in segment(language, window) if s.strip()] or [window]
        if stop < len(text):
            if len(sentences) == 1:
                yield window
                start = stop
                continue
            stop = start + (window.rindex(sentences.pop().strip()))  # it may be unfinished
        yield from (sentence.strip() + "\n" for sentence in sentences)
        start = stop
