"""Texts as a model reads them: ids, in windows, a bounded number at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.windows import windows, with_history
from ngramdb.errors import InputError
from ngramdb.inputs.streams import string_blocks
from ngramdb.inputs.texts import Texts, running_text
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.vocabulary import OOV
from ngramdb.results import ProgressCallback
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.encoder import encoded
from ngramdb.tokens.tokenizer import Text

_IDS_AT_ONCE = 1_500_000  # windows × order


@dataclass(frozen=True, slots=True)
class Batch:
    """Some texts, tokenised. Text i has the tokens from `bounds[i]` to `bounds[i + 1]`."""

    chunk: Chunk
    ids: Array  # with OOV for a word outside the vocabulary
    bounds: Array

    @classmethod
    def of(cls, model: LanguageModel, texts: Sequence[Text]) -> "Batch":
        lines = [model.tokenizer.line(text) for text in texts]
        joined = "".join(string_blocks("\n".join(lines) + "\n", "the text"))
        chunk, line_ends = model.tokenizer.encode(joined)
        if len(line_ends) > len(lines):  # some text has several lines
            line_ends = line_ends[np.cumsum([line.count("\n") + 1 for line in lines]) - 1]
        return cls(chunk, _ids(model, chunk), np.append(0, line_ends))

    def sums(self, values: Array) -> Array:
        """The total of each text's values."""
        filled = np.flatnonzero(np.diff(self.bounds))
        sums = np.zeros(len(self.bounds) - 1)
        sums[filled] = np.add.reduceat(values, self.bounds[filled], dtype=float)
        return sums


def all_windows(
    pieces: Iterable[Array], order: int, bos: bool = True
) -> Iterator[tuple[Array, Array]]:
    """The windows of a stream of ids in bounded batches, and which of them end in an OOV."""
    for batch in with_history(pieces, order, _IDS_AT_ONCE // order):
        yield windows(np.abs(batch), order, bos), batch[order - 1 :] == OOV


def corpus_windows(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None = None
) -> Iterator[tuple[Array, Array]]:
    """The same for any amount of text, which must not be empty."""
    chunks = encoded(running_text(texts, model.tokenizer), model.tokenizer)
    meter = ProgressMeter(progress, "scoring", None, "tokens")
    for batch, oov in all_windows((_ids(model, chunk) for chunk in chunks), model.order):
        yield batch, oov
        meter.advance(len(oov))
    if not meter.done:
        raise InputError("there is no text to score: the input is empty or blank")


def _ids(model: LanguageModel, chunk: Chunk) -> Array:
    return model.vocabulary.encode(chunk.tokens).take(chunk.indices)
