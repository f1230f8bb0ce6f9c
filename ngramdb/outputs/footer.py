"""Keeping the metadata in a Parquet file's footer true, once columns are added."""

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


def footer_with(
    metadata: dict[bytes, bytes], fields: list[Any], one_file: bool
) -> dict[bytes, bytes]:
    """Return the inputs' metadata as it applies to their rows with some more columns, `fields`.

    A description of the columns is extended if it says more than the types do, or else dropped.
    """
    footer = {}
    kinds = {each.name: _NUMPY_NAMES.get(str(each.type), str(each.type)) for each in fields}
    for key, value in metadata.items():
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            if key == b"pandas":
                value = json.dumps(_pandas(json.loads(value), kinds, one_file)).encode()
            elif key == b"huggingface":
                value = json.dumps(_hugging_face(json.loads(value), kinds)).encode()
            if not _DESCRIBES_COLUMNS.search(key):
                footer[key] = value
    return footer


def _pandas(description: Any, kinds: dict[str, str], one_file: bool) -> Any:
    """Return pandas' description of a frame's index and types, with some more columns."""
    description["columns"] += (
        {
            "name": name,
            "field_name": name,
            "pandas_type": "unicode" if kind == "string" else kind,
            "numpy_type": "object" if kind == "string" else kind,
            "metadata": None,
        }
        for name, kind in kinds.items()
    )
    # A new name is a plain string, which pandas would try to parse as the other names' type.
    description["column_indexes"] = []
    if not one_file:  # an index that is stored as a range numbers the rows of one file
        indexes = description["index_columns"]
        description["index_columns"] = [each for each in indexes if isinstance(each, str)]
    return description


def _hugging_face(description: Any, kinds: dict[str, str]) -> Any:
    """Return a data set's features with some more, and without what identifies the old data set."""
    added = {name: {"dtype": kind, "_type": "Value"} for name, kind in kinds.items()}
    return {"info": {"features": description["info"]["features"] | added}}
