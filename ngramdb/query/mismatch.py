"""Noticing that text is in another letter case than a model's, or is split otherwise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.lm.protocol import LanguageModel
from ngramdb.messages import option, warn
from ngramdb.tokens.characters import Characters
from ngramdb.tokens.symbols import SPACE, STOP_ID, is_word
from ngramdb.tokens.tokenizer import GIVEN, Tokenizer
from ngramdb.tokens.vocabulary import OOV
from ngramdb.tokens.whitespace import Whitespace
from ngramdb.tokens.words import Words

_SAMPLE_CHARS = 5_000
_TRIES = 5  # batches to look into for one model, since text may just be foreign
_OTHER_TOKENIZERS = {"words": Words, "whitespace": Whitespace, "chars": Characters}


def warn_of_mismatch(model: LanguageModel, text: str, ids: Array, name: str = "the model") -> None:
    """Warn if most of a text's tokens are unknown, but would be known if it were read otherwise."""
    unknown = np.count_nonzero(ids == OOV)
    is_foreign = unknown and 2 * unknown > np.count_nonzero(ids != STOP_ID)
    if is_foreign and model.mismatch_tries < _TRIES:
        model.mismatch_tries += 1
        sample = text[:_SAMPLE_CHARS].replace(GIVEN, " ")
        if _knows_most(model, model.tokenizer, sample):  # so it only lacks punctuation
            return
        for tokenizer, respelled, remedy in _readings(model, sample):
            if _knows_most(model, tokenizer, respelled):
                model.mismatch_tries = _TRIES
                warn(f"{name} lacks most of the tokens, but knows them {remedy}")
                return


def _knows_most(model: LanguageModel, tokenizer: Tokenizer, text: str) -> bool:
    words = list(filter(is_word, tokenizer.tokens(text)))
    return 2 * int(np.count_nonzero(model.vocabulary.encode(words) != OOV)) > len(words)


def _readings(model: LanguageModel, text: str) -> Iterator[tuple[Tokenizer, str, str]]:
    """Yield other ways to read a text, the nearest first, each with its advice."""
    own = model.tokenizer
    tokenizers: dict[str, Tokenizer] = {"": own}
    for name, kind in _OTHER_TOKENIZERS.items():
        is_possible = name != "chars" or model.vocabulary.encode([SPACE])[0] != OOV
        if is_possible and not isinstance(own, kind):
            tokenizers[name] = kind(own.lowercase, own.rules)
    setting = "pass that for a model file, or merge a store into a new one that has it"
    respell = f"respell the text, or export the model with {option('case', 'lower')}"
    for name, tokenizer in tokenizers.items():
        split = f" and {option('tokenizer', name)}" if name else ""
        lower, cased = replace(tokenizer, lowercase=True), replace(tokenizer, lowercase=False)
        if name:
            yield tokenizer, text, f"under {option('tokenizer', name)}; {setting}"
        yield lower, text, f"in the letter case of {option('lowercase', True)}{split}; {setting}"
        if own.lowercase:
            yield cased, text, f"in their own letter case{split}; leave out {option('lowercase')}"
        yield cased, text.upper(), f"in another letter case, capitals{split}; {respell}"
