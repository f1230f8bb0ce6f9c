"""The functions that a user's SQL can call."""

from collections.abc import Callable

from ngramdb.storage.query import Functions
from ngramdb.storage.snapshot import Snapshot
from ngramdb.tasks import describe
from ngramdb.tasks.choice import Choice
from ngramdb.tasks.evaluate import score_batch
from ngramdb.tasks.scorer import Scorer


def sql_functions(choice: Choice) -> Functions:
    """NULL in gives NULL out, as with SQLite's own functions."""

    def bind(snapshot: Snapshot) -> dict[str, Callable[..., float | None]]:
        def prob(word: object, context: object = "") -> float | None:
            if word is None or context is None:
                return None
            return describe.prob(Scorer.of(snapshot, choice), str(word), str(context))

        def score(text: object) -> float | None:
            texts = ["" if text is None else str(text)]
            return score_batch(Scorer.of(snapshot, choice), texts, True, True, False)[0].log10_prob

        if choice.weights or choice.order:
            choice.resolve(snapshot)
        return {"prob": prob, "score": score}

    return bind
