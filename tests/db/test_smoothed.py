"""The model in SQL: the views `smoothed_n` and `vocabulary`, `engine()` and `selectable()`."""

import math
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas
import pytest
import sqlalchemy as sa
from helpers import (
    ARPA,
    COMMAND,
    ROOT,
    UNTUNED,
    WORDS,
    as_older_format,
    build,
    cli,
    contexts,
    new_path,
    plain_sql,
    posix_only,
    sentences,
    write,
)
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx
from reference import Reference
from toys.dirichlet import Dirichlet

import ngramdb
from ngramdb.lm.smoothing import ESTIMATORS

SHOWN = ["mle", "laplace", "add-delta", "interpolated", "witten-bell", "absolute", "kneser-ney"]
LONG = [[*"abcabdabcab"], [*"abcabdabcae"], *(["a", word] for word in WORDS)]


def exactly(value):
    return approx(value, rel=1e-12, abs=0)


def after(connection, model, context):
    """Return the rows of the smoothed view for all the tokens after a context."""
    n = len(context) + 1
    given = "".join(f" AND w{place} = ?" for place in range(1, n))
    query = f"SELECT * FROM smoothed_{n} WHERE model = ?{given}"
    return {row[n]: row[n + 1 :] for row in connection.execute(query, [model, *context])}


def require_same_as_prob(store, wanted):
    """Assert that a plain connection gives `prob`'s answers after some contexts, in each model."""
    with closing(sqlite3.connect(f"file:{store.path}?mode=ro", uri=True)) as connection:
        counted = [model.name for model in store.info().models if model.tokens]
        listed = connection.execute("SELECT DISTINCT model FROM smoothed_1 ORDER BY 1")
        assert [name for (name,) in listed] == counted
        for name in counted:
            known = sorted(store.model(name).vocabulary())
            query = "SELECT token FROM vocabulary WHERE model = ? ORDER BY 1"
            assert [token for (token,) in connection.execute(query, [name])] == known
            for context in wanted:
                rows = after(connection, name, context)
                assert sorted(rows) == (known if set(context) <= {"<s>", *known} else [])
                require_same_columns(store, name, context, rows)


def require_same_columns(store, name, context, rows):
    for place, smoothing in enumerate(SHOWN, 2):
        lm = store.model(name, smoothing=smoothing, order=len(context) + 1)
        column = {word: row[place] for word, row in rows.items()}
        assert column == exactly({word: lm.prob([word], context) for word in rows}), smoothing
        if any(row[1] or smoothing != "mle" for row in rows.values()):
            assert math.fsum(column.values()) == approx(1, abs=1e-12)
    for count, total, mle, *_ in rows.values():
        assert total == sum(row[0] for row in rows.values()) and mle == count / (total or 1)


@given(
    st.lists(sentences, min_size=3, max_size=3),
    contexts,
    st.integers(1, 10),
    st.none() | st.just(["a", "b", "c", "never"]),
    st.lists(st.sampled_from(["add", "remove", "tune", "list", "reset", "restore"]), max_size=5),
    st.randoms(use_true_random=False),
)
@example([LONG] * 3, ["<s>"], 10, None, ["tune", "list", "add"], None)
def test_every_column_equals_prob(texts, context, order, vocab, steps, chance):
    choice = chance.choice if chance else max
    store = ngramdb.create(new_path(), order=order, tokenizer="whitespace", vocab=vocab)
    store.add(texts[0], model="one", name="first")
    store.add(texts[1], model="two", name="second")
    store.backup(backup := new_path())
    for step in steps:
        name = choice([model.name for model in store.info().models if model.tokens] or [None])
        lm = name and store.model(
            name,
            smoothing=choice(["add-delta", "interpolated", "kneser-ney"]),
            order=choice([order, max(order - 1, 1)]),
        )
        if step == "add" or not name:
            store.add(choice(texts), model=choice(["one", "two", "three"]))
        elif step == "remove":
            store.remove(choice([source.name for source in store.sources(name)]), model=name)
        elif step == "tune":
            lm.tune(texts[2], force=True)
        elif step == "reset":
            lm.reset_tuning()
        elif step == "list":  # which leaves out the rare n-grams
            store.model(name).export(listed := new_path("a.counts"))
            lines = listed.read_text().splitlines(keepends=True)
            kept = [line for line in lines if not line.endswith("\t1\n")]
            longest = " ".join("a" * order) + "\t1000\n"  # a list must reach the store's order
            store.ingest(write(listed, "".join([*kept, longest])), model="listed")
        else:
            store.restore(backup, force=True)
    padded = ["<s>"] * order
    wanted = padded, padded + context, padded + texts[0][0][:-1]
    longest = [each[len(each) - order + 1 :] for each in wanted]
    require_same_as_prob(store, [*longest, context[: order - 1]])
    assert store.check().ok


