"""A tokenizer and a file format that the product doesn't have."""

from ngramdb.files.records import Record
from ngramdb.files.tables import TableReader
from ngramdb.text.tokenizer import Tokenizer


class Syllables(Tokenizer):
    def split(self, text):
        return text.replace("-", " ").split()

    def join(self, tokens):
        return "-".join(tokens)


class ScriptReader(TableReader):
    """Lines such as `SPEAKER> words`."""

    def rows(self):
        for line in self.stream.lines():
            speaker, _, words = line.partition(">")
            yield Record(words.strip(), str(self.file), self.stream.line, kept={"who": speaker})
