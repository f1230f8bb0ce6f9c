"""The first stage of an ingest, which turns files into packed tokens, wording and documents.

It runs on workers, and needs no store.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ngramdb import limits
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Spool
from ngramdb._util.threads import read_ahead
from ngramdb.documents.fields import FieldEncoder
from ngramdb.documents.incoming import Incoming, Passage, passages, passages_of_file
from ngramdb.documents.packing import Packed, Packer, Packing
from ngramdb.files.finding import InputFile, fingerprint
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader, Notes, reader_for
from ngramdb.files.streams import NotTextError, with_lf
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.tokenizer import Tokenizer

SMALL_FILE_BYTES = 20_000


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


@dataclass(frozen=True, slots=True)
class ReadJob:
    """The options, settings and meter that a worker needs in order to read files."""

    options: ReadOptions
    packing: Packing
    spill_dir: str | None
    meter: ProgressMeter


@dataclass(slots=True)
class TokenizedFile:
    """The result of reading a file: a part for each label, unless it is `skipped`."""

    file: InputFile
    spool: Spool
    fingerprint: str = ""
    parts: dict[str | None, Packed] = field(default_factory=dict)
    field_kinds: str = "{}"
    notes: Notes = field(default_factory=Notes)
    skipped: str = ""  # why it is not text

    def keep(self, labelled: Iterable[tuple[str | None, Passage]], job: ReadJob) -> None:
        """Pack passages into the spool, as a part for each label."""
        packers: dict[str | None, Packer] = defaultdict(lambda: Packer(job.packing, self.spool))
        for label, passage in labelled:
            packers[label].add(passage)
        labels = [*packers] or ([] if job.options.label_column else [self.file.label])
        self.parts = {label: packers[label].finish() for label in labels}


def are_unchanged(files: Sequence[tuple[InputFile, ReadOptions, str]]) -> list[bool]:
    """Return whether each file, read under some options, still has the fingerprint given."""
    return [fingerprint(file, options) == known for file, options, known in files]


def read_files(job: ReadJob, files: Sequence[InputFile]) -> list[TokenizedFile]:
    """Tokenise some files into one spool."""
    spool = Spool(job.spill_dir)
    return [_read_file(job, TokenizedFile(file, spool)) for file in files]


def read_texts(job: ReadJob, documents: Iterable[Incoming], name: str | None) -> TokenizedFile:
    """Tokenise documents that come from no file, as if they were one."""

    def metered() -> Iterator[tuple[str | None, Passage]]:
        for label, passage in passages(documents, job.packing.tokenizer):
            job.meter.advance(len(passage.ends))
            yield label, passage

    result = TokenizedFile(InputFile("the text", name, "text", None), Spool(job.spill_dir))
    result.keep(metered(), job)
    return result


def _read_file(job: ReadJob, result: TokenizedFile) -> TokenizedFile:
    """Tokenise the file of `result` into it.

    A file that is not text is skipped if it was found in a folder, and is otherwise an error.
    """
    file = result.file
    # Only reading a table with labels shows which models it feeds.
    fields, is_fingerprinted = FieldEncoder(), not job.options.label_column
    try:
        with reader_for(file, job.options, is_fingerprinted) as reader:
            labelled = _metered(reader, fields, job)
            large = (file.size or 0) > limits.BLOCK_CHARS
            with read_ahead(labelled) if large else nullcontext(labelled) as tokenised:
                result.keep(tokenised, job)
            result.fingerprint = reader.fingerprint()
    except NotTextError as error:
        if not file.in_folder:
            raise
        return replace(result, parts={}, skipped=error.template)
    result.notes, result.field_kinds = reader.notes, fields.kinds
    return result


def _metered(
    reader: FileReader, fields: FieldEncoder, job: ReadJob
) -> Iterator[tuple[str | None, Passage]]:
    """Yield a file's passages, and advance the job's meter by the bytes that were read."""
    done = 0
    for each in passages_of_file(reader, fields, job.packing.tokenizer):
        job.meter.advance(reader.position - done)
        done = reader.position
        yield each
