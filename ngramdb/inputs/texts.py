"""Whatever a caller may give as many texts: strings, token lists, records, a path or a corpus."""

import os
from collections.abc import Iterable, Iterator, Mapping

from ngramdb._util.batches import batches
from ngramdb.errors import InputError
from ngramdb.inputs.corpus import Corpus, read, read_each
from ngramdb.inputs.files import STDIN
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.messages import warn
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.tokenizer import Text, Tokenizer, is_frame

Texts = str | os.PathLike[str] | Corpus | Iterable[Text | Record]

_BATCH_CHARS = 2_400_000


def as_many(texts: Texts) -> Iterable[Text | Record]:
    """A lone string is one text, and a Path is a corpus."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        warn(f"{texts!r} is read as text; to read that file, pass Path({texts!r})")
    if is_frame(texts):
        raise InputError(
            "a whole table would be read as its column names; give one column, as in frame['text']"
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


def each_text(texts: Texts, documents: bool = False) -> Iterator[Text]:
    """The strings and token lists of any input. With `documents`, a text file is one string."""
    many = as_many(texts)
    return map(_text_of, many.documents() if documents and isinstance(many, Corpus) else many)


def labelled_texts(texts: Texts) -> Iterator[tuple[str | None, Text]]:
    """The same, each after its label. Only a record has one."""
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
