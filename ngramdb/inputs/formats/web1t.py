"""Reading a folder of count files, one or more an order, as Web1T and SRILM lay them out."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack

from ngramdb.errors import InputError
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.counts import CountRow, CountsReader
from ngramdb.inputs.streams import TextStream
from ngramdb.tokens.tokenizer import Tokenizer

_COUNT_FILE = re.compile(
    r"(?:^|/)(\d+gms/(?:vocab|vocab_cs|\d+gm-\d+)|\d+\.counts?)(?:\.(?:gz|bz2|xz|zst))?$"
)


class Web1TReader(CountsReader):
    """A reader of all the count files in a Web1T folder, as one source.

    It reads only one of any two copies: `vocab_cs` is `vocab` in another order, and a file may be
    there both compressed and not.
    """

    def open(self) -> None:
        found: dict[str, str] = {}
        for member in self.file.members:
            if match := _COUNT_FILE.search(member.replace(os.sep, "/")):
                found.setdefault(member[: match.end(1)].removesuffix("_cs"), member)
        if not found:
            raise InputError(
                f"{self.file} has no count files such as 1gms/vocab.gz, 2gms/2gm-0000.gz or "
                "1.counts"
            )
        self._paths = [os.path.join(self.file.path, member) for member in found.values()]
        self._streams, self._done = ExitStack(), 0

    def close(self) -> None:
        self._streams.close()

    @property
    def position(self) -> int:
        return self._done

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        for path in self._paths:
            self.stream = TextStream(
                InputFile(path, None, "counts", os.path.getsize(path)), self.options
            )
            with self._streams:
                self.stream.open()
                self._streams.callback(self.stream.close)
                yield from super().count_rows(tokenizer)
                self._done += self.stream.position
