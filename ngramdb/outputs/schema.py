"""Working out the one schema of a Parquet file that is written from several inputs."""

from typing import Any

from ngramdb.inputs.formats.arrow_values import nested_types, pyarrow
from ngramdb.outputs.column_types import CommonType
from ngramdb.outputs.footer import footer_with


class CommonSchema:
    """The columns of all the inputs so far, followed by the fields `added`.

    A column or an entry of the footer stays as it is if every input has the same.

    Attributes:
        width: The number of the inputs' fields, at any depth.
    """

    def __init__(self, first: Any, source: str, added: list[Any]) -> None:
        self.width = count_fields(first)
        self._first, self._first_source, self._added = first, source, added
        self._sources = {source}
        self._footer = footer_with(first.metadata or {}, added, one_file=False)
        self._same = {field.name: field for field in first}
        self._common: CommonType | None = None  # until a schema differs from the first

    def add(self, schema: Any, source: str) -> None:
        """Widen the columns to hold those of an input, or raise InputError if they can't."""
        if source not in self._sources:
            self._sources.add(source)
            footer = footer_with(schema.metadata or {}, self._added, one_file=False)
            self._footer = {
                key: each for key, each in self._footer.items() if footer.get(key) == each
            }
        if schema == self._first:
            return
        if not self._common:
            self._common = CommonType()
            self.width = self._common.add(pyarrow().struct(self._first), self._first_source)
        self.width += self._common.add(pyarrow().struct(schema), source)
        self._same = {
            field.name: self._same[field.name]
            for field in schema
            if field.name in self._same and field == self._same[field.name]
        }

    def schema(self) -> Any:
        """Return the Arrow schema."""
        fields, footer = self._first, self._footer
        if self._common:
            fields = [self._same.get(field.name, field) for field in self._common.type()]
        if len(self._sources) == 1:
            footer = footer_with(self._first.metadata or {}, self._added, one_file=True)
        return pyarrow().schema([*map(_writable, fields), *self._added], footer or None)


def _writable(field: Any) -> Any:
    """Return a field with plain strings and bytes for the views of them that Arrow can't write."""
    library = pyarrow()
    views = library.string_view(), library.binary_view()
    if field.type in views and library.cpp_version_info.major >= 21:
        return field
    kinds = (getattr(kind, "value_type", kind) for kind in nested_types(field.type))
    if not any(kind in views for kind in kinds):
        return field
    common = CommonType((field.name,))
    common.add(field.type, f"the column {field.name!r}")
    return field.with_type(common.type())


def count_fields(schema: Any) -> int:
    """Return the number of a schema's fields, at any depth."""
    library = pyarrow()
    structs = filter(library.types.is_struct, nested_types(library.struct(schema)))
    return sum(kind.num_fields for kind in structs)
