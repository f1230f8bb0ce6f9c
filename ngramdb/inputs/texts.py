"""Whatever a caller may give as many texts: strings, token lists, records, a path or a corpus."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, cast

from ngramdb.errors import InputError
from ngramdb.inputs.corpus import Corpus, read, read_each
from ngramdb.inputs.files import STDIN
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.messages import warn
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.tokenizer import Text, Tokenizer, is_frame

Texts = str | os.PathLike[str] | Corpus | Iterable[Text | Record]

DETAILED_BATCH_CHARS = 150_000  # for results that take far more memory than their texts

_PIECE_CHARS = 300_000
_OVERHEAD_CHARS = 16  # what a text costs beside its characters
_LARGEST_STEP = 256


def as_many(texts: Texts) -> Iterable[Text | Record]:
    """A lone string is one text, and a Path is a corpus."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        warn(f"{texts!r} is read as text; to read that file, pass Path({texts!r})")
    if is_frame(texts):
        raise InputError(
            "a whole table would be read as its column names; give one column, or "
            "ngramdb.read(frame, text_column=…)"
        )
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected strings, token lists or a Path, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def paths_of(texts: Texts) -> list[str]:
    """The files that some input reads, as far as can be told."""
    many = read(texts) if isinstance(texts, os.PathLike) else texts
    if not isinstance(many, Corpus):
        return []
    return ["/dev/stdin" if file.path == STDIN else file.path for file in many.files]


def documents_of(texts: Texts) -> Iterable[Text | Record]:
    """`as_many`, but with a text file as one record."""
    many = as_many(texts)
    return many.documents() if isinstance(many, Corpus) else many


def labelled_texts(texts: Texts) -> Iterator[tuple[str | None, Text]]:
    """The strings and token lists of any input, each after its label. Only a record has one."""
    many = as_many(texts)
    if isinstance(many, Corpus) and many.options.label_column:
        many = many.documents()  # which reports the rows without a label
    for item in many:
        label = clean_label(item.label or "") if isinstance(item, Record) else ""
        yield label or None, _text_of(item)


def _text_of(item: Text | Record) -> Text:
    if isinstance(item, str | list | tuple):
        return item
    if isinstance(item, Record):
        return item.text
    if getattr(item, "ndim", 0) == 1:  # an array of ids
        return cast(list[int], cast(Any, item).tolist())
    raise InputError(
        f"expected a string or a list of tokens, not {type(item).__name__}; "
        "for several files, pass ngramdb.read(paths)"
    )


def running_text(texts: Texts, tokenizer: Tokenizer) -> Iterator[str]:
    """Any input in bounded pieces, one sentence a line, however long a line is."""
    many = as_many(texts)
    if isinstance(many, Corpus):
        yield from read_each(many, lambda reader: reader.running_text())
    else:
        line = 1
        for batch in growing_batches(many, _PIECE_CHARS):
            yield from string_blocks(tokenizer.lines(batch), "the texts", line)
            line += len(batch)


def growing_batches(
    items: Iterable[Text | Record], largest: int, first: int = 1 << 12
) -> Iterator[list[Text]]:
    """Small batches first, so that results start at once, and then large ones, which are faster.

    They grow to about `largest` characters. Strings are weighed some at a time, not one by one.
    """
    items, limit, step = iter(items), first, 1
    while True:
        batch: list[Text] = []
        size = 0
        while size < limit and (some := list(islice(items, step))):
            if set(map(type, some)) == {str}:
                strings = cast(list[str], some)
                batch += strings
                added = sum(map(len, strings)) + _OVERHEAD_CHARS * len(some)
            else:
                batch += map(_text_of, some)
                added = sum(map(_size, some))
            size += added
            step = max(min(2 * step, _LARGEST_STEP, step * limit // (8 * added)), 1)
        if not batch:
            return
        yield batch
        limit = min(8 * limit, largest)


def _size(text: Text | Record) -> int:
    """A record is kept whole until it has been answered."""
    if isinstance(text, Record):
        return _OVERHEAD_CHARS + max(len(text.text), len(text.raw) // 4)
    return _OVERHEAD_CHARS + len(text) * (1 if isinstance(text, str) else 5)
