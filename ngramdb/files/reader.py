"""The base class of every format's reader, and the choice of a reader for a file."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import ClassVar, Self

from ngramdb.errors import InputError, ParameterError, option
from ngramdb.files import FORMATS, FRAME_READER, FREQUENCY_READER
from ngramdb.files.fingerprints import FINGERPRINT_CHARS, fingerprint, started_fingerprint
from ngramdb.files.input_file import InputFile
from ngramdb.files.options import ReadOptions
from ngramdb.files.outputs import NewWriter, writer_of
from ngramdb.files.records import Record, Rows, column_key
from ngramdb.files.streams import TextStream
from ngramdb.text.prose import Splitter

_resolved: Callable[[str], type["FileReader"]] = cache(resolve_name)


@dataclass(slots=True)
class Notes:
    """What reading a file showed, beside its text."""

    warnings: list[str] = field(default_factory=list)  # for the caller to pass on
    has_parts: bool = False  # its rows join several texts, though the options don't show it
    had_escapes: bool = False  # apostrophes were taken off cells that look like formulas
    delimiter: str | None = None  # of a table whose cells are only text


class FileReader(ABC):
    """The base of all readers of one input file. Open it with a `with` block, and read it once.

    Attributes:
        partition: The values that the folders above the file give to kept and label columns.
        splitter: What finds the sentences in its text.
    """

    has_columns: ClassVar = False
    has_counts: ClassVar = False
    has_typed_cells: ClassVar = False  # its format tells a number from text
    states_columns: ClassVar = False
    takes_columns: ClassVar = False  # though it gives none
    has_stream: ClassVar = True  # or else it opens the file as it needs
    own_split: ClassVar[str | None] = None  # what `auto` means for the format, if that is known

    def __init__(self, file: InputFile, options: ReadOptions, fingerprinted: bool = False) -> None:
        self.file, self.options, self.notes = file, options, Notes()
        split = self.own_split if options.split == "auto" else None
        self.splitter, self.partition = Splitter(split or options.split, options.language), {}
        if options.keep or options.label_column:
            values = {column_key(name): value for name, value in file.partition().items()}
            names = filter(None, [*options.keep, options.label_column])
            self.partition = {n: values[key] for n in names if (key := column_key(n)) in values}
        is_hashed = fingerprinted and file.size is not None
        is_streamed = is_hashed and self.has_stream and not file.member
        self._digest = started_fingerprint(file, options) if is_streamed else None
        self._before = fingerprint(file, options) if is_hashed and not is_streamed else ""

    def __enter__(self) -> Self:
        self.open()
        options = self.options
        keeps_columns = not (self.file.may_lack_kept or self.partition.keys() >= set(options.keep))
        names_columns = keeps_columns or options.text_column or options.label_column
        if (names_columns or options.delimiter) and not (self.has_columns or self.takes_columns):
            self.close()
            raise InputError(
                f"{self.file} is read as {self.file.format}, which has no columns; name a table's "
                f"format, as in {option('format', 'csv')}, or leave it out with {option('exclude')}"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        if self.has_stream:
            self.stream = TextStream(self.file, self.options, self._digest)

    def close(self) -> None:
        if self.has_stream:
            self.stream.bytes.close()

    @property
    def position(self) -> int:
        """Return about how many of the file's bytes have been read."""
        return self.stream.bytes.position if self.has_stream else 0

    def settle_split(self) -> None:  # noqa: B027
        """Look ahead for wrapped prose, so that the `rows` are then sentences in place of lines."""

    @abstractmethod
    def rows(self, as_documents: bool = False) -> Iterator[Rows]:
        """Yield the lines or table rows in batches, with a sentence on each line of their texts.

        As documents, a whole text file is one row, and rows that lack a wanted label are left out.
        """

    def records(self, as_documents: bool = False) -> Iterator[Record]:
        """Yield the `rows` one at a time."""
        for rows in self.rows(as_documents):
            yield from rows.records(self.options.whole_rows)

    @abstractmethod
    def running_text(self) -> Iterator[str]:
        """Yield all the text in bounded pieces, with one sentence a line and a final LF."""

    def fingerprint(self) -> str:
        """Return the `fingerprint` of what a `fingerprinted` reader has read, or "" if unknown."""
        if self._digest:
            deque(self.stream.bytes.blocks, maxlen=0)
            return str(self._digest.hexdigest()[:FINGERPRINT_CHARS])
        is_unchanged = self._before and self._before == fingerprint(self.file, self.options)
        return self._before if is_unchanged else ""

    def no_rows(self) -> Rows:
        """Return an empty batch with the file's columns, if it `states_columns`."""
        raise NotImplementedError

    def writer(self) -> NewWriter:
        """Return the factory of the writer for a copy of this file with more columns."""
        return writer_of(self.file.format)


def holds_counts(file: InputFile) -> bool:
    """Return whether a file's format is a list of n-gram counts, rather than text."""
    return _reader_class(file).has_counts


def has_columns(file: InputFile) -> bool:
    """Return whether a file's format is a table."""
    return _reader_class(file).has_columns


def states_columns(file: InputFile) -> bool:
    """Return whether a file states its columns and their types before its first row."""
    return _reader_class(file).states_columns


def reader_for(file: InputFile, options: ReadOptions, fingerprinted: bool = False) -> FileReader:
    """Return an unopened reader for a file."""
    is_table_of_counts = options.count_column and file.format == "counts"
    kind = _resolved(FREQUENCY_READER) if is_table_of_counts else _reader_class(file)
    return kind(file, options, fingerprinted)


def _reader_class(file: InputFile) -> type[FileReader]:
    name = FORMATS[file.format].reader if file.frame is None else FRAME_READER
    try:
        return _resolved(name)
    except ParameterError as error:  # an extra is missing
        raise ParameterError(f"{file}: {error.template}") from None
