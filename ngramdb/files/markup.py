"""Reading the text of HTML, XML and Word files, which lxml parses without building a tree."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import regex

from ngramdb import limits
from ngramdb._util.arguments import extra
from ngramdb._util.threads import batches
from ngramdb.errors import InputError
from ngramdb.files.archives import office_parts
from ngramdb.files.hyphens import END_HYPHEN, INNER_HYPHEN, rejoined
from ngramdb.files.input_file import InputFile
from ngramdb.files.plain_text import DocumentReader
from ngramdb.files.streams import ByteStream, TextStream, whole_file, with_lf
from ngramdb.text.prose import PARAGRAPH_BREAK, ends_sentence, is_wrapped, unwrapped

etree = extra("lxml.etree", "formats", "reading HTML, XML or Word")

_FEED_SIZE = 1 << 16
_BREAK = "\u2028"  # a line break that the author made, unlike the file's own line ends
_JOINT = "\0"  # a line's end within a word, without a hyphen that could be the word's own
_FINAL_HYPHEN = regex.compile(r"(?r)\w[-\u2010⸗]\s*\Z")  # this \w includes combining marks
_EVIDENCE_CHARS = 2_000_000  # the words in this much text show whether a hyphen stays
_CHARSET = re.compile(rb"""<meta\s[^<>]{0,99}charset=["']?([\w-]+)""", re.IGNORECASE)
_WORD_PARTS = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


class HtmlReader(DocumentReader):
    """A reader of the text that a browser shows of a page."""

    def pieces(self) -> Iterator[str]:
        self.stream.follow_declaration(_CHARSET)
        target = _Html(self.file)
        return target.parse(etree.HTMLParser(target=target), self.stream.pieces(_FEED_SIZE))


class XmlReader(DocumentReader):
    """A reader of XML and TEI, in the encoding that the file declares unless one is given."""

    has_stream = False

    def pieces(self) -> Iterator[str]:
        return chain.from_iterable(map(rejoined, batches(self._paragraphs(), len, _EVIDENCE_CHARS)))

    def _paragraphs(self) -> Iterator[str]:
        if (self.options.encoding, self.options.errors) == ("utf-8", "strict"):
            with ByteStream(self.file) as stream:
                yield from _Xml(self.file).parse_xml(stream.blocks)
        else:
            text = TextStream(self.file, self.options)
            with text.bytes:
                blocks = map(str.encode, text.pieces(_FEED_SIZE))
                yield from _Xml(self.file).parse_xml(blocks, "utf-8")


class WordReader(DocumentReader):
    """A reader of a `.docx` file's body and notes, with its tracked changes accepted.

    python-docx would leave out insertions, text boxes, content controls and notes.
    """

    has_stream = False

    def pieces(self) -> Iterator[str]:
        with whole_file(self.file) as file, office_parts(self.file, file) as parts:
            names = sorted(set(filter(_WORD_PARTS.fullmatch, parts.namelist())))
            if not names:
                raise InputError(f"cannot read {self.file}: it holds no Word document")
            for name in names:
                with parts.open(name) as part:
                    yield from _Word(self.file).parse_xml(iter(partial(part.read, _FEED_SIZE), b""))


