"""Results in the form in which commands print them and the server sends them."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ngramdb.results import Score, log10


def fields_of(result: Any) -> dict[str, Any]:
    """A dataclass's own fields, whose values are left as they are."""
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}


def strict_json(value: Any) -> Any:
    """Only what JSON can hold: an infinity becomes null, and bytes become hexadecimal."""
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    if not (isinstance(value, Mapping) or dataclasses.is_dataclass(value)):
        return str(value)  # a kept date, say
    fields = value if isinstance(value, Mapping) else fields_of(value)
    return {key: strict_json(item) for key, item in fields.items()}


def prob_fields(probability: float) -> dict[str, Any]:
    """A bare probability."""
    return {"prob": probability, "log10_prob": log10(probability)}


def score_fields(score: Score, per_token: bool) -> dict[str, Any]:
    """Without the key for tokens, unless they were asked for."""
    fields = fields_of(score)
    if not per_token:
        del fields["per_token"]
    return fields


def row_fields(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """A query's rows. A repeated name gets a number, as in SQLite's own subqueries."""
    seen: Counter[str] = Counter()
    keys = []
    for name in columns:
        keys.append(f"{name}:{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return (dict(zip(keys, row, strict=True)) for row in rows)
