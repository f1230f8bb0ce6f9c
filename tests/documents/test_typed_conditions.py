"""Tests that a condition reads each field as whatever it is compared with."""

import csv
import io
import json
import operator
import sqlite3
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from helpers import cli, cli_json, ingested, new_path, plain_sql, write
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramdb


def table(values, delimiter=",", name="x"):
    """Return a store of a table that has one row for each of a field's values."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("text", name), *(("a", v) for v in values)])
    return ingested(text.getvalue(), "t.csv", keep=name)


def chosen(store, where, *parameters):
    return [each.number for each in store.documents(1000, where=where, parameters=parameters)]


PRICES, TIMES = ["1.50", "2.50", "10.00"], ["2024-03-01T09:00:00Z", "2024-03-01 10:30:00+02:00"]
IDS = ["18446744073709551001", "18446744073709551002", "7"]
HASHES = ["1234e567", "9876e543", "55e99999", "0e12345", "0e54321", "1e3", "1e-999"]
DATES = ["2020-01-05", "2019", "2021-03-01", "unknown", "2020"]


@pytest.mark.parametrize(
    ("values", "where", "numbers"),
    [
        (PRICES, "x > 5", [3]),
        (PRICES, "5 < x", [3]),
        (PRICES, "x > '5'", [3]),
        (PRICES, "x = 1.5 OR x = '2.5'", [1]),
        (PRICES, "x IN (1.5, '2.50') AND x NOT IN (2.5)", [1]),
        (PRICES, "x BETWEEN 2 AND 9", [2]),
        (PRICES, "x NOT BETWEEN '2' AND '9'", [1, 3]),
        (PRICES, "-x * 2 < -4 AND x LIKE '%.50'", [2]),
        (PRICES, "coalesce(x, 0) > 5 AND trim(x) > 5 AND abs(x) > 5", [3]),
        (PRICES, "json_extract(fields, '$.x') > 5", [3]),
        (PRICES, "CASE x WHEN 10 THEN 1 END", [3]),
        (PRICES, "x = (SELECT max(x) FROM documents)", [3]),
        (PRICES, "x > (SELECT avg(d.x) FROM documents AS d WHERE d.x > 2)", [3]),
        (PRICES, "number = (SELECT number FROM documents ORDER BY x DESC LIMIT 1)", [3]),
        (PRICES, "x IN (SELECT value FROM json_each('[10, \"1.50\"]'))", [1, 3]),
        (PRICES, "number IN (SELECT x - 0.5 FROM documents) AND 2.5 IN (x, 7)", [2]),
        (["02", "n.d."], "number IN (SELECT x FROM documents)", [2]),
        (["1", "3", "n.d."], "x > (SELECT avg(x) FROM documents)", [2]),
        (TIMES, "x IN (SELECT datetime('2024-03-01 09:00'))", [1]),
        (PRICES, "x > number + 1 OR x < number", [3]),
        (PRICES, "CAST(x AS TEXT) > '2'", [2]),
        (["09", "1e3", "−4", "1 200", "1,500", "n.d."], "x >= 9", [1, 2, 4, 5]),
        (["1990", "n.d.", ""], "x != 1990 OR CAST(x AS INTEGER) < 5", []),
        (["007", "7"], "x = '7'", [2]),
        (["007", "7"], "x = 7", [1, 2]),
        (["Ann", "bob"], "x = 'ann' COLLATE NOCASE OR x > 'c'", [1]),
        (["TRUE", "false", "0", "1.0", ""], "NOT x", [2, 3]),
        (["TRUE", "false", ""], "x IS NOT true", [2, 3]),
        (["True", "False"], "x = false AND iif(x, 0, 1)", [2]),
        (IDS, "x = 18446744073709551001", [1]),
        (IDS, "x > 18446744073709551001 OR x < 8", [2, 3]),
        (IDS, "x IN (18446744073709551002, 7)", [2, 3]),
        (IDS, "x > '18446744073709551001'", [2]),
        (TIMES, "x < '2024-03-01 08:45'", [2]),
        (TIMES, "x = '2024-03-01T08:30:00Z' AND time(x) = '08:30:00'", [2]),
        (TIMES, "x > datetime('2024-03-01 08:45') AND strftime('%Y', x) = 2024", [1]),
        (["2024/3/1", "15.01.2024", "undated"], "x >= '2024-02-01'", [1]),
        (["2024/3/1", "2023-12-31"], "x >= '2024' AND CAST(x AS DATE) = '2024-03-01'", [1]),
        (["15.06.2019", "01.12.2026"], "x < '2024'", [1]),
        (["1/31/2024 9:30", "2/1/2024 1:05 PM"], "x > '2024-02-01 13:00'", [2]),
        (["31/01/2024", "02/01/2024"], "x < '2024-01-03'", [2]),
        (HASHES, "x IS nullif('1234e567', '')", [1]),
        (HASHES, "x IS nullif('0e12345', '') OR x > 5 OR x = 0", [4, 6]),
        (["5", "n/a", "7", " 10"], "x >= typed('6')", [3, 4]),
        (DATES, "x >= typed('2020')", [1, 3, 5]),
        (DATES, "x >= typed('2020-01-02')", [1, 3]),
        (DATES, "typed('2020-01-02') > x", [2]),
        (["ann", "bob"], "x >= typed('b')", [2]),
        (["WAHR", "FALSCH"], "x", [1]),
        (["9:30", "10:15"], "x > '09:45'", [2]),
        (["a"], "added_at > datetime('now', '+1 hour')", []),
        (["a"], "added_at > datetime('now', '-1 hour') AND added_at > '2000'", [1]),
    ],
)
def test_a_field_is_read_as_what_it_stands_against(values, where, numbers):
    store = table(values)
    assert chosen(store, where) == numbers
    assert store.remove(where=where).removed_documents == len(numbers)


def test_decimal_commas_come_with_semicolons():
    store = table(["1,5", "1,250", "1.200,50", "10"], ";")
    assert chosen(store, "x < 2") == [1, 2] and chosen(store, "x = 1200.5") == [3]
    assert chosen(table(["1.5", "1.250"], ";"), "x < 1.3") == [2]
    assert chosen(table(["1.234", "2,5"], ";"), "x > 1000") == [1]


def test_a_table_whose_delimiter_an_older_format_did_not_note():
    store = table(["1.500", "20"])
    plain_sql(store.path, """UPDATE _sources SET options = '{"keep": ["x"]}'""")
    with ngramdb.open(store.path) as older:
        assert "thousands" in cli("remove", older.path, "--where", "x < 100", code=1)
        assert older.ingest(older.sources()[0].name, sync=True).unchanged == 1
        assert chosen(older, "x < 100") == [1, 2]


@pytest.mark.parametrize(
    ("values", "delimiter", "where", "cause"),
    [
        (["2027", "2026", ""], ",", "x < date('now', '-5 years')", "can't be compared with a date"),
        (["2027"], ",", "x < '2030-01-01'", "can't be compared with a date"),
        (["2027"], ",", "x < strftime('%Y-%m-%d', 'now')", "can't be compared with a date"),
        (["2024-01-01"], ",", "x > 2020", "none of its values"),
        (["yes", "no"], ",", "NOT x", "none of its values"),
        (["$5", "$12"], ",", "x > 6", "none of its values"),
        (["01/02/2024"], ",", "x < '2024-01-15'", "day or its month"),
        (["01/02/2024T09:30"], ",", "x < '2024-01-15'", "day or its month"),
        (["1,500"], "\t", "x > 6", "thousands or decimals"),
        (["1.500", "12"], ";", "x > 6", "thousands or decimals"),
        (["01-Dec-26"], ",", "x < '01-Jan-24'", "not a clear one"),
        (["2019-06-15", "2026-12-01"], ",", "x < 'now'", "ordered as text"),
        (["1,500", "2,5"], ",", "x > 2", "thousands or decimals"),
        (HASHES[:3], ",", "x = 1234e567", "none of its values"),
        (["$5", "$12"], ",", "x > typed('6')", "none of its values"),
        (IDS, ",", "x % 2 = 0", "too large"),
        (["1990", "2010", "n.d."], ",", "x > '2000'", "ordered as text"),
    ],
)
def test_what_cannot_be_known_is_refused_by_name(values, delimiter, where, cause):
    store = table(values, delimiter, "year")
    message = cli("remove", store.path, "--where", where.replace("x", "year"), code=1)
    assert cause in message and "year" in message
    assert len(store.documents()) == len(values)


@pytest.mark.parametrize("where", ["added_at > 2020", "added_at < 'yesterday'", "(x, 1) = (5, 1)"])
def test_other_comparisons_that_would_mislead_are_refused(where):
    cli("documents", table(["5"]).path, "--where", where, code=1)


def test_values_that_count_as_null_are_all_counted(caplog):
    store = table(["1990", "n.d.", "?", "2010", "n.d."])
    assert chosen(store, "number < 3 AND x > 1980") == [1]
    assert "3 value(s) of x, such as 'n.d.', can't be read as a number" in caplog.text
    assert chosen(store, "number = 2 AND x > 1980") == []


def test_a_message_calls_a_field_by_its_name(caplog):
    assert chosen(table(["5", "n/a", "7"]), 'documents."x" >= typed(?)', "6") == [3]
    assert "1 value(s) of x, such as 'n/a', can't be read as a number," in caplog.text


@pytest.mark.parametrize("by", ["x", "x || ''", "length(x)"])
def test_in_group_chooses_the_documents_that_a_group_counted(by, caplog):
    values = ["007", 7, 7.0, "true", "TRUE", True, 1, 2019, None, 2**64 + 1, 2**64 + 2, 0.1 + 0.2]
    values += ["2020-01-05", "2020-01-05T00:00:00", "1,500", "12e345678", "09"]
    store = ngramdb.create("s.db")
    store.add(["a"] * len(values), fields=[{"x": each} for each in values])
    groups = {each.group: each.documents for each in store.search("a", by=by)}
    assert {each: len(chosen(store, f"in_group({by}, ?)", each)) for each in groups} == groups
    assert not caplog.text
    if by == "x":
        assert [groups[each] for each in (7, 1, "true", "TRUE")] == [3, 2, 1, 1]


def test_true_is_the_group_of_1_and_of_no_other_number():
    assert chosen(table(["7", "1", "0"]), "in_group(x, true)") == [2]


def test_nullif_reads_a_field_as_a_comparison_does():
    assert chosen(table(["0.00", "0", "1.50"]), "nullif(x, 0) IS NULL") == [1, 2]
    assert chosen(table(["n.d.", "7", "12"]), "nullif(x, 'n.d.') > 8") == [3]


def test_truth_values_group_as_such():
    store = ngramdb.create("s.db")
    store.add(["a"] * 3, fields=[{"x": x, "n": int(bool(x))} for x in (True, False, None)])
    assert [repr(each.group) for each in store.search("a", by="x")] == ["None", "False", "True"]
    assert [repr(each.group) for each in store.search("a", by="n")] == ["0", "1"]
    assert chosen(store, "in_group(x, ?)", False) == [2]
    assert "x=false" in cli("documents", "s.db")
    assert "\nfalse" in cli("search", "s.db", "a", "--by", "x")
    store.add("a", fields={"x": "true"})
    assert [repr(each.group) for each in store.search("a", by="x")] == ["None", "0", "1", "'true'"]


def test_folders_values():
    for month in range(1, 13):
        write(f"in/month={month:02}/flag={str(month == 1).lower()}/a.txt", f"text {month}")
    cli("ingest", "s.db", "in", "--keep", "month", "--keep", "flag")
    for where in "month >= 10", "CAST(month AS INTEGER) >= 10", "CAST(month >= 10 AS INTEGER)":
        assert len(cli_json("documents", "s.db", "--where", where)) == 3
    assert cli_json("remove", "s.db", "--where", "NOT flag")[0]["removed_documents"] == 11


def test_json_values_and_parameters():
    rows = [(18446744073709551001, True, "7"), (18446744073709551002, False, 7), (1, None, 0.1)]
    lines = (json.dumps({"text": "a", "id": a, "ok": b, "n": c}) + "\n" for a, b, c in rows)
    store = ingested("".join(lines), "t.jsonl", keep=["id", "ok", "n"])
    assert chosen(store, "n = 7") == chosen(store, "n = '7'") == [1, 2]
    assert chosen(store, "ok = 1 AND ok = 'true' AND ok = ?", True) == [1]
    assert chosen(store, "n = ? AND n LIKE '0.1' AND ?2 > ?1", Decimal("0.10"), "1") == [3]
    assert chosen(store, "added_at > ?", datetime.now(UTC) + timedelta(hours=1)) == []
    assert chosen(store, "added_at > ? AND id = ?", date(2001, 1, 1), rows[1][0]) == [2]
    assert [each.group for each in store.search("a", by="id")] == sorted(row[0] for row in rows)
    assert store.remove(where=f"id = {rows[0][0]}").removed_documents == 1


def test_groups_are_read_in_the_same_way(caplog):
    store = table(["1994", "n.d.", "2001", "1999"], name="year")
    found = store.search("a", by="year / 10 * 10")
    assert [(each.group, each.count) for each in found] == [(None, 1), (1990, 2), (2000, 1)]
    assert "1 value(s) of year" in caplog.text
    found = table(["1.5", "1.50", "09"]).search("a", by="x")
    assert {each.group: each.count for each in found} == {1.5: 2, "09": 1}


@pytest.mark.parametrize("tokens_only", [False, True])
def test_text_is_the_wording_or_the_tokens(tokens_only):
    store = ngramdb.create("s.db", tokens_only=tokens_only)
    store.add(["fine", "my password\0 is  hunter2", "also\nfine"])
    assert chosen(store, "text LIKE '%is  hunter2'") == [2] * (not tokens_only)
    assert store.remove(where="text LIKE '%hunter2%'").removed_documents == 1
    assert chosen(store, "text = 'also' || char(10) || 'fine'") == [3]


@pytest.mark.parametrize("name", ["number", "Source", "text"])
def test_a_name_that_is_both_a_field_and_a_column_is_refused(name):
    store = ngramdb.create("s.db")
    store.add(["a", "b"], fields=[{name: 2}, {name: 1}])
    message = cli("remove", "s.db", "--where", f"{name} = 1", code=1)
    assert f"kept_{name.lower()}" in message and f"documents.{name.lower()}" in message
    assert chosen(store, f"kept_{name} = 1 AND documents.number = 2") == [2]


def test_regexp_takes_marks_for_parts_of_words():
    assert chosen(table(["हिंदी", "x²"]), r"x REGEXP '^\w+$'") == [1]
    assert "repeats more" in cli(
        "documents", table(["a"]).path, "--where", "x REGEXP 'a{20000000}'", code=1
    )


_plain = st.recursive(
    st.sampled_from(["number", "words", "1", "2.5", "NULL", "-3", "0x2"]),
    lambda inner: (
        st.builds(
            "{} {} {}".format,
            inner,
            st.sampled_from(
                [
                    "+",
                    "-",
                    "*",
                    "/",
                    "%",
                    "<<",
                    "&",
                    "<",
                    ">=",
                    "=",
                    "<>",
                    "IS",
                    "IS NOT",
                    "AND",
                    "OR",
                    "BETWEEN 1 AND",
                    "NOT BETWEEN 0 AND",
                ]
            ),
            inner,
        )
        | st.builds(
            str.format,
            st.sampled_from(
                [
                    *["({})", "NOT {}", "- {}", "~{}", "{} ISNULL", "{} NOT NULL", "abs({})"],
                    *["{} IN (1, 2)", "{} NOT IN (SELECT 2)", "CASE {} WHEN 1 THEN 0 ELSE 2 END"],
                ]
            ),
            inner,
        )
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(_plain)
def test_an_expression_of_numbers_means_what_it_does_to_sqlite(shared_store, where):
    with sqlite3.connect(f"file:{shared_store.path}?mode=ro", uri=True) as plain:
        expected = [n for (n,) in plain.execute(f"SELECT number FROM documents WHERE {where}")]
    assert chosen(shared_store, where) == expected


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    with ngramdb.create(tmp_path_factory.mktemp("plain") / "s.db") as store:
        store.add(["a b c", "a", "a b"])
        yield store


def _german(number, digits=""):
    return format(number, digits).translate(str.maketrans(",.", ".,"))


def _zoned(moment):
    return moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-5)))


# How each program writes a table: its delimiter, or None for JSON, and its spellings of each type.
PROGRAMS = {
    "Excel": (",", [str, "{:.2f}".format, "{:,.2f}".format], ["{:%Y-%m-%d %H:%M}".format,
              "{0.month}/{0.day}/{0.year} {0.hour}:{0:%M}".format], "FALSE TRUE"),
    "German Excel": (";", [_german, lambda n: _german(n, ",.2f"), lambda n: _german(n, ".3f")],
                     ["{:%d.%m.%Y %H:%M}".format], "FALSE TRUE"),
    "pandas": (",", [lambda n: repr(float(n)), "{:e}".format], [str, lambda d: str(_zoned(d))],
               "False True"),
    "Spark": (",", [str, "{:.9E}".format, "{:010.2f}".format],
              ["{:%Y-%m-%dT%H:%M:%S}.000Z".format], "false true"),
    "JSON": (None, [float, str], [datetime.isoformat, lambda d: _zoned(d).isoformat(),
             lambda d: int(_zoned(d).timestamp()) * 1000], [False, True]),
}  # fmt: skip
_numbers = st.integers(-12, 12).map(Decimal) | st.decimals(-20_000, 20_000, places=2)
_moments = st.integers(0, 200).map(lambda n: datetime(2023, 12, 30) + n * timedelta(minutes=37))
_OPERATORS = {"<": operator.lt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}


@st.composite
def _comparisons(draw):
    """Draw a condition's SQL, and a function that gives its truth, or None, for a typed row."""
    sign = draw(st.sampled_from(sorted(_OPERATORS)))
    name, test = draw(st.sampled_from(["price", "sent", "flag"])), _OPERATORS[sign]
    if name == "flag":
        sql, value, test = draw(st.sampled_from(["flag", "flag = true"])), True, operator.eq
    elif name == "sent":
        value = draw(_moments)
        spelled = draw(st.sampled_from(["'{}'", "'{:%Y-%m-%dT%H:%M}Z'", "datetime('{}')"]))
        sql = f"sent {sign} {spelled.format(value)}"
    else:
        value = draw(_numbers)
        forms = ["price {} {}", "price + 0 {} {}", *["price {} '{}'"] * (sign in ("<", ">="))]
        sql = draw(st.sampled_from(forms)).format(sign, value)
    return sql, lambda row: None if row[name] is None else test(row[name], value)


