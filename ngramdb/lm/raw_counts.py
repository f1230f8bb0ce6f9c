"""Looking at a model's raw counts, and at the tokens that a text would be counted as."""

from collections.abc import Iterable

from ngramdb.db.counts import StoredCounts
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import few, option, require, warn
from ngramdb.lm.spec import ModelSpec
from ngramdb.text.symbols import START_ID, UNKNOWN
from ngramdb.text.tokenizer import Text

_NO_TOKEN = " "  # matches nothing, since no token holds white space


def count(snapshot: Snapshot, spec: ModelSpec, ngram: Text) -> int:
    """Return how often an n-gram occurs in a model's text."""
    model, ids = counted_model(snapshot, spec), snapshot.ids(sought(snapshot, ngram)).tolist()
    order = snapshot.settings.order
    require(
        1 <= len(ids) <= order,
        f"give 1 to {order} tokens, the store's order, not {len(ids)}; search counts a phrase of "
        "any length, or a pattern",
    )
    if ids == [START_ID]:
        return model.sentences
    return int(StoredCounts(snapshot, model.id).ngram_levels(tuple(ids))[-1].count)


def counted_model(snapshot: Snapshot, spec: ModelSpec) -> ModelRow:
    """Return the row of the one counted model that a spec chooses, or refuse the spec."""
    require(
        len(spec.models(snapshot)) == 1,
        f"a mixture has no counts of its own; choose one model with {option('model')}",
    )
    return spec.counted_rows(snapshot)[0]


def tokenize(snapshot: Snapshot, text: Text) -> list[str]:
    """Return the tokens that a text would be counted as, without the last `</s>`."""
    tokenizer = snapshot.tokenizer
    chunk, _ = tokenizer.encode(tokenizer.line(text) + "\n")
    return snapshot.restricted([chunk.tokens[index] for index in chunk.indices[:-1].tolist()])


def sought(snapshot: Snapshot, text: Text, ends_in_prefix: bool = False) -> list[str]:
    """Return the stored tokens that a query asks for. An unknown one matches nothing, and warns.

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
        warn_of_unknown(unknown, f"give {UNKNOWN} to find them all")
    return [_NO_TOKEN if t in unknown else kept for t, kept in zip(tokens, stored, strict=True)]


def warn_of_unknown(tokens: Iterable[str], advice: str) -> None:
    """Warn that some tokens of a query match nothing."""
    warn(
        "the store can't tell unknown words apart, so these match nothing: "
        f"{few(sorted(tokens))}; {advice}"
    )
