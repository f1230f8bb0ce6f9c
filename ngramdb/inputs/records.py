"""One line, table row or document, as read from a file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Record:
    """A piece of text, with its label and the columns that were asked to be kept.

    `raw` is the record as the file has it, and `header` the header line of its table.
    """

    text: str
    source: str
    line: int
    label: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    raw: str = field(default="", repr=False)
    header: str = field(default="", repr=False)
