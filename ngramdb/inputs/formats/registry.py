"""File formats by name. A reader is imported when it is used, so that `--help` stays quick."""

from typing import NamedTuple


class Format(NamedTuple):
    """Where a format's `FileReader` is, and the extensions that imply the format."""

    reader: str
    extensions: tuple[str, ...] = ()
    is_folder: bool = False  # a whole folder is one source


FORMATS = {
    "text": Format("ngramdb.inputs.formats.text:TextReader"),
    "csv": Format("ngramdb.inputs.formats.csv:CsvReader", (".csv",)),
    "tsv": Format("ngramdb.inputs.formats.tsv:TsvReader", (".tsv", ".tab")),
    "jsonl": Format("ngramdb.inputs.formats.jsonl:JsonLinesReader", (".jsonl", ".ndjson", ".json")),
    "counts": Format("ngramdb.inputs.formats.counts:CountsReader", (".counts", ".count")),
    "parquet": Format("ngramdb.inputs.formats.parquet:ParquetReader", (".parquet",)),
    "web1t": Format("ngramdb.inputs.formats.web1t:Web1TReader", is_folder=True),
    "google-books": Format("ngramdb.inputs.formats.google_books:GoogleBooksReader"),
}
FRAME_READER = "ngramdb.inputs.formats.frame:FrameReader"  # for what is no file


def format_of(extension: str) -> str:
    """The format that an extension implies. Any unknown one means text."""
    return next((name for name, each in FORMATS.items() if extension in each.extensions), "text")
