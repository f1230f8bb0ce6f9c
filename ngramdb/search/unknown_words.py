"""Keeping unknown words from matching each other, though a store keeps them all as one token."""

from collections.abc import Iterable

from ngramdb.messages import few, warn
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import UNKNOWN
from ngramdb.tokens.tokenizer import Text

NO_TOKEN = " "  # matches nothing, since no token holds white space


def sought(snapshot: Snapshot, text: Text, ends_in_prefix: bool = False) -> list[str]:
    """Return the stored tokens that a query asks for, with NO_TOKEN and a warning if unknown.

    To type `<unk>`, or the tokenizer's own name for it, is to ask for the unknown words.
    """
    tokens, piece = snapshot.tokenizer.tokens(text), snapshot.tokenizer.unknown_piece
    stored = snapshot.restricted(tokens)
    if ends_in_prefix:  # which need not be in a fixed vocabulary
        stored[-1:] = snapshot.tokenizer.counted(tokens[-1:])
    unknown = {token for token, kept in zip(tokens, stored, strict=True) if token != kept}
    if piece and piece in tokens:
        unknown.discard(piece)
        if tokens.count(piece) > (text if isinstance(text, str) else list(text)).count(piece):
            unknown.add(piece)
    if unknown:
        warn_of_unknown(unknown, f"; give {UNKNOWN} to find them all")
    return [NO_TOKEN if t in unknown else kept for t, kept in zip(tokens, stored, strict=True)]


def warn_of_unknown(tokens: Iterable[str], advice: str = "") -> None:
    """Warn that some tokens of a query match nothing."""
    warn(
        "the store can't tell unknown words apart, so these match nothing: "
        f"{few(sorted(tokens))}{advice}"
    )
