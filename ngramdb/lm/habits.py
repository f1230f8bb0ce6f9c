"""What a model's wording shows and its tokens don't: how its writers use capitals and spaces."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Protocol, TypeVar


class Habit(ABC):
    """Counts of one such thing in one model's wording. Threads may read them while they grow."""

    most_sources: ClassVar[int]  # of a model with more, only a sample is read

    def __init__(self, lowercase: bool) -> None:
        self.lowercase = lowercase

    @abstractmethod
    def learn(self, pieces: Iterable[str], words: int, weight: float) -> None:
        """Count some pieces of wording with about so many words, each `weight` times.

        Nothing is counted if reading the pieces fails.
        """


SomeHabit = TypeVar("SomeHabit", bound=Habit)


class Habits(Protocol):
    """A function that gives one kind of habit for each model of a mixture that has wording."""

    def __call__(self, kind: type[SomeHabit]) -> list[SomeHabit]: ...
