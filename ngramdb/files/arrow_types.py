"""Joining Arrow columns of differing types, without losing any value."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from ngramdb.errors import InputError
from ngramdb.files.arrow_values import pyarrow
from ngramdb.files.writer import require_distinct

Path = tuple[str, ...]  # the names that lead to a nested field

_SCALARS = {bool: "bool", int: "int64", float: "double", str: "string"}
_JSON_NAMES = {bool: "true or false", dict: "objects", list: "lists", str: "text"}
_FAMILIES = {  # each with the names of its tests in `pyarrow.types`
    "number": ["integer", "floating", "decimal"],
    "string": ["string", "large_string", "string_view"],
    "struct": ["struct"],
    "list": ["list", "large_list", "fixed_size_list", "list_view", "large_list_view"],
    "map": ["map"],
    "binary": ["binary", "large_binary", "fixed_size_binary", "binary_view"],
    "timestamp": ["timestamp"],
    "date": ["date"],
    "time": ["time"],
    "duration": ["duration"],
}
# Arrow can't read a schema that is much deeper. Parquet takes two levels for a list.
_DEEPEST = 48


def no_one_type(path: Path, cause: str) -> InputError:
    """Return the error for a column whose values Parquet can't hold as they are."""
    return InputError(
        f"the column {'.'.join(path)!r} {cause}, so it has no one type that Parquet can hold; "
        "write JSON Lines"
    )


class JsonTypes:
    """A finder of the types of JSON values, which also counts what it has seen.

    Attributes:
        values: The number of values in objects.
        listed_objects: The number of objects in lists.
    """

    def __init__(self, where: str) -> None:
        self._where = where
        self.values = self.listed_objects = 0

    def type_of(self, values: list[Any], path: Path = (), depth: int = 0) -> Any:
        """Return the type of a column of values.

        Arrow's own inference takes `true` for a number, and doesn't say which column it failed on.
        """
        library, kinds = pyarrow(), set(map(type, values)) - {type(None)}
        if depth > _DEEPEST:
            raise no_one_type(path[:1], f"has over {_DEEPEST} levels in {self._where}")
        if kinds == {dict}:
            fields = defaultdict(list)
            for each in filter(None, values):
                self.values += len(each)
                for name, value in each.items():
                    fields[name].append(value)
            return library.struct(
                (name, self.type_of(each, (*path, name), depth + 1))
                for name, each in fields.items()
            )
        if kinds == {list}:
            items = list(chain.from_iterable(filter(None, values)))
            kind = self.type_of(items, path, depth + 1)
            self.listed_objects += len(items) * library.types.is_struct(kind)
            return library.list_(kind)
        kinds = {float} if kinds == {int, float} else kinds
        if len(kinds) > 1:
            found = " and ".join(sorted({_JSON_NAMES.get(kind, "numbers") for kind in kinds}))
            raise no_one_type(path, f"holds {found} in {self._where}")
        return library.type_for_alias(_SCALARS[kinds.pop()] if kinds else "null")


class CommonType:
    """The type that holds the values of all the types added so far, with every part nullable.

    It is a tree, so that adding a type takes time for that type alone.
    """

    def __init__(self, path: Path = ()) -> None:
        self._path = path
        self._kind = pyarrow().null()  # if it is nested, only its family counts
        self._where = ""
        self._parts: dict[str, CommonType] = {}

    def add(self, kind: Any, where: str) -> int:
        """Widen this type to hold `kind`, and return how many fields that added, at any depth.

        Raise InputError, naming the file `where`, if no type holds both.
        """
        types = pyarrow().types
        if types.is_null(kind):
            return 0
        if types.is_null(self._kind):
            self._kind, self._where = kind, where
        elif (common := _common(self._kind, kind)) is not None:
            self._kind = common
        else:
            raise no_one_type(
                self._path, f"holds {kind} in {where}, but {self._kind} in {self._where}"
            )
        added, is_struct = 0, types.is_struct(kind)
        for name, part in _parts_of(kind, where).items():
            if name not in self._parts:
                self._parts[name] = CommonType((*self._path, name) if is_struct else self._path)
                added += is_struct
            added += self._parts[name].add(part, where)
        return added

    def type(self) -> Any:
        """Return the Arrow type."""
        library, parts = pyarrow(), {name: part.type() for name, part in self._parts.items()}
        match family_of(self._kind):
            case "struct":
                return library.struct(parts)
            case "list":
                return library.list_(parts["item"])
            case "map":
                return library.map_(parts["key"], parts["value"])
        if library.types.is_dictionary(self._kind):
            return library.dictionary(library.int32(), _plain(self._kind.value_type))
        return _plain(self._kind)


def _plain(kind: Any) -> Any:
    """Return a type, or the plain type of its values if it is a view of strings or bytes."""
    return pyarrow().type_for_alias(f"large_{family_of(kind)}") if "_view" in str(kind) else kind


def family_of(kind: Any) -> str:
    """Return a name that a type shares with the types whose values can equal its own."""
    types = pyarrow().types
    for family, members in _FAMILIES.items():
        if any(getattr(types, f"is_{member}")(kind) for member in members):
            return "instant" if family == "timestamp" and kind.tz else family
    return str(kind)


def _parts_of(kind: Any, where: str) -> dict[str, Any]:
    """Return the types that are directly inside a type, by name."""
    match family_of(kind):
        case "struct":
            require_distinct([field.name for field in kind], where)
            return {field.name: field.type for field in kind}
        case "list":
            return {"item": kind.value_type}
        case "map":
            return {"key": kind.key_type, "value": kind.item_type}
    return {}


def _common(old: Any, new: Any) -> Any:
    """Return the type that two types can be cast to, ignoring what is inside them, or None.

    A cast may still fail for a value, as for a large integer among floats, but it never rounds.
    """
    library, types = pyarrow(), pyarrow().types
    pair = [kind.value_type if types.is_dictionary(kind) else kind for kind in (old, new)]
    family = family_of(pair[0])
    if family != family_of(pair[1]):
        return None
    if old == new or family in ("struct", "list", "map"):
        return old
    if types.is_dictionary(old) and types.is_dictionary(new):
        values = _common(*pair)
        return None if values is None else library.dictionary(library.int32(), values)
    if pair[0] == pair[1]:
        return pair[0]
    if family in ("string", "binary"):
        return library.type_for_alias(f"large_{family}")
    if any(map(types.is_decimal, pair)):
        return None if any(map(types.is_floating, pair)) else _common_decimal(pair)
    if family == "number" and any(map(types.is_floating, pair)):
        return library.float64()
    if family == "instant" and pair[0].tz != pair[1].tz:
        pair = [library.timestamp(kind.unit, "UTC") for kind in pair]
    try:
        schemas = [library.schema([("", kind)]) for kind in pair]
        return library.unify_schemas(schemas, promote_options="permissive").types[0]
    except library.ArrowException:
        return None


def _common_decimal(kinds: list[Any]) -> Any:
    """Return the decimal type that holds some decimal and integer types, or None."""
    library = pyarrow()
    sizes = [(getattr(kind, "precision", 20), getattr(kind, "scale", 0)) for kind in kinds]
    scale = max(scale for _, scale in sizes)
    digits = scale + max(digits - scale for digits, scale in sizes)
    if digits > 76:
        return None
    return (library.decimal128 if digits <= 38 else library.decimal256)(digits, scale)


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
