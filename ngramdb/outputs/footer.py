"""Keeping the metadata in a Parquet file's footer true, once a column is added."""

import json
import re
from contextlib import suppress
from typing import Any

# Their readers trust these descriptions of the columns, and would not see a new column.
_DESCRIBES_COLUMNS = re.compile(
    rb"(^|[.:_-])schema$|spark\.sql\.parquet\.row\.metadata|^(parquet\.)?(proto|thrift)\."
    rb"|^writer\.model\.name$",
    re.IGNORECASE,
)
_NUMPY_NAMES = {"double": "float64", "float": "float32"}


def footer_with(metadata: dict[bytes, bytes], field: Any, one_file: bool) -> dict[bytes, bytes]:
    """Return the inputs' metadata as it applies to their rows with one more column, `field`.

    A description of the columns is extended if it says more than the types do, or else dropped.
    """
    footer, kind = {}, _NUMPY_NAMES.get(str(field.type), str(field.type))
    for key, value in metadata.items():
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            if key == b"pandas":
                value = json.dumps(_pandas(json.loads(value), field.name, kind, one_file)).encode()
            elif key == b"huggingface":
                value = json.dumps(_hugging_face(json.loads(value), field.name, kind)).encode()
            if not _DESCRIBES_COLUMNS.search(key):
                footer[key] = value
    return footer


def _pandas(description: Any, name: str, kind: str, one_file: bool) -> Any:
    """Return pandas' description of a frame's index and types, with one more column."""
    description["columns"].append(
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": kind,
            "metadata": None,
        }
    )
    # The new name is a plain string, which pandas would try to parse as the other names' type.
    description["column_indexes"] = []
    if not one_file:  # an index that is stored as a range numbers the rows of one file
        indexes = description["index_columns"]
        description["index_columns"] = [each for each in indexes if isinstance(each, str)]
    return description


def _hugging_face(description: Any, name: str, kind: str) -> Any:
    """Return a data set's features with one more, and without what identifies the old data set."""
    features = description["info"]["features"] | {name: {"dtype": kind, "_type": "Value"}}
    return {"info": {"features": features}}
