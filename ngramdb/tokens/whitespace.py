"""The tokenizer for text that is already tokenised."""

from collections.abc import Sequence

from ngramdb.tokens.tokenizer import Tokenizer

_SEPARATING_CONTROLS = "\0\x1c\x1d\x1e\x1f"  # the first marks a given token


class Whitespace(Tokenizer):
    """Whatever lies between Unicode white space."""

    keeps_plain_words = True

    def split(self, text: str) -> list[str]:
        return self.runs(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def spaced(self, text: str) -> bytes:
        """Only the rare lines that are not plain ASCII need normalising one by one."""
        if not text.isascii():
            lines = text.split("\n")
            text = "\n".join(
                [line if line.isascii() else " ".join(self.tokens(line)) for line in lines]
            )
        text = self.by_the_rules(text).replace("\x1a", "")
        for control in _SEPARATING_CONTROLS:
            text = text.replace(control, " ")
        return text.encode().lower() if self.lowercase else text.encode()
