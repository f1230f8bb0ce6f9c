"""Tests that each route, called over a real socket, gives what its command prints."""

import shlex
import subprocess

import pytest
from helpers import COMMAND, arpa_of, cli_json, posix_only, run, write

import ngramdb

PETS = {"model": "pets"}


@pytest.mark.parametrize(
    ("command", "body"),
    [
        ("prob cat --context the -m pets", PETS | {"word": "cat", "context": "the"}),
        (
            "prob cat --explain --mix pets,news",
            {"word": "cat", "explain": True, "mix": ["pets", "news"]},
        ),
        (
            "score 'the cat' '' zz -m pets -s mle",
            PETS | {"texts": ["the cat", "", "zz"], "smoothing": "mle"},
        ),
        (
            "score 'cat cat' -m pets --per-token --adapt --no-eos",
            PETS | {"texts": ["cat cat"], "per_token": True, "adapt": True, "eos": False},
        ),
        ("predict the -k 2 -m pets --order 2", PETS | {"context": "the", "k": 2, "order": 2}),
        ("predict --prefix cta --fuzzy -m pets", PETS | {"prefix": "cta", "fuzzy": True}),
        (
            "generate -n 2 --seed 0 --temperature 2 -m pets",
            PETS | {"n": 2, "seed": 0, "temperature": 2},
        ),
        ("classify 'the bank' cat", {"texts": ["the bank", "cat"]}),
        ("correct 'teh cat' -m pets", PETS | {"texts": ["teh cat"]}),
        ("count 'the cat' -m pets", PETS | {"ngram": "the cat"}),
        ("top --after the --order 2 -m pets", PETS | {"after": "the", "order": 2}),
        ("search 'the *' -k 3", {"pattern": "the *", "k": 3}),
        ("search the --count", {"pattern": "the", "count": True}),
        ("top --order 4 --where 1 -m pets", PETS | {"order": 4, "where": "1"}),
        ("search 'the *' --top", {"pattern": "the *", "top": True}),
        ("overlap 'a cat sat on' -n 2", {"texts": ["a cat sat on"], "n": 2}),
        ("collocations cat --measure pmi", {"word": "cat", "measure": "pmi"}),
        ("keywords -m pets", PETS),
        ("sources", {}),
        (
            "sql 'SELECT name, name, 1e999 FROM models'",
            {"query": "SELECT name, name, 1e999 FROM models"},
        ),
    ],
)
def test_a_route_gives_what_its_command_prints(reader, topics, command, body):
    name, *arguments = shlex.split(command)
    assert reader.results(name, **body) == cli_json(name, topics, *arguments) != []


def test_info_hides_the_folder_and_the_schema_lists_the_routes(reader, topics):
    (expected,) = cli_json("info", topics)
    assert reader.request("/api/info") == (200, {"results": [expected | {"path": "topics.db"}]})
    _, schema = reader.request("/openapi.json")
    assert "/api/add" not in schema["paths"]
    assert "fuzzy" in schema["components"]["schemas"]["Predict"]["properties"]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/api/nothing", {}, 404, "openapi.json"),
        ("/api/score", None, 404, "no GET"),
        ("/api/score", "{", 400, "JSON object"),
        ("/api/score", "[]", 400, "JSON object"),
        ("/api/score", {"texts": "a"}, 400, '"texts"'),
        ("/api/top", PETS | {"stopwords": "stop.txt"}, 400, '"stopwords"'),
        ("/api/collocations", {"stopwords": "stop.txt"}, 400, '"stopwords"'),
        ("/api/keywords", PETS | {"stopwords": "stop.txt"}, 400, '"stopwords"'),
        ("/api/score", {"texts": ["\ud800"], "model": "pets"}, 400, "U+D800, a lone surrogate"),
        ("/api/score", {"texts": ["a", *[None] * 100_000]}, 400, '"texts"[1]: input should be'),
        ("/api/predict", {"context": ["a", "b", None]}, 400, '"context"[2]: input should be'),
        ("/api/prob", {"word": "a " * 9999, "model": "pets"}, 400, "9999 tokens, not one"),
        ("/api/search", {"pattern": "a", "spill_dir": "x"}, 400, "no such key"),
        ("/api/predict", {}, 400, 'choose with "model"'),
        ("/api/predict", {"model": "pets", "k": 0}, 400, '"k"'),
        ("/api/sql", {"query": "DELETE FROM _tokens"}, 400, "only reads"),
        ("/api/sql", {"query": "SELECT * FROM pragma_database_list"}, 400, "only reads"),
    ],
)
def test_errors(reader, topics, path, body, status, cause):
    found, reply = reader.request(path, body)
    assert (found, list(reply)) == (status, ["error"])
    assert cause in reply["error"] and str(topics.parent) not in reply["error"]
    assert len(reply["error"]) < 2000


