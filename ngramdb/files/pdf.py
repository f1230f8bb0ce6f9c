"""Reading the text of a PDF, a page at a time."""

import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError
from ngramdb.files.plain_text import DocumentReader
from ngramdb.files.streams import NotTextError, too_expanded, whole_file
from ngramdb.text.spacing import runs_together

pdfium = extra("pypdfium2", "formats", "reading PDF")

_one_at_a_time = threading.RLock()  # PDFium allows no two calls at once, even for two files
_TAIL_BYTES = 1024  # within which a whole file has its end marker
_FREE_PAGE_BYTES, _PAGE_EXPANSION = 10_000_000, 50
_DEFLATED = re.compile(rb"stream\r?\n(?=x)")
_SHORT_LINE = 0.6  # of the page's longest
# PDFium joins a word that was hyphenated at a line's end, and leaves one of these in it.
_NOT_TEXT = re.compile("[\0\x02\ufffe]")
_SPACE = re.compile("(?<=[\u2e80-\U0003ffff]) +")  # which PDFium puts in justified Chinese


class PdfReader(DocumentReader):
    """A reader of the text that a PDF holds. It recognises none in pictures."""

    has_stream = False

    def pieces(self) -> Iterator[str]:
        size, has_text = 0, False
        with whole_file(self.file) as file:
            data = file.read()
        if b"%%EOF" not in data[-_TAIL_BYTES:]:  # PDFium would give the pages that are left
            raise InputError(f"cannot read {self.file}: it is truncated, or is no PDF")
        self._check_streams(data)
        for number, page in enumerate(self._pages(data), 1):
            size, has_text = size + len(page), has_text or bool(page.strip())
            if size > self.file.most_bytes(len(data)):
                raise too_expanded(self.file)
            yield from _lines(page, number)
        if not has_text:
            raise NotTextError(f"{self.file} has no text; if it is a scan, run OCR on it first")

    def _check_streams(self, data: bytes) -> None:
        """Raise InputError for a page that is a compression bomb, since PDFium has no limit."""
        at = 0
        while stream := _DEFLATED.search(data, at):
            start = at = stream.end()
            if b"/Image" in data[max(at - 500, 0) : at].rpartition(b"obj")[2]:
                continue
            inflater, size = zlib.decompressobj(), 0
            with suppress(zlib.error):
                while not inflater.eof and at < len(data):
                    size += len(inflater.decompress(data[at : at + 1024]))
                    at += 1024 - len(inflater.unused_data)
                    if size > max(_FREE_PAGE_BYTES, _PAGE_EXPANSION * (at - start)):
                        raise InputError(
                            f"{self.file} has a page that unpacks to more than {_PAGE_EXPANSION} "
                            "times its size, which is past the limit"
                        )

    def _pages(self, data: bytes) -> Iterator[str]:
        with _one_at_a_time:
            try:
                document = pdfium.PdfDocument(data)
            except pdfium.PdfiumError as error:
                if error.err_code != pdfium.raw.FPDF_ERR_PASSWORD:
                    raise
                raise InputError(f"cannot read {self.file}: it is encrypted") from None
            count = len(document)
        try:
            for number in range(count):
                with _one_at_a_time, closing(document[number]) as page:
                    text = page.get_textpage().get_text_range()
                yield _NOT_TEXT.sub("", text)
        finally:
            with _one_at_a_time:
                document.close()


def _lines(page: str, number: int) -> Iterator[str]:
    """Yield a page's lines without its number. A PDF marks no paragraphs, so short lines do."""
    lines = list(filter(None, map(str.strip, page.splitlines())))
    for edge in 0, -1:
        if len(lines) > 1 and lines[edge] == str(number):
            del lines[edge]
    short = _SHORT_LINE * max(map(len, lines), default=0)
    for line, following in zip(lines, [*lines[1:], "a"], strict=False):
        is_last = len(line) < short and not following[0].islower()
        yield _SPACE.sub(_unless_unspaced, line) + ("\n\n" if is_last else "\n")


def _unless_unspaced(space: re.Match[str]) -> str:
    line, (start, end) = space.string, space.span()
    return "" if runs_together(line[start - 1], line[end]) else " "