def test_padding_is_a_sentences_start_and_other_contexts_are_plain():
    store, reference = build(LONG, order=4), Reference(LONG, 4)
    with closing(sqlite3.connect(store.path)) as connection:
        for padded, plain in ("<s> <s> <s>", "<s>"), ("<s> <s> a", "<s> a"), ("b <s> a",) * 2:
            for word, (_, _, *columns) in after(connection, "default", padded.split()).items():
                assert columns == approx([reference.prob(s, word, plain.split()) for s in SHOWN])
    assert store.model(smoothing="mle").predict("<s> <s>", 1)[0].prob == 1


def test_only_counted_models_are_smoothed_and_each_has_its_own_words(store):
    store.import_arpa(write("a.arpa", ARPA), model="imported")
    store.add("a zebra", model="emptied", name="gone")
    store.model("emptied", smoothing="add-delta").tune("a cat")
    store.remove("gone")
    require_same_as_prob(store, [["the", "cat"], ["red"]])
    words = "SELECT token FROM vocabulary WHERE model != 'default' ORDER BY 1"
    assert plain_sql("s.db", words) == [("</s>",), ("<unk>",), ("fox",), ("red",)]
    with pytest.raises(ngramdb.QueryError, match="up to the store's order"):
        store.sql("SELECT * FROM smoothed_4")


def test_a_merge_and_an_order_that_is_found_late_give_the_views(store):
    store.model(smoothing="interpolated").tune("the dog ran")
    with ngramdb.open_or_create("merged.db", order=4) as merged:
        merged.merge(store)
        require_same_as_prob(merged, [["the", "dog"], ["<s>", "the", "dog"]])
    with ngramdb.open_or_create("listed.db") as listed:
        listed.ingest(write("a.counts", "a b c d\t2\n"))
        require_same_as_prob(listed, [["a", "b", "c"][: listed.info().order - 1]])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_store_answers_before_and_after_its_upgrade(version):
    data = (ROOT / f"tests/fixtures/format-{version}.db").read_bytes()
    store = ngramdb.open(write("s.db", data))
    query = "SELECT * FROM smoothed_2 WHERE model = 'cooking' AND w1 = 'the' ORDER BY w2"
    rows = list(store.sql(query))
    require_same_columns(store, "cooking", ["the"], {row.w2: row[3:] for row in rows})
    with store.engine().connect() as connection:
        for _ in range(2):
            assert connection.exec_driver_sql(query).all() == rows != []
            connection.rollback()
        assert Path("s.db").read_bytes() == data
    store.upgrade()
    assert plain_sql("s.db", query) == rows and store.check().ok


def test_a_users_own_vocabulary_table_is_read_and_never_replaced(store):
    old = as_older_format(store)
    plain_sql(old.path, "CREATE TABLE vocabulary AS SELECT 7 AS mine")
    assert list(ngramdb.open(old.path).sql("SELECT * FROM vocabulary")) == [(7,)]
    with pytest.raises(ngramdb.StoreError, match="your own table vocabulary"):
        old.add("more")


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE _constants SET kneser_ney_2_3 = 1.4 WHERE n = 3",
        "UPDATE _constants SET add_delta_1_1 = NULL",
        "UPDATE _constants SET n = 7 WHERE n = 2",
        "DELETE FROM _constants WHERE n = 1",
        "INSERT INTO _constants (model, n, stamp) VALUES (9, 1, '')",
        "DROP VIEW smoothed_2",
    ],
)
def test_check_verifies_what_the_views_need(store, edit):
    plain_sql("s.db", edit)
    assert re.search("_constants|smoothed_2", store.check().problems[0])


def test_damaged_tuning_gives_null_and_no_wrong_number_until_it_is_mended(store):
    store.model(smoothing="add-delta").tune("the cat")
    plain_sql("s.db", """UPDATE _parameters SET json = '{"delta": 0.5}'""")
    store.add("more")
    assert plain_sql("s.db", "SELECT DISTINCT add_delta FROM smoothed_1") == [(None,)]
    cli("tune", "s.db", "-s", "add-delta", "--reset")
    require_same_as_prob(store, [["the", "cat"]])


