"""A stress test that compares random histories of writes with a reference and with fresh builds.

The writes are ingests, additions, updates, syncs, merges, and removals by name and by condition.
"""

import json
import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import ngramdb
from stresses import require
from stresses.reference import Reference, Refused

NAMES, MODELS = ["x.jsonl", "y.jsonl", "z.jsonl"], ["default", "default", "other"]
AUTHORS = ["ann", "bob", "cy"]
# Few texts, so that they meet as duplicates: whole, divided in other ways, or in other wording.
# The last two take a context past 16 followers.
TEXTS = [
    ["a b"],
    ["a b", "a b"],
    ["a b", "c", "A  B"],
    ["a  b\r\nc", "A B"],
    ["b a\nc", "a b a b", "a b"],
    ["rare <unk> words", "a"],
    ["\n".join(f"a {word}" for word in "cdefghijkl"), "c"],
    ["a b", "\n".join(f"a {word}" for word in "ijklmnopqrst")],
]
ACTIONS = ["ingest", "add", "sync", "merge", "remove", "remove where", "remove where"]
STEPS = 7
OUTCOMES = Counter()


def state(store):
    """Return the contents of a store's tables in a form that doesn't depend on ids."""
    queries = [f"SELECT * FROM probabilities_{n}" for n in (1, 2, 3)] + [
        "SELECT name, sentences, tokens, vocab_size FROM models WHERE tokens",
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


def fresh_state(texts):
    """Return the `state` of a new store that is built from pairs of a model and its sentences."""
    with new_store("fresh.db") as store:
        for model in sorted({model for model, _ in texts}):
            store.add(
                [each for owner, text in texts if owner == model for each in text], model=model
            )
        return state(store)


def add(store, model, name, documents, update):
    """Add documents as strings, under the name that their file would have."""
    texts, fields = [text for _, text, _ in documents], [{"author": a} for *_, a in documents]
    path = os.path.abspath(f"files/{name}")
    return store.add(texts, model=model, name=path, update=update, fields=fields)


def save(name, documents):
    """Write documents to a file of JSON Lines."""
    rows = (json.dumps({"text": text, "author": author}) + "\n" for _, text, author in documents)
    Path("files", name).write_text("".join(rows))


def step(store, reference, files, chance):
    """Make one random write in both a store and its reference, and return what it was.

    `files` maps the name of each file in the folder to its documents.
    """
    model, name, author = map(chance.choice, (MODELS, NAMES, AUTHORS))
    documents = [
        (n, text, chance.choice(AUTHORS)) for n, text in enumerate(chance.choice(TEXTS), 1)
    ]
    if files and chance.random() < 0.4:  # a file that is read again, copied or renamed
        documents = chance.choice(list(files.values()))
    action = chance.choice(ACTIONS if any(reference.documents.values()) else ACTIONS[:4])
    key, update = (model, name), (model, name) in reference.documents
    if action == "remove":
        model, name = key = chance.choice(sorted(reference.documents))
        store.remove(Path("files", name), model=model)
        reference.drop(key)
    elif action == "remove where":
        remove_author(store, reference, author)
    elif action == "sync":
        files.pop(gone := chance.choice(NAMES), None)
        Path("files", gone).unlink(missing_ok=True)
        save(name, documents)
        files[name] = documents
        changes = store.ingest("files", model=model, sync=True, keep="author")
        require(reference.sync(model, files) <= changes.withheld, "too few were reported withheld")
    elif action == "ingest":
        save(name, documents)
        files[name] = documents
        store.ingest(Path("files", name), model=model, update=update, keep="author")
        reference.put(key, documents)
    elif action == "add":
        changes = add(store, model, name, documents, update)
        require(changes.withheld == reference.put(key, documents), "`withheld` is wrong")
    else:
        with new_store("other.db") as other:
            add(other, model, name, documents, False)
        where = chance.choice([None, "author != ?"])
        store.merge("other.db", update=update, where=where, parameters=[author] if where else [])
        if chosen := [each for each in documents if not where or each[2] != author]:
            reference.put(key, chosen)
    return action, key, author, documents


def remove_author(store, reference, author):
    """Remove an author's documents, and require the same outcome from the store and reference."""
    try:
        expected = reference.remove_author(author)
    except Refused:
        expected = None
    try:
        removed = store.remove(where="author = ?", parameters=[author]).removed_documents
    except ngramdb.SourceError:
        removed = None
    require(removed == expected, f"{removed} documents were removed, and not {expected}")
    OUTCOMES["refused" if removed is None else "removed"] += removed != 0


def compare(store, reference, steps):
    """Require a store's sources, documents and counts to equal its reference's."""
    found = {(each.model, os.path.basename(each.name)): [] for each in store.sources()}
    for each in store.documents(1000):
        document = each.number, each.text, each.fields["author"]
        found[each.model, os.path.basename(each.source)].append(document)
    require(found == reference.documents, f"the documents differ after {steps}")
    with closing(sqlite3.connect(f"file:{store.path}?mode=ro", uri=True)) as connection:
        for n in 1, 2, 3:
            counts = {row[:-1]: row[-1] for row in connection.execute(f"SELECT * FROM ngrams_{n}")}
            require(counts == reference.counts(n), f"the counts differ after {steps}")


def run(histories, chance):
    """Run so many histories, and exit with a message if one ends in the wrong state."""
    ngramdb.create("empty.db").close()
    for number in range(histories):
        shutil.rmtree("files", ignore_errors=True)
        os.mkdir("files")
        reference, files = Reference(), {}
        with new_store("history.db") as store:
            steps = [step(store, reference, files, chance) for _ in range(chance.randint(2, STEPS))]
            compare(store, reference, steps)
            if number % 10 == 0:  # these take longer than the history does
                fresh = fresh_state(reference.texts())
                require(state(store) == fresh, f"a fresh build differs after {steps}")
                require((verdict := store.check()).ok, f"{verdict.problems} after {steps}")
    print(f"{histories} histories; removals by condition: {dict(OUTCOMES)}")
