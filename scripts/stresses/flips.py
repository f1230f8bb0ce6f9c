"""One flipped bit in each of many copies of a small tuned store."""

import faulthandler
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import ngramdb
from stresses import require

EXAMPLES = Path(__file__).resolve().parent.parent.parent / "examples"
TUNED = "kneser-ney", "add-delta", "interpolated"
HANG_SECONDS = 120


def answers(path):
    """Whether `check` passes, and each query's result, which is None where it is refused."""

    def attempt(query):
        try:
            with ngramdb.open(path) as store:
                return query(store)
        except ngramdb.NgramDBError:
            return None

    text = (EXAMPLES / "heldout.txt").read_text()
    return attempt(lambda store: store.check().ok), [
        attempt(lambda store: [store.model(smoothing=name).score(text) for name in TUNED]),
        attempt(lambda store: [store.model().predict(context) for context in ("the", "in the")]),
        attempt(lambda store: store.model(mix=["default", "general"]).score(text)),
        attempt(lambda store: replace(store.info(), path="")),
    ]


def owners(path):
    """The table or index of each page, where this SQLite can tell."""
    with closing(sqlite3.connect(path)) as connection:
        (size,) = connection.execute("PRAGMA page_size").fetchone()
        try:
            return size, dict(connection.execute("SELECT pageno - 1, name FROM dbstat"))
        except sqlite3.OperationalError:
            return size, {}


def run(flips, chance):
    with ngramdb.open_or_create("whole.db", lowercase=True) as store:
        store.ingest(EXAMPLES / "topics")
        for name in TUNED:
            store.model(smoothing=name).tune(EXAMPLES / "heldout.txt")
        store.model(order=2).export("general.arpa", max_ngrams=200)
        store.import_arpa("general.arpa", model="general")
        store.backup("sound.db")
    data, (_, expected), (size, tables) = (
        Path("sound.db").read_bytes(),
        answers("sound.db"),
        owners("sound.db"),
    )
    # Most of a small store is empty pages or the text of its schema, so aim at the rest too.
    filled = [place for place, byte in enumerate(data) if byte]
    rows = [place for place in filled if not tables.get(place // size, "").startswith("sqlite_s")]
    outcomes, unnoticed = Counter(), Counter()
    for number in range(flips):
        place, bit = chance.choice(rows if number % 4 else filled), chance.randrange(8)
        copy = bytearray(data)
        copy[place] ^= 1 << bit
        Path("flipped.db").write_bytes(copy)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            ok, found = answers("flipped.db")
        except Exception as error:
            error.add_note(f"bit {bit} of byte {place}, in {tables.get(place // size)}")
            raise
        faulthandler.cancel_dump_traceback_later()
        outcomes["harmless" if ok and found == expected else "unnoticed" if ok else "reported"] += 1
        if ok and found != expected:
            unnoticed[tables.get(place // size, "a page")] += 1
    require(outcomes["reported"] or flips < 20, "check reported nothing")
    print(
        f"{flips} flips: {dict(outcomes)}; changed an answer while check said ok: {dict(unnoticed)}"
    )
