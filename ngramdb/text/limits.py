"""The limits that keep reading within bounded memory and time."""

BLOCK_CHARS = 1_000_000  # text is tokenised and kept in pieces of about this size
MAX_RUN_CHARS = 1_000_000  # without white space; this also bounds a token
MAX_RECORD_CHARS = 10_000_000  # a table row, a scored line, or a classified document

# A compressed file may unpack to this many characters, or this many times its size if that is more.
FREE_EXPANSION_CHARS = 128_000_000
MAX_EXPANSION_RATIO = 200

MAX_COUNT = 2**53  # the sum of a count file's counts; floats are exact up to here
