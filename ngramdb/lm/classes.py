"""Models that compete to explain a text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel


@dataclass(frozen=True)
class Classes:
    """They share one vocabulary, order and tokenizer."""

    labels: list[str]
    documents: list[int]  # how many each was trained on
    models: Sequence[LanguageModel]
    seen: Callable[[Array], Array]  # which of some ids any class has met
