"""The tokenizer for models of spelling and of languages."""

import re
from collections.abc import Sequence

from ngramdb.tokens.symbols import SPACE
from ngramdb.tokens.tokenizer import Tokenizer

_CHARACTER_OR_MARKER = re.compile(r"<s>\s*|\s*</s>|<unk>|<sp>|\s+|.")


class Characters(Tokenizer):
    """One token for each character, and `<sp>` for each run of white space."""

    space_token = SPACE

    def split(self, text: str) -> list[str]:
        return [piece.strip() or SPACE for piece in _CHARACTER_OR_MARKER.findall(text)]

    def split_run(self, run: str) -> list[str]:
        """Running text has no markers: there, `<s>` is three characters."""
        return [token for part in run.split() for token in (SPACE, *part)]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(" " if token == SPACE else token for token in tokens).strip()

    def canonical(self, tokens: Sequence[str]) -> Sequence[str]:
        return self.split_run(self.join(tokens))[1:]
