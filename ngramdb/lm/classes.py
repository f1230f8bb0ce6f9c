"""The models that a classifier chooses among."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel


@dataclass
class Classes:
    """A model for each class. They share one vocabulary, order and tokenizer."""

    labels: list[str]
    documents: list[int]  # how many each was trained on
    models: Sequence[LanguageModel]
    seen: Callable[[Array], Array]  # tells which of some ids occur in any class's text

    def probabilities(self, windows: Array) -> Iterator[Array]:
        """Yield the windows' probabilities in matrices of bounded size, with a row per class."""
        return (model.probabilities(windows)[0][None] for model in self.models)
