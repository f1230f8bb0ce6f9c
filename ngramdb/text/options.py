"""The options shared by everything that reads files."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from ngramdb.errors import ParameterError, require, require_known

FORMATS = ("text", "csv", "tsv", "jsonl", "counts")
SPLITS = ("lines", "sentences")
LABEL_ORIGINS = ("folder", "file")
ERROR_MODES = ("strict", "replace")


class ReadArguments(TypedDict, total=False):
    """Keyword arguments for reading files, named after the command-line options."""

    include: str | Iterable[str]
    exclude: str | Iterable[str]
    format: str | None
    split: str
    language: str
    text_column: str | int | Iterable[str | int]
    no_header: bool
    delimiter: str | None
    label_column: str | int | None
    label_from: str | None
    encoding: str
    errors: str


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """`ReadArguments`, checked and completed."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    format: str | None = None
    split: str = "lines"
    language: str = "en"
    text_column: tuple[str, ...] = ()
    no_header: bool = False
    delimiter: str | None = None
    label_column: str | None = None
    label_from: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"

    @classmethod
    def of(cls, arguments: Mapping[str, object]) -> "ReadOptions":
        given: dict[str, Any] = {
            key: value for key, value in arguments.items() if value is not None
        }
        require_known(arguments, ReadArguments.__optional_keys__)
        for key in given.keys() & {"include", "exclude", "text_column"}:
            given[key] = as_strings(given[key])
        if "label_column" in given:
            given["label_column"] = str(given["label_column"])
        if given.get("delimiter") in ("\\t", "tab"):
            given["delimiter"] = "\t"
        given["encoding"] = _codec(given.get("encoding", "utf-8"))
        return cls(**given)

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--format", self.format, FORMATS),
            ("--split", self.split, SPLITS),
            ("--label-from", self.label_from, LABEL_ORIGINS),
            ("--errors", self.errors, ERROR_MODES),
        ):
            require(value in (None, *choices), f"{option} must be one of {', '.join(choices)}")
        require(
            self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter not in '"\r\n'),
            "--delimiter must be one character, other than a quote or a line end",
        )
        require(
            not (self.label_column and self.label_from),
            "give either --label-column or --label-from, not both",
        )

    @property
    def labelling(self) -> str:
        """Where labels come from, as one string; empty for unlabelled text."""
        if self.label_column:
            return f"column {self.label_column.strip().casefold()}"
        return self.label_from or ""


def as_strings(values: str | int | Iterable[str | int]) -> tuple[str, ...]:
    """One value or many, as a tuple."""
    return (str(values),) if isinstance(values, str | int) else tuple(map(str, values))


def _codec(encoding: str) -> str:
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text
    except (LookupError, ValueError):
        raise ParameterError(
            f"unknown --encoding {encoding!r}; common ones are utf-8, latin-1, cp1252 and utf-16"
        ) from None
    return codecs.lookup(encoding).name
