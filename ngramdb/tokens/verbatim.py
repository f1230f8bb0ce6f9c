"""The tokenizer that reads what KenLM and SRILM read."""

from ngramdb.tokens.normalizing import not_unicode, require_unicode
from ngramdb.tokens.tokenizer import ASCII_RUN, GIVEN
from ngramdb.tokens.whitespace import Whitespace


class Verbatim(Whitespace):
    """A tokenizer that splits at ASCII white space, and does no Unicode normalisation."""

    def normalize(self, text: str) -> str:
        require_unicode(text)
        text = self.by_the_rules(text)
        return text.lower() if self.lowercase else text

    def runs(self, text: str) -> list[str]:
        return ASCII_RUN.findall(text)

    def spaced(self, text: str) -> bytes:
        text = self.by_the_rules(text).replace(GIVEN, " ")
        try:
            return (text.lower() if self.lowercase else text).encode()
        except UnicodeEncodeError as error:
            raise not_unicode(error.object[error.start]) from None
