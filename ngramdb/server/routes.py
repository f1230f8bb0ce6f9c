"""What each route calls. It gives what the command of the same name prints with `--json`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import ngramdb
from ngramdb.as_json import fields_of, prob_fields, row_fields, score_fields
from ngramdb.server import requests

Results = Iterable[Any]

READING = (
    "prob", "score", "predict", "generate", "classify", "correct", "count", "top", "search",
    "overlap", "collocations", "keywords", "sources", "sql",
)  # fmt: skip
WRITING = "add", "remove"


class Routes:
    """The first line of each method's docstring is the route's summary in the schema."""

    def __init__(self, served: ngramdb.Store | ngramdb.Model) -> None:
        self._served = served

    def info(self) -> Results:
        """Settings, models and parameters."""
        info = self._served.info()
        return [replace(info, path=os.path.basename(info.path))]

    def prob(self, body: requests.Prob) -> Results:
        """A word's probability after a context."""
        lm = self._model(body)
        if body.explain:
            return [lm.explain(body.word, body.context)]
        return [prob_fields(lm.prob(body.word, body.context))]

    def score(self, body: requests.Score) -> Results:
        """A score for each text."""
        scores = self._model(body).score_many(**body.given(but=requests.Adapting), jobs=1)
        return (score_fields(score, body.per_token) for score in scores)

    def predict(self, body: requests.Predict) -> Results:
        """The likeliest next tokens. A store without text has none yet."""
        try:
            return self._model(body).predict(**body.given(but=requests.Adapting))
        except ngramdb.ModelError:
            if any(model.tokens or model.imported for model in self._served.info().models):
                raise
            return []

    def generate(self, body: requests.Generate) -> Results:
        """Sampled sentences."""
        return self._model(body).generate(**body.given(but=requests.Chosen))

    def classify(self, body: requests.Classify) -> Results:
        """The models ranked for each text."""
        for line, result in enumerate(self._store.classify_many(**body.given()), 1):
            yield fields_of(result) | {"source": "argument", "line": line}

    def correct(self, body: requests.Correct) -> Results:
        """Each text with its spelling mended."""
        return self._model(body).correct_many(body.texts)

    def count(self, body: requests.Count) -> Results:
        """One n-gram's count."""
        return [{"count": self._model(body).count(body.ngram)}]

    def top(self, body: requests.Top) -> Results:
        """The commonest n-grams."""
        return self._model(body).top(**body.given(but=requests.Chosen))

    def search(self, body: requests.Search) -> Results:
        """A pattern's concordance lines, its count, or its commonest matches."""
        found = self._store.search(**body.given())
        return [{"count": found}] if isinstance(found, int) else found

    def overlap(self, body: requests.Overlap) -> Results:
        """How much of each text is in the store."""
        return self._store.overlap(**body.given())

    def collocations(self, body: requests.Collocations) -> Results:
        """A word's collocates, or the closest pairs."""
        return self._store.collocations(**body.given())

    def keywords(self, body: requests.Keywords) -> Results:
        """What is typical of one model's text."""
        return self._store.keywords(**body.given())

    def sources(self, body: requests.Sources) -> Results:
        """The sources."""
        return self._store.sources(**body.given())

    def sql(self, body: requests.Sql) -> Iterator[Any]:
        """The rows of a read-only query."""
        with closing(self._store.sql(**body.given())) as rows:
            yield from row_fields(rows.columns, rows)

    def add(self, body: requests.Add) -> Results:
        """Add texts as one source."""
        return [self._store.add(**body.given())]

    def remove(self, body: requests.Remove) -> Results:
        """Take out sources."""
        return [self._store.remove(**body.given())]

    @property
    def _store(self) -> ngramdb.Store:
        if isinstance(self._served, ngramdb.Model):
            raise ngramdb.ModelError(
                "this needs a store, and the server has only one model, or a model file"
            )
        return self._served

    def _model(self, body: requests.Chosen) -> ngramdb.Model:
        chosen = body.given(
            of=requests.Adapting if isinstance(body, requests.Adapting) else requests.Chosen
        )
        if isinstance(self._served, ngramdb.Model) and not chosen.keys() - {"adapt"}:
            return self._served.adapting() if chosen.get("adapt") else self._served
        return self._store.model(chosen.pop("model", None), **chosen)
