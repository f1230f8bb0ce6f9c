"""The body of each route: the Python call's arguments, by name. None of them names a file."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Text = str | list[str] | list[int]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def rows_wanted(self) -> int:
        """How many results it asks for, where that can be told beforehand."""
        given = self.given()
        return int(given.get("k") or len(given.get("texts", ())))

    def given(
        self, *, of: type["Body"] | None = None, but: type["Body"] | None = None
    ) -> dict[str, Any]:
        """The keys that were sent and aren't null, so that the API's own defaults hold."""
        names = (of or type(self)).model_fields.keys() - (but.model_fields if but else ())
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Estimator(Body):
    order: int | None = None
    smoothing: str | None = None
    delta: float | None = None
    lambdas: list[float] | None = None
    uniform_weight: float | None = None
    vocab_size: int | None = None


class Chosen(Estimator):
    model: str | None = None
    mix: dict[str, float] | list[str] | None = None


class Adapting(Chosen):
    adapt: bool | None = None


class Prob(Adapting):
    word: str
    context: Text = ""
    explain: bool = False


class Score(Adapting):
    texts: list[Text]
    bos: bool | None = None
    eos: bool | None = None
    per_token: bool = False


class Predict(Adapting):
    context: Text | None = None
    k: int | None = None
    prefix: str | None = None
    fuzzy: bool | None = None
    words_only: bool | None = None


class Generate(Chosen):
    n: int | None = None
    prompt: Text | None = None
    seed: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_tokens: int | None = None
    max_tokens: int | None = None
    novel: bool | None = None

    def rows_wanted(self) -> int:
        return self.n or 1


class Classify(Estimator):
    texts: list[Text]
    prior: str | None = None


class Correct(Chosen):
    texts: list[str]


class Count(Chosen):
    ngram: Text


class Top(Chosen):
    k: int | None = None
    after: Text | None = None
    before: Text | None = None


class Sql(Chosen):
    query: str
    parameters: list[str | int | float | None] | dict[str, str | int | float | None] | None = None


class Sources(Body):
    model: str | None = None


class Search(Sources):
    pattern: Text
    k: int | None = None
    width: int | None = None
    count: bool | None = None
    top: bool | None = None


class Overlap(Sources):
    texts: list[Text]
    n: int | None = None


class Collocations(Sources):
    word: str | None = None
    k: int | None = None
    window: int | None = None
    measure: str | None = None
    min_count: int | None = None


class Keywords(Body):
    model: str
    k: int | None = None
    against: str | None = None
    order: int | None = None


class Add(Sources):
    texts: list[Text]
    name: str | None = None
    update: bool | None = None


class Remove(Sources):
    names: list[str] | str | None = None
    all: bool | None = None
