"""An open file as records or as running text, whatever its format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ngramdb.errors import InputError
from ngramdb.text.jsonlines import json_records
from ngramdb.text.options import ReadOptions
from ngramdb.text.prose import split_sentences
from ngramdb.text.records import Record
from ngramdb.text.streams import TextStream, string_blocks
from ngramdb.text.tables import table_records


def rows(stream: TextStream, keep: Sequence[str] = ()) -> Iterator[Record]:
    """A table's rows, each one document."""
    read = json_records if stream.file.format == "jsonl" else table_records
    for record in read(stream, keep):
        if stream.options.split == "sentences":
            sentences = "".join(_split([record.text], stream.options))
            record = replace(record, text=sentences.rstrip("\n"))
        yield record


def labelled(stream: TextStream, records: Iterable[Record]) -> Iterator[Record]:
    """The records that have a label, if labels were asked for. The rest are reported."""
    missing = first = 0
    for record in records:
        if record.label or not stream.options.label_column:
            yield record
        elif record.text.strip():
            missing, first = missing + 1, first or record.line
    if missing:
        stream.notes.append(
            f"{stream.file}: left out {missing} row(s) with no label, the first on line {first}"
        )


def running_text(stream: TextStream) -> Iterator[str]:
    """A text file in bounded pieces, one sentence a line, ending in LF."""
    yield from _split(stream.blocks(), stream.options)
    yield "\n"


def row_text(record: Record) -> Iterator[str]:
    """A table row in the same form."""
    yield from string_blocks(record.text.replace("\0", " "), record.source, record.line)
    yield "\n"


def lines(stream: TextStream) -> Iterator[Record]:
    """A text file's lines or, where it is split, its sentences."""
    file = stream.file
    pieces = _whole_sentences(stream) if stream.options.split == "sentences" else stream.lines()
    for number, raw in enumerate(pieces, 1):
        yield Record(raw.rstrip("\r\n"), str(file), number, file.label, raw=raw)


def whole(stream: TextStream) -> Record:
    """A text file as one document."""
    pieces, size = [], 0
    for piece in running_text(stream):
        size += len(piece)
        stream.check_record(size, 1)
        pieces.append(piece)
    return Record("".join(pieces).rstrip("\n"), str(stream.file), 1, stream.file.label)


def is_table(stream: TextStream, keep: Sequence[str] = ()) -> bool:
    """Whether the file has columns. Naming columns of one that hasn't is an error."""
    options = stream.options
    if stream.file.format not in ("text", "counts"):
        return True
    if keep or options.text_column or options.label_column or options.delimiter:
        raise InputError(
            f"{stream.file} is read as {stream.file.format}, which has no columns; "
            "pass --format csv, tsv or jsonl, or leave it out with --exclude"
        )
    return False


def _split(blocks: Iterable[str], options: ReadOptions) -> Iterable[str]:
    return split_sentences(blocks, options.language) if options.split == "sentences" else blocks


def _whole_sentences(stream: TextStream) -> Iterator[str]:
    sentence = ""
    for piece in _split(stream.blocks(), stream.options):
        sentence += piece
        stream.check_record(len(sentence), stream.line)
        if sentence.endswith("\n"):
            yield sentence
            sentence = ""
