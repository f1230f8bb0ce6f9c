"""A stress test that compares random histories of writes with fresh builds of the same text.

The writes are ingests, additions, updates, syncs, removals and merges.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import ngramdb
from stresses import require

NAMES, MODELS = ["x.txt", "y.txt", "z.txt"], ["default", "other"]
# Few texts, so that they meet as duplicates. The last two take a context past 16 followers.
TEXTS = [
    "a b\n",
    "b a\nc\na b a b\n",
    "rare <unk> words\na\n",
    "".join(f"a {word}\n" for word in "cdefghijkl"),
    "".join(f"a {word}\n" for word in "ijklmnopqrst"),
]
STEPS = 6


def state(store):
    """Return the contents of a store's tables in a form that doesn't depend on ids."""
    queries = [f"SELECT * FROM probabilities_{n}" for n in (1, 2, 3)] + [
        "SELECT * FROM models",
        "SELECT text FROM _tokens",
        "SELECT name, text, adjusted FROM _grams_1, _models m, _tokens t "
        "WHERE m.id = model AND t.id = t1",
        "SELECT name, a.text, b.text, adjusted FROM _grams_2, _models m, _tokens a, _tokens b "
        "WHERE m.id = model AND a.id = t1 AND b.id = t2",
        "SELECT name, text, raw_followers, raw_once, raw_twice, adjusted_total, adjusted_once "
        "FROM _contexts_2, _models m, _tokens t WHERE m.id = model AND t.id = t1",
        "SELECT name, n, adjusted, count, ngrams FROM _counts_of_counts, _models WHERE id = model",
    ]
    with closing(sqlite3.connect(f"file:{store.path}?mode=ro", uri=True)) as connection:
        return [sorted(connection.execute(query)) for query in queries]


def new_store(path):
    """Open an empty store at a path, in place of any that was there."""
    for suffix in "-wal", "-shm":
        Path(path + suffix).unlink(missing_ok=True)
    return ngramdb.open(shutil.copyfile("empty.db", path))


@cache
def fresh_state(texts):
    """Return the `state` of a new store that is built from pairs of a model and a text."""
    with new_store("fresh.db") as store:
        for model in sorted({model for model, _ in texts}):
            store.add([text for owner, text in texts if owner == model], model=model)
        return state(store)


@cache
def other_store(model, name, text):
    """Return the path of a store that has just this one source, for merging."""
    with ngramdb.create(f"other-{model}-{name}-{TEXTS.index(text)}.db") as store:
        store.add(text, model=model, name=os.path.abspath(f"files/{name}"))
        return store.path


def step(store, held, chance):
    """Make one random write, and return what it was.

    `held` maps each (model, name) to the text that it should have, and is updated to match.
    """
    model, name, text = map(chance.choice, (MODELS, NAMES, TEXTS))
    path = Path("files", name)
    action = chance.choice(["ingest", "add", "sync", "merge", "remove"] if held else ["ingest"])
    if action == "remove":
        model, name = chance.choice(sorted(held))
        store.remove(Path("files", name), model=model)
        del held[model, name]
    elif action == "sync":
        Path("files", chance.choice(NAMES)).unlink(missing_ok=True)
        path.write_text(text)
        store.ingest("files", model=model, sync=True)
        for name in NAMES:
            held.pop((model, name), None)
        held.update({(model, file.name): file.read_text() for file in Path("files").iterdir()})
    else:
        update, held[model, name] = (model, name) in held, text
        if action == "ingest":
            path.write_text(text)
            store.ingest(path, model=model, update=update)
        elif action == "add":
            store.add(text, model=model, name=os.path.abspath(path), update=update)
        else:
            store.merge(other_store(model, name, text), update=update)
    return action, model, name, text


def run(histories, chance):
    """Run so many histories, and exit with a message if one differs from its fresh build."""
    os.mkdir("files")
    ngramdb.create("empty.db").close()
    for _ in range(histories):
        held = {}
        with new_store("history.db") as store:
            steps = [step(store, held, chance) for _ in range(chance.randint(2, STEPS))]
            texts = frozenset((model, text) for (model, _), text in held.items())
            require(state(store) == fresh_state(texts), f"a fresh build differs after {steps}")
            sources = {(each.model, os.path.basename(each.name)) for each in store.sources()}
            require(sources == set(held), f"the sources differ after {steps}")
    print(f"{histories} histories, ending in {fresh_state.cache_info().currsize} different states")
