"""The forms in which a caller may give many texts: strings, token lists, records or files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, TypeVar, cast

from ngramdb.errors import InputError
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.corpus import Corpus, read, read_each
from ngramdb.inputs.files import STDIN, refuse_lazy_frame
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.messages import warn
from ngramdb.tokens.tokenizer import Text, Tokenizer, is_frame

Item = Text | Record  # one text of an input
Texts = str | os.PathLike[str] | Corpus | Iterable[Item]
Batched = TypeVar("Batched", bound=Item | RecordBlock)

FIRST_BATCH_CHARS = 1 << 12

_CHARS_PER_TOKEN = 6
_PIECE_CHARS = 300_000
_OVERHEAD_CHARS = 16  # what a text costs beside its characters
_LARGEST_STEP = 256  # the most items that are weighed at once


def as_many(texts: Texts) -> Iterable[Item]:
    """Return any input as an iterable of items. A lone string is one text; a Path is read."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        warn(f"{texts!r} is read as text; to read that file, pass Path({texts!r})")
    refuse_lazy_frame(texts)
    if is_frame(texts):
        raise InputError(
            "a whole table would be read as its column names; give one column, or "
            "ngramdb.read(frame, text_column=…)"
        )
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected strings, token lists or a Path, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def paths_of(texts: Texts) -> list[str]:
    """Return the paths of the files that an input reads, as far as they can be known."""
    many = read(texts) if isinstance(texts, os.PathLike) else texts
    if not isinstance(many, Corpus):
        return []
    return ["/dev/stdin" if file.path == STDIN else file.path for file in many.files]


def estimated_tokens(texts: Texts) -> int:
    """Return about how many tokens an input has, or 0 if that can't be known without reading it."""
    many = read(texts) if isinstance(texts, os.PathLike) else texts
    if isinstance(many, Corpus):
        return sum(file.size or 0 for file in many.files) // _CHARS_PER_TOKEN
    if not isinstance(many, list | tuple) or not many:
        return 0
    sample = [each for each in many[:: len(many) // 100 + 1] if isinstance(each, str)]
    return len(many) * sum(map(len, sample)) // max(len(sample), 1) // _CHARS_PER_TOKEN


def documents_of(texts: Texts) -> Iterable[Item]:
    """Return any input as documents: like `as_many`, but a whole text file is one record."""
    many = as_many(texts)
    return many.documents() if isinstance(many, Corpus) else many


def labelled_items(texts: Texts) -> Iterable[Item]:
    """Return any input as `as_many` does, but without the rows that lack a wanted label."""
    many = as_many(texts)
    if isinstance(many, Corpus) and many.options.label_column:
        return many.documents()  # which reports those rows
    return many


def text_of(item: Item, number: int = 1) -> Text:
    """Return an item's string or token list, or raise `InputError` with the item's `number`."""
    if isinstance(item, str | list | tuple):
        return item
    if isinstance(item, Record):
        return item.text
    if getattr(item, "ndim", 0) == 1:  # an array of ids
        return cast(list[int], cast(Any, item).tolist())
    hint = ""
    if isinstance(item, os.PathLike):
        hint = "; for several files, pass ngramdb.read(paths)"
    elif isinstance(item, bytes):
        hint = "; decode it first"
    elif item is None or isinstance(item, float) or type(item).__name__ == "NAType":
        hint = '; leave missing values out, or give "" for them'
    raise InputError(
        f"item {number:,}: expected a string or a list of tokens, not {type(item).__name__}{hint}"
    )


def running_text(texts: Texts, tokenizer: Tokenizer) -> Iterator[str]:
    """Yield any input as lines of text, in pieces of bounded size even if a line is long."""
    many = as_many(texts)
    if isinstance(many, Corpus):
        yield from read_each(many, lambda reader: reader.running_text())
    else:
        line = 1
        for batch in growing_batches(many, _PIECE_CHARS):
            yield from string_blocks(tokenizer.lines(texts_in(batch)), "the texts", line)
            line += len(batch)


def texts_in(items: Sequence[Item]) -> Sequence[Text]:
    """Return the string or token list of each item of a batch."""
    if set(map(type, items)) == {str}:
        return cast(Sequence[str], items)
    return list(map(text_of, items))


def _item_chars(item: Item | RecordBlock, number: int) -> int:
    """Return an item's size in characters. A record counts for part of its other columns too."""
    if isinstance(item, Record):
        whole = getattr(getattr(item, "row", None), "size", len(item.raw))
        return _OVERHEAD_CHARS + max(len(item.text), whole // 4)
    if isinstance(item, RecordBlock):
        whole = sum(map(len, item.json.lines)) if item.json else 0
        texts = sum(map(len, cast(Sequence[str], item.items)))
        return _OVERHEAD_CHARS * len(item) + max(texts, whole // 4)
    return _OVERHEAD_CHARS + len(text_of(item, number)) * (1 if isinstance(item, str) else 5)


def growing_batches(
    items: Iterable[Batched], largest: int, first: int = FIRST_BATCH_CHARS
) -> Iterator[list[Batched]]:
    """Yield items in batches that grow from about `first` to about `largest` characters.

    Small batches come first so that results start at once, and large ones later because they are
    faster. Plain strings are weighed many at a time, by their length.
    """
    items, limit, step = iter(items), first, 1
    done = 0
    while True:
        batch: list[Batched] = []
        size = 0
        while size < limit and (some := list(islice(items, step))):
            if set(map(type, some)) == {str}:
                added = sum(map(len, cast(list[str], some))) + _OVERHEAD_CHARS * len(some)
            else:
                added = sum(map(_item_chars, some, count(done + 1)))
            batch += some
            size, done = size + added, done + len(some)
            step = max(min(2 * step, _LARGEST_STEP, step * limit // (8 * added)), 1)
        if not batch:
            return
        yield batch
        limit = min(8 * limit, largest)
