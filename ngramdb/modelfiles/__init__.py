"""Finished models: n-grams with probabilities and back-off weights, and no counts.

This package makes them from counts, mixes and prunes them, searches them, and reads and writes
their files.

A word has different numbers in different places:

    listing id     `<unk>`, `<s>` and `</s>` are 1 to 3, as in a store, and the other words follow
    trie number    the same, but from 0. It becomes the word's id in a KenLM binary that we write
    KenLM id       the word's place in a binary, where only `<unk>`, at 0, is fixed
    hashed id      what a query sees of a model file: the reserved ids, or KenLM id + FIRST_WORD_ID
"""

from pkgutil import resolve_name
from typing import Any

# Each is a subclass of `ModelFormat`, and is imported only when it is needed.
MODEL_FORMATS = {
    "arpa": "ngramdb.modelfiles.arpa:ArpaFormat",
    "kenlm": "ngramdb.modelfiles.kenlm_probing:ProbingFormat",
    "kenlm-trie": "ngramdb.modelfiles.kenlm_trie:TrieFormat",
}


def format_named(name: str) -> Any:
    """Return the `ModelFormat` that is registered under a name."""
    return resolve_name(MODEL_FORMATS[name])()
