"""The character tokenizer, for models of spelling and for telling languages apart."""

import re
from collections.abc import Sequence

from ngramdb.tokens.symbols import SPACE
from ngramdb.tokens.tokenizer import Tokenizer

_CHARACTER_OR_MARKER = re.compile(r"<s>\s*|\s*</s>|<unk>|<sp>|\s+|.")


class Characters(Tokenizer):
    """A tokenizer that makes a token of each character, and `<sp>` of each run of white space."""

    space_token = SPACE

    def split(self, text: str) -> list[str]:
        return [piece.strip() or SPACE for piece in _CHARACTER_OR_MARKER.findall(text)]

    def split_run(self, run: str) -> list[str]:
        """Return `<sp>` and then a run's characters. In running text, `<s>` is three characters."""
        return [token for part in run.split() for token in (SPACE, *part)]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(" " if token == SPACE else token for token in tokens).strip()

    def canonical(self, tokens: Sequence[str]) -> Sequence[str]:
        return self.split_run(self.join(tokens))[1:]
