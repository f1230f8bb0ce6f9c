"""The limits that keep reading within bounded memory and time."""

BLOCK_CHARS = 1_000_000  # text is tokenised and kept in pieces of about this size
MAX_RUN_CHARS = 1_000_000  # in a row without white space, which also bounds a token
MAX_FIELDS_CHARS = 100_000  # all the fields of one document, as JSON
MAX_LISTED_CHARS = 100_000_000  # the texts of the documents in one list
MAX_MARKS = 1_000  # combining marks in a row
MAX_NESTING = 100  # levels in the JSON value of a kept column
MAX_PATTERN_TOKENS = 100  # also the most for a concordance's width, a window, and overlap's n
MAX_RECORD_CHARS = 10_000_000  # a table row, a scored line, a classified document, or subtitles

MAX_ARCHIVE_DEPTH = 3  # archives within each other
MAX_CUE_CHARS = 20_000  # of a subtitle, which pysubs2 may take quadratic time over
MAX_DOCUMENT_BYTES = 200_000_000  # of a file that a library reads whole
MAX_ELEMENT_DEPTH = 2_000  # in HTML, where tags that are never closed add up, and in XML
MAX_MEMBERS = 300_000  # files in an archive

# A compressed file may unpack to FREE_EXPANSION_BYTES whatever its size. Beyond that, it may give
# only MAX_EXPANSION_RATIO bytes for each byte that was read.
FREE_EXPANSION_BYTES = 128_000_000
MAX_EXPANSION_RATIO = 200
ROW_OVERHEAD_BYTES = 100  # a row counts for this much more, since short rows are slow to read

# A written table may have FREE_CELLS cells however few values they hold. Beyond that, it may have
# only MAX_CELLS_PER_VALUE for each value.
FREE_CELLS = 10_000_000
MAX_CELLS_PER_VALUE = 1_000

MAX_COUNT = 2**53  # the sum of a count file's counts; floats are exact up to here
