"""A stress test that kills writers and runs several at once, while readers watch the store."""

import multiprocessing
import os
import random
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import cycle, product
from pathlib import Path

import ngramdb
from stresses import FIXTURES, require

WRITERS = READERS = 4
SENTENCES = 2000  # in each text

processes = multiprocessing.get_context("spawn" if os.name == "nt" else "fork")


def text(seed):
    """Return random sentences that all start with `mark`, whose count shows a partial commit."""
    chance = random.Random(seed)
    words = [f"w{n}" for n in range(3000)]
    return [" ".join(["mark", *chance.choices(words, k=12)]) for _ in range(SENTENCES)]


def state(store):
    """Return the hashes of a store's sources, and sums over its documents and n-grams."""
    queries = [f"SELECT count(*), sum(count * length(w1)) FROM ngrams_{n}" for n in (1, 2, 3)]
    queries += [
        "SELECT sum(number * length(fields)) FROM documents",
        "SELECT count(*) FROM _withheld",
    ]
    return [source.sha256 for source in store.sources()], [next(store.sql(q)) for q in queries]


def read_until(path, stop):
    """Query a store until `stop` is set, and exit with a message on seeing half a commit."""
    store = ngramdb.open(path)
    lm = store.model()
    totals = "SELECT sum(count) FROM ngrams_{0} WHERE w1 = '{1}'"
    query = (
        f"SELECT ({totals.format(3, '<s>')}), ({totals.format(1, 'mark')}), sentences FROM models"
    )
    while not stop.is_set():
        start = time.perf_counter()
        ((*counts, sentences),) = store.sql(query)
        require(counts == [sentences] * 2 and sentences % SENTENCES == 0, "half a commit was seen")
        require(lm.score("mark w1 w2").oovs == 0, "a reader lost a word")
        time.sleep(READERS * (time.perf_counter() - start))  # together, they take under one core


