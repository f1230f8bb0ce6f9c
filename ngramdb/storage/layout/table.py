"""The description of a table, from which it is created, queried and checked."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    """A column, by default a non-null integer."""

    name: str
    type: str = "INTEGER"
    is_key: bool = False
    nullable: bool = False
    unique: bool = False
    default: str | None = None  # as an SQL literal

    def definition(self) -> str:
        """Return the column's part of a CREATE TABLE statement."""
        default = f" DEFAULT {self.default}" if self.default else ""
        return f"{self.name} {self.type}{default}{'' if self.nullable else ' NOT NULL'}"


@dataclass(frozen=True, eq=False)
class Table:
    """A STRICT table."""

    name: str
    columns: tuple[Column, ...]
    indexes: tuple[str, ...] = ()  # each as it follows CREATE
    rowid: bool = True

    @property
    def key(self) -> list[str]:
        """Return the names of the primary key's columns."""
        return [column.name for column in self.columns if column.is_key]

    def definitions(self) -> Iterator[str]:
        """Yield the statements that create the table and its indexes."""
        parts = [column.definition() for column in self.columns]
        parts += [f"PRIMARY KEY ({', '.join(self.key)})"] if self.key else []
        parts += [f"UNIQUE ({column.name})" for column in self.columns if column.unique]
        kind = "STRICT" if self.rowid else "WITHOUT ROWID, STRICT"
        yield f"CREATE TABLE {self.name} ({', '.join(parts)}) {kind}"
        yield from (f"CREATE {index}" for index in self.indexes)