@pytest.mark.parametrize("n", [3, 10])
def test_a_join_scans_no_table_of_counts(n):
    store = build([[f"w{i * j % 997}" for i in range(12)] for j in range(300)], order=n)
    words = ", ".join(f"w{place}" for place in range(1, n + 1))
    levels = [f"l{order}" for order in range(1, n + 1)]  # subqueries of one row
    with closing(sqlite3.connect(store.path, isolation_level=None)) as connection:
        connection.execute(f"CREATE TABLE mine AS SELECT {words} FROM ngrams_{n}")
        for tables in f"mine JOIN smoothed_{n}", f"smoothed_{n} JOIN mine":
            for model in "", "WHERE model = 'default'":
                query = f"SELECT sum(kneser_ney) FROM {tables} USING ({words}) {model}"
                plan = [row[-1] for row in connection.execute(f"EXPLAIN QUERY PLAN {query}")]
                read_whole = set(re.findall(r"(?:SCAN|FILTER ON) (\w+)", " ".join(plan)))
                # Among so many tables, an older SQLite may start from one copy of the tokens.
                (first,) = read_whole - {"k", "m", "o", "_settings", "CONSTANT", *levels}
                assert first == "mine" or (n == 10 and first.startswith("w"))
                assert not re.search(r"SEARCH (g|c|_grams_1) USING AUTOMATIC", " ".join(plan))


@pytest.mark.parametrize("prefix", ["w3 GLOB 'ca*'", "w3 >= 'ca' AND w3 < 'cb'"])
def test_completing_a_prefix_reads_only_the_words_that_have_it(store, prefix):
    def steps():
        counter = iter(range(10**9))
        with closing(sqlite3.connect("s.db")) as connection:
            connection.set_progress_handler(lambda: next(counter) < 0, 1)
            query = "SELECT w3, kneser_ney FROM smoothed_3 WHERE w1 = 'a' AND w2 = 'the' AND "
            assert [word for word, _ in connection.execute(query + prefix)] == ["cat"]
        return next(counter)

    before = steps()
    store.add([f"the x{n}" for n in range(3000)])
    assert steps() < before + 100


