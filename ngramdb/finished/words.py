"""The words of a trie, numbered from 0."""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.tokens.symbols import RESERVED, STOP_ID, UNKNOWN
from ngramdb.tokens.vocabulary import Vocabulary

UNKNOWN_NUMBER, START_NUMBER, STOP_NUMBER = range(3)

_WORDS_AT_ONCE = 100_000


class TrieWords:
    """A vocabulary's words, numbered `<unk>`, `<s>`, `</s>`, and then in the order of `ids`.

    An export gives `ids` in text order, so that equal models give equal files. `unknown` is
    how `text` spells `<unk>`.
    """

    def __init__(self, vocabulary: Vocabulary, ids: Array, unknown: str = UNKNOWN) -> None:
        self.vocabulary = vocabulary
        self.ids = np.concatenate([list(RESERVED.values()), ids[ids > STOP_ID]])  # by number
        self.numbers = np.zeros(self.ids.max() + 1, np.int32)  # by id
        self.numbers[self.ids] = np.arange(len(self.ids))
        self.text = b"".join([f"{unknown}\n".encode(), *word_lines(vocabulary, self.ids[1:])])
        ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        self.lengths = np.diff(ends, prepend=-1) - 1  # in bytes
        self.starts = ends - self.lengths

    def __len__(self) -> int:
        return len(self.ids)


def word_lines(vocabulary: Vocabulary, ids: Array) -> Iterator[bytes]:
    """Yield the words that have some ids as UTF-8, one to a line, in blocks of bounded size."""
    for start in range(0, len(ids), _WORDS_AT_ONCE):
        yield "\n".join(vocabulary.decode(ids[start : start + _WORDS_AT_ONCE])).encode() + b"\n"
