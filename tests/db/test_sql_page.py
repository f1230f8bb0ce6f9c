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
import sqlalchemy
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

    sqlite3.enable_callback_tracebacks(False)  # which importing it turns on for the whole process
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
    own_delta = store.model("cooking", smoothing="add-delta", delta=0.5)
    own_lambdas = store.model("cooking", smoothing="interpolated", lambdas=[0.1, 0.3, 0.6])
    days = ngramdb.open("days.db")
    expected = [
        [rounded(0, add_delta.prob("dough", "eat the"), lm.prob("dough", "eat the"))],
        [rounded(each.token, each.prob) for each in lm.predict("eat the", 2)],
        [rounded(each.token, each.prob) for each in lm.predict("<s> the", 2, prefix="b")],
        [rounded(lm.score("We eat the zebra.").log10_prob)],
        [rounded(lm.perplexity(["We eat the zebra.", "The soup is hot."]).perplexity)],
        [rounded(own_delta.prob("soup", "eat the"), own_lambdas.prob("soup", "eat the"))],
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
    lines = (corpora / "ptb/ptb.test.txt").read_text().splitlines()
    assert perplexity_in_sql("s.db", lines) == 148.2813


def perplexity_in_sql(path, lines):
    query = re.sub(r"lines\(text\) AS .*", "", TASKS["A table's perplexity"][0])
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
        connection.execute("CREATE TEMP TABLE lines (text)")
        connection.executemany("INSERT INTO lines VALUES (?)", zip(lines))
        return connection.execute(query).fetchone()[0]


def test_a_tables_perplexity_reads_white_space_and_markers_as_the_model_does():
    store = ngramdb.create("s.db", tokenizer="whitespace")
    store.add(['we eat " the \\ soup', "the soup is hot é", "we eat 12 \\n"], model="cooking")
    for row in [
        "we eat the soup\r\n",
        "we\teat  the\t soup \n",
        "<s> we eat the zebra </s>",
        "we eat\nthe soup\ris </s> </s> hot <s> é",
        'eat " the \\ 12 \\n "," <unk>',
        "we eat the soup " * 2000,
    ]:
        rows = [row, "", " ", "the soup"]
        expected = store.model().perplexity(rows).perplexity
        assert perplexity_in_sql("s.db", [*rows, None]) == approx(expected, abs=5e-5), row[:50]


def test_a_sentences_score_takes_a_json_number_for_its_token():
    store = ngramdb.create("s.db")
    store.add(["we eat the 12 .", "the soup"], model="cooking")
    query = TASKS["A sentence's score"][0].replace('"zebra"', "12")
    expected = store.model().score("we eat the 12 .").log10_prob
    assert next(store.sql(query))[0] == approx(expected, abs=5e-5)


def test_your_own_parameters_agree_with_the_model_after_padding_and_unseen_contexts():
    run_commands(PAGE)
    store = ngramdb.open("words.db")
    own_delta = store.model("cooking", smoothing="add-delta", delta=0.5)
    own_lambdas = store.model("cooking", smoothing="interpolated", lambdas=[0.1, 0.3, 0.6])
    query = re.sub(r"(w\d) = '\w+'", r"\1 = ?", TASKS["Your own δ and lambdas"][0])
    for context in "<s> <s>", "<s> the", "soup soup", "the <unk>":
        expected = [lm.prob("the", context) for lm in (own_delta, own_lambdas)]
        assert next(store.sql(query, [*context.split(), "the"])) == approx(expected, abs=5e-5)


def test_the_advised_search_counts_a_word_by_day():
    run_commands(PAGE)
    command = re.search(r"`ngramdb (search .*?)`", PAGE)[1]
    assert re.search(r"^\d{4}-\d\d-\d\d\s+8\b", cli(*shlex.split(command)), re.M)


def test_a_join_looks_up_a_list_of_ngrams_by_their_tokens():
    run_commands(PAGE)
    plan = ngramdb.open("words.db").sql(
        "EXPLAIN QUERY PLAN WITH wanted(w1, w2, w3) AS (VALUES ('a', 'b', 'c'), ('d', 'e', 'f')) "
        "SELECT kneser_ney FROM wanted JOIN smoothed_3 USING (w1, w2, w3)"
    )
    steps = [row[-1] for row in plan if re.match(r"\w+ w\d ", row[-1] + " ")]
    assert len(steps) == 3 and all("(text=?)" in step for step in steps)


def test_a_callers_own_progress_handler_stops_a_query_with_an_ordinary_error(store):
    with store.engine().connect() as connection:
        connection.connection.driver_connection.set_progress_handler(lambda: stopping, 1000)
        stopping = True
        with pytest.raises(sqlalchemy.exc.OperationalError, match="interrupted"):
            connection.exec_driver_sql("SELECT sum(kneser_ney) FROM smoothed_3")
        stopping = False
        assert connection.exec_driver_sql("SELECT count(*) FROM models").scalar() == 1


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
    script, lm = ROOT / "examples/autocomplete.js", ngramdb.open("app.db").model()
    assert f"```text\n{node(script, 'app.db', 'we eat the b')}```" in recipe
    for context, prefix in ("", "t"), ("the", "c"), ("a zebra", "s"), ("the", "zz"):
        best = lm.predict(f"<s> {context}", 3, prefix=prefix)
        expected = "".join(f"{each.token} {each.prob:.4f}\n" for each in best)
        assert node(script, "app.db", f"{context} {prefix}") == expected
    with pytest.raises(subprocess.CalledProcessError):
        node(script, "app.db", "the b", "nosuch")


def test_a_shipped_model_holds_no_phrase_that_occurred_once():
    shutil.copytree(ROOT / "examples/topics", "topics")
    cli("ingest", "full.db", "topics", "--lowercase", "--order", 5)
    manual = (ROOT / "docs/operations.md").read_text("utf-8")
    run_commands(re.search(r"\$ ngramdb export full.db.*?```", manual, re.DOTALL)[0])
    full, shipped = ngramdb.open("full.db"), ngramdb.open("app.db")
    for n, least in (1, 1), (2, 2), (3, 2), (4, 10**9):
        common = set(full.sql(f"SELECT * FROM ngrams_{n} WHERE count >= {least}"))
        assert set(shipped.sql(f"SELECT * FROM ngrams_{n}")) == common
        assert common or n == 4