def _negated(condition):
    sql, test = condition
    return f"NOT ({sql})", lambda row: None if test(row) is None else not test(row)


def _joined(left, word, right):
    def test(row):
        results, decisive = [left[1](row), right[1](row)], word == "OR"
        return decisive if decisive in results else None if None in results else not decisive

    return f"({left[0]}) {word} ({right[0]})", test


_conditions = st.recursive(
    _comparisons(),
    lambda inner: (
        inner.map(_negated) | st.builds(_joined, inner, st.sampled_from(["AND", "OR"]), inner)
    ),
    max_leaves=3,
)
_rows = st.fixed_dictionaries(
    {"price": _numbers | st.none(), "sent": _moments | st.none(), "flag": st.booleans() | st.none()}
)


@pytest.mark.parametrize("program", PROGRAMS)
@given(
    st.lists(_rows, min_size=3, max_size=12),
    st.lists(_conditions, min_size=8, max_size=8),
    st.data(),
)
def test_conditions_choose_what_python_does_from_the_typed_values(program, rows, conditions, data):
    delimiter, numbers, dates, truths = PROGRAMS[program]
    truths = truths.split() if isinstance(truths, str) else truths
    spell = {
        "price": data.draw(st.sampled_from(numbers)),
        "sent": data.draw(st.sampled_from(dates)),
    }
    spell["flag"] = truths.__getitem__
    cells = [
        {"text": "a"}
        | {name: None if row[name] is None else spell[name](row[name]) for name in spell}
        for row in rows
    ]
    with open(path := new_path("t.csv" if delimiter else "t.jsonl"), "w", newline="") as file:
        if delimiter:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerows([cells[0], *(row.values() for row in cells)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in cells)
    store = ngramdb.open_or_create(new_path())
    store.ingest(path, keep=list(spell))
    # Only these two spellings of a date can't be read: month first, and a count of milliseconds.
    is_readable = "-" in str(spell["sent"](datetime(2024, 1, 2))) or delimiter == ";"
    for sql, test in conditions:
        try:
            assert chosen(store, sql) == [n for n, row in enumerate(rows, 1) if test(row)], sql
        except ngramdb.QueryError as error:
            assert str(error).startswith("sent holds") and not is_readable, sql


def test_a_condition_never_gets_the_functions_of_an_earlier_query():
    store = ngramdb.create("s.db")
    store.add(["a b", "c"])
    assert list(store.sql("SELECT score('a') < 0")) == [(1,)]
    with pytest.raises(ngramdb.QueryError, match=r"(?i)no such function: score"):
        store.documents(where="score(text) < 0")
    assert len(store.documents(where="text = 'c'")) == 1
    assert list(store.sql("SELECT score('a') < 0")) == [(1,)]
