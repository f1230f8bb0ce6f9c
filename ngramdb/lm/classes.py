"""Models that compete to explain a text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel


@dataclass
class Classes:
    """They share one vocabulary, order and tokenizer."""

    labels: list[str]
    documents: list[int]  # how many each was trained on
    models: Sequence[LanguageModel]
    seen: Callable[[Array], Array]  # which of some ids any class has met

    def probabilities(self, windows: Array) -> Iterator[Array]:
        """A row for each class, in matrices of a bounded size."""
        return (model.probabilities(windows)[0][None] for model in self.models)