@posix_only
def test_ctrl_c_stops_a_count_of_every_ngram():
    store = build([f"w{n}" for n in range(3000)])
    query = "SELECT 1 AS n UNION ALL SELECT 2 UNION ALL SELECT count(*) FROM smoothed_3"
    command = [sys.executable, "-u", *COMMAND[1:], "sql", store.path, query]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"n\n", b"1\n"]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_creating_writing_and_querying_import_no_sqlalchemy():
    script = (
        "import sys, ngramdb\n"
        "store = ngramdb.create('s.db'); store.add('a b'); store.model().prob('a')\n"
        "assert list(store.sql('SELECT kneser_ney FROM smoothed_1')) and store.check().ok\n"
        "assert 'sqlalchemy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def selected(connection, selectable, context):
    """Return each token's probability after a context, from a selectable's text alone."""
    n = len(context) + 1
    given = " AND ".join(["true", *(f"w{place} = ?" for place in range(1, n))])
    return dict(connection.execute(f"SELECT w{n}, prob FROM ({selectable}) WHERE {given}", context))


@pytest.mark.parametrize(
    "options",
    [
        *({"smoothing": name} for name in UNTUNED if name != "good-turing"),
        {"order": 1},
        {"order": 10},
        {"vocab_size": 1000},
        {"smoothing": "add-delta", "delta": 1e-30},
        {"smoothing": "interpolated", "lambdas": [0.2, 0.5, 0.3]},
        {"smoothing": "interpolated", "lambdas": [0, 0.5, 0.3], "uniform_weight": 0.2},
    ],
    ids=str,
)
def test_a_selectable_is_plain_sql_that_follows_later_commits(options):
    name, order = "it's :a 100% name?", options.get("order", 3)
    store = build(["other words"], order=max(order, 4))
    store.add(LONG, model=name)
    lm = store.model(name, **{"order": 3, **options})
    selectable = lm.selectable()
    assert selectable.c.keys() == [*(f"w{place + 1}" for place in range(order)), "prob"]
    store.add(["a b new", "c c"], model=name)
    with closing(sqlite3.connect(store.path)) as connection:
        for text in "<s> " * 9, "<s> " * 8 + "a", "a b c a b d a b c", "t " * 9:
            context = text.split()[:-order:-1][::-1]
            expected = {word: lm.prob([word], context) for word in lm.vocabulary()}
            assert selected(connection, selectable, context) == exactly(expected)


@pytest.mark.filterwarnings("error")
def test_a_selectable_joins_with_a_users_table_in_pandas(store):
    lm, engine = store.model(smoothing="add-delta", delta=0.5, order=2), store.engine()
    model, mine = lm.selectable(), sa.table("mine", sa.column("a"), sa.column("b"))
    joined = mine.join(model, (model.c.w1 == mine.c.a) & (model.c.w2 == mine.c.b))
    with engine.connect() as connection:
        pairs = pandas.DataFrame({"a": ["the", "the"], "b": ["cat", "home"]})
        pairs.to_sql("mine", connection, schema="temp")
        frame = pandas.read_sql(sa.select(model.c.prob).select_from(joined), connection)
    assert list(frame["prob"]) == [2.5 / 7.5, 0.5 / 7.5]


def test_models_without_a_form_in_sql_are_refused(store):
    store.add("more", model="other")
    store.import_arpa(path := write("a.arpa", ARPA), model="imported")
    for lm in [
        store.model(smoothing="good-turing"),
        store.model(smoothing="count-interpolated"),
        store.model(mix=["default", "other"]),
        store.model(adapt=True),
        store.model("imported"),
        ngramdb.load(path),
    ]:
        with pytest.raises(ngramdb.ModelError, match=r"no form in SQL|needs counts"):
            lm.selectable()


def test_a_toy_estimator_scores_exports_and_runs_in_sql(store, monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "dirichlet", Dirichlet)
    lm = store.model(smoothing="dirichlet", order=2)
    by_hand = (2 + 2 * (2 + 2 / 9) / (17 + 2)) / (3 + 2)
    assert lm.prob("cat", "the") == approx(by_hand)
    assert lm.score("the cat", per_token=True).per_token[1].prob == approx(by_hand)
    lm.export("a.arpa")
    assert ngramdb.load("a.arpa").prob("cat", "the") == approx(by_hand, rel=1e-5)
    with closing(sqlite3.connect("s.db")) as connection:
        assert selected(connection, lm.selectable(), ["the"])["cat"] == approx(by_hand)


def test_an_engine_sees_each_commit_and_holds_none_between_statements(store):
    query = sa.text(
        "SELECT count, kneser_ney, prob(w2, w1), score('the cat') FROM smoothed_2 "
        "WHERE w1 = 'the' AND w2 = 'cat'"
    )
    lm = store.model(order=2)
    with store.engine(order=2).connect() as connection:
        for count in 2, 3:
            p, score = lm.prob("cat", "the"), lm.score("the cat").log10_prob
            assert connection.execute(query).all() == [(count, exactly(p), p, score)]
            store.add("the cat")
        with pytest.raises(ngramdb.ParameterError, match="not one"):
            connection.exec_driver_sql("SELECT prob('two words', '')")
        store.compact()  # which an open transaction would hold up
        own = "SELECT floor(NULL), 'é' REGEXP '\\p{L}'"
        assert connection.exec_driver_sql(own).all() == [(None, 1)]
    with pytest.raises(ngramdb.ModelError):
        store.engine(model="nope")


@pytest.mark.parametrize(
    "statement", ["DELETE FROM _grams_1", "ATTACH 's.db' AS again", "VACUUM INTO 'new.db'"]
)
def test_an_engine_only_reads(store, statement):
    files = os.listdir()
    with store.engine().connect() as connection, pytest.raises(sa.exc.OperationalError):
        connection.exec_driver_sql(statement)
    assert store.check().ok and os.listdir() == files


@posix_only
def test_an_engines_query_can_be_stopped_and_a_replaced_file_is_noticed():
    def ring(*_):
        raise TimeoutError("the alarm")

    store = build([f"w{n}" for n in range(3000)])
    before = signal.signal(signal.SIGALRM, ring)
    with store.engine().connect() as connection:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            with pytest.raises(TimeoutError, match="the alarm"):
                connection.exec_driver_sql("SELECT count(*) FROM smoothed_3")
        finally:
            signal.signal(signal.SIGALRM, before)
        os.replace(shutil.copyfile(store.path, "copy.db"), store.path)
        with pytest.raises(ngramdb.StoreError, match="connect again"):
            connection.exec_driver_sql("SELECT 1")
