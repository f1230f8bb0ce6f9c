"""Reading the text of a PDF, a page at a time."""

import re
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError, few
from ngramdb.files.hyphens import END_HYPHEN, rejoined
from ngramdb.files.plain_text import DocumentReader
from ngramdb.files.streams import NotTextError, too_expanded, whole_file
from ngramdb.text.prose import ends_sentence
from ngramdb.text.spacing import runs_together

pdfium = extra("pypdfium2", "formats", "reading PDF")

_one_at_a_time = threading.RLock()  # PDFium allows no two calls at once, even for two files
_TAIL_BYTES = 1024  # within which a whole file has its end marker
_FREE_PAGE_BYTES, _PAGE_EXPANSION = 10_000_000, 50
_DEFLATED = re.compile(rb"stream\r?\n(?=x)")
_SHORT_LINE = 0.6  # of the page's longest
_DRAWN = pdfium.raw.FPDF_PAGEOBJ_IMAGE, pdfium.raw.FPDF_PAGEOBJ_PATH
_DIGITS = re.compile(r"\d+")
_SPACE = re.compile("(?<=[\u2e80-\U0003ffff]) +")  # which PDFium puts in justified Chinese


class PdfReader(DocumentReader):
    """A reader of the text that a PDF holds. It recognises none in pictures."""

    has_stream = False

    def pieces(self) -> Iterator[str]:
        with whole_file(self.file) as file:
            data = file.read()
        if b"%%EOF" not in data[-_TAIL_BYTES:]:  # PDFium would give the pages that are left
            raise InputError(f"cannot read {self.file}: it is truncated, or is no PDF")
        self._check_streams(data)
        size, texts, pictures = 0, list[str](), []
        for number, (text, is_picture) in enumerate(self._pages(data), 1):
            if (size := size + len(text)) > self.file.most_bytes(len(data)):
                raise too_expanded(self.file)
            texts.append(text)
            pictures += [str(number)] * is_picture
        pages = [list(filter(None, map(str.strip, text.splitlines()))) for text in rejoined(texts)]
        if not any(pages):
            raise NotTextError(f"{self.file} has no text; if it is a scan, run OCR on it first")
        if pictures:
            self.notes.warnings.append(f"{self.file} has only pictures on page(s) {few(pictures)}")
        _drop_running_lines(pages)
        for lines in pages:
            yield from _paragraphs(lines)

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

    def _pages(self, data: bytes) -> Iterator[tuple[str, bool]]:
        """Yield each page's text, and whether it has only pictures."""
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
                    is_picture = not text.strip() and any(page.get_objects(_DRAWN))
                yield text.replace("\0", "").replace("\x02", END_HYPHEN), is_picture
        finally:
            with _one_at_a_time:
                document.close()


def _drop_running_lines(pages: list[list[str]]) -> None:
    """Delete the pages' numbers, and the heads and feet that many repeat but for a number."""
    inner = {_DIGITS.sub("0", line) for lines in pages for line in lines[2:-2]}
    for edge in 0, -1, 0, -1:
        full = [(number, lines) for number, lines in enumerate(pages, 1) if len(lines) > 1]
        times = Counter(_DIGITS.sub("0", lines[edge]) for _, lines in full)
        for number, lines in full:
            shape = _DIGITS.sub("0", lines[edge])
            is_repeated = times[shape] >= max(len(pages) / 3, 2) and len(lines) > 2
            if lines[edge] == str(number) or (
                is_repeated and shape not in inner and not ends_sentence(shape)
            ):
                del lines[edge]


def _paragraphs(lines: list[str]) -> Iterator[str]:
    """Yield a page's lines. A PDF marks no paragraphs, so short lines end them."""
    short = _SHORT_LINE * max(map(len, lines), default=0)
    for line, following in zip(lines, [*lines[1:], "a"], strict=False):
        is_last = len(line) < short and not following[0].islower()
        yield _SPACE.sub(_unless_unspaced, line) + ("\n\n" if is_last else "\n")


def _unless_unspaced(space: re.Match[str]) -> str:
    line, (start, end) = space.string, space.span()
    return "" if runs_together(line[start - 1], line[end]) else " "