def test_an_empty_store_learns_and_other_writers_show(serve):
    server = serve("new.db", "--write", token="secret")
    assert server.results("predict", context="the") == []
    assert server.results("add", texts=["the cat"], name="first")[0]["words"] == 2
    assert server.results("predict", context="the", k=1)[0]["token"] == "cat"
    run("ingest", "new.db", write("more.txt", "the cat\n\nthe cat"))
    assert server.results("count", ngram="the cat") == [{"count": 3}]
    assert server.results("remove", names=["first"])[0]["removed"] == 1
    assert server.results("count", ngram="the cat") == [{"count": 2}]


def test_a_model_file(serve):
    server = serve(path := arpa_of(["a b", "a c"]))
    assert server.results("score", texts=["a b"]) == cli_json("score", path, "a b")
    adapted = server.results("score", texts=["b b b"], adapt=True)
    assert adapted == cli_json("score", path, "b b b", "--adapt")
    status, reply = server.request("/api/search", {"pattern": "a"})
    assert status == 400 and "needs a store" in reply["error"]


@posix_only
def test_an_overwritten_binary_gives_an_error(serve, store):
    store.model().export("m.bin", "kenlm")
    server = serve("m.bin")
    assert server.results("score", texts=["the cat"])
    write("m.bin", "")
    for path, body in ("/api/score", {"texts": ["the cat"]}), ("/api/info", None):
        status, reply = server.request(path, body)
        assert status == 503 and reply["error"].startswith("m.bin was overwritten")


def test_documents_are_added_listed_searched_and_removed(serve, store):
    server = serve("s.db", "--write", token="secret")
    fields = [{"by": "ann", "tags": ["x"]}, {"by": "bob"}]
    server.results("add", texts=["A Zebra. It ran.", "one Zebra"], fields=fields, split="sentences")
    ann = {"where": "by = ?", "parameters": ["ann"]}
    (found,) = server.results("documents", **ann)
    assert (found["text"], found["sentences"], found["fields"]) == (
        "A Zebra. It ran.",
        2,
        fields[0],
    )
    assert [each["fields"] for each in server.results("search", pattern="Zebra", **ann)] == fields[
        :1
    ]
    status, reply = server.request("/api/remove", {"where": '"bye" = 1'})
    assert status == 400 and "by, tags" in str(reply)
    assert server.results("remove", **ann)[0]["removed_documents"] == 1
    assert server.results("count", ngram="Zebra") == [{"count": 1}]


@pytest.mark.parametrize("action", ["restore", "compact"])
def test_answers_are_from_before_or_after_upkeep(serve, store, action):
    store.add([f"w{n} w{n * 7 % 999} cat" for n in range(5000)], name="many")
    store.backup("backup.db")
    store.remove("many")
    server = serve("s.db")

    def answer():
        query = "SELECT (SELECT sum(count) FROM ngrams_3), sum(words) FROM documents"
        return str(server.results("sql", query=query))

    before, answers = answer(), set()
    arguments = ["restore", "s.db", "backup.db"] if action == "restore" else ["compact", "s.db"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            answers.add(answer())
    assert process.returncode == 0 and before in answers <= {before, answer()}
    assert (answer() == before) == (action == "compact")


def test_offsets_can_count_as_javascript_does(reader):
    ask = {"model": "pets", "offsets": "utf-16"}
    for caret in 13, None:
        found, *_ = reader.results("suggest", text="😀😀 the chas", caret=caret, **ask)
        assert (found["start"], found["end"], found["new"]) == (9, 13, "chased")
    assert reader.results("suggest", text="😀 the", caret=1, **ask)[0]["start"] == 2
    (edit,) = reader.results("correct", texts=["😀 the cta sat"], **ask)[0]["edits"]
    (score,) = reader.results("score", texts=["😀 the"], per_token=True, **ask)
    assert (edit["start"], edit["end"], score["per_token"][1]["start"]) == (7, 10, 3)


def test_warnings_come_with_the_results_and_a_slow_expression_gets_an_error(reader, serve):
    _, reply = reader.request("/api/search", {"pattern": "Cat"})
    assert reply["results"] == [] and '"ignore_case": true' in reply["warnings"][0]
    with ngramdb.create("a.db") as store:
        store.add("a" * 60)
    status, reply = serve("a.db", "--timeout", 99).request(
        "/api/search", {"pattern": "(a|aa)+(?<!a)", "regex": True}
    )
    assert status == 400 and "takes too long" in reply["error"]
