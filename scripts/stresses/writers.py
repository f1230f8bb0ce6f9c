"""A stress test that kills writers and runs several at once, while readers watch the store."""

import multiprocessing
import os
import random
import time
from collections import Counter

import ngramdb
from stresses import require

WRITERS = READERS = 4
SENTENCES = 4000  # in each text

processes = multiprocessing.get_context("spawn" if os.name == "nt" else "fork")


def text(seed):
    """Return random sentences that all start with `mark`, whose count shows a partial commit."""
    chance = random.Random(seed)
    words = [f"w{n}" for n in range(3000)]
    return [" ".join(["mark", *chance.choices(words, k=12)]) for _ in range(SENTENCES)]


def state(store):
    """Return the hashes of a store's sources, and sums over its n-grams of each order."""
    orders = (f"SELECT count(*), sum(count * length(w1)) FROM ngrams_{n}" for n in (1, 2, 3))
    return [source.sha256 for source in store.sources()], [next(store.sql(q)) for q in orders]


def read_until(path, stop):
    """Query a store until `stop` is set, and exit with a message on seeing half a commit."""
    store = ngramdb.open(path)
    lm = store.model()
    totals = "SELECT sum(count) FROM ngrams_{0} WHERE w1 = '{1}'"
    query = (
        f"SELECT ({totals.format(3, '<s>')}), ({totals.format(1, 'mark')}), sentences FROM models"
    )
    while not stop.is_set():
        ((*counts, sentences),) = store.sql(query)
        require(counts == [sentences] * 2 and sentences % SENTENCES == 0, "half a commit was seen")
        require(lm.score("mark w1 w2").oovs == 0, "a reader lost a word")
        time.sleep(0.02)


def replace(path, sentences, spill_dir):
    """Replace the text of the source named `changing`, with little enough memory to spill."""
    with ngramdb.open(path) as store:
        store.add(sentences, name="changing", update=True, memory="8M", spill_dir=spill_dir)


def kill_writers(store, kills, chance, spill_dir):
    """Kill writers at random moments, requiring each to leave the old state or the new one."""
    texts, states = [text(1), text(2)], []
    for sentences in texts:
        start = time.perf_counter()
        replace(store.path, sentences, spill_dir)
        duration = time.perf_counter() - start
        states.append(state(store))
    held, outcomes = 1, Counter()
    while outcomes["before"] + outcomes["after"] < kills:
        writer = processes.Process(target=replace, args=(store.path, texts[1 - held], spill_dir))
        writer.start()
        # Half of the kills aim at the end, where the commit and the checkpoint are.
        time.sleep(duration * chance.uniform(chance.choice([0, 0.8]), 1.1))
        writer.kill()
        writer.join()
        require(writer.exitcode <= 0, "a writer failed")
        require((now := state(store)) in states, "the store is neither before nor after")
        require((verdict := store.check()).ok, verdict.problems)
        require(not os.listdir(spill_dir), "spill files were left")
        side = "before" if now == states[held] else "after"
        outcomes[side if writer.exitcode else "finished first"] += 1
        duration *= 1.02 if side == "before" else 0.92  # follow the machine's speed
        held = states.index(now)
    print(f"{kills} kills: {dict(outcomes)}")


def write_rounds(path, writer, rounds):
    """Add a source in each round, and remove that of the round before."""
    with ngramdb.open(path) as store:
        for n in range(rounds):
            store.add(text(f"{writer} {n}"), name=f"{writer}/{n}")
            if n:
                store.remove(f"{writer}/{n - 1}")


def crowd(store, rounds):
    """Run several writers at once, and require that none of their writes is lost."""
    jobs = [(store.path, n, rounds) for n in range(WRITERS)]
    writers = [processes.Process(target=write_rounds, args=job) for job in jobs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
        require(writer.exitcode == 0, "a writer failed")
    require(store.model().count("mark") == (2 + WRITERS) * SENTENCES, "a write was lost")
    require((verdict := store.check()).ok, verdict.problems)
    print(f"{WRITERS} writers, {rounds} rounds each, beside {READERS} readers")


def run(kills, rounds, chance):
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
    kill_writers(store, kills, chance, spill_dir)
    crowd(store, rounds)
    stop.set()
    for reader in readers:
        reader.join()
        require(reader.exitcode == 0, "a reader saw an error")
