"""Whatever a caller may give as many texts: strings, token lists, records, a path or a corpus."""

import os
from collections.abc import Iterable, Iterator, Mapping

from ngramdb._util.batches import batches
from ngramdb.errors import InputError
from ngramdb.inputs.corpus import Corpus, corpus_text, read
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.messages import warn
from ngramdb.tokens.tokenizer import Text, Tokenizer

Texts = str | os.PathLike[str] | Corpus | Iterable[Text | Record]

_BATCH_CHARS = 2_400_000


def as_many(texts: Texts) -> Iterable[Text | Record]:
    """A lone string is one text, and a Path is a corpus."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        warn(f"{texts!r} is read as text; to read that file, pass Path({texts!r})")
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected strings, token lists or a Path, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def each_text(texts: Texts, documents: bool = False) -> Iterator[Text]:
    """The strings and token lists of any input. With `documents`, a text file is one string."""
    many = as_many(texts)
    if documents and isinstance(many, Corpus):
        many = many.documents()
    for text in many:
        if isinstance(text, str | list | tuple):
            yield text
        elif isinstance(text, Record):
            yield text.text
        else:
            raise InputError(
                f"expected a string or a list of tokens, not {type(text).__name__}; "
                "for several files, pass ngramdb.read(paths)"
            )


def running_text(texts: Texts, tokenizer: Tokenizer) -> Iterator[str]:
    """Any input in bounded pieces, one sentence a line, however long a line is."""
    many = as_many(texts)
    if isinstance(many, Corpus):
        yield from corpus_text(many)
    else:
        for number, text in enumerate(each_text(many), 1):
            yield from string_blocks(tokenizer.line(text) + "\n", f"text {number}")


def growing_batches(texts: Iterator[Text], detailed: bool = False) -> Iterator[list[Text]]:
    """Small batches first, so that results start at once, and then large ones, which are faster.

    `detailed` results take far more memory than their texts, so those batches stay small.
    """
    limit, largest = 1 << 12, _BATCH_CHARS // 16 if detailed else _BATCH_CHARS
    while batch := next(batches(texts, _size, limit), None):
        yield batch
        limit = min(8 * limit, largest)


def _size(text: Text) -> int:
    return 16 + len(text) * (1 if isinstance(text, str) else 5)
