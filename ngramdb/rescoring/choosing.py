"""Scoring each hypothesis, and choosing the best of each group."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from ngramdb._util.arguments import finite_number
from ngramdb.errors import require
from ngramdb.inputs.records import Record
from ngramdb.messages import option
from ngramdb.rescoring.nbest import Candidate
from ngramdb.results import Hypothesis

Scored = Iterable[tuple[Candidate, float]]  # each with the model's log10 probability


@dataclass(frozen=True)
class Weights:
    """What the model's opinion and the number of words count for, beside a recogniser's score."""

    lm_weight: float
    word_bonus: float

    def __post_init__(self) -> None:
        require(
            isinstance(self.word_bonus, Real) and math.isfinite(self.word_bonus),
            f"{option('word_bonus')} must be a finite number",
        )
        finite_number(self.lm_weight, "lm_weight")

    def total(self, score: Any, log10_prob: Any, words: Any) -> Any:
        """Return a hypothesis's total, or an array of them."""
        total = self.word_bonus * words
        if self.lm_weight:  # 0 × −∞ is no number
            total = total + self.lm_weight * log10_prob * math.log(10)
        return total + score


class Winner(NamedTuple):
    """The best hypothesis of a group, with its place among them all."""

    place: int
    record: Record
    hypothesis: Hypothesis
    rows: int = 0  # hypotheses in the group


def winners(scored: Scored, weights: Weights) -> Iterator[Winner]:
    """Yield each group's best, in the order in which the groups appear. The first wins a tie."""
    best: dict[str, Winner] = {}
    sizes: Counter[str] = Counter()
    for place, (each, log10_prob) in enumerate(scored):
        key, total = each.key, weights.total(each.score, log10_prob, len(each.text.split()))
        sizes[key] += 1
        if key not in best or total > best[key].hypothesis.total:
            hypothesis = Hypothesis(each.group, each.text, total, log10_prob, each.record.line)
            best[key] = Winner(place, each.record, hypothesis)
    yield from (winner._replace(rows=sizes[key]) for key, winner in best.items())
