"""File formats by name. A reader is imported when it is used, so that `--help` stays quick."""

from typing import NamedTuple


class Format(NamedTuple):
    """An input format: the import path of its `FileReader`, and the extensions that imply it."""

    reader: str
    extensions: tuple[str, ...] = ()
    is_folder: bool = False  # a whole folder is one source


FORMATS = {
    "text": Format("ngramdb.inputs.formats.text:TextReader"),
    "csv": Format("ngramdb.inputs.formats.delimited:CsvReader", (".csv",)),
    "tsv": Format("ngramdb.inputs.formats.delimited:TsvReader", (".tsv", ".tab")),
    "jsonl": Format("ngramdb.inputs.formats.jsonl:JsonLinesReader", (".jsonl", ".ndjson", ".json")),
    "kaldi": Format("ngramdb.inputs.formats.kaldi:KaldiReader"),
    "counts": Format("ngramdb.inputs.formats.counts:CountsReader", (".counts", ".count")),
    "parquet": Format("ngramdb.inputs.formats.parquet:ParquetReader", (".parquet",)),
    "web1t": Format("ngramdb.inputs.formats.web1t:Web1TReader", is_folder=True),
    "google-books": Format("ngramdb.inputs.formats.google_books:GoogleBooksReader"),
}
FRAME_READER = "ngramdb.inputs.formats.frame:FrameReader"  # for a data frame in memory


def format_of(extension: str) -> str:
    """Return the name of the format that an extension implies, or "text" for an unknown one."""
    return next((name for name, each in FORMATS.items() if extension in each.extensions), "text")
