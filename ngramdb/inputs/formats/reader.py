"""What every format's reader has in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import ClassVar, Self

from ngramdb.errors import InputError
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.registry import FORMATS, FRAME_READER
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import TextStream
from ngramdb.messages import option
from ngramdb.tokens.encoder import LabelledChunk, encoded
from ngramdb.tokens.tokenizer import Tokenizer

_resolved = cache(resolve_name)


class FileReader(ABC):
    """One file, which is open inside a `with` block and is read through one of these methods."""

    has_columns: ClassVar = False
    has_counts: ClassVar = False

    def __init__(self, file: InputFile, options: ReadOptions, keep: Sequence[str] = ()) -> None:
        self.file, self.options, self.keep = file, options, keep
        self.notes: list[str] = []  # warnings, for the caller to pass on
        self.document_counts: Counter[str | None] = Counter()  # by label, once `chunks` is read

    def __enter__(self) -> Self:
        self.open()
        options = self.options
        names_columns = self.keep or options.text_column or options.label_column
        if (names_columns or options.delimiter) and not self.has_columns:
            self.close()
            raise InputError(
                f"{self.file} is read as {self.file.format}, which has no columns; name a table's "
                f"format, as in {option('format', 'csv')}, or leave it out with {option('exclude')}"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Most formats are text, which is read through `stream`."""
        self.stream = TextStream(self.file, self.options)
        self.stream.open()

    def close(self) -> None:
        self.stream.close()

    @property
    def position(self) -> int:
        """About how many of the file's bytes have been read."""
        return self.stream.position

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """What `score` gives one result for: lines, or table rows."""

    @abstractmethod
    def documents(self) -> Iterator[Record]:
        """What `classify` gives one result for: the whole file, or table rows."""

    @abstractmethod
    def running_text(self) -> Iterator[str]:
        """All the text in bounded pieces, one sentence a line, ending in LF."""

    def chunks(self, tokenizer: Tokenizer) -> Iterator[LabelledChunk]:
        """What a store keeps of the file."""
        return ((self.file.label, chunk) for chunk in encoded(self.running_text(), tokenizer))


def holds_counts(file: InputFile) -> bool:
    """Whether a file is a list of counts, and no text."""
    return bool(_resolved(FORMATS[file.format].reader).has_counts)


def reader_for(file: InputFile, options: ReadOptions, keep: Sequence[str] = ()) -> FileReader:
    """The reader of the file's format. `keep` names the columns to carry along in records."""
    name = FORMATS[file.format].reader if file.frame is None else FRAME_READER
    kind: type[FileReader] = _resolved(name)
    return kind(file, options, keep)
