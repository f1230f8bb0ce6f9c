"""Values that go from shards to a scored table come back equal, or the error names their column."""

import json
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb


def shard(name, column, nullable=True, **options):
    """Write a Parquet file of a text and the column `x`, and return its name."""
    column = column if isinstance(column, pa.Array) else pa.array(column)
    schema = pa.schema([("text", pa.string()), pa.field("x", column.type, nullable)])
    pq.write_table(pa.table([["a cat"] * len(column), column], schema=schema), name, **options)
    return name


def lines(name, rows):
    """Write rows as JSON Lines, each with a text, and return the file's path."""
    return write(name, "".join(json.dumps({"text": "a cat"} | row) + "\n" for row in rows))


def score(*paths, out="o.parquet", code=0):
    """Score files into `out`. Return the table if it is Parquet, or else the output or error."""
    inputs = [word for path in paths for word in ("-i", path)]
    message = cli("score", "s.db", *inputs, "-o", out, code=code)
    if code:
        assert not Path(out).exists() and message.count("\n") == 1
        return message
    return pq.read_table(out) if out.endswith(".parquet") else Path(out).read_text()


def categories(values, index="int8"):
    return pa.array(values).dictionary_encode().cast(pa.dictionary(index, pa.string()))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([0.5], pa.float32()), pa.array([0.123456789012])),
        (pa.nulls(1), pa.array(["late"])),
        (pa.array([1], pa.int8()), pa.array([2**40])),
        (pa.array([1]), pa.array([0.5])),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("123456.789")])),
        (pa.array([Decimal("1.5")]), pa.array([2**63 - 1])),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us"))),
        (pa.array([1], pa.timestamp("ms", "UTC")), pa.array([1], pa.timestamp("us", "+01:00"))),
        (pa.array([[]]), pa.array([[[1], None], None])),
        (pa.array([{"a": [None] * 3, "b": 1}]), pa.array([{"a": [None], "b": 0.5}])),
        (pa.array([[1]], pa.list_(pa.int8(), 1)), pa.array([[1, 2]], pa.large_list(pa.int64()))),
        (categories(["a"]), pa.array(["b"])),
        (categories(["a"]), categories(list(map(str, range(200))), "int16")),
        (categories(list(map(str, range(100)))), categories(list(map(str, range(100, 200))))),
        (
            pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            pa.array([[], [("k", 0.5), ("l", None)]], pa.map_(pa.string(), pa.float64())),
        ),
    ],
)
def test_one_type_holds_the_values_of_two_shards(store, first, second):
    a, b = shard("a.parquet", first), shard("b.parquet", second)
    assert score(a, b)["x"].to_pylist() == first.to_pylist() + second.to_pylist()
    assert score(b, a)["x"].to_pylist() == second.to_pylist() + first.to_pylist()


def test_a_column_that_is_the_same_in_every_shard_keeps_its_type(store):
    column = pa.StructArray.from_arrays([categories(["a"])], ["page_view"])
    a = shard("a.parquet", column)
    pq.write_table(pa.table({"text": ["a"], "x": column, "y": [1]}), "b.parquet")
    assert score(a, "b.parquet")["x"].type == pq.read_schema(a).field("x").type


def test_two_inner_fields_of_one_name_are_not_merged(store):
    twice = pa.StructArray.from_arrays([pa.array([1]), pa.array([2])], ["k", "k"])
    a, b = shard("a.parquet", twice), shard("b.parquet", [{"k": 3}])
    assert "name, 'k'" in score(a, b, code=1) and "name, 'k'" in score(b, a, code=1)


def test_later_shards_may_add_and_lack_fields(store):
    required = pa.struct([pa.field("url", pa.string(), nullable=False)])
    a = shard("a.parquet", pa.array([{"url": "a"}], required), nullable=False)
    b = shard("b.parquet", [{"lang": "en", "url": "b"}, None])
    pq.write_table(pa.table({"y": pa.array([1], pa.int8()), "text": ["a"]}), "c.parquet")
    expected = [{"url": "a", "lang": None}, {"url": "b", "lang": "en"}, None, None]
    table = score(a, b, "c.parquet")
    assert table.schema.names == ["text", "x", "y", "perplexity"]
    assert table["x"].to_pylist() == expected and table["y"].to_pylist() == [None, None, None, 1]
    table = score(a, b, "c.parquet", lines("d.jsonl", [{"x": {"lang": "de"}}]))
    assert table["x"].to_pylist() == [*expected, {"url": None, "lang": "de"}]
    assert table["y"].type == pa.int8()
    table = score(shard("a.parquet", [1], nullable=False), shard("b.parquet", [None, 2]))
    assert table["x"].to_pylist() == [1, None, 2]


