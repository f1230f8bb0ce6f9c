"""A stress test that flips one bit in each of many copies of a small store, and uses each copy.

Every operation must give an answer or an NgramDBError, and `check` must report what it finds.
"""

import faulthandler
import sqlite3
import traceback
import warnings
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import ngramdb
from stresses import require

EXAMPLES = Path(__file__).resolve().parent.parent.parent / "examples"
TEXT = (EXAMPLES / "heldout.txt").read_text()
TUNED = "kneser-ney", "add-delta", "interpolated"
MIX = ["default", "general"]
HANG_SECONDS = 120


def exported(model, path, **options):
    """Export a model, and return the file's bytes."""
    model.export(path, **options)
    return Path(path).read_bytes()


def merged_elsewhere(store):
    """Merge a store into a new one, and return the report."""
    delete_store("merged.db")
    with ngramdb.open_or_create("merged.db") as merged:
        return merged.merge(store)


# While `check` finds nothing, a query should answer as it does on the sound store.
QUERIES = {
    "score": lambda store: [store.model(smoothing=name).score(TEXT) for name in TUNED],
    "katz": lambda store: store.model(smoothing="good-turing").score(TEXT),
    "prob": lambda store: [store.model().prob(word, "in the") for word in ("the", "bread", "sea")],
    "predict": lambda store: [store.model().predict(context) for context in ("the", "in the")],
    "correct": lambda store: store.model().correct("the bred"),
    "mixture": lambda store: store.model(mix=MIX).score(TEXT),
    "generate": lambda store: store.model().generate(seed=1),
    "generate imported": lambda store: store.model("general").generate(seed=1),
    "preload": lambda store: store.model(preload=True).score(TEXT),
    "preload mixture": lambda store: store.model(mix=MIX, preload=True).predict("the"),
    "export arpa": lambda store: exported(store.model(), "out.arpa"),
    "export mixture": lambda store: exported(store.model(mix=MIX), "out.arpa"),
    "export counts": lambda store: exported(store.model(), "out.counts"),
    "search": lambda store: list(store.search("the *")),
    "keywords": lambda store: store.keywords("villages"),
    "top": lambda store: store.model().top(),
    "classify": lambda store: store.classify(TEXT),
    "sources": lambda store: store.sources(),
    "documents": lambda store: store.documents(100),
    "condition": lambda store: store.search("the", where="year > 2019"),
    "overlap": lambda store: list(store.overlap(TEXT, 2)),
    "info": lambda store: replace(store.info(), path=""),
}
# These run last, in this order, and their results are not compared.
WRITES = {
    "merge from": merged_elsewhere,
    "add": lambda store: store.add(TEXT, name="more"),
    "merge into": lambda store: store.merge("other.db"),
    "export documents": lambda store: store.write_documents("out.jsonl"),
    "remove documents": lambda store: store.remove(where="year = 2024"),
    "update": lambda store: store.ingest(EXAMPLES / "messages.csv", update=True),
    "remove": lambda store: store.remove(EXAMPLES / "topics/cooking"),
    "remove imported": lambda store: store.remove(model="general", all=True),
}


def delete_store(path):
    for suffix in "", "-wal", "-shm":
        Path(path + suffix).unlink(missing_ok=True)


def build_stores():
    """Write `sound.db`, which has rows in every kind of table, and `other.db` to merge into it."""
    with ngramdb.open_or_create("other.db", lowercase=True) as store:
        store.add("the bread is in the harbour", name="other")
    with ngramdb.open_or_create("whole.db", lowercase=True) as store:
        store.ingest(EXAMPLES / "topics", fields=EXAMPLES / "topics.csv")
        store.ingest(EXAMPLES / "messages.csv", keep=["author", "year"])
        store.remove(where="author = 'cook' AND year = 2023")
        store.ingest(EXAMPLES / "villages.txt", model="villages")
        for name in TUNED:
            store.model(smoothing=name).tune(EXAMPLES / "heldout.txt")
        store.model(order=2).export("general.arpa", max_ngrams=200)
        store.import_arpa("general.arpa", model="general")
        store.backup("sound.db")


def use(data):
    """Run every operation on a store with these bytes.

    Return whether `check` passed, the answers of the queries that were not refused, and the
    exceptions that should not have been raised, by operation.
    """
    delete_store("flipped.db")
    Path("flipped.db").write_bytes(data)
    answers, failures = {}, {}
    operations = {"check": lambda store: store.check().ok, **QUERIES, **WRITES}
    try:
        store = ngramdb.open("flipped.db")
    except ngramdb.NgramDBError:
        return False, answers, failures
    except Exception as error:
        return False, answers, {"open": error}
    with store, warnings.catch_warnings(action="ignore"):  # wrong counts may divide by zero
        for name, operation in operations.items():
            try:
                answers[name] = operation(store)
            except Exception as error:
                if name == "check" or not isinstance(error, ngramdb.NgramDBError):
                    failures[name] = error
    return answers.get("check"), {name: answers.get(name) for name in QUERIES}, failures


def filled_bytes(path):
    """Return the places of the bytes that are not 0, grouped by the table or index that has them.

    Empty tables share one group. So does everything, if this SQLite has no `dbstat`.
    """
    owners = {}
    with closing(sqlite3.connect(path)) as connection:
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        with suppress(sqlite3.OperationalError):
            owners = dict(connection.execute("SELECT pageno - 1, name FROM dbstat WHERE payload"))
    groups = defaultdict(list)
    for place, byte in enumerate(Path(path).read_bytes()):
        if byte:
            groups[owners.get(place // page_size, "other pages")].append(place)
    return groups


def run(flips, chance):
    """Flip so many bits, one at a time, and exit with a message if any gave a traceback."""
    build_stores()
    data, groups = Path("sound.db").read_bytes(), filled_bytes("sound.db")
    ok, expected, failures = use(data)
    require(ok and not failures and None not in expected.values(), f"a sound store: {failures}")
    outcomes, unnoticed = Counter(), Counter()
    for _ in range(flips):
        # The square root gives small tables, such as the settings, more than their share.
        (table,) = chance.choices(list(groups), [len(each) ** 0.5 for each in groups.values()])
        place, bit = chance.choice(groups[table]), chance.randrange(8)
        flipped = bytearray(data)
        flipped[place] ^= 1 << bit
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        ok, answers, failures = use(flipped)
        faulthandler.cancel_dump_traceback_later()
        for name, error in failures.items():
            error.add_note(f"in {name}, with bit {bit} of byte {place} flipped in {table}")
            traceback.print_exception(error)
        if failures:
            outcomes["failed"] += 1
        elif not ok:
            outcomes["reported"] += 1
        elif answers == expected:
            outcomes["harmless"] += 1
        else:
            outcomes["unnoticed"] += 1
            unnoticed[table] += 1
    print(
        f"{flips} flips: {dict(outcomes)}; changed an answer while check said ok: {dict(unnoticed)}"
    )
    require(not outcomes["failed"], "some flips gave a traceback")
    require(outcomes["reported"] or flips < 20, "check reported nothing")
