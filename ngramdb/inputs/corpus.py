"""Files as the input of a query."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ngramdb._util.arguments import checks_keywords
from ngramdb._util.threads import Item
from ngramdb.errors import InputError, require
from ngramdb.inputs.files import InputFile, Listing, Paths, refuse_lazy_frame
from ngramdb.inputs.formats.reader import FileReader, reader_for
from ngramdb.inputs.options import ColumnNames, ReadOptions
from ngramdb.inputs.records import Record, record_error
from ngramdb.inputs.streams import NO_TEXT_FILES, NotTextError
from ngramdb.messages import option, warn
from ngramdb.settings import StrPath
from ngramdb.tokens.tokenizer import Tokenizer, is_frame


class Corpus:
    """Files to score, tune on or classify. Iterating gives a `Record` per line or table row."""

    def __init__(self, paths: Paths, options: ReadOptions, keep: Sequence[str] = ()) -> None:
        refuse_lazy_frame(paths)
        options = replace(options, keep=tuple(keep)) if keep else options
        self.folders: list[str] = []  # those that were given
        if is_frame(paths):
            self.files = [InputFile("the frame", None, "frame", 0, frame=paths)]
        else:
            listing = Listing(paths, options)
            self.files = listing.files
            self.folders = [root.path for root in listing.roots if root.is_folder]
        self.options = options
        self.keep = options.keep

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.files)} file(s)>"

    def __iter__(self) -> Iterator[Record]:
        return read_each(self, lambda reader: reader.records())

    def documents(self) -> Iterator[Record]:
        """Read the files as documents, which is how `classify` reads them.

        Returns:
            A `Record` for each text file or table row, without rows that lack a wanted label.

        Raises:
            InputError: A file can't be read.
        """
        return read_each(self, lambda reader: reader.documents())


def varied(corpus: Corpus, files: list[InputFile] | None = None, **options: Any) -> Corpus:
    """Return a copy of a corpus with only some of its files, or with other `ReadOptions`."""
    corpus = copy.copy(corpus)
    corpus.files = corpus.files if files is None else files
    corpus.options = replace(corpus.options, **options)
    return corpus


def read_each(corpus: Corpus, items_of: Callable[[FileReader], Iterable[Item]]) -> Iterator[Item]:
    """Yield what `items_of` reads from each file of a corpus in turn.

    A file that was found in a folder and is not text is skipped with a warning.
    """
    skipped = 0
    for file in corpus.files:
        try:
            with reader_for(file, corpus.options) as reader:
                yield from items_of(reader)
        except NotTextError as error:
            if not file.in_folder:
                raise
            warn(f"skipped: {error.template}")
            skipped += 1
        else:
            for note in reader.notes:
                warn(note)
    if skipped and skipped == len(corpus.files):
        raise InputError(NO_TEXT_FILES)


@checks_keywords
def read(
    paths: Paths | Any,
    *,
    keep: ColumnNames = (),
    delimiter: str | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
    exclude: str | Iterable[str] = (),
    format: str | None = None,
    include: str | Iterable[str] = (),
    label_column: str | int | None = None,
    label_from: str | None = None,
    language: str = "en",
    no_header: bool = False,
    split: str = "lines",
    text_column: ColumnNames = (),
) -> Corpus:
    """Name files and folders as input for `score_many`, `perplexity`, `tune` and the like.

    Args:
        paths: A file, a folder or `-` for standard input, or several of them. Or a pandas or Polars
            DataFrame or an Arrow table, which needs the `parquet` extra.
        keep: Columns to carry along in each record's `kept`.
        delimiter: What separates a table's cells, if the header doesn't show it.
        encoding: The files' encoding.
        errors: `strict` refuses bytes that don't decode, and `replace` reads them as U+FFFD.
        exclude: Globs for what to leave out of folders.
        format: The files' format, if their extensions don't show it.
        include: Globs for the only files to read in folders.
        label_column: The column that holds each row's label.
        label_from: `folder` or `file`, to label each file by that name.
        language: The language whose rules find the ends of sentences.
        no_header: A table's first row is data.
        split: `lines` reads a sentence a line, and `sentences` unwraps and splits prose.
        text_column: The names, or numbers from 1, of the columns with text. By default `text`.
            A dot leads into a nested field, as in `doc.body`.

    Returns:
        A `Corpus`, which reads the files anew each time that it is used.

    Raises:
        InputError: A path doesn't exist or can't be listed.
        ParameterError: An option is invalid.
    """
    return Corpus(paths, ReadOptions.of(locals()))


def vocabulary_of(vocab: StrPath | Iterable[str], tokenizer: Tokenizer) -> tuple[str, ...]:
    """Return a vocabulary's tokens, given as they are or as a UTF-8 file with one on each line."""
    if not isinstance(vocab, str | os.PathLike):
        require(not is_frame(vocab), f"{option('vocab')} takes one column, not a whole table")
        return tuple(vocab)
    tokens = []
    for record in read(vocab, format="text"):
        words = tokenizer.runs(tokenizer.normalize(record.text))
        if len(words) > 1:
            raise record_error(record, "a vocabulary has one token a line, and nothing else")
        tokens += words
    return tuple(tokens)
