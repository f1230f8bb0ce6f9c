"""The limits that keep reading within bounded memory and time."""

BLOCK_CHARS = 1_000_000  # text is tokenised and kept in pieces of about this size
MAX_RUN_CHARS = 1_000_000  # without white space; this also bounds a token
MAX_RECORD_CHARS = 10_000_000  # a table row, a scored line, or a classified document

# Past this many characters, a compressed file may give only so many for each byte that was read.
FREE_EXPANSION_CHARS = 128_000_000
MAX_EXPANSION_RATIO = 200
RECORD_OVERHEAD_CHARS = 100  # a row counts for this much more, since short rows are slow to read

MAX_COUNT = 2**53  # the sum of a count file's counts; floats are exact up to here