class _Target:
    """The base of lxml's parser targets, which gather text a paragraph at a time."""

    blocks: ClassVar[frozenset[str]]  # the elements that start and end a paragraph
    hidden: ClassVar[frozenset[str]]  # those whose text is left out
    asides: ClassVar = frozenset[str]()  # those whose text waits for the end of the paragraph
    marks: ClassVar[dict[str, str]]  # the text that some elements stand for

    def __init__(self, file: InputFile) -> None:
        self._file, self._hidden_depth = file, 0
        self._open: list[str] = []  # the names of the elements that have not ended
        self._texts: list[list[str]] = [[]]  # the paragraph so far, and any asides within it
        self._waiting: list[str] = []
        self._ready: list[str] = []

    def parse(self, parser: Any, data: Iterable[str] | Iterable[bytes]) -> Iterator[str]:
        """Feed a parser that has this target, and yield the paragraphs as they end."""
        unfinished = 0
        for block in chain(data, [None]):
            parser.close() if block is None else parser.feed(block)
            unfinished = 0 if self._ready else unfinished + len(block or "")
            if unfinished > limits.MAX_DOCUMENT_BYTES // 4:
                raise InputError(
                    f"{self._file} goes on past the limit of {limits.MAX_DOCUMENT_BYTES // 4:,} "
                    "characters without ending a paragraph; divide it"
                )
            yield from self._ready
            self._ready.clear()

    def parse_xml(self, data: Iterable[bytes], encoding: str | None = None) -> Iterator[str]:
        """Parse XML, which may use its own entities within libxml2's limit, and no others."""
        parser = etree.XMLParser(
            target=self, encoding=encoding, resolve_entities="internal", load_dtd=False
        )
        try:
            yield from self.parse(parser, data)
        except etree.XMLSyntaxError as error:
            raise InputError(f"cannot read {self._file} as XML: {error.msg}") from None
        # An entity that only an outside DTD defines has been dropped with a mere warning.
        for lost in parser.feed_error_log.filter_types(etree.ErrorTypes.WAR_UNDECLARED_ENTITY):
            raise self._file.error(lost.line, f"{lost.message}, and no other file is read for it")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(name := tag.rpartition("}")[2])
        if len(self._open) > limits.MAX_ELEMENT_DEPTH:
            raise InputError(
                f"{self._file} nests its elements deeper than the limit of "
                f"{limits.MAX_ELEMENT_DEPTH:,}"
            )
        if self._hidden_depth or self._is_hidden(name, attributes):
            self._hidden_depth += 1
        elif name in self.asides:
            self._texts.append([])
        elif name in self.blocks:
            self._end_paragraph()
        elif name in self.marks:
            self._mark(name, attributes)

    def end(self, _tag: str) -> None:
        name = self._open[-1]
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif name in self.asides:
            self._end_paragraph()
            self._texts.pop()
        elif name in self.blocks:
            self._end_paragraph()
        self._open.pop()

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._texts[-1].append(text)

    def close(self) -> None:
        self._end_paragraph()

    def _is_hidden(self, name: str, attributes: dict[str, str]) -> bool:
        return name in self.hidden

    def _mark(self, name: str, attributes: dict[str, str]) -> None:
        self._texts[-1].append(self.marks[name])

    def _end_paragraph(self) -> None:
        own, is_aside = self._texts[-1], len(self._texts) > 1
        if own:
            paragraphs = filter(None, map(unwrapped, self._divided(with_lf("".join(own)))))
            (self._waiting if is_aside else self._ready).extend(f"{p}\n\n" for p in paragraphs)
            own.clear()
        if not is_aside:
            self._ready += self._waiting
            self._waiting.clear()

    def _divided(self, text: str) -> list[str]:
        """Return the paragraphs in a block's text, where a blank line ends one."""
        return PARAGRAPH_BREAK.split(text)


def _true_lines(text: str) -> list[str]:
    """Return the lines that an author's breaks make, but for those that plainly run on."""
    if len(lines := text.split(_BREAK)) == 1:
        return lines
    lines = list(map(unwrapped, lines))
    if is_wrapped(joined := "\n".join(lines)):
        return PARAGRAPH_BREAK.split(joined)
    is_prose = any(map(ends_sentence, lines))
    ends = ("\n" if is_prose and following[:1].islower() else "\n\n" for following in lines[1:])
    return PARAGRAPH_BREAK.split("".join(chain(*zip(lines, [*ends, ""], strict=True))))


class _Html(_Target):
    blocks = _names(
        "address article aside blockquote body button caption center dd details dialog div dl dt "
        "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu "
        "nav ol option p pre section select summary table td textarea th tr ul"
    )
    hidden = _names("iframe noembed noframes noscript rp rt script style svg template title")
    marks: ClassVar = {"br": _BREAK}
    _is_after_link = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "a" and self._is_after_link:  # as in a menu, whose style parts them
            self.data(" ")
        super().start(tag, attributes)

    def end(self, _tag: str) -> None:
        self._is_after_link |= _tag == "a"
        super().end(_tag)

    def data(self, text: str) -> None:
        self._is_after_link = False
        super().data(text)

    def _is_hidden(self, name: str, attributes: dict[str, str]) -> bool:
        return name in self.hidden or "hidden" in attributes

    def _divided(self, text: str) -> list[str]:
        return _true_lines(text.replace("\n", _BREAK) if "pre" in self._open else text)


