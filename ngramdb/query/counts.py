"""Looking at a model's raw counts, and at the tokens that a text would be counted as."""

from dataclasses import replace

from ngramdb._util.arguments import whole_number
from ngramdb.errors import require
from ngramdb.lm.spec import ModelSpec
from ngramdb.messages import option, warn
from ngramdb.results import NgramCount
from ngramdb.search.unknown_words import sought
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.browse import commonest
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import START_ID
from ngramdb.tokens.tokenizer import Text


def count(snapshot: Snapshot, spec: ModelSpec, ngram: Text) -> int:
    """Return how often an n-gram occurs in a model's text."""
    model, ids = _one_model(snapshot, spec), _ids(snapshot, ngram)
    order = snapshot.settings.order
    require(
        1 <= len(ids) <= order,
        f"give 1 to {order} tokens, the store's order, not {len(ids)}; search counts a phrase of "
        "any length, or a pattern",
    )
    if ids == [START_ID]:
        return model.sentences
    found = int(snapshot.ngram_levels(model.id, tuple(ids), raw_from=1)[-1].count)
    if not found and isinstance(ngram, str) and any(run.endswith("*") for run in ngram.split()):
        warn(
            f"count reads * as a character; for a pattern, use search with {option('count', True)}"
        )
    return found


def top(
    snapshot: Snapshot, spec: ModelSpec, k: int, order: int | None, after: Text, before: Text
) -> list[NgramCount]:
    """Return the k commonest n-grams that start with `after` and end with `before`."""
    if order is not None:
        spec = replace(spec, order=whole_number(order, "order"))
    model = _one_model(snapshot, spec)
    first, last = _ids(snapshot, after), _ids(snapshot, before)
    given = len(first) + len(last)
    order = spec.order or (given + 1 if given else snapshot.settings.order)
    require(
        given < order <= snapshot.settings.order,
        f"{option('after')} and {option('before')} hold {given} token(s), which leaves no room in "
        f"n-grams of order {min(order, snapshot.settings.order)}",
    )
    pattern = [*first, *[None] * (order - given), *last]
    return commonest(snapshot, model.id, pattern, whole_number(k, "k"))


def _one_model(snapshot: Snapshot, spec: ModelSpec) -> ModelRow:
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


def _ids(snapshot: Snapshot, text: Text) -> list[int]:
    return list(snapshot.ids(sought(snapshot, text)).tolist())
