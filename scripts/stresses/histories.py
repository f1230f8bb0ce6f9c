"""A stress test that compares random histories of writes with a reference and with fresh builds.

The writes are ingests, additions, updates, syncs, merges, removals by name and by condition,
tuning, compacting and restoring. A write is first tried as a dry run, and then found in the log.
"""

import json
import multiprocessing
import os
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from copy import deepcopy
from functools import cache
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
UPKEEP = ["backup", "backup", "tune", "restore", "restore", "compact"]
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


def rehearsed(store, write, *arguments, **options):
    """Make a write after its dry run, which must leave the file alone and predict the write."""
    data, log = file_bytes(store.path), store.log(k=1)
    try:
        predicted = write(*arguments, dry_run=True, **options)
    except ngramdb.SourceError:
        predicted = None
    require((file_bytes(store.path), store.log(k=1)) == (data, log), "a dry run wrote")
    try:
        changes = write(*arguments, **options)
    except ngramdb.SourceError:
        require(predicted is None, "a dry run passed, and its write was refused")
        raise
    require(changes == predicted, f"a dry run gave {predicted}, and its write {changes}")
    logged = [] if store.log(k=1) == log else store.log(store.log(k=1)[0].revision)
    require(predicted.planned == logged, f"{predicted.planned} was planned, and {logged} logged")
    OUTCOMES["dry runs"] += 1
    return changes


@cache
def _reader():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def file_bytes(path):
    """Return a file's bytes. Another process reads them, or this one would lose SQLite's locks."""
    return _reader().submit(Path(path).read_bytes).result()


def holdings(store):
    """Return all that restoring must bring back: sources, documents, totals, tuning and counts."""
    return store.sources(), store.documents(1000), store.info().models, state(store)


def upkeep(store, reference, backups, chance):
    """Back a store up, tune it, restore it or compact it, and return which it was.

    `backups` maps the path of each backup to the store's holdings and reference at that time.
    """
    action = chance.choice(UPKEEP)
    filled = [model.name for model in store.info().models if model.tokens]
    if action == "tune" and filled:
        store.model(chance.choice(filled), smoothing="add-delta").tune(chance.choice(TEXTS))
    elif action == "restore" and backups:
        path = chance.choice(sorted(backups))
        rehearsed(store, store.restore, path)
        require(holdings(store) == backups[path][0], "the restored store differs from its backup")
        vars(reference).update(deepcopy(backups[path][1]))
    elif action == "compact":
        store.compact()
    else:
        action, path = "backup", f"files/.backup-{len(backups)}"
        store.backup(path)
        backups[path] = holdings(store), deepcopy(vars(reference))
    OUTCOMES[action] += 1
    return action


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
        rehearsed(store, store.remove, Path("files", name), model=model)
        reference.drop(key)
    elif action == "remove where":
        remove_author(store, reference, author)
    elif action == "sync":
        files.pop(gone := chance.choice(NAMES), None)
        Path("files", gone).unlink(missing_ok=True)
        save(name, documents)
        files[name] = documents
        changes = rehearsed(store, store.ingest, "files", model=model, sync=True, keep="author")
        require(reference.sync(model, files) <= changes.withheld, "too few were reported withheld")
    elif action == "ingest":
        save(name, documents)
        files[name] = documents
        rehearsed(
            store, store.ingest, Path("files", name), model=model, update=update, keep="author"
        )
        reference.put(key, documents)
    elif action == "add":
        changes = add(store, model, name, documents, update)
        require(changes.withheld == reference.put(key, documents), "`withheld` is wrong")
    else:
        with new_store("other.db") as other:
            add(other, model, name, documents, False)
        where = chance.choice([None, "author != ?"])
        choice = {"where": where, "parameters": [author]} if where else {}
        rehearsed(store, store.merge, "other.db", update=update, **choice)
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
        changes = rehearsed(store, store.remove, where="author = ?", parameters=[author])
        removed = changes.removed_documents
    except ngramdb.SourceError:
        removed = None
    require(removed == expected, f"{removed} documents were removed, and not {expected}")
    OUTCOMES["refusals" if removed is None else "removals by condition"] += removed != 0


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
        sums = "SELECT total(added - removed), total(words_added - words_removed) FROM log"
        words = sum(len(sentence) for _, text in reference.texts() for sentence in text)
        totals = connection.execute(sums).fetchone()
        require(totals == (len(reference.documents), words), f"the log is wrong after {steps}")


def run(histories, chance):
    """Run so many histories, and exit with a message if one ends in the wrong state."""
    ngramdb.create("empty.db").close()
    for number in range(histories):
        shutil.rmtree("files", ignore_errors=True)
        os.mkdir("files")
        reference, files, backups, steps = Reference(), {}, {}, []
        with new_store("history.db") as store:
            for _ in range(chance.randint(2, STEPS)):
                steps.append(step(store, reference, files, chance))
                if chance.random() < 0.6:
                    steps.append(upkeep(store, reference, backups, chance))
            compare(store, reference, steps)
            if number % 10 == 0:  # these take longer than the history does
                fresh = fresh_state(reference.texts())
                require(state(store) == fresh, f"a fresh build differs after {steps}")
                require((verdict := store.check()).ok, f"{verdict.problems} after {steps}")
    print(f"{histories} histories: {dict(OUTCOMES)}")
