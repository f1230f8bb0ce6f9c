"""Mending the spelling of texts."""

import re
from collections import Counter
from collections.abc import Sequence

from ngramdb.errors import InputError, ModelError
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import Correction, Edit
from ngramdb.spelling.beam import Change, best_changes
from ngramdb.spelling.lattice import Lattices
from ngramdb.spelling.lexicon import WORD
from ngramdb.tokens.tokenizer import Text

_LINE = re.compile(r"[^\r\n]+")


def correct_batch(model: LanguageModel, texts: Sequence[Text]) -> list[Correction]:
    """Return each text with its spelling mended. Each line is corrected by itself."""
    if not model.tokenizer.has_words:
        raise ModelError(
            "correct chooses among whole words, and this model's tokens are characters or "
            "subwords; build a store with the words tokenizer"
        )
    strings = [text for text in texts if isinstance(text, str)]
    if len(strings) < len(texts):
        raise InputError("correct takes text as it was typed, not a list of tokens")
    lattices = model.derived(Lattices)
    lines = [(n, line) for n, text in enumerate(strings) for line in _LINE.finditer(text)]
    recurring = list(map(_recurring, strings))
    places = (lattices.places(line.string, *line.span(), recurring[n]) for n, line in lines)
    found = best_changes(model, places)
    changes: list[list[Change]] = [[] for _ in strings]
    for (number, _), more in zip(lines, found, strict=True):
        changes[number] += more
    return list(map(_applied, strings, changes))


def _recurring(text: str) -> set[str]:
    """Return the words that a text has more than once, in lower case."""
    return {word for word, times in Counter(WORD.findall(text.lower())).items() if times > 1}


def _applied(text: str, changes: list[Change]) -> Correction:
    """Return the correction that results from making some changes, in order, to a text."""
    pieces, done = [], 0
    for start, end, new, _ in changes:
        pieces += [text[done:start], new]
        done = end
    edits = [Edit(start, end, text[start:end], new, others) for start, end, new, others in changes]
    edits = [edit for edit in edits if edit.new != edit.old]
    return Correction(text, "".join(pieces) + text[done:], edits)
