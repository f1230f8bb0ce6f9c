"""Columns that are in folders' names, such as `lang=en`, as Spark and Hive write them."""

import os
from typing import Any
from urllib.parse import unquote

from ngramdb.inputs.cells import column_key, typed_cell
from ngramdb.inputs.files import InputFile, path_text
from ngramdb.inputs.options import ReadOptions

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(file: InputFile, options: ReadOptions) -> dict[str, Any]:
    """Return the values that the folders above a file give to its kept and label columns."""
    if "=" not in file.below:
        return {}
    folders = (folder.partition("=") for folder in path_text(file.below).split(os.sep)[:-1])
    values = {
        column_key(unquote(key)): None if value == _NULL else typed_cell(unquote(value))
        for key, sign, value in folders
        if sign
    }
    wanted = filter(None, [*options.keep, options.label_column])
    return {name: values[column_key(name)] for name in wanted if column_key(name) in values}
