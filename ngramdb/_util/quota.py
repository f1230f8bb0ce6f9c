"""An amount that a user gives either as a number or as a percentage."""

import re
from dataclasses import dataclass
from fractions import Fraction

from ngramdb.errors import ParameterError
from ngramdb.messages import option


@dataclass(frozen=True, slots=True)
class Quota:
    """A number of things, or a percentage of however many there turn out to be."""

    amount: Fraction
    is_percentage: bool

    @staticmethod
    def parse(value: int | str, name: str) -> "Quota":
        """Read a value such as 20 or "2.5%", or raise ParameterError that names the option."""
        match = re.fullmatch(r"(\d{1,18})|(\d{1,3}(?:\.\d{1,18})?) ?%", str(value).strip())
        if not match or Fraction(match[2] or 0) > 100:
            raise ParameterError(
                f"{option(name)} must be a whole number, or a percentage such as 10%, not {value!r}"
            )
        return Quota(Fraction(match[1] or match[2]), not match[1])

    def of(self, total: int) -> int:
        """Return how many that is among `total` things, rounded down."""
        return int(self.amount * total / 100 if self.is_percentage else self.amount)
