"""Joining Arrow arrays of differing types into one column."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ngramdb.inputs.formats.arrow_values import pyarrow
from ngramdb.outputs.column_types import Path, family_of, no_one_type

Parts = list[tuple[int, Any]]  # arrays in order, each after the number of the row where it starts


def parts_by_name(named: Iterable[tuple[int, Iterable[Any], list[Any]]]) -> dict[str, Parts]:
    """Return each field's parts, given the first row, the fields and the arrays of some batches."""
    parts = defaultdict(list)
    for start, fields, arrays in named:
        for field, array in zip(fields, arrays, strict=True):
            parts[field.name].append((start, array))
    return parts


def joined(parts: Parts, length: int, kind: Any, path: Path) -> Any:
    """Return an array of the `CommonType` of some parts, with nulls in the rows that none covers.

    Raise InputError if the type can't hold a value. A field costs nothing for a part that lacks it.
    """
    library, family = pyarrow(), family_of(kind)
    parts = [(start, array) for start, array in parts if array.null_count < len(array)]
    if not parts:
        return library.nulls(length, kind)
    if family not in ("struct", "list", "map"):
        return _joined_scalars(parts, length, kind, path)
    present = [(start, array.is_valid()) for start, array in parts]
    mask = pyarrow("pyarrow.compute").invert(
        _joined_scalars(present, length, library.bool_(), path).fill_null(False)
    )
    if family == "struct":
        inner = parts_by_name((start, array.type, array.flatten()) for start, array in parts)
        arrays = [joined(inner[each.name], length, each.type, (*path, each.name)) for each in kind]
        return library.StructArray.from_arrays(arrays, fields=list(kind), mask=mask)
    sizes, items, count = np.zeros(length + 1, np.int32), [], 0
    for start, array in parts:
        if family == "map":
            entry = library.struct([array.type.key_field, array.type.item_field])
            array = array.cast(library.list_(entry))
        lengths = pyarrow("pyarrow.compute").list_value_length(array)
        sizes[start + 1 : start + 1 + len(array)] = lengths.fill_null(0).to_numpy()
        items.append((count, array.flatten()))
        count += len(items[-1][1])
    offsets = library.array(sizes.cumsum(dtype=np.int32))
    if family == "list":
        values = joined(items, count, kind.value_type, path)
        return library.ListArray.from_arrays(offsets, values, kind, mask=mask)
    keys, values = (
        joined([(start, entries.field(place)) for start, entries in items], count, inner, path)
        for place, inner in enumerate([kind.key_type, kind.item_type])
    )
    return library.MapArray.from_arrays(offsets, keys, values, kind, mask=mask)


def _joined_scalars(parts: Parts, length: int, kind: Any, path: Path) -> Any:
    """Return `joined` for a type that isn't nested."""
    library, arrays, end = pyarrow(), [], 0
    try:
        for start, array in parts:
            if start > end:
                arrays.append(library.nulls(start - end, kind))
            arrays.append(array if array.type == kind else array.cast(kind))
            end = start + len(array)
        return library.concat_arrays([*arrays, library.nulls(length - end, kind)])
    except library.ArrowException as error:
        raise no_one_type(path, f"has a value that doesn't fit {kind} ({error})") from None
