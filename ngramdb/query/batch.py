"""Texts as a model reads them: ids, in windows, a bounded number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.windows import all_windows
from ngramdb.errors import InputError
from ngramdb.inputs.streams import string_blocks
from ngramdb.inputs.texts import Texts, running_text
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import ProgressCallback
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.encoder import encoded
from ngramdb.tokens.tokenizer import Text


@dataclass(frozen=True, slots=True)
class Batch:
    """Some texts, tokenised. Text i has the tokens from `bounds[i]` to `bounds[i + 1]`."""

    ids: Array  # with OOV for a word outside the vocabulary
    bounds: Array
    chunk: Chunk | None = None

    @classmethod
    def of(cls, model: LanguageModel, texts: Sequence[Text], with_tokens: bool = False) -> "Batch":
        """Only `with_tokens` does it get a `chunk`, which has their strings."""
        tokenizer, chunk = model.tokenizer, None
        joined = "".join(string_blocks(tokenizer.lines(texts), "the text"))
        if with_tokens:
            chunk, line_ends = tokenizer.encode(joined)
            ids = model.vocabulary.encode(chunk.tokens).take(chunk.indices)
        else:
            ids, line_ends = model.encode_text(joined)
        if len(line_ends) > len(texts):  # some text has several lines
            lines = [tokenizer.line(text).count("\n") + 1 for text in texts]
            line_ends = line_ends[np.cumsum(lines) - 1]
        return cls(ids, np.append(0, line_ends), chunk)

    def sums(self, values: Array) -> Array:
        """The total of each text's values."""
        filled = np.flatnonzero(np.diff(self.bounds))
        sums = np.zeros(len(self.bounds) - 1)
        sums[filled] = np.add.reduceat(values, self.bounds[filled], dtype=float)
        return sums


def corpus_windows(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None = None
) -> Iterator[tuple[Array, Array]]:
    """`all_windows` of any amount of text, which must not be empty."""
    chunks = encoded(running_text(texts, model.tokenizer), model.tokenizer)
    pieces = (model.vocabulary.encode(chunk.tokens).take(chunk.indices) for chunk in chunks)
    meter = ProgressMeter(progress, "scoring", None, "tokens")
    for batch, oov in all_windows(pieces, model.order):
        yield batch, oov
        meter.advance(len(oov))
    require_text(meter.done)


def require_text(tokens: int) -> None:
    """Refuse an input that turned out to have no tokens."""
    if not tokens:
        raise InputError("there is no text to score: the input is empty or blank")
