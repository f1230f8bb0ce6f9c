"""The forms in which a caller may give many texts: strings, token lists, records or files."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any, TypeVar, Unpack, cast

from ngramdb._util.threads import Result
from ngramdb.errors import InputError, option, require, warn
from ngramdb.files.finding import Listing, refuse_table
from ngramdb.files.input_file import STDIN, InputFile
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader, has_columns, reader_for
from ngramdb.files.records import Record, Rows, record_error
from ngramdb.files.streams import NO_TEXT_FILES, NotTextError, string_blocks, with_lf
from ngramdb.settings import Paths, ReadingOptions, StrPath
from ngramdb.text.prose import Splitter
from ngramdb.text.tokenizer import Text, Tokenizer, is_frame

FIRST_BATCH_CHARS = 1 << 12

_CHARS_PER_TOKEN = 6
_PIECE_CHARS = 300_000
_OVERHEAD_CHARS = 16  # what a text costs beside its characters
_LARGEST_STEP = 256  # the most items that are weighed at once


class Corpus:
    """Files to score, tune on or classify. Iterating gives a `Record` per line or table row."""

    def __init__(self, paths: Paths, options: ReadOptions) -> None:
        self.folders: list[str] = []  # those that were given
        is_lazy = hasattr(type(paths), "collect") or hasattr(type(paths), "compute")
        if not is_lazy and is_frame(paths):
            self.files = [InputFile("the frame", None, "frame", 0, frame=paths)]
        else:
            listing = Listing(paths, options)
            self.files = listing.files
            self.folders = [root.path for root in listing.roots if root.is_folder]
        self.options, self.keep = options, options.keep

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
        return read_each(self, lambda reader: reader.records(as_documents=True))

    def column_names(self) -> list[str]:
        """Return the names of the columns in the tables, even if the text column is not there."""
        from ngramdb.files.tables import MissingColumn

        names: dict[str, object] = {}
        for file in filter(has_columns, self.files):
            try:
                with reader_for(file, replace(self.options, whole_rows=True)) as reader:
                    for rows in islice(reader.rows(), 1 if reader.states_columns else None):
                        names |= dict.fromkeys(rows.layout.names(rows))
            except MissingColumn as error:
                names |= dict.fromkeys(error.found)
        return list(names)


Item = Text | Record  # one text of an input
Texts = str | os.PathLike[str] | Corpus | Iterable[Item]
Batched = TypeVar("Batched", bound=Item | Rows)


def read(paths: Paths | Any, **options: Unpack[ReadingOptions]) -> Corpus:
    """Name files and folders as input for `score_many`, `perplexity`, `tune` and the like.

    Args:
        paths: A file, a folder or `-` for standard input, or several of them. Or a pandas or Polars
            DataFrame or an Arrow table, which needs the `parquet` extra.
        options: How to read them. The columns to `keep` are in each record's `kept`.

    Returns:
        A `Corpus`, which reads the files anew each time that it is used.

    Raises:
        InputError: A path doesn't exist or can't be listed.
        ParameterError: An option is invalid.
    """
    unknown = options.keys() - ReadingOptions.__annotations__.keys()
    require(not unknown, f"unknown argument: {', '.join(sorted(unknown))}")
    return Corpus(paths, ReadOptions.of(options))


def varied(corpus: Corpus, files: list[InputFile] | None = None, **options: Any) -> Corpus:
    """Return a copy of a corpus with only some of its files, or with other `ReadOptions`."""
    corpus = copy.copy(corpus)
    corpus.files = corpus.files if files is None else files
    corpus.options = replace(corpus.options, **options)
    return corpus


def read_each(
    corpus: Corpus, items_of: Callable[[FileReader], Iterable[Result]]
) -> Iterator[Result]:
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
            for note in reader.notes.warnings:
                warn(note)
    if skipped and skipped == len(corpus.files):
        raise InputError(NO_TEXT_FILES)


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


def as_many(texts: Texts) -> Iterable[Item]:
    """Return any input as an iterable of items. A lone string is one text; a Path is read."""
    if isinstance(texts, os.PathLike):
        return read(texts)
    if isinstance(texts, str) and os.path.isfile(texts):
        warn(f"{texts!r} is read as text; to read that file, pass Path({texts!r})")
    refuse_table(texts)
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected strings, token lists or a Path, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def paths_of(texts: Texts) -> list[str]:
    """Return the paths of the files that an input reads, as far as they can be known."""
    many = read(texts) if isinstance(texts, os.PathLike) else texts
    if not isinstance(many, Corpus):
        return []
    return ["/dev/stdin" if file.path == STDIN else file.disk_path for file in many.files]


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
    return many.documents() if isinstance(many, Corpus) else _unwrapped(many, Splitter())


def sentences_of(texts: Texts) -> Iterable[Item]:
    """Return any input as `as_many` does, but with the sentences of wrapped prose for its lines."""
    many = as_many(texts)
    if not isinstance(many, Corpus):
        return _unwrapped(many, Splitter())

    def of_file(reader: FileReader) -> Iterator[Record]:
        reader.settle_split()
        return reader.records()

    return read_each(many, of_file)


def items_to_add(texts: Texts, split: str) -> Iterable[Item]:
    """Return any input as `add` takes it, without the rows that lack a wanted label."""
    many = as_many(texts)
    if not isinstance(many, Corpus):
        return many
    if many.options.label_column:
        return many.documents()  # which reports those rows
    return many if split == "lines" else sentences_of(many)


def _unwrapped(items: Iterable[Item], splitter: Splitter) -> Iterator[Item]:
    """Yield some items, with a sentence on each line of any string that is wrapped prose."""
    for item in items:
        is_prose = isinstance(item, str) and "\n" in item and splitter.is_prose(item)
        yield splitter.text(with_lf(cast(str, item))) if is_prose else item


def text_of(item: Item, number: int = 1) -> Text:
    """Return an item's string or token list, or raise `InputError` with the item's `number`."""
    if isinstance(item, str | list | tuple):
        return item
    if isinstance(item, Record):
        return item.text
    if getattr(item, "ndim", 0) == 1:  # an array of ids
        return cast(list[int], cast(Any, item).tolist())
    raise InputError(
        f"item {number:,}: expected a string or a list of tokens, not {type(item).__name__}"
    )


def running_text(texts: Texts, tokenizer: Tokenizer) -> Iterator[str]:
    """Yield any input as lines of text, in pieces of bounded size even if a line is long."""
    many = as_many(texts)
    if isinstance(many, Corpus):
        yield from read_each(many, lambda reader: reader.running_text())
        return
    line, splitter = 1, Splitter()
    for batch in growing_batches(many, _PIECE_CHARS):
        text = tokenizer.lines(texts_in(batch))
        if text.count("\n") > len(batch):
            text = tokenizer.lines(texts_in(list(_unwrapped(batch, splitter))))
        yield from string_blocks(text, "the texts", line)
        line += len(batch)


def texts_in(items: Sequence[Item]) -> Sequence[Text]:
    """Return the string or token list of each item of a batch."""
    if set(map(type, items)) == {str}:
        return cast(Sequence[str], items)
    return list(map(text_of, items))


def _item_chars(item: Item | Rows, number: int) -> int:
    """Return an item's size in characters. A row counts for part of its other columns too."""
    if isinstance(item, Record):
        return _OVERHEAD_CHARS + max(len(item.text), len(item.raw) // 4)
    if isinstance(item, Rows):
        whole = sum(map(len, item.raws)) + len(item) * item.layout.row_bytes
        return _OVERHEAD_CHARS * (len(item) or 1) + max(sum(map(len, item.texts)), whole // 4)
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
