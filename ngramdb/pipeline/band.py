"""A range of values to keep."""

from dataclasses import dataclass

from ngramdb._util.arguments import finite_number
from ngramdb.errors import require
from ngramdb.messages import option


@dataclass(frozen=True)
class Band:
    """The range that a result's `key` must lie in to pass a filter. It is false without limits.

    A result without a value, such as a blank text's perplexity, passes only if there are no limits.
    """

    key: str
    least: float | None
    most: float | None

    def __post_init__(self) -> None:
        lower, upper = f"min_{self.key}", f"max_{self.key}"
        least = finite_number(self.least or 0, lower)
        require(
            self.most is None or least <= finite_number(self.most, upper),
            f"{option(lower)} is above {option(upper)}, so nothing can pass",
        )

    def __bool__(self) -> bool:
        return self.least is not None or self.most is not None

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, float):
            return not self
        return (self.least or 0) <= value and (self.most is None or value <= self.most)
