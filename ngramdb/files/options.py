"""The options shared by everything that reads files."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ngramdb._util.arguments import one_of
from ngramdb.errors import ParameterError, option, require, warn
from ngramdb.files import FORMATS, format_of
from ngramdb.settings import ColumnNames

SPLITS = ("auto", "lines", "sentences")
LABEL_ORIGINS = ("folder", "file")
ERROR_MODES = ("strict", "replace")
_LISTS = {"include", "exclude", "text_column", "keep"}
_NAMES = {"label_column", "count_column", "fields_key", "records"}


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The keyword arguments of `ngramdb.read`, checked and completed."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    format: str | None = None
    split: str = "auto"
    language: str = "en"
    text_column: tuple[str, ...] = ()
    no_header: bool = False
    delimiter: str | None = None
    label_column: str | None = None
    label_from: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"
    whole_rows: bool = False  # read all the columns, and give each row as a `WholeRecord`
    keep: tuple[str, ...] = ()
    lists_as_items: bool = False  # a list in the text column holds several texts
    records: str | None = None
    count_column: str | None = None
    fields_key: str | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "ReadOptions":
        """Pick the reading options from a public method's arguments. None is the default."""
        names = (field.name for field in fields(cls))
        given = {name: arguments[name] for name in names if arguments.get(name) is not None}
        for key in given.keys() & _LISTS:
            given[key] = as_strings(given[key])
        for key in given.keys() & {"text_column", "keep", "delimiter", *_NAMES}:
            if given[key] in ("", ("",)):  # which stands for none, in place of a remembered value
                del given[key]
        for key in given.keys() & _NAMES:
            given[key] = str(given[key])
        if given.get("delimiter") in ("\\t", "tab"):
            given["delimiter"] = "\t"
        given["encoding"] = _codec(given.get("encoding", "utf-8"))
        given["language"] = _language(given.get("language", "en"))
        if given["language"] != "en" and given.get("split") == "lines":
            warn(f"{option('language')} has no effect with {option('split', 'lines')}")
        return cls(**given)

    def __post_init__(self) -> None:
        if self.format is not None:
            one_of(self.format, "format", FORMATS)
        if self.label_from is not None:
            one_of(self.label_from, "label_from", LABEL_ORIGINS)
        one_of(self.split, "split", SPLITS)
        one_of(self.errors, "errors", ERROR_MODES)
        require(
            self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter not in '"\r\n'),
            f"{option('delimiter')} must be one character, other than a quote or a line end",
        )
        require(
            not (self.label_column and self.label_from),
            f"give either {option('label_column')} or {option('label_from')}, not both",
        )
        require(
            not (self.count_column and (self.label_column or self.keep)),
            f"a count list is one document, so {option('count_column')} can't be given with "
            f"{option('label_column')} or {option('keep')}",
        )

    def format_for(self, extension: str) -> str:
        """Return the format in which a file that has this extension is read."""
        return "counts" if self.count_column else self.format or format_of(extension)

    def unusual(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, but for those that choose files."""
        return {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if getattr(self, each.name) != each.default and each.name not in ("include", "exclude")
        }

    @property
    def labelling(self) -> str:
        """Return where labels come from, as one string, which is empty for unlabelled text."""
        if self.label_column:
            return f"column {self.label_column.strip().casefold()}"
        return self.label_from or ""


def given_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the reading options among a method's arguments that were not left out.

    They include `fields`, the path of a side table.
    """
    given = {}
    for name in "fields", *(field.name for field in fields(ReadOptions)):
        value = arguments.get(name)
        if value is not None and name in _LISTS:
            value = as_strings(value) or None
        if value is not None:
            given[name] = value
    return given


def as_strings(values: ColumnNames) -> tuple[str, ...]:
    """Return one value or many as a tuple of strings."""
    return (str(values),) if isinstance(values, str | int) else tuple(map(str, values))


def _codec(encoding: str) -> str:
    """Return Python's own name for a text encoding, or refuse one that it doesn't know."""
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text
    except (LookupError, ValueError):
        raise ParameterError(
            f"unknown {option('encoding')} {encoding!r}; common ones are utf-8, latin-1, cp1252 "
            "and utf-16"
        ) from None
    return codecs.lookup(encoding).name


def _language(tag: object) -> str:
    """Return the code by which the sentence splitter knows a language.

    It knows only lower-case codes of two letters, and would take any other string for English.
    """
    code = re.fullmatch(r"([a-z]{2,3})([-_.][-\w.]+)?", str(tag).strip().lower())
    if not code:
        raise ParameterError(
            f"unknown {option('language')} {tag!r}; give an ISO 639 code, such as en, de or zh"
        )
    if len(code[1]) == 2:
        return code[1]
    from langcodes import Language  # it is slow to import

    return Language.get(code[1]).language or code[1]