def two_halves(store, seeds, note="", **options):
    """Give the source `changing` two texts, with a field that tells them apart."""
    texts = [sentence for seed in seeds for sentence in text(seed)]
    fields = [{"half": n // SENTENCES, "note": note} for n in range(len(texts))]
    store.add(texts, name="changing", update=True, fields=fields, **options)


# Each kind of write, in an order that leads back to the first state.
WRITES = {
    "add": partial(two_halves, seeds=[1, 2]),
    "update": partial(two_halves, seeds=[2, 3]),
    "remove where": lambda store, **options: store.remove(where="half = 0", **options),
    "new fields": partial(two_halves, seeds=[2, 3], note="longer"),
    "remove": lambda store, **options: store.remove("changing", **options),
    "merge where": lambda store, **options: store.merge("other.db", where="half", **options),
    "restore": lambda store, **options: store.restore("backup.db", readmit=True, **options),
    "compact": lambda store, **_: store.compact(),
    "restore again": lambda store, **options: store.restore("first.db", **options),
}
UPKEEP = ["restore", "compact", "restore again"]


def write(path, kind, spill_dir):
    """Make one kind of write, with little enough memory to spill."""
    with ngramdb.open(path) as store:
        WRITES[kind](store, memory="8M", spill_dir=spill_dir)


def kill_writers(store, kills, kinds, chance, spill_dir):
    """Kill some kinds of write at random, requiring each to leave the old state or the new one."""
    store.backup("first.db")
    with ngramdb.create("other.db") as other:
        two_halves(other, [4, 5])
    steps = []  # each kind of write, with the states before and after it
    durations, outcomes = {}, {kind: Counter() for kind in kinds}
    for kind in WRITES:
        before, start = state(store), time.perf_counter()
        write(store.path, kind, spill_dir)
        durations[kind] = time.perf_counter() - start
        steps.append((kind, before, state(store)))
        if kind == "update":
            store.backup("backup.db")
    if not set(kinds) - set(UPKEEP):  # these lead back to their first state by themselves
        steps = [("restore", steps[0][1], steps[-2][1]), *steps[-2:]]
    killed, steps = 0, cycle(steps)
    while killed < kills:
        kind, before, after = next(steps)
        revision = store.log(k=1)[0].revision
        writer = processes.Process(target=write, args=(store.path, kind, spill_dir))
        writer.start()
        # Half of the kills aim at the end, where the commit and the checkpoint are.
        time.sleep(durations[kind] * chance.uniform(chance.choice([0, 0.8]), 1.1))
        writer.kill()
        writer.join()
        require(writer.exitcode <= 0, "a writer failed")
        require((verdict := store.check()).ok, verdict.problems)
        require(not os.listdir(spill_dir), "spill files were left")
        side = "before" if store.log(k=1)[0].revision == revision else "after"
        expected = before if side == "before" else after
        require(state(store) == expected, f"the store is not as it was {side} the write")
        outcomes[kind][side if writer.exitcode else "finished first"] += 1
        killed += bool(writer.exitcode)
        durations[kind] *= 1.05 if writer.exitcode else 0.85  # follow the machine's speed
        if side == "before":
            write(store.path, kind, spill_dir)
    print(f"{kills} kills:", "; ".join(f"{kind} {dict(each)}" for kind, each in outcomes.items()))


def write_rounds(path, writer, rounds):
    """Add a source in each round, and remove that of the round before."""
    with ngramdb.open(path) as store:
        for n in range(rounds):
            store.add(text(f"{writer} {n}"), name=f"{writer}/{n}")
            if n:
                store.remove(f"{writer}/{n - 1}")


def crowd(store, rounds):
    """Run several writers at once, and require that none of their writes is lost."""
    expected = store.model().count("mark") + WRITERS * SENTENCES
    jobs = [(store.path, n, rounds) for n in range(WRITERS)]
    writers = [processes.Process(target=write_rounds, args=job) for job in jobs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
        require(writer.exitcode == 0, "a writer failed")
    require(store.model().count("mark") == expected, "a write was lost")
    require((verdict := store.check()).ok, verdict.problems)
    print(f"{WRITERS} writers, {rounds} rounds each, beside {READERS} readers")


def run(kills, rounds, only_upkeep, chance):
    """Kill writers and then run several at once, with readers running throughout."""
    spill_dir = os.path.abspath("spill")
    os.mkdir(spill_dir)
    store = ngramdb.create("writers.db")
    stop = processes.Event()
    store.add(text(0))
    readers = [
        processes.Process(target=read_until, args=(store.path, stop), daemon=True)
        for _ in range(READERS)
    ]
    for reader in readers:
        reader.start()
    kill_writers(store, kills, UPKEEP if only_upkeep else list(WRITES), chance, spill_dir)
    crowd(store, rounds)
    stop.set()
    for reader in readers:
        reader.join()
        require(reader.exitcode == 0, "a reader saw an error")


def first_write():
    with ngramdb.open("old.db") as store:
        store.add(text(0)[:200], name="new")


def kill_upgrades(kills, chance):
    """Kill the first write to a store of each released format, requiring that nothing is lost."""

    def holdings():
        with ngramdb.open("old.db") as store:
            require((verdict := store.check()).ok, verdict.problems)
            info = store.info()
            rows = [sorted(store.sql(f"SELECT * FROM ngrams_{n}")) for n in (1, 2, 3)]
            documents = [(each.source, each.fields, each.text) for each in store.documents(10_000)]
            return info.format_version, info.models, info.mixtures, rows, documents

    def reset(frozen, has_log):
        for path in Path().glob("old.db*"):
            path.unlink()
        shutil.copyfile(frozen, "old.db")
        with closing(sqlite3.connect("old.db")) as connection:
            connection.execute(f"PRAGMA journal_mode = {'WAL' if has_log else 'DELETE'}")

    cases, outcomes = [], Counter()
    for frozen, has_log in product(sorted(FIXTURES.glob("format-*.db")), [True, False]):
        reset(frozen, has_log)
        before, start = holdings(), time.perf_counter()
        first_write()
        cases.append((frozen, has_log, time.perf_counter() - start, before, holdings()))
    for frozen, has_log, duration, before, after in cycle(cases):
        if outcomes["before"] + outcomes["after"] == kills:
            break
        reset(frozen, has_log)
        writer = processes.Process(target=first_write)
        writer.start()
        time.sleep(duration * chance.uniform(chance.choice([0, 0.9]), 1.6))
        writer.kill()
        writer.join()
        require((found := holdings()) in (before, after), f"a killed upgrade changed {frozen.name}")
        side = "before" if found == before else "after"
        outcomes[side if writer.exitcode else "finished first"] += 1
        if side == "before":
            first_write()
            require(holdings() == after, "the write after a killed one differs")
    print(f"{kills} kills of a first write: {dict(outcomes)}")
