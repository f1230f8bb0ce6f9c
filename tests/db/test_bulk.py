"""Tests of moving arrays in and out of tables, checked with plain SQL."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import ngramdb
from ngramdb._util.sorter import KeyedRows
from ngramdb.db import bulk, schema

TABLE = schema.grams[3]


@pytest.fixture
def driver():
    ngramdb.create("s.db").close()
    with closing(sqlite3.connect("s.db")) as connection:
        yield connection


@pytest.mark.parametrize("largest", [40, 2**21, 2**31 - 1])
@pytest.mark.parametrize("size", [1, 9, 10_000])
def test_rows_go_in_and_come_back(driver, size, largest):
    chance = np.random.default_rng(0)
    keys = np.unique(chance.integers(largest - 39, largest + 1, (3, size), np.int32), axis=1)
    rows = KeyedRows(keys, chance.integers(1, 2**53, (2, keys.shape[1])))
    bulk.put(driver, TABLE, rows.of_model(7))
    bulk.put(driver, TABLE, KeyedRows(keys, rows.values + 1).of_model(8))
    stored = driver.execute("SELECT t1, t2, t3, raw, adjusted FROM _grams_3 WHERE model = 7")
    assert list(map(list, stored)) == np.vstack([keys, rows.values]).T.tolist()
    assert (
        KeyedRows.join(list(bulk.scan(driver, TABLE, 7, ["raw", "adjusted"]))).values == rows.values
    ).all()

    gone = rows[::2]
    bulk.put(driver, TABLE, KeyedRows(gone.keys, 0 * gone.values).of_model(7))
    rows.values[:, ::2] = 0
    assert (bulk.get(driver, TABLE, 7, keys, schema.KINDS) == rows.values).all()


@pytest.mark.parametrize("block_rows", [1, 2, 7, 100])
def test_a_scan_gives_every_row_once_in_bounded_blocks(driver, monkeypatch, block_rows):
    monkeypatch.setattr(bulk, "_SCAN_ROWS", block_rows)
    skewed = np.random.default_rng(0).geometric(0.25, (2000, 3))  # a few prefixes have most rows
    keys = sorted(set(map(tuple, skewed.tolist())))
    for model in 6, 7, 8:
        driver.executemany(f"INSERT INTO _grams_3 VALUES ({model}, ?, ?, ?, 1, 0)", keys)
    blocks = list(bulk.scan(driver, TABLE, 7, ["raw"]))
    assert list(map(tuple, KeyedRows.join(blocks).keys.T.tolist())) == keys
    assert max(map(len, blocks)) <= block_rows


def test_find_takes_leading_keys_and_several_models(driver):
    for model, last in (1, 4), (1, 5), (2, 6), (3, 7):
        driver.execute("INSERT INTO _grams_3 VALUES (?, 8, 9, ?, 1, 0)", (model, last))
    places, (found,) = bulk.find(driver, TABLE, [1, 2], np.array([[9, 8], [9, 9]]), ["t3"])
    assert (places.tolist(), found.tolist()) == ([1, 1, 1], [4, 5, 6])


def test_tokens_and_their_ids_go_in_and_come_back(driver):
    words = [f"{n},'é" for n in range(5000)]
    bulk.add_tokens(driver, 4, words)
    assert bulk.token_ids(driver, ["absent", *words]).tolist() == [0, *range(4, 5004)]
    assert bulk.token_texts(driver, np.array([5003, 3, 5003])) == [words[-1], "</s>", words[-1]]
    with pytest.raises(ngramdb.DamageError):
        bulk.token_texts(driver, np.array([5004]))
