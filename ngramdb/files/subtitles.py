"""Reading the spoken text of SubRip and WebVTT subtitles."""

import html
import re
from collections.abc import Iterator

from ngramdb import limits
from ngramdb._util.arguments import extra
from ngramdb.errors import InputError
from ngramdb.files.plain_text import DocumentReader
from ngramdb.files.streams import with_lf
from ngramdb.text.prose import ends_sentence, unwrapped

pysubs2 = extra("pysubs2", "formats", "reading subtitles")

_WORD_TIME = re.compile(r"<[\d:]+\.\d+>")  # pysubs2 would take a line with two for a new cue
# pysubs2 would drop a spoken number as the next cue's, unless an empty tag follows it.
_SPOKEN_NUMBER = re.compile(r"^ *\d+ *$(?!\n.*-->)", re.MULTILINE)
_CUT_TIMES = re.compile(r"\n\n(\d+\n)?\d+:[\d:,. >-]*\Z")


class SubtitleReader(DocumentReader):
    """A reader of subtitles. Each cue is a paragraph, unless its sentence runs on into the next."""

    def pieces(self) -> Iterator[str]:
        cues = list(filter(None, self._cues()))
        is_punctuated = any(map(ends_sentence, cues))
        for cue, following in zip(cues, [*cues[1:], ""], strict=False):
            runs_on = is_punctuated and not ends_sentence(cue) and following[:1].islower()
            yield cue + ("\n" if runs_on else "\n\n")

    def _cues(self) -> Iterator[str]:
        """Yield each cue's text on one line, without its tags."""
        text = with_lf(self.stream.peek(limits.MAX_RECORD_CHARS + 1))
        if len(text) > limits.MAX_RECORD_CHARS or (
            max(map(len, text.split("-->"))) > limits.MAX_CUE_CHARS
        ):
            raise InputError(
                f"{self.file} is past the limit for subtitles, of {limits.MAX_RECORD_CHARS:,} "
                f"characters and {limits.MAX_CUE_CHARS:,} for a cue"
            )
        is_vtt, (text, is_rolling) = text.startswith("WEBVTT"), _WORD_TIME.subn("", text)
        events = pysubs2.SSAFile.from_string(
            _SPOKEN_NUMBER.sub(r"\g<0>{}", text), "vtt" if is_vtt else "srt"
        )
        if not events or _CUT_TIMES.search(text[-100:]):
            raise InputError(f"cannot read {self.file}: it is truncated, or holds no subtitles")
        last = None
        for event in events:
            # pysubs2 leaves WebVTT's notes and the next cue's name below a blank line.
            spoken = event.plaintext.partition("\n\n")[0] if is_vtt else event.plaintext
            lines = list(filter(None, map(str.strip, html.unescape(spoken).split("\n"))))
            # Captions that appear a word at a time repeat the line before.
            yield unwrapped("\n".join(lines[1:] if is_rolling and lines[:1] == last else lines))
            last = lines[-1:] or last
