"""The functions `prob` and `score`, which a user's SQL may call."""

from collections.abc import Callable

from ngramdb.db.snapshot import Snapshot
from ngramdb.db.user_sql import Functions
from ngramdb.lm.building import language_model
from ngramdb.lm.probability import prob
from ngramdb.lm.score import score_batch
from ngramdb.lm.spec import ModelSpec


def sql_functions(spec: ModelSpec) -> Functions:
    """Return a function that builds the SQL functions `prob` and `score` for a snapshot.

    Both give NULL for a NULL argument, and `score` does for blank text too.
    """

    def bind(snapshot: Snapshot) -> dict[str, Callable[..., float | None]]:
        def sql_prob(word: object, context: object = "") -> float | None:
            if word is None or context is None:
                return None
            return prob(language_model(snapshot, spec), str(word), str(context))

        def sql_score(text: object) -> float | None:
            texts = ["" if text is None else str(text)]
            return score_batch(language_model(snapshot, spec), texts)[0].log10_prob

        if spec.weights or spec.order:
            spec.models(snapshot)  # a wrong choice is an error even if the query calls neither
        return {"prob": sql_prob, "score": sql_score}

    return bind
