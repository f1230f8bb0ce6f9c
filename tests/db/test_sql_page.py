"""The queries of docs/sql.md: their answers are the model's, and the same in every client."""

import asyncio
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import resources
from pathlib import Path

import pandas
import pytest
from helpers import ROOT, cli
from pytest import approx

import ngramdb

PAGE = (ROOT / "docs/sql.md").read_text("utf-8")
TASKS = {
    heading: (query, shown)
    for heading, query, shown in re.findall(
        r"^## (.*)\n(?:(?!##).*\n)*?```sql\n([^`]*);\n```\n\n```text\n([^`]*)```", PAGE, re.M
    )
}
RUN_IN_SQL_JS = """
const [path, query] = process.argv.slice(1);
require("sql.js")().then((SQL) => {
  const [found] = new SQL.Database(require("fs").readFileSync(path)).exec(query);
  console.log(JSON.stringify(found.values));
});
"""


def parsed(rows):
    """Return rows with each number as a float, whether a client gave it as one or as text."""
    is_number = re.compile(r"-?[\d.]+").fullmatch
    return [[float(value) if is_number(str(value)) else value for value in row] for row in rows]


def shown(heading):
    return parsed(line.split("|") for line in TASKS[heading][1].splitlines())


def run_commands(text):
    """Run the console examples of some of the manual."""
    shutil.copytree(ROOT / "examples/topics", "examples/topics")
    for command in re.findall(r"^\$ ngramdb (.*)", text, re.M):
        cli(*shlex.split(command))


def node(*arguments):
    """Run Node.js with sql.js at hand, and return what it prints."""
    modules = Path(sys.prefix, "node_modules")
    if not (shutil.which("node") and (modules / "sql.js").is_dir()):
        pytest.skip(f"needs Node.js, and npm install --prefix {sys.prefix} sql.js")
    environment = os.environ | {"NODE_PATH": str(modules)}
    return subprocess.check_output(["node", *arguments], env=environment, text=True)


def in_the_shell(path, query):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 shell is not installed")
    output = subprocess.check_output(
        ["sqlite3", "-readonly", "-list", path], input=query, text=True
    )
    return [line.split("|") for line in output.splitlines()]


def in_ngramdb(path, query):
    return list(ngramdb.open(path).sql(query))


def in_pandas(path, query):
    return pandas.read_sql(query, ngramdb.open(path).engine()).to_numpy().tolist()


def in_sql_js(path, query):
    cli("backup", path, "app.db")
    return json.loads(node("-e", RUN_IN_SQL_JS, "app.db", query))


def datasette_page(path, address, settings=None, **parameters):
    from datasette.app import Datasette

    client = Datasette([path], settings=settings).client
    response = asyncio.run(client.get(address, params=parameters or None, follow_redirects=True))
    assert response.status_code == 200, response.text
    return response


def in_datasette(path, query):
    return datasette_page(path, f"/{Path(path).stem}.json", sql=query, _shape="arrays").json()[
        "rows"
    ]


def in_duckdb(path, query):
    duckdb = pytest.importorskip("duckdb")
    extensions = resources.files(pytest.importorskip("duckdb_extension_sqlite_scanner"))
    extension = extensions / f"extensions/v{duckdb.__version__}/sqlite_scanner.duckdb_extension"
    with duckdb.connect() as connection:
        connection.load_extension(str(extension))
        connection.execute(f"ATTACH '{path}' AS store (TYPE sqlite, READ_ONLY)")
        outer = "SELECT * FROM sqlite_query('store', ?)"
        if parts := re.fullmatch(
            r"(?s:(.*))\n(SELECT .*log10.*?) (FROM (?s:.*?))(GROUP.*)?", query
        ):
            query = f"{parts[1]} SELECT model, kneser_ney {parts[3]}"
            cast = outer.replace("*", "model, kneser_ney::DOUBLE AS kneser_ney")
            outer = f"{parts[2]} FROM ({cast}) {parts[4] or ''}"
        return connection.execute(outer, [query]).fetchall()


