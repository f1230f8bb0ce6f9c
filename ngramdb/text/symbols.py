"""The reserved tokens, and the ids that they have in every store."""

UNKNOWN = "<unk>"
CAPITAL_UNKNOWN = "<UNK>"  # which KenLM reads as UNKNOWN
KALDI_UNKNOWNS = "[unk]", "[UNK]", "<oov>", "<OOV>"  # its lexicons' other spellings of UNKNOWN
START = "<s>"
STOP = "</s>"
SPACE = "<sp>"

NO_ID = 0  # pads a short context, and stands for a token that the store lacks
UNKNOWN_ID = 1
START_ID = 2
STOP_ID = 3

RESERVED = {UNKNOWN: UNKNOWN_ID, START: START_ID, STOP: STOP_ID}


def is_word(token: str) -> bool:
    """Return whether a token has a letter or a digit, and is not a marker such as `<s>`."""
    return token not in RESERVED and token != SPACE and any(map(str.isalnum, token))
