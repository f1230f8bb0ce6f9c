"""Reading the text of a PDF, a page at a time."""

import re
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError, few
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
_HYPHEN = "\ufffe"  # what PDFium leaves where it has joined a word across a line's end
_WORD = re.compile(f"[\\w{_HYPHEN}-]+")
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
        size, texts = 0, []
        for text in self._pages(data):
            if (size := size + len(text)) > self.file.most_bytes(len(data)):
                raise too_expanded(self.file)
            texts.append(text)
        pages = [list(filter(None, map(str.strip, text.splitlines()))) for text in _rejoined(texts)]
        if not any(pages):
            raise NotTextError(f"{self.file} has no text; if it is a scan, run OCR on it first")
        if blank := [str(number) for number, lines in enumerate(pages, 1) if not lines]:
            self.notes.warnings.append(f"{self.file} has no text on page(s) {few(blank)}")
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
                yield text.replace("\0", "").replace("\x02", _HYPHEN)
        finally:
            with _one_at_a_time:
                document.close()


def _rejoined(pages: list[str]) -> list[str]:
    """Return pages without their line-end hyphens, but for those that the other words bear out."""
    if not any(_HYPHEN in page for page in pages):
        return pages
    words = {word for page in pages for word in _WORD.findall(page.lower())}

    def mended(match: re.Match[str]) -> str:
        parts = match[0].lower().split(_HYPHEN)
        is_compound = "-".join(parts) in words or words.issuperset(parts)
        return match[0].replace(_HYPHEN, "-" * (is_compound and "".join(parts) not in words))

    return [_WORD.sub(mended, page) if _HYPHEN in page else page for page in pages]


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
