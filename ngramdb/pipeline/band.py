"""The limits that a filter's results must be within."""

import math
from dataclasses import dataclass, field

from ngramdb._util.arguments import finite_number
from ngramdb.errors import require
from ngramdb.messages import option


@dataclass(frozen=True)
class Band:
    """The range that a result's `key` must lie in to pass a filter. It is false without limits.

    A result without a value, such as a blank text's perplexity, passes only if there are no limits.
    With `max_unknown`, the results say which texts are `unreadable`. Those count as infinite, so
    they pass only a lower limit that stands alone.
    """

    key: str
    least: float | None
    most: float | None
    max_unknown: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        lower, upper = f"min_{self.key}", f"max_{self.key}"
        least = finite_number(self.least or 0, lower)
        require(
            self.most is None or least <= finite_number(self.most, upper),
            f"{option(lower)} is above {option(upper)}, so nothing can pass",
        )
        require(
            self.max_unknown is None or finite_number(self.max_unknown, "max_unknown") <= 1,
            f"{option('max_unknown')} is a share, so it must be from 0 to 1",
        )

    def __bool__(self) -> bool:
        return (self.least, self.most, self.max_unknown) != (None, None, None)

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, float):
            return not self
        return (self.least or 0) <= value and (self.most is None or value <= self.most)

    def passes(self, value: object, is_unreadable: bool) -> bool:
        """Return whether a text with this value is within the limits."""
        if is_unreadable:
            return self.least is not None and math.inf in self
        return value in self
