"""Turning texts into the ids and windows that a model reads, a bounded amount at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError, option, warn
from ngramdb.files.corpus import Texts, running_text
from ngramdb.files.streams import string_blocks
from ngramdb.lm.protocol import LanguageModel
from ngramdb.results import ProgressCallback
from ngramdb.text.chunks import Chunk
from ngramdb.text.places import token_places
from ngramdb.text.symbols import SPACE, STOP_ID, is_word
from ngramdb.text.tokenizer import GIVEN, Characters, Text, Tokenizer, Whitespace, Words, encoded
from ngramdb.text.vocabulary import OOV
from ngramdb.text.windows import all_windows

_SAMPLE_CHARS = 5_000
_TRIES = 5  # batches to look into for one model, since text may just be foreign
_OTHER_TOKENIZERS = {"words": Words, "whitespace": Whitespace, "chars": Characters}


@dataclass(frozen=True, slots=True)
class Batch:
    """Some texts as one array of token ids. Text i runs from `bounds[i]` to `bounds[i + 1]`."""

    ids: Array  # with OOV for a word outside the vocabulary
    bounds: Array
    sizes: Array  # of each text, in tokens
    text: str  # as the tokenizer read it
    chunk: Chunk | None = None

    @classmethod
    def of(cls, model: LanguageModel, texts: Sequence[Text], with_tokens: bool = False) -> "Batch":
        """Tokenise texts for a model. With `with_tokens`, `chunk` holds the tokens' strings."""
        tokenizer, chunk = model.tokenizer, None
        joined = "".join(string_blocks(tokenizer.lines(texts), "the text"))
        if with_tokens:
            chunk, line_ends = tokenizer.encode(joined)
            ids = model.vocabulary.encode_chunk(chunk)
        else:
            ids, line_ends = model.vocabulary.encode_text(tokenizer, joined)
        if len(line_ends) > len(texts):  # some text has several lines
            lines = [tokenizer.line(text).count("\n") + 1 for text in texts]
            line_ends = line_ends[np.cumsum(lines) - 1]
        bounds = np.concatenate([[0], line_ends])
        return cls(ids, bounds, line_ends - bounds[:-1], joined, chunk)

    def places(self, tokenizer: Tokenizer, texts: Sequence[Text]) -> tuple[Array, Array]:
        """Return where each token starts and ends in its own text, or None in a list of tokens."""
        assert self.chunk
        sizes, counts = [len(tokenizer.line(text)) for text in texts], self.sizes
        offsets = np.repeat(np.cumsum(sizes) - sizes + np.arange(len(sizes)), counts)
        is_string = np.repeat([isinstance(text, str) for text in texts], counts)
        found = np.array(token_places(tokenizer, self.text, self.chunk)) - offsets
        found = found.clip(0, np.repeat(sizes, counts)).astype(object)
        found[:, ~is_string] = None
        return found[0], found[1]

    def counts(self, mask: Array) -> Array:
        """Return how many of each text's tokens are in a mask."""
        before = mask.nonzero()[0].searchsorted(self.bounds)
        return np.asarray(before[1:] - before[:-1])

    def sums(self, values: Array) -> Array:
        """Return the sum over each text of some values that are given for every token."""
        filled, sums = self.sizes.nonzero()[0], np.zeros(len(self.sizes))
        sums[filled] = np.add.reduceat(values, self.bounds[filled], dtype=float)
        return sums


def batch_chars(model: LanguageModel, jobs: int) -> int:
    """Return how much text to score at a time. More than two threads share the memory of two."""
    best = model.batch_chars
    return max(best * 2 // max(jobs, 2), min(best, 300_000))


def corpus_windows(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None = None
) -> Iterator[tuple[Array, Array]]:
    """Yield the windows of any amount of text in batches, with which of them end in an OOV.

    Raises `InputError` if there turns out to be no text.
    """

    def checked_ids(chunk: Chunk) -> Array:
        start = [chunk.tokens[index] for index in chunk.indices[:1000].tolist()]
        for part in {each.vocabulary: each for each in model.parts_by_weight()}.values():
            name = "the model" if part.vocabulary is model.vocabulary else "an imported model"
            warn_of_mismatch(part, " ".join(start), part.vocabulary.encode(start), name)
        return model.vocabulary.encode_chunk(chunk)

    pieces = map(checked_ids, encoded(running_text(texts, model.tokenizer), model.tokenizer))
    meter = ProgressMeter(progress, "scoring", None, "tokens")
    for batch, oov in all_windows(pieces, model.order):
        yield batch, oov
        meter.advance(len(oov))
    require_text(meter.done)


def require_text(tokens: int) -> None:
    """Raise `InputError` if an input turned out to have no tokens."""
    if not tokens:
        raise InputError("there is no text to score: the input is empty or blank")


def warn_of_mismatch(model: LanguageModel, text: str, ids: Array, name: str = "the model") -> None:
    """Warn if most of a text's tokens are unknown, but would be known if it were read otherwise."""
    unknown = np.count_nonzero(ids == OOV)
    if unknown and 2 * unknown > np.count_nonzero(ids != STOP_ID) and model.mismatch_tries < _TRIES:
        model.mismatch_tries += 1
        for tokenizer, sample, remedy in _readings(model, text[:_SAMPLE_CHARS].replace(GIVEN, " ")):
            words = list(filter(is_word, tokenizer.tokens(sample)))
            if 2 * np.count_nonzero(model.vocabulary.encode(words) != OOV) > len(words):
                if remedy:  # or else it lacks only punctuation
                    model.mismatch_tries = _TRIES
                    warn(f"{name} lacks most of the tokens, but knows them {remedy}")
                return


def _readings(model: LanguageModel, text: str) -> Iterator[tuple[Tokenizer, str, str]]:
    """Yield ways to read a text, from the model's own onwards, each with its advice."""
    own = model.tokenizer
    tokenizers: dict[str, Tokenizer] = {"": own}
    for name, kind in _OTHER_TOKENIZERS.items():
        is_possible = name != "chars" or model.vocabulary.encode([SPACE])[0] != OOV
        if is_possible and not isinstance(own, kind):
            tokenizers[name] = kind(own.lowercase, own.rules)
    setting = "pass that for a model file, or merge a store into a new one that has it"
    respell = f"respell the text, or export the model with {option('case', 'lower')}"
    for name, tokenizer in tokenizers.items():
        split = f" and {option('tokenizer', name)}" if name else ""
        lower, cased = replace(tokenizer, lowercase=True), replace(tokenizer, lowercase=False)
        yield tokenizer, text, name and f"under {option('tokenizer', name)}; {setting}"
        yield lower, text, f"in the letter case of {option('lowercase', True)}{split}; {setting}"
        if own.lowercase:
            yield cased, text, f"in their own letter case{split}; leave out {option('lowercase')}"
        yield cased, text.upper(), f"in another letter case, capitals{split}; {respell}"
