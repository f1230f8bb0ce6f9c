"""Reading CSV, whose cells may be quoted, as spreadsheets save it."""

import csv

from ngramdb.inputs.formats.delimited import DelimitedReader
from ngramdb.messages import option


class CsvReader(DelimitedReader):
    """A reader of CSV, which uses whichever of the usual delimiters fits the header."""

    delimiters = ",;\t|"
    quoting = csv.QUOTE_MINIMAL

    def missing_column_hint(self) -> str:
        return (
            f", or pass {option('no_header', True)} or {option('delimiter')} if the first row or "
            "the separator was misread"
        )