class _Xml(_Target):
    """A target that knows TEI. Any other element is a block, unless it stands in running text."""

    _RUNNING = _names("ab head l p para s seg sentence title u")
    _WORDS = _names(
        "addName forename roleName surname tok token w"
    )  # whose unknown children are inline
    blocks = _names("ab cell div head item l li p para row sp speaker stage u")
    hidden = _names("del figDesc fw gap rdg script style teiHeader")
    asides = _names("footnote note")
    marks: ClassVar = dict.fromkeys(["br", "cb", "lb", "pb"], "\n") | dict.fromkeys(
        {"s", *_WORDS}, " "
    )

    def __init__(self, file: InputFile) -> None:
        super().__init__(file)
        self._is_running = [False]  # for each open element
        self._is_after_unknown = False  # which ended a paragraph, unless its parent's text follows
        self._skips_space = False  # which follows a mark

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name, is_inline = tag.rpartition("}")[2], self._is_running[-1]
        is_mark = self.marks.get(name) == "\n" or name in ("tok", "token", "w")
        if not (self._hidden_depth or is_inline or (is_mark and not self._is_after_unknown)):
            self._end_paragraph()
        self._is_after_unknown = False
        self._is_running[-1] |= name in ("tok", "token", "w")
        self._is_running.append(is_inline or name in self._RUNNING)
        super().start(tag, attributes)

    def end(self, _tag: str) -> None:
        self._is_running.pop()
        self._is_after_unknown = not self._is_running[-1]
        super().end(_tag)

    def data(self, text: str) -> None:
        if self._hidden_depth:  # a running head may stand within a divided word
            return
        if self._skips_space:
            text = text.lstrip()
        if text.strip():
            self._is_running[-1], self._is_after_unknown, self._skips_space = True, False, False
        elif text:  # indentation, which must not add up to a blank line
            text = "" if self._open[-1] == "choice" else " "
        super().data(text)

    def _is_hidden(self, name: str, attributes: dict[str, str]) -> bool:
        is_variant = name in ("abbr", "orig", "sic") and self._open[-2:-1] == ["choice"]
        return is_variant or name in self.hidden

    def _mark(self, name: str, attributes: dict[str, str]) -> None:
        """Put a mark in place of the white space around it. TEI's may lie within a word."""
        own, self._skips_space = self._texts[-1], True
        while own and not own[-1].strip():
            own.pop()
        if not own:
            return
        text, is_within_word = own[-1].rstrip(), attributes.get("break") == "no"
        if text.endswith((END_HYPHEN, INNER_HYPHEN, _JOINT)) and self.marks[name] == "\n":
            own[-1] = text  # a page ends along with the line
        elif text.endswith(("¬", "\xad")):  # hyphens of the line's end alone
            own[-1] = text[:-1] + _JOINT
        elif self.marks[name] == "\n" and _FINAL_HYPHEN.search("".join(own[-2:])[-80:]):
            if name != "br":  # an author's own break divides no word
                text = text[:-1] + (INNER_HYPHEN if is_within_word else END_HYPHEN)
            own[-1] = text
        else:
            own[-1] = text + (_JOINT if is_within_word else self.marks[name])

    def _divided(self, text: str) -> list[str]:
        return super()._divided(text.replace(_JOINT, ""))


class _Word(_Target):
    blocks = _names("p")
    hidden = _names("del Fallback moveFrom pPr rt")  # a fallback repeats a text box
    asides = _names("txbxContent")
    marks: ClassVar = {"br": _BREAK, "cr": _BREAK, "noBreakHyphen": "-", "ptab": " ", "tab": " "}

    _is_run_hidden = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        super().start(tag, attributes)
        if self._open[-1] == "r":
            self._is_run_hidden = False
        elif self._open[-3:] == ["r", "rPr", "vanish"]:
            self._is_run_hidden = {"0", "false", "off"}.isdisjoint(attributes.values())

    def data(self, text: str) -> None:
        if self._open[-1] == "t" and not self._is_run_hidden:
            super().data(text)

    def _divided(self, text: str) -> list[str]:
        return _true_lines(text)