@pytest.mark.parametrize(
    ("first", "second", "column"),
    [
        ([2**53 + 1], [0.5], "x"),
        ([Decimal("0.1")], [0.5], "x"),
        (["a"], [b"a"], "x"),
        ([True], [1], "x"),
        (pa.array([2**64 - 1], pa.uint64()), [-1], "x"),
        ([datetime(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)], "x"),
        ([datetime(9999, 1, 1)], pa.array([1], pa.timestamp("ns")), "x"),
        ([[{"k": 1}]], [[{"k": "a"}]], "x"),
        ([[{"k": Decimal("0.1")}]], [[{"k": 0.5}]], "x"),
    ],
)
def test_shards_that_no_type_holds_are_refused(store, first, second, column):
    a, b = shard("a.parquet", first), shard("b.parquet", second)
    assert f"the column {column!r}" in score(a, b, code=1)


def test_shards_that_clash_are_refused_before_any_is_scored(store):
    paths, reports = [shard("a.parquet", [1] * 5000), shard("b.parquet", ["a"])], []
    with pytest.raises(ngramdb.InputError, match=r"string in .*b.parquet, but int64 in .*a.parq"):
        store.model().write_scores(ngramdb.read(paths), "o.parquet", progress=reports.append)
    assert not any(report.done for report in reports)


def test_a_polars_frame_is_written_with_its_nested_strings_and_categories(store):
    columns = {"text": ["a cat"] * 3000, "x": [{"s": ["a"]}] * 3000, "kind": ["p", None] * 1500}
    frame = polars.DataFrame(columns, schema_overrides={"kind": polars.Categorical})
    store.model().write_scores(ngramdb.read(frame), "o.parquet")
    assert pq.read_table("o.parquet").drop_columns("perplexity").to_pydict() == columns


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    "values",
    [
        [0.5, True],
        [[0.5, True]],
        [0.5, *[None] * 3000, True],
        [2**53 + 1, 0.5],
        [2**53 + 1, *[None] * 3000, 0.5],
        [2**64],
        [{}],
        [nested(100)],
    ],
)
def test_json_values_that_parquet_would_change_are_refused(store, values):
    assert "the column 'x'" in score(lines("t.jsonl", [{"x": each} for each in values]), code=1)


def test_the_deepest_json_that_is_written_can_be_read(store):
    assert score(lines("t.jsonl", [{"x": nested(47)}]))["x"].to_pylist() == [nested(47)]


def test_the_numbers_in_a_json_array_keep_their_spelling(store):
    item = '{"text": "a\\u0062",\r\n  "n": [0.12345678901234567890123, 1.50, 1e400]}'
    out = score(write("t.json", f"[\n{item}\n]"), out="o.jsonl")
    assert out.startswith('{"text": "a\\u0062", "n": [0.12345678901234567890123, 1.50, 1e400], ')


def test_a_json_array_may_be_cut_anywhere_between_reads(monkeypatch):
    rows = [{"text": "😀 \\", "x": [True, None, -1.5e-7, {"]": False}]}, {"text": "b", "x": 1}]
    write("t.json", f" {json.dumps(rows, indent=1)} ")
    for size in range(1, 40):
        monkeypatch.setattr("ngramdb.files.json_lines._READ_CHARS", size)
        assert [each.kept for each in ngramdb.read("t.json", keep=["text", "x"])] == rows
    for damaged in '["a",]', '["a" "b"]', '["a"] "b"', '["a"', '["a", {"text": tru}]':
        with pytest.raises(ngramdb.InputError, match="item 2: not valid JSON"):
            list(ngramdb.read(write("t.json", damaged)))


INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def test_int96_timestamps_keep_their_instants(store):
    far = [datetime(9999, 12, 31, 23, 59, 59, 999_999), None, datetime(1, 1, 1)]
    near = [datetime(2020, 1, 1, 5), datetime(1960, 1, 1)]
    a, b = shard("a.parquet", far, **INT96), shard("b.parquet", near, **INT96)
    assert score(a)["x"].to_pylist() == far
    early = [datetime(1960, 1, 1, 5)]  # which the lowest pyarrow writes with a negative time of day
    assert score(shard("early.parquet", early, **INT96))["x"].to_pylist() == early
    assert score(b, a)["x"].to_pylist() == near + far
    assert [record.kept["x"] for record in ngramdb.read(a, keep="x")] == far
    assert "9999-12-31T23:59:59.999999" in score(a, out="o.csv")
    fine = pa.array([[{"at": 1_000_000_001}]], pa.list_(pa.struct([("at", pa.timestamp("ns"))])))
    assert score(shard("c.parquet", fine, **INT96))["x"].to_pylist() == fine.to_pylist()
    pq.write_table(pa.table({"text": ["a"], "x": fine, "y": far[:1]}), "d.parquet", **INT96)
    assert "in 'y'" in score("d.parquet", out="none.parquet", code=1)
    assert [record.kept for record in ngramdb.read("d.parquet", keep="y")] == [{"y": far[0]}]


@pytest.mark.parametrize(
    ("kind", "count", "text"),
    [
        (pa.date32(), 3_000_000, "10183-09-21"),
        (pa.date32(), -719_163, "0000-12-31"),
        (pa.timestamp("ms"), 3_000_000 * 86_400_000 + 5, "10183-09-21T00:00:00.005"),
        (pa.timestamp("us", "+02:00"), 253_402_297_200 * 10**6, "9999-12-31T23:00:00+00:00"),
        (pa.timestamp("ms", "No/Where"), 0, "1970-01-01T00:00:00+00:00"),
        (pa.time64("ns"), 1_000_000_001, "00:00:01.000000001"),
        (pa.duration("ms"), -(2**62), "-PT4611686018427387.904S"),
    ],
)
def test_a_time_that_python_cannot_hold_becomes_text(store, kind, count, text):
    path = shard("t.parquet", pa.array([count, None], kind))
    assert json.loads(score(path, out="o.json"))[0]["x"] == text
    assert f",{text}," in score(path, out="o.csv").replace(",'", ",")
    assert [row["x"] for row in cli_json("score", "s.db", "-i", path, "--keep", "x")] == [
        text,
        None,
    ]
    assert [record.label for record in ngramdb.read(path, label_column="x")] == [text, None]
    inner = pa.struct([("l", pa.list_(kind)), ("m", pa.map_(pa.string(), kind))])
    shard(path, pa.array([{"l": [count], "m": [("k", count)]}], inner))
    # Older releases of pyarrow read a duration in a map as a plain integer.
    is_integer = pq.read_schema(path).field("x").type["m"].type.item_type == pa.int64()
    expected = {"l": [text], "m": [["k", count if is_integer else text]]}
    assert json.loads(score(path, out="o.json"))[0]["x"] == expected


def test_a_value_that_cannot_be_read_is_named_with_its_row(store):
    path = shard("t.parquet", pa.array([b"a", b"b", b"\xff"]).view(pa.string()), row_group_size=2)
    expected = "t.parquet, line 3: cannot read the value in the column 'x'"
    assert expected in score(path, out="o.jsonl", code=1)
    assert expected in cli("score", "s.db", "-i", path, "--keep", "x", code=1)
    message = score(lines("t.jsonl", [{"x": "a"}, {"x": "a\tb"}]), out="o.tsv", code=1)
    assert "line 2: the column 'x' holds a tab" in message


def test_neither_of_two_columns_with_one_name_is_dropped(store):
    pq.write_table(pa.table([["a"], [1], [2]], ["text", "x", "x"]), "t.parquet")
    assert "two columns of one name, 'x'" in score("t.parquet", out="o.jsonl", code=1)
    assert "one name, 'x'" in score("t.parquet", shard("u.parquet", [1]), code=1)
    cli("score", "s.db", "-i", "t.parquet", "-o", "o.parquet")
    assert pq.read_schema("o.parquet").names == ["text", "x", "x", "perplexity"]


def test_the_footer_keeps_what_all_shards_have_and_no_description_that_hides_a_column(store):
    features = {"text": {"dtype": "string", "_type": "Value"}}
    footer = {
        "org.apache.spark.sql.parquet.row.metadata": '{"type": "struct", "fields": []}',
        "parquet.avro.schema": "{}",
        "iceberg.schema": "{}",
        "parquet.proto.descriptor": "",
        "huggingface": json.dumps({"info": {"features": features}, "fingerprint": "1"}),
        "pandas": "not JSON",
        "licence": "CC0",
    }
    for name in "ab":
        table = pa.table({"text": ["a"]}, metadata=footer | {"shard": name})
        pq.write_table(table, f"{name}.parquet")
    written = score("a.parquet", "b.parquet").schema.metadata
    assert written.keys() == {b"huggingface", b"licence"}
    assert pq.read_metadata("o.parquet").metadata.keys() == {*written, b"ARROW:schema"}
    assert json.loads(written[b"huggingface"]) == {"info": {"features": features}}


