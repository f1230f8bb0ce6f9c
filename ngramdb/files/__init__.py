"""Reading and writing files. The formats are named here, and imported only when used."""

from typing import NamedTuple


class Format(NamedTuple):
    """A format: the import path of its `FileReader`, and the extensions that imply it.

    Attributes:
        writers: The name of a `TableWriter` in the reader's module, for each output's extension.
        is_folder: Whether a whole folder is one source.
        was_text: Whether stores of formats 1 to 3 read such a file as plain text.
    """

    reader: str
    extensions: tuple[str, ...] = ()
    writers: dict[str, str] | None = None
    is_folder: bool = False
    was_text: bool = False


FORMATS = {
    "text": Format("ngramdb.files.plain_text:TextReader"),
    "csv": Format("ngramdb.files.delimited:CsvReader", (".csv",), {".csv": "csv_writer"}),
    "tsv": Format("ngramdb.files.delimited:TsvReader", (".tsv", ".tab"), {".tsv": "tsv_writer"}),
    "jsonl": Format(
        "ngramdb.files.json_lines:JsonReader",
        (".jsonl", ".ndjson", ".json"),
        {".jsonl": "JsonLinesWriter", ".ndjson": "JsonLinesWriter", ".json": "JsonArrayWriter"},
    ),
    "kaldi": Format("ngramdb.files.kaldi:KaldiReader"),
    "counts": Format("ngramdb.files.count_lists:CountsReader", (".counts", ".count")),
    "parquet": Format(
        "ngramdb.files.parquet:ParquetReader", (".parquet",), {".parquet": "ParquetWriter"}
    ),
    "arrow": Format("ngramdb.files.arrow:ArrowFileReader", (".arrow", ".arrows", ".feather")),
    "excel": Format(
        "ngramdb.files.spreadsheets:WorkbookReader", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    ),
    "html": Format("ngramdb.files.markup:HtmlReader", (".html", ".htm", ".xhtml"), was_text=True),
    "xml": Format("ngramdb.files.markup:XmlReader", (".xml", ".tei"), was_text=True),
    "docx": Format("ngramdb.files.markup:WordReader", (".docx",)),
    "pdf": Format("ngramdb.files.pdf:PdfReader", (".pdf",)),
    "subtitles": Format("ngramdb.files.subtitles:SubtitleReader", (".srt", ".vtt"), was_text=True),
    "conllu": Format("ngramdb.files.treebanks:ConlluReader", (".conllu",), was_text=True),
    "web1t": Format("ngramdb.files.count_lists:Web1TReader", is_folder=True),
    "google-books": Format("ngramdb.files.count_lists:GoogleBooksReader"),
}
FRAME_READER = "ngramdb.files.arrow:FrameReader"  # for a data frame in memory
FREQUENCY_READER = "ngramdb.files.frequency_tables:FrequencyReader"  # with a `count_column`
ARCHIVES = "ngramdb.files.archives:Archives"


def format_of(extension: str) -> str:
    """Return the name of the format that an extension implies, or "text" for an unknown one."""
    for name, format in FORMATS.items():
        if extension in format.extensions:
            return name
    return "text"
