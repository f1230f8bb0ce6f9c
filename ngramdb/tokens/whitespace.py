"""The tokenizer for text that is already tokenised."""

from collections.abc import Sequence

from ngramdb.tokens.tokenizer import Tokenizer


class Whitespace(Tokenizer):
    """Whatever lies between Unicode white space."""

    keeps_plain_words = True

    def split(self, text: str) -> list[str]:
        return self.runs(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)
