"""Reading many small text files together, which spares each its own stream and tokenising."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb.documents.passages import Passage
from ngramdb.errors import InputError
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import check_signature, with_lf
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.tokenizer import Tokenizer

SMALL_FILE_BYTES = 20_000


def small_text(file: InputFile, options: ReadOptions) -> tuple[bytes, str] | None:
    """Return the bytes and text of a small, ordinary text file, or None for any other file.

    The general reader takes those, and names whatever is wrong with them.
    """
    is_small = file.size is not None and file.size < min(SMALL_FILE_BYTES, limits.BLOCK_CHARS)
    has_columns = options.keep or options.text_column or options.label_column or options.delimiter
    is_plain = (file.format, options.split, options.encoding) == ("text", "lines", "utf-8")
    if not (is_small and is_plain) or has_columns or compression_of(file.path):
        return None
    try:
        with open(file.path, "rb", buffering=0) as raw:
            data = raw.readall()
        check_signature(file, data, options.encoding)
        return None if b"\0" in data else (data, data.decode().removeprefix("\ufeff"))
    except (OSError, UnicodeError, InputError):
        return None


def whole_passages(
    texts: Sequence[str], fields: Sequence[str], tokenizer: Tokenizer
) -> Iterator[Passage]:
    """Tokenise some documents at once, and yield each as the one passage of a source."""
    lines = list(map(with_lf, texts))
    chunk, line_ends = tokenizer.encode("\n".join([*lines, ""]))
    ends = line_ends.take(np.cumsum([each.count("\n") + 1 for each in lines]) - 1).tolist()
    indices, tokens = chunk.indices.tolist(), chunk.tokens
    for text, own_fields, (start, stop) in zip(texts, fields, pairwise([0, *ends]), strict=True):
        used = {END: END}
        own = [used.setdefault(index, len(used)) for index in indices[start:stop]]
        own_chunk = Chunk([tokens[index] for index in used], np.array(own, np.int32))
        yield Passage(own_chunk, text, [stop - start], [len(text)], [1], [own_fields])
