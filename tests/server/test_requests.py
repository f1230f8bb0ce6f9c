"""Tests of the keys that each route accepts, which are derived from the API's signatures."""

import json

import pytest
from pydantic import ValidationError
from starlette.requests import Request

from ngramdb import Model, Store
from ngramdb.server.guards import Limits
from ngramdb.server.replies import Replies
from ngramdb.server.requests import keys_of
from ngramdb.server.routes import ROUTES, Served

ESTIMATOR = "order smoothing delta lambdas uniform_weight vocab_size"
CHOICE = f"{ESTIMATOR} model mix skip_missing"
WHERE = "where parameters"

# A star marks a required key. A new argument of the API shows up here as a new key: before adding
# it, make sure that it names no file and sets none of the server's resources.
KEYS = {
    "prob": f"{CHOICE} adapt word* context explain",
    "score": f"{CHOICE} adapt texts* bos eos per_token against offsets",
    "predict": f"{CHOICE} adapt context k prefix fuzzy words_only",
    "generate": f"{CHOICE} n prompt seed temperature top_k top_p min_tokens max_tokens novel",
    "classify": f"{ESTIMATOR} texts* prior",
    "correct": f"{CHOICE} texts* offsets",
    "suggest": f"{CHOICE} text* caret k offsets",
    "count": f"{CHOICE} ngram*",
    "top": f"{CHOICE} {WHERE} k after before words_only stopwords",
    "search": f"{WHERE} model pattern* k width count top regex ignore_case near window sort seed "
    "skip all around by rank",
    "overlap": f"{WHERE} model texts* n loose min_tokens match_unknown",
    "collocations": f"{WHERE} model word k window measure min_count side regex ignore_case "
    "words_only stopwords",
    "keywords": f"{WHERE} model k against order ignore_case against_where words_only stopwords",
    "sources": "model",
    "log": "revision k",
    "documents": f"{WHERE} model k max_chars skip count",
    "sql": f"{ESTIMATOR} model mix query* parameters exact k",
    "outcome": "key* withdraw",
    "add": "model texts* name update fields split language note",
    "remove": f"{WHERE} model names all dry_run note expect unchanged_since",
}


def test_each_routes_keys_are_pinned():
    found = {
        name: {
            f"{key}*" if field.is_required() else key
            for key, field in route.body.model_fields.items()
        }
        for name, route in ROUTES.items()
    }
    assert found == {name: set(keys.split()) for name, keys in KEYS.items()}


def test_only_add_and_remove_write():
    assert [name for name, route in ROUTES.items() if route.writes] == ["add", "remove"]


@pytest.mark.parametrize(
    "method",
    [
        Store.ingest,
        Store.import_arpa,
        Store.backup,
        Store.restore,
        Store.write_documents,
        Store.remove,
        Model.export,
        Model.compare,
        Model.write_scores,
    ],
)
def test_an_argument_that_may_be_a_path_cannot_become_a_key(method):
    with pytest.raises(TypeError, match="no JSON form"):
        keys_of(method)


def test_resources_never_become_keys():
    assert keys_of(Store.check) == {}
    assert "preload" not in keys_of(Store.model)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("predict", {"k": "3"}),
        ("predict", {"fuzzy": 1}),
        ("prob", {"word": "a", "context": None}),
        ("score", {"texts": ["a"], "per_token": None}),
        ("score", {"texts": "a.txt"}),
        ("correct", {"texts": [["a"]]}),
        ("sql", {"query": "SELECT ?", "parameters": [[1]]}),
    ],
)
def test_types_are_strict(name, body):
    with pytest.raises(ValidationError):
        ROUTES[name].body.model_validate(body)


@pytest.mark.parametrize("name", ROUTES)
def test_only_the_first_wrong_item_becomes_an_error(name):
    body, nulls = ROUTES[name].body, [None] * 500
    unknown = {f"key{n}": {} for n in range(500)}
    values = nulls, [nulls] * 20, [{}] * 500, unknown, dict.fromkeys(unknown)
    for given in unknown, *({key: value} for key in body.model_fields for value in values):
        try:
            body.model_validate(given)
        except ValidationError as error:
            assert error.error_count() < 8, next(iter(given))
        else:
            assert list(given) == ["parameters"]  # which may be null


def test_null_means_the_default(store):
    route = ROUTES["predict"]
    body = route.body.model_validate(dict.fromkeys(KEYS["predict"].split()))
    assert route.call(Served(store), body) == store.model().predict()


def test_a_bug_is_reported_as_unexpected_and_logged(caplog):
    def broken():
        raise KeyError("planted")

    reply = Replies(Limits(1000, 10, 10.0, 1000), "s.db").reply(
        broken, Request({"type": "http", "headers": []})
    )
    message = json.loads(reply.body)["error"]
    assert reply.status_code == 503
    assert "unexpected" in message and "ngramdb check" in message and "damaged" not in message
    assert "planted" in caplog.text and "planted" not in message
