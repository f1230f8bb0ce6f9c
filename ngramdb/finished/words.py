"""The vocabulary of an export."""

import numpy as np

from ngramdb.tokens.symbols import RESERVED, STOP_ID
from ngramdb.tokens.vocabulary import Vocabulary

UNKNOWN_NUMBER, START_NUMBER, STOP_NUMBER = range(3)

_WORDS_AT_ONCE = 100_000


class ExportWords:
    """A word's number is its place: `<unk>`, `<s>` and `</s>`, and then the others in text order.

    So equal models give equal files, whatever ids their words had.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.ids = np.concatenate(
            [list(RESERVED.values()), vocabulary.ids[vocabulary.ids > STOP_ID]]
        )
        self.numbers = np.zeros(self.ids.max() + 1, np.int32)  # by id
        self.numbers[self.ids] = np.arange(len(self.ids))
        parts = [
            "".join(
                f"{word}\n" for word in vocabulary.decode(self.ids[start : start + _WORDS_AT_ONCE])
            )
            for start in range(0, len(self.ids), _WORDS_AT_ONCE)
        ]
        self.text = "".join(parts).encode()  # each word, and a line end
        ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        self.lengths = np.diff(ends, prepend=-1) - 1  # in bytes
        self.starts = ends - self.lengths

    def __len__(self) -> int:
        return len(self.ids)
