"""The tokenizer for text that is already tokenised."""

from collections.abc import Sequence

from ngramdb.tokens.tokenizer import Tokenizer

_SEPARATING_CONTROLS = "\0\x1c\x1d\x1e\x1f"  # the first marks a given token


class Whitespace(Tokenizer):
    """A tokenizer that splits at Unicode white space, and nowhere else."""

    keeps_plain_words = True

    def split(self, text: str) -> list[str]:
        return self.runs(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def spaced(self, text: str) -> bytes:
        """Return normalised lines as UTF-8, with ASCII white space between the tokens.

        Only the rare lines that are not plain ASCII need normalising one by one.
        """
        if not text.isascii():
            lines = text.split("\n")
            text = "\n".join(
                [line if line.isascii() else " ".join(self.tokens(line)) for line in lines]
            )
        text = self.by_the_rules(text).replace("\x1a", "")
        for control in _SEPARATING_CONTROLS:
            text = text.replace(control, " ")
        return text.encode().lower() if self.lowercase else text.encode()
