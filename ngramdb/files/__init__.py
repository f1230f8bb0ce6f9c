"""Reading and writing files. The formats are named here, and imported only when used."""

from typing import NamedTuple


class Format(NamedTuple):
    """An input format: the import path of its `FileReader`, and the extensions that imply it."""

    reader: str
    extensions: tuple[str, ...] = ()
    is_folder: bool = False  # a whole folder is one source


FORMATS = {
    "text": Format("ngramdb.files.plain_text:TextReader"),
    "csv": Format("ngramdb.files.delimited:CsvReader", (".csv",)),
    "tsv": Format("ngramdb.files.delimited:TsvReader", (".tsv", ".tab")),
    "jsonl": Format("ngramdb.files.json_lines:JsonLinesReader", (".jsonl", ".ndjson", ".json")),
    "kaldi": Format("ngramdb.files.kaldi:KaldiReader"),
    "counts": Format("ngramdb.files.count_lists:CountsReader", (".counts", ".count")),
    "parquet": Format("ngramdb.files.parquet:ParquetReader", (".parquet",)),
    "web1t": Format("ngramdb.files.count_lists:Web1TReader", is_folder=True),
    "google-books": Format("ngramdb.files.count_lists:GoogleBooksReader"),
}
FRAME_READER = "ngramdb.files.arrow:FrameReader"  # for a data frame in memory


def format_of(extension: str) -> str:
    """Return the name of the format that an extension implies, or "text" for an unknown one."""
    return next((name for name, each in FORMATS.items() if extension in each.extensions), "text")
