"""Fitting a finished model to a decoder: respelling its words, and limiting it to a lexicon."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arguments import one_of
from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError, few, option, require, warn
from ngramdb.files.corpus import read
from ngramdb.modelfiles.export_options import CASES
from ngramdb.modelfiles.ngram_trie import UNKNOWN_NUMBER, NgramTrie, TrieWords
from ngramdb.settings import StrPath
from ngramdb.text.normalizing import lowered, require_unicode
from ngramdb.text.symbols import CAPITAL_UNKNOWN, KALDI_UNKNOWNS, RESERVED, SPACE, UNKNOWN
from ngramdb.text.tokenizer import ASCII_RUN
from ngramdb.text.vocabulary import WordList

_PRONUNCIATION_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # as in CMUdict's `read(2)`
_COMMENT = ";;;"
_NEVER = 1e-30  # a file gives less than this to a word that it rules out
_EPSILON = "<eps>"
_KALDI_SYMBOL = re.compile(r"#\d+|#nonterm_(bos|begin|end|reenter)")  # which only its graphs use
_UNKNOWN_SPELLINGS = UNKNOWN, CAPITAL_UNKNOWN


@dataclass(frozen=True)
class Respelling:
    """The letter case and the lexicon that an export's words must have. False if it has neither.

    `unknown` is the lexicon's spelling of the unknown word.
    """

    case: str | None
    lexicon: frozenset[str] | None
    unknown: str = UNKNOWN

    @classmethod
    def of(cls, case: str | None, vocab: StrPath | Iterable[str] | None) -> "Respelling":
        """Check the arguments of `Model.export`, and read any lexicon."""
        if case is not None:
            one_of(case, "case", CASES)
        return cls(case, None) if vocab is None else cls(case, *_lexicon(vocab))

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
        if self.lexicon and len(added) > len(spellings):
            _check_strangers(words, self.lexicon, len(spellings))
        return stays, [*spellings, *added]

    def applied(self, trie: NgramTrie) -> NgramTrie:
        """Return a trie with the new words. With a lexicon, every context again sums to 1."""
        old, markers = trie.words, len(RESERVED)
        stays, spellings = self.new_words(old.vocabulary.decode(old.ids[markers:]))
        vocabulary = WordList(spellings)
        words = TrieWords(vocabulary, vocabulary.encode(spellings), self.unknown)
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
        probs[UNKNOWN_NUMBER] /= 1 + added
        has_unknown = probs[UNKNOWN_NUMBER] > _NEVER  # or else no added word could ever be chosen
        rarest = probs.min(where=probs > _NEVER, initial=1)
        probs[len(words) - added :] = probs[UNKNOWN_NUMBER] if has_unknown else rarest / (1 + added)
        limited.orders[0].append_values(probs / probs.sum(), shares, counts)
        trie.copy_into(limited, np.where(stays, np.cumsum(stays) - 1, -1), lambda _n, _block: True)
        return limited


def _in_case(word: str, case: str | None) -> str:
    if not case or word == SPACE:
        return word
    return word.upper() if case == "upper" else lowered(word)


def _lexicon(vocab: StrPath | Iterable[str]) -> tuple[frozenset[str], str]:
    """Return a lexicon's words and its spelling of the unknown word, from its file or its lines.

    A pronunciation may follow a word, or its number in a symbol table of Kaldi's.
    """
    lines = vocab
    if isinstance(lines, str | os.PathLike):
        lines = (record.text for record in read(lines, format="text", split="lines"))
    entries = (ASCII_RUN.search(line) for line in lines if not line.startswith(_COMMENT))
    words = {entry[0] for entry in entries if entry}
    require_unicode("".join(words))
    if is_symbol_table := _EPSILON in words or "#0" in words:
        words = {word for word in words if not _KALDI_SYMBOL.fullmatch(word)}
    else:
        words = {_PRONUNCIATION_NUMBER.sub("", word) for word in words}
    spellings = _UNKNOWN_SPELLINGS + (KALDI_UNKNOWNS if is_symbol_table else ())
    unknown = next((each for each in spellings if each in words), UNKNOWN)
    words -= {*RESERVED, *_UNKNOWN_SPELLINGS, unknown, _EPSILON}
    require(words, f"{option('vocab')} has no words; give one a line")
    return frozenset(words), unknown


def _check_strangers(words: list[str], lexicon: frozenset[str], matched: int) -> None:
    """Say that a model lacks most of a lexicon. Refuse if it lacks all, or has another case."""
    problem = f"the model lacks {len(lexicon) - matched:,} of the lexicon's {len(lexicon):,} words"
    known = {case: len({_in_case(word, case) for word in words} & lexicon) for case in CASES}
    best = max(CASES, key=known.__getitem__)
    if known[best] > matched:
        problem += f"; {option('case', best)} would match {known[best]:,} of them"
    if known[best] - matched > matched or not matched:
        left = "little" if matched else "nothing"
        raise ModelError(f"{problem}; as it is, {left} of the model would be left")
    warn(problem)
