"""A tokenizer and a file format that the product doesn't have."""

from ngramdb.files.tables import Header, TableReader
from ngramdb.text.tokenizer import Tokenizer


class Syllables(Tokenizer):
    def split(self, text):
        return text.replace("-", " ").split()

    def join(self, tokens):
        return "-".join(tokens)


class ScriptReader(TableReader):
    """Lines such as `SPEAKER> words`."""

    def batches(self):
        header = Header(self, ["who", "text"])
        for numbers, lines in self.stream.line_batches():
            yield header.rows([line.strip().split("> ") for line in lines], numbers, lines)
