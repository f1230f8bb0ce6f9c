"""Files and Python strings as the input of a query."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, Unpack

from ngramdb.errors import InputError
from ngramdb.text import documents
from ngramdb.text.files import Listing, Paths
from ngramdb.text.options import ReadArguments, ReadOptions, as_strings
from ngramdb.text.records import Record
from ngramdb.text.streams import NotTextError, TextStream, string_blocks
from ngramdb.text.tokenizers import Text, Tokenizer, normalize

log = logging.getLogger("ngramdb")

Item = TypeVar("Item")

_BATCH_CHARS = 2_400_000


class Corpus:
    """Files to score, tune on or classify. Iterating gives a `Record` per line or table row."""

    def __init__(self, paths: Paths, options: ReadOptions, keep: Sequence[str] = ()) -> None:
        self._files = Listing(paths, options).files
        self._options = options
        self._keep = keep

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._files)} file(s)>"

    def __iter__(self) -> Iterator[Record]:
        return self._read(documents.lines, lambda record: [record])

    def documents(self) -> Iterator[Record]:
        """A `Record` per text file or table row, without rows that lack a wanted label."""
        return self._read(lambda s: [documents.whole(s)], lambda record: [record], labelled=True)

    def _running_text(self) -> Iterator[str]:
        return self._read(documents.running_text, documents.row_text)

    def _read(
        self,
        of_text: Callable[[TextStream], Iterable[Item]],
        of_row: Callable[[Record], Iterable[Item]],
        labelled: bool = False,
    ) -> Iterator[Item]:
        for file in self._files:
            if file.format == "counts":
                raise InputError(f"{file} is read as counts, not text; pass --format text if it is")
            try:
                with TextStream(file, self._options) as stream:
                    if documents.is_table(stream, self._keep):
                        rows = documents.rows(stream, self._keep)
                        for row in documents.labelled(stream, rows) if labelled else rows:
                            yield from of_row(row)
                    else:
                        yield from of_text(stream)
            except NotTextError as error:
                if not file.in_folder:
                    raise
                log.warning("skipped: %s", error)
            else:
                for note in stream.notes:
                    log.warning("%s", note)


Texts = str | os.PathLike[str] | Corpus | Iterable[Text | Record]


def read(
    paths: Paths, *, keep: str | int | Iterable[str | int] = (), **options: Unpack[ReadArguments]
) -> Corpus:
    """Files and folders as input for `score_many`, `perplexity`, `tune` and the like.

    `keep` names the columns to carry along in each record.
    """
    return Corpus(paths, ReadOptions.of(options), as_strings(keep))


def as_many(texts: Texts) -> Iterable[Text | Record]:
    """A lone string is one text, and a Path is a corpus."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        log.warning("%r is read as text; to read that file, pass Path(%r)", texts, texts)
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected strings, token lists or a Path, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def each_text(texts: Texts, documents: bool = False) -> Iterator[Text]:
    """The strings and token lists of any input."""
    many = as_many(texts)
    for text in many.documents() if documents and isinstance(many, Corpus) else many:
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
    if isinstance(texts := as_many(texts), Corpus):
        yield from texts._running_text()
    else:
        for number, text in enumerate(each_text(texts), 1):
            yield from string_blocks(tokenizer.line(text) + "\n", f"text {number}")


def batches(
    items: Iterable[Item], weigh: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Consecutive items in lists that weigh about `limit`."""
    batch: list[Item] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if weight >= limit:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def growing_batches(texts: Iterator[Text], detailed: bool = False) -> Iterator[list[Text]]:
    """Small batches first, so that results start at once, and then large ones, which are faster.

    `detailed` results take far more memory than their texts, so those batches stay small.
    """
    limit = 1 << 12
    while batch := next(batches(texts, _size, limit), None):
        yield batch
        limit = min(8 * limit, _BATCH_CHARS // (16 if detailed else 1))


def _size(text: Text) -> int:
    return 16 + len(text) * (1 if isinstance(text, str) else 5)


def vocabulary_of(vocab: os.PathLike[str] | str | Iterable[str]) -> tuple[str, ...]:
    """The tokens themselves, or those of a UTF-8 file with one token a line."""
    if not isinstance(vocab, str | os.PathLike):
        return tuple(vocab)
    tokens = []
    for record in read(vocab, format="text"):
        tokens += (words := normalize(record.text).split())
        if len(words) > 1:
            raise InputError(
                f"{record.source}, line {record.line}: a vocabulary has one token a line, "
                "and nothing else"
            )
    return tuple(tokens)