def test_pandas_reads_its_index_and_types_and_the_new_column(store):
    frame = pandas.DataFrame({"text": ["a", "b"], "n": pandas.array([2**60 + 1, None], "Int64")})
    for index in pandas.RangeIndex(5, 7, name="id"), pandas.Index(["p", "q"], name="id"):
        frame.set_index(index).to_parquet("a.parquet")
        score("a.parquet")
        out = pandas.read_parquet("o.parquet")
        assert out.drop(columns="perplexity").equals(frame.set_index(index))
    frame.to_parquet("a.parquet")
    frame[:1].to_parquet("b.parquet")
    score("a.parquet", "b.parquet")
    assert pandas.read_parquet("o.parquet")["n"].tolist() == [2**60 + 1, pandas.NA, 2**60 + 1]


def calls_to_score(store, path):
    """Return how many calls of Python and built-in functions it takes to score into Parquet."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        store.model().write_scores(Path(path), "o.parquet", jobs=1)
    finally:
        sys.setprofile(None)
    return calls


def many_row_groups(count):
    return shard(f"{count}.parquet", list(range(count * 4)), row_group_size=1)


def many_shards(count):
    Path(str(count)).mkdir()
    for number in range(count):
        shard(f"{count}/{number}.parquet", [{f"key{number}": 1}])
    return str(count)


@pytest.mark.parametrize("make", [many_row_groups, many_shards])
def test_the_work_grows_in_step_with_the_input(store, make):
    calls_to_score(store, make(1))  # which imports what is needed
    assert calls_to_score(store, make(200)) < 4.4 * calls_to_score(store, make(50))


@pytest.mark.parametrize(
    ("rows", "out"),
    [
        ([{f"k{n}": 1} for n in range(4000)], "o.parquet"),
        ([{f"k{n}": 1} for n in range(4000)], "o.csv"),
        ([{"x": {f"k{n}": 1}} for n in range(4000)], "o.parquet"),
        ([{"x": [{f"k{n}": 1} for n in range(4000)]}], "o.parquet"),
    ],
)
def test_a_table_of_almost_only_gaps_is_refused(store, rows, out):
    assert "1,000 cells for each value" in score(lines("t.jsonl", rows), out=out, code=1)


def test_a_wide_table_that_is_full_is_written(store, monkeypatch):
    monkeypatch.setattr("ngramdb.limits.FREE_CELLS", 0)
    path = lines("t.jsonl", [{f"k{n}": n for n in range(1500)}] * 2)
    assert score(path)["k1499"].to_pylist() == [1499, 1499]


JSON_SCALARS = {
    pa.null(): st.none(),
    pa.bool_(): st.booleans(),
    pa.int64(): st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False),
    pa.string(): st.text(max_size=3),
}
SCALARS = JSON_SCALARS | {
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False, allow_infinity=False),
    pa.decimal128(5, 2): st.decimals(-999, 999, places=2),
    pa.decimal128(20, 9): st.decimals(-9, 9, places=9),
    pa.large_string(): st.text(max_size=3),
    pa.dictionary(pa.int8(), pa.string()): st.sampled_from("pq"),
    pa.binary(): st.binary(max_size=2),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("ms"): st.datetimes().map(lambda moment: moment.replace(microsecond=0)),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(UTC)),
    pa.duration("us"): st.timedeltas(timedelta(-9), timedelta(9)),
}
KINDRED = [
    [kind for kind in SCALARS if any(word in str(kind) for word in words)]
    for words in (["int64", "float", "double"], ["string"], ["decimal", "int64"], ["timestamp"])
]
# A shape is a list of the scalar types to choose from, or a nesting of shapes. Shards share a
# shape, since types that have nothing to do with each other would only ever be refused.
shapes = st.recursive(
    st.sampled_from([*KINDRED, list(SCALARS), *([kind] for kind in SCALARS)]),
    lambda inner: (
        st.tuples(st.sampled_from(["list", "map"]), inner)
        | st.dictionaries(st.sampled_from(["p", "q", "r.s"]), inner, min_size=1)
    ),
    max_leaves=3,
)


def column_of(draw, shape, is_json):
    """Draw a type of some shape, and return it with a strategy for its values."""
    if draw(st.integers(0, 9)) == 9:
        return pa.null(), st.none()
    if isinstance(shape, list):
        kinds = [kind for kind in shape if kind in JSON_SCALARS or not is_json] or [pa.null()]
        kind = draw(st.sampled_from(kinds))
        values = st.one_of(*map(SCALARS.get, kinds)) if is_json else SCALARS[kind]
    elif isinstance(shape, dict):
        names = draw(st.lists(st.sampled_from(list(shape)), min_size=1, unique=True))
        fields = {name: column_of(draw, shape[name], is_json) for name in names}
        kind = pa.struct({name: kind for name, (kind, _) in fields.items()})
        inner = {name: values for name, (_, values) in fields.items()}
        values = st.fixed_dictionaries({}, optional=inner) | st.fixed_dictionaries(inner)
    else:
        kind, items = column_of(draw, shape[1], is_json)
        if shape[0] == "list":
            kind, values = (
                draw(st.sampled_from([pa.list_, pa.large_list]))(kind),
                st.lists(items, max_size=3),
            )
        elif is_json:
            return pa.null(), st.none()
        else:
            pairs = st.lists(st.tuples(st.sampled_from("kl"), items), max_size=2)
            kind, values = pa.map_(pa.string(), kind), pairs
    return kind, st.integers(0, 4).flatmap(lambda n: st.none() if n == 4 else values)


@st.composite
def shards(draw):
    """Draw a few shards, each as its schema, or None for JSON Lines, and its rows."""
    layout, drawn = draw(st.fixed_dictionaries({"x": shapes, "y": shapes})), []
    for is_json in draw(st.lists(st.sampled_from([False, False, True]), min_size=1, max_size=4)):
        names = draw(st.sampled_from(["xy", "yx", "x", "y"]))
        columns = {name: column_of(draw, layout[name], is_json) for name in names}
        values = {name: each for name, (_, each) in columns.items()}
        texts = st.sampled_from(["a cat", "zz", None])
        rows = draw(st.lists(st.fixed_dictionaries({"text": texts, **values}), max_size=4))
        fields = [pa.field("text", pa.string())]
        for name, (kind, _) in columns.items():
            has_null = kind == pa.null() or any(row[name] is None for row in rows)
            fields.append(pa.field(name, kind, has_null or draw(st.booleans())))
        drawn.append((None if is_json else pa.schema(fields), rows))
    return drawn


def comparable(value, as_json):
    """Return a value without its null fields, in which `True` differs from 1.

    With `as_json`, what JSON has no type for becomes the text that stands for it.
    """
    if isinstance(value, dict):
        return {key: comparable(each, as_json) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [comparable(each, as_json) for each in value]
    if as_json and isinstance(value, date | time):
        return value.isoformat()
    if as_json and isinstance(value, bytes | Decimal | timedelta):
        return value.hex() if isinstance(value, bytes) else str(value)
    return (value,) if isinstance(value, bool) else value


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with ngramdb.create(tmp_path_factory.mktemp("shards") / "s.db") as store:
        store.add(["a cat"])
        yield store.model()


@given(shards(), st.integers(1, 4), st.sampled_from([None, 3]))
def test_any_shards_come_back_equal_or_the_error_names_a_column(model, drawn, group_size, limit):
    folder, expected = new_path("in"), []
    folder.mkdir()
    for number, (schema, rows) in enumerate(drawn):
        if schema is None:
            lines(folder / f"{number}.jsonl", rows)
        else:
            table = pa.Table.from_pylist(rows, schema)
            pq.write_table(table, folder / f"{number}.parquet", row_group_size=group_size)
        expected += [row for row in rows if limit is None or row["text"] == "a cat"]

    def assert_written(rows, as_json):
        assert [row.pop("perplexity") is None for row in rows] == [not r["text"] for r in expected]
        assert comparable(rows, as_json) == comparable(expected, as_json)

    model.write_scores(folder, out := folder.with_suffix(".jsonl"), max_perplexity=limit)
    assert_written(list(map(json.loads, out.read_bytes().splitlines())), as_json=True)
    try:
        model.write_scores(folder, out := folder.with_suffix(".parquet"), max_perplexity=limit)
    except ngramdb.InputError as error:
        assert str(error).startswith(("the column 'x", "the column 'y"))
        schemas = [schema for schema, _ in drawn]
        assert None in schemas or len(set(schemas)) > 1
    else:
        assert_written(pq.read_table(out).to_pylist(), as_json=False)
