"""The columns that are added to each row, and how their values are taken from the results."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Any, get_args

from ngramdb.as_json import strict_json
from ngramdb.errors import require
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.messages import option, warn
from ngramdb.outputs.writer import NewColumn

AddColumn = str | Iterable[str]

_PLAIN = float, int, str


@dataclass(frozen=True)
class AddedColumns:
    """The names of the new columns, each with the key of the results that it takes.

    Attributes:
        kinds: The type of every key.
        of_records: The keys that are taken from a row's record, and not from its result.
    """

    keys: dict[str, str]
    kinds: dict[str, type]
    of_records: tuple[str, ...] = ()

    @staticmethod
    def parse(
        given: AddColumn,
        usual: dict[str, str],
        result: Any,
        without: Container[str] = (),
        **of_records: type,
    ) -> "AddedColumns":
        """Read an `add_column`. NAME=KEY adds a key, and NAME renames the first `usual` column.

        The keys are the fields of the dataclass `result`, `without` some, and those `of_records`.
        """
        kinds = {each.name: _kind(each.type) for each in fields(result) if each.name not in without}
        kinds |= of_records
        chosen: list[tuple[str, str]] = []
        renamed = []
        for each in [given] if isinstance(given, str) else given:
            require(isinstance(each, str), f"{option('add_column')} takes text, such as NAME=KEY")
            name, sign, key = each.rpartition("=")
            if sign and key in kinds:
                chosen.append((name, key))
                continue
            renamed.append(each)
            if sign:
                warn(f"{each!r} is taken for a column's name; the keys are {', '.join(kinds)}")
        if len(renamed) > 1:
            warn(
                f"{option('add_column')} has several names without a key, so only the last is used"
            )
        if renamed or not chosen:
            (name, key), *others = usual.items()
            chosen[:0] = [(renamed[-1] if renamed else name, key), *([] if chosen else others)]
        require(
            all(name.strip() for name, _ in chosen), f"{option('add_column')} must not be empty"
        )
        require(len(dict(chosen)) == len(chosen), f"{option('add_column')} names a column twice")
        return AddedColumns(dict(chosen), kinds, tuple(of_records))

    def described(self) -> list[NewColumn]:
        """Return the name and type of each new column."""
        return [NewColumn(name, self.kinds[key]) for name, key in self.keys.items()]

    def number(self, preferred: str) -> str | None:
        """Return the key of the added number: the `preferred` one, or else the first, or None."""
        numbers = [key for key in self.keys.values() if self.kinds[key] in (float, int)]
        return preferred if preferred in numbers else next(iter(numbers), None)

    def values(self, block: RecordBlock, results: Sequence[Any]) -> list[Sequence[Any]]:
        """Return the values of each new column for some records, given their results."""
        columns = []
        for key in self.keys.values():
            values = column_of(block.records if key in self.of_records else results, key)
            columns.append(values if self.kinds[key] in _PLAIN else strict_json(values))
        return columns


def column_of(results: Sequence[Any], key: str) -> list[Any]:
    """Return one field of each of a batch's results, which may be held as `columns` already."""
    if columns := getattr(results, "columns", None):
        return list(columns[key])
    return [getattr(result, key) for result in results]


def _kind(annotation: Any) -> type:
    """Return the type of the column for a field: float, int, str, or else object."""
    options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    (kind,) = (each for each in options if each is not NoneType)
    return kind if kind in _PLAIN else object
