"""A range of perplexities to keep."""

from dataclasses import dataclass

from ngramdb._util.arguments import finite_number
from ngramdb.errors import require
from ngramdb.messages import option


@dataclass(frozen=True)
class Band:
    """The range of perplexities that pass a filter. It is false if it has no limits.

    A blank text has no perplexity, and passes only if there are no limits.
    """

    least: float | None
    most: float | None

    def __post_init__(self) -> None:
        least = finite_number(self.least or 0, "min_perplexity")
        require(
            self.most is None or least <= finite_number(self.most, "max_perplexity"),
            f"{option('min_perplexity')} is above {option('max_perplexity')}, so nothing can pass",
        )

    def __bool__(self) -> bool:
        return self.least is not None or self.most is not None

    def __contains__(self, perplexity: object) -> bool:
        if not isinstance(perplexity, float):
            return not self
        return (self.least or 0) <= perplexity and (self.most is None or perplexity <= self.most)
