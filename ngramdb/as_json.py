"""Functions that turn results into the JSON objects that commands print and the server sends."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from ngramdb.results import Classification, Match, Score, log10


def fields_of(result: Any) -> dict[str, Any]:
    """Return a dataclass's fields as a dictionary, without copying or converting their values."""
    return {name: getattr(result, name) for name in result.__dataclass_fields__}


def strict_json(value: Any) -> Any:
    """Convert a value, at every depth, to the types that standard JSON can hold.

    Infinities and NaN become null, bytes become hexadecimal, and dataclasses become objects.
    """
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    if not (isinstance(value, Mapping) or dataclasses.is_dataclass(value)):
        return str(value)  # such as a date in a kept column
    fields = value if isinstance(value, Mapping) else fields_of(value)
    return {key: strict_json(item) for key, item in fields.items()}


def prob_fields(probability: float) -> dict[str, Any]:
    """Return the JSON object for a probability: the probability and its log10."""
    return {"prob": probability, "log10_prob": log10(probability)}


def score_fields(score: Score, per_token: bool, against: str | None) -> dict[str, Any]:
    """Return the JSON object for a score, with `per_token` and `difference` only if asked for."""
    fields = fields_of(score)
    if not per_token:
        del fields["per_token"]
    if against is None:
        del fields["difference"]
    return fields


def classification_fields(result: Classification, source: str, line: int) -> dict[str, Any]:
    """Return the JSON object for a classification, with the place of its document."""
    return fields_of(result) | {"source": source, "line": line}


def match_cells(match: Match) -> dict[str, Any]:
    """Return a match as a table's row, which has a column for each part of `original`."""
    cells = fields_of(match)
    left, middle, right = cells.pop("original") or (None, None, None)
    return cells | {"original_left": left, "original_match": middle, "original_right": right}


def row_fields(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """Return a lazy iterator with a JSON object for each row of an SQL query.

    A repeated column name gets a number, as in `name:1`, as SQLite does in subqueries.
    """
    seen: Counter[str] = Counter()
    keys = []
    for name in columns:
        keys.append(f"{name}:{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return (dict(zip(keys, row, strict=True)) for row in rows)


def exact_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """Yield the names of a query's columns and then its rows, each as a list of `cells`.

    A number is `{"number": TEXT}`, since JavaScript would round some, and JSON has no infinity.
    """
    for row in chain([columns], rows):
        yield {"cells": [{"number": str(v)} if isinstance(v, int | float) else v for v in row]}