@pytest.mark.parametrize(
    "client", [in_the_shell, in_ngramdb, in_pandas, in_sql_js, in_datasette, in_duckdb]
)
def test_each_task_prints_what_is_shown(client):
    run_commands(PAGE)
    assert len(TASKS) == PAGE.count("```sql") == 8
    for heading, (query, _) in TASKS.items():
        path = "days.db" if "days.db" in query else "words.db"
        assert parsed(client(path, query)) == shown(heading), heading


def test_what_is_shown_is_what_the_model_says():
    def rounded(*row):
        return [approx(value, abs=5e-5) if isinstance(value, float) else value for value in row]

    run_commands(PAGE)
    store = ngramdb.open("words.db")
    lm, add_delta = store.model("cooking"), store.model("cooking", smoothing="add-delta")
    own_delta = store.model("cooking", order=2, smoothing="add-delta", delta=0.5)
    own_lambdas = store.model("cooking", order=2, smoothing="interpolated", lambdas=[0.2, 0.8])
    days = ngramdb.open("days.db")
    expected = [
        [rounded(0, add_delta.prob("dough", "eat the"), lm.prob("dough", "eat the"))],
        [rounded(each.token, each.prob) for each in lm.predict("eat the", 2)],
        [rounded(each.token, each.prob) for each in lm.predict("<s> the", 2, prefix="b")],
        [rounded(lm.score("We eat the zebra.").log10_prob)],
        [rounded(lm.perplexity(["We eat the zebra.", "The soup is hot."]).perplexity)],
        [rounded(own_delta.prob("soup", "the"), own_lambdas.prob("soup", "the"))],
        [
            rounded(name, store.model(name, order=2).score("The wind fills the sail.").log10_prob)
            for name in ("sailing", "cooking")
        ],
        [[day, days.model(day).count("soup")] for day in ("2027-03-01", "2027-03-02")],
    ]
    assert list(map(shown, TASKS)) == expected


def test_one_statement_gives_the_penn_treebanks_perplexity(corpora):
    cli(
        "ingest",
        "s.db",
        corpora / "ptb/ptb.train.txt",
        "--tokenizer",
        "whitespace",
        "-m",
        "cooking",
    )
    query = re.sub(r"lines\(text\) AS .*", "", TASKS["A table's perplexity"][0])
    with closing(sqlite3.connect("file:s.db?mode=ro", uri=True)) as connection:
        connection.execute("CREATE TEMP TABLE lines (text)")
        lines = (corpora / "ptb/ptb.test.txt").read_text().splitlines()
        connection.executemany("INSERT INTO lines VALUES (?)", zip(lines))
        assert connection.execute(query).fetchall() == [(148.2813,)]


def test_datasettes_pages_load_for_a_view_that_never_ends():
    with ngramdb.create("s.db") as store:
        store.add([f"w{n}" for n in range(3000)])
    for address in "/", "/s", "/s/vocabulary", "/s/ngrams_2", "/s/smoothed_3?w1=w1&w2=w2&w3=w3":
        assert "Datasette" in datasette_page("s.db", address).text
    assert "--setting suggest_facets off" in PAGE
    assert "kneser_ney" in datasette_page("s.db", "/s/smoothed_3", {"suggest_facets": False}).text


def test_a_shipped_model_has_no_sentence_and_completes_in_javascript():
    manual = (ROOT / "docs/operations.md").read_text("utf-8")
    recipe = re.search(r"## Shipping.*?\n## ", manual, re.DOTALL)[0]
    run_commands(recipe)
    for path, has_text in ("full.db", True), ("app.db", False):
        assert ("eat the bread with" in str(ngramdb.open(path).documents())) == has_text
    script, lm = ROOT / "examples/autocomplete.js", ngramdb.open("full.db").model()
    assert f"```text\n{node(script, 'app.db', 'we eat the b')}```" in recipe
    for context, prefix in ("", "t"), ("the", "c"), ("a zebra", "s"), ("the", "zz"):
        best = lm.predict(f"<s> {context}", 3, prefix=prefix)
        expected = "".join(f"{each.token} {each.prob:.4f}\n" for each in best)
        assert node(script, "app.db", f"{context} {prefix}") == expected
