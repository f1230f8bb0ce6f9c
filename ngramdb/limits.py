"""The limits that keep reading within bounded memory and time."""

BLOCK_CHARS = 1_000_000  # text is tokenised and kept in pieces of about this size
MAX_RUN_CHARS = 1_000_000  # without white space; this also bounds a token
MAX_MARKS = 1_000  # combining marks in a row
MAX_NESTING = 100  # of a JSON value that is carried along
MAX_PATTERN_TOKENS = 100  # also the most for a concordance's width, a window, and overlap's n
MAX_RECORD_CHARS = 10_000_000  # a table row, a scored line, or a classified document

# Past this many bytes, a compressed file may give only so many for each byte that was read.
FREE_EXPANSION_BYTES = 128_000_000
MAX_EXPANSION_RATIO = 200
ROW_OVERHEAD_BYTES = 100  # a row counts for this much more, since short rows are slow to read

MAX_COUNT = 2**53  # the sum of a count file's counts; floats are exact up to here
