"""What a finished model is made from: the counts or the listed n-grams of each part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.finished.listing import NgramListing
from ngramdb.settings import Settings
from ngramdb.smoothing.estimator import Estimator
from ngramdb.tokens.vocabulary import Vocabulary


@dataclass(frozen=True)
class Counts:
    """A counted model's n-grams, and the estimator that turns them into probabilities."""

    order: int
    estimator: Estimator
    ngrams: Callable[[int, bool], Iterator[Rows]]  # as `Lookup.ngrams` gives them for an order
    sentences: int
    tokens: int
    weight: float = 1.0  # in a mixture


@dataclass(frozen=True)
class Listed:
    """A model that is finished already, and whose n-grams up to `order` are wanted."""

    order: int
    listing: Callable[[], NgramListing]  # raises ModelError if the model can't list them
    weight: float = 1.0  # in a mixture
    # In a mixture: the probabilities of windows over the words of all the parts.
    over_union: Callable[[Array], tuple[Array, Array]] | None = None


Ingredient = Counts | Listed


class Contents(NamedTuple):
    """All that is needed to export a model or a mixture."""

    vocabulary: Vocabulary
    ingredients: Sequence[Ingredient]
    settings: Settings
    reading_options: Sequence[str] = ()  # that a model file was opened with, as `option` marks them
