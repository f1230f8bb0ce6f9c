"""Fitting a finished model to a decoder: respelling its words, and limiting it to a lexicon."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arguments import one_of
from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError, require
from ngramdb.finished.export_options import CASES
from ngramdb.finished.trie import NgramTrie
from ngramdb.finished.words import UNKNOWN_NUMBER, TrieWords
from ngramdb.inputs.corpus import read
from ngramdb.messages import few, option, warn
from ngramdb.settings import StrPath
from ngramdb.tokens.normalizing import lowered
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, RESERVED, SPACE
from ngramdb.tokens.verbatim import Verbatim
from ngramdb.tokens.vocabulary import WordList

_PRONUNCIATION_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # as in CMUdict's `read(2)`
_COMMENT = ";;;"
_MARKERS = {*RESERVED, CAPITAL_UNKNOWN}


@dataclass(frozen=True)
class Respelling:
    """The letter case and the lexicon that an export's words must have. False if it has neither."""

    case: str | None
    lexicon: frozenset[str] | None

    @classmethod
    def of(cls, case: str | None, vocab: StrPath | Iterable[str] | None) -> "Respelling":
        """Check the arguments of `Model.export`, and read any lexicon."""
        if case is not None:
            one_of(case, "case", CASES)
        return cls(case, None if vocab is None else _lexicon(vocab))

    def __bool__(self) -> bool:
        return bool(self.case or self.lexicon)

    def new_words(self, words: list[str]) -> tuple[Array, list[str]]:
        """Return which of a model's words stay, and their spellings followed by the added words."""
        respelled = [_in_case(word, self.case) for word in words]
        stays = np.array([not self.lexicon or word in self.lexicon for word in respelled], bool)
        spellings: dict[str, list[str]] = defaultdict(list)
        for place in np.flatnonzero(stays).tolist():
            spellings[respelled[place]].append(words[place])
        clashes = [
            " and ".join([*same, new] if new in RESERVED else same)
            for new, same in spellings.items()
            if len(same) > 1 or new in RESERVED
        ]
        if clashes:
            raise ModelError(
                f"{option('case', self.case)} would make one word of {few(clashes)}; build the "
                f"model with {option('lowercase', True)} instead"
            )
        added = sorted((self.lexicon or set()) - spellings.keys())
        if len(added) > len(spellings):
            problem = _strangers(words, added, len(added) + len(spellings))
            if not spellings:
                raise ModelError(f"{problem}; nothing of the model would be left")
            warn(problem)
        return stays, [*spellings, *added]

    def applied(self, trie: NgramTrie) -> NgramTrie:
        """Return a trie with the new words. With a lexicon, every context again sums to 1."""
        old, markers = trie.words, len(RESERVED)
        stays, spellings = self.new_words(old.vocabulary.decode(old.ids[markers:]))
        vocabulary = WordList(spellings)
        words = TrieWords(vocabulary, vocabulary.encode(spellings))
        if not self.lexicon:
            trie.words = words
            return trie
        stays = np.append(np.ones(markers, bool), stays)
        limited, unigrams = NgramTrie(trie.workspace, words, len(trie.orders)), trie.orders[0]
        limited.append(np.arange(len(words))[None])
        added = len(words) - int(stays.sum())
        probs, shares, counts = (
            np.pad(column[:][stays], (0, added))
            for column in (unigrams.probs, unigrams.shares, unigrams.counts)
        )
        if added and probs[UNKNOWN_NUMBER] < 1e-30:
            warn(f"the model has no <unk>, so the {added:,} added word(s) will never be chosen")
        probs[UNKNOWN_NUMBER] /= 1 + added
        probs[len(words) - added :] = probs[UNKNOWN_NUMBER]
        limited.orders[0].append_values(probs / probs.sum(), shares, counts)
        trie.copy_into(limited, np.where(stays, np.cumsum(stays) - 1, -1), lambda _n, _block: True)
        return limited


def _in_case(word: str, case: str | None) -> str:
    if not case or word == SPACE:
        return word
    return word.upper() if case == "upper" else lowered(word)


def _lexicon(vocab: StrPath | Iterable[str]) -> frozenset[str]:
    """Return a lexicon's words, from its file or its lines. A pronunciation may follow a word."""
    lines = vocab
    if isinstance(lines, str | os.PathLike):
        lines = (record.text for record in read(lines, format="text"))
    entries = map(Verbatim().tokens, (line for line in lines if not line.startswith(_COMMENT)))
    words = frozenset(_PRONUNCIATION_NUMBER.sub("", entry[0]) for entry in entries if entry)
    require(words - _MARKERS, f"{option('vocab')} has no words; give one a line")
    return words - _MARKERS


def _strangers(words: list[str], added: list[str], total: int) -> str:
    """Return a message that a model lacks most of a lexicon, with the case that would mend that."""
    known = {case: len({_in_case(word, case) for word in words} & set(added)) for case in CASES}
    best = max(CASES, key=known.__getitem__)
    hint = f"; {option('case', best)} would match {known[best]:,} of those" if known[best] else ""
    return f"the model lacks {len(added):,} of the lexicon's {total:,} words{hint}"
