"""Splitting hard-wrapped prose into one sentence a line."""

import re
from collections.abc import Iterable, Iterator

from ngramdb._util.arguments import extra
from ngramdb.text.normalizing import normalize
from ngramdb.text.spacing import runs_together

_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n|\u2029")
_LINE_BREAK = re.compile(r"(?<=\S)[^\S\n]*\n\s*(?=\S)")
_WINDOW_CHARS = 20_000  # of a long paragraph, given to the splitter at once


def split_sentences(blocks: Iterable[str], language: str) -> Iterator[str]:
    """Yield the sentences of prose, each ending in LF. A very long one comes in several pieces.

    An empty string follows each block's sentences, so that a caller can keep pace with the blocks.
    Blank lines separate paragraphs, and the line breaks within a paragraph are unwrapped.
    """
    pending = ""
    for block in blocks:
        *paragraphs, pending = _PARAGRAPH_BREAK.split(pending + normalize(block))
        for paragraph in paragraphs:
            yield from _sentences(paragraph, language)
        words = pending.rstrip()
        # Of trailing white space, only a line end matters: it may begin a paragraph break.
        gap = "\n" if "\n" in pending[len(words) :] else " "
        if len(words) > _WINDOW_CHARS:
            *finished, words = _sentences(words, language)
            yield from finished
        pending = words.rstrip() + gap
        yield ""
    yield from _sentences(pending, language)


def _unwrapped(line_break: re.Match[str]) -> str:
    """Return what replaces a line break in a paragraph: a space, or "" in an unspaced script."""
    text, (start, end) = line_break.string, line_break.span()
    return "" if runs_together(text[start - 1], text[end]) else " "


def _sentences(paragraph: str, language: str) -> Iterator[str]:
    """Yield each sentence of a paragraph, ending in LF.

    A sentence longer than `_WINDOW_CHARS` comes in pieces, of which only the last has the LF.
    """
    segment = extra("sentencex", "sentences", "splitting sentences").segment
    text = " ".join(_LINE_BREAK.sub(_unwrapped, paragraph).split())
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
