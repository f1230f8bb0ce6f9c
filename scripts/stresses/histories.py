"""A stress test that compares random histories of writes with a reference and with fresh builds.

Files are written, grown, edited, copied, renamed, rotated and deleted, and then synced. The other
writes are additions, merges, rebuilds, removals by name and by condition, tuning, compacting and
restoring. A write is first tried as a dry run, and then found in the log.
"""

import json
import multiprocessing
import os
import random
import shutil
import sqlite3
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from copy import deepcopy
from functools import cache
from itertools import count, islice
from pathlib import Path

import ngramdb
from stresses import require
from stresses.reference import Reference, Row

MODELS, AUTHORS = ["default", "default", "other"], ["ann", "bob", "cy"]
# Texts that many people write, in several spellings. The last takes a context past 16 followers.
COMMON = [
    "a b",
    "A  B",
    "a\r\nb",
    "thanks",
    "thanks",
    "rare <unk> words",
    "one long text that others may well quote in full",
    "\n".join(f"a {word}" for word in "cdefghijklmnopqrst"),
]
FILE_CHANGES = ["new", "grow", "grow", "edit", "copy", "rename", "rotate", "rotate", "delete"]
WRITES = [*["sync"] * 5, *["remove_where"] * 4, "add", "remove", "remove_model", "merge"]
UPKEEP = ["backup", "backup", "restore", "restore", "merge_backup", "rebuild", "tune", "compact"]
STEPS = 12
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


class History:
    """A store, its folder of files and its reference, which random steps change together."""

    def __init__(self, chance):
        shutil.rmtree("files", ignore_errors=True)
        os.mkdir("files")
        self.chance, self.store, self.reference = chance, new_store("history.db"), Reference()
        self.files, self.backups, self.steps, self.numbers = {}, {}, [], count(1)

    def rows(self, family, size):
        """Return some new rows, of which one may have a text that others have too."""
        chance, rows = self.chance, []
        for id in islice(self.numbers, size):
            text = chance.choice([f"own w{id}", f"a long text of its own that ends in w{id}"])
            rows.append(Row(id, family, chance.choice(AUTHORS), text))
        if chance.random() < 0.8:
            rows[-1] = rows[-1]._replace(text=chance.choice(COMMON))
        chance.shuffle(rows)
        return rows

    def change_files(self):
        """Make one random change to the folder."""
        chance, files = self.chance, self.files
        change = chance.choice(FILE_CHANGES) if files else "new"
        name, new = chance.choice(sorted(files) or [""]), f"{next(self.numbers)}.jsonl"
        if change == "grow":
            files[name] = files[name] + self.rows(files[name][0].family, chance.randint(1, 3))
        elif change == "edit":  # the rows come in another order
            files[name] = chance.sample(files[name], len(files[name]))
        elif change in ("copy", "rename"):
            files[new] = files[name] if change == "copy" else files.pop(name)
        elif change == "delete" and len(files) > 1:
            del files[name]
        elif change == "rotate" and name.endswith(".jsonl"):
            for old, older in (f"{name}.1", f"{name}.2"), (name, f"{name}.1"):
                files.update({older: files.pop(old)} if old in files else {})
            files[name] = self.rows(next(self.numbers), chance.randint(3, 5))
        else:
            files[new] = self.rows(next(self.numbers), chance.randint(3, 5))
        self.steps.append((change, name, new))
        for path in Path("files").glob("[!.]*"):
            path.unlink()
        for name, rows in files.items():
            Path("files", name).write_text("".join(json.dumps(r._asdict()) + "\n" for r in rows))

    def arrived(self, sources, held, readmit=False):
        """Require that the store took what it must of some sources' rows, and no removed one."""
        found = defaultdict(list)
        for each in self.store.documents(10_000):
            found[each.model, each.source.removeprefix("files/")].append(each.fields["id"])
        for key, rows in sources.items():
            fault = self.reference.arrive(key, rows, found[key], held, readmit)
            require(not fault, f"{fault} after {self.steps}")
            OUTCOMES["rows kept out"] += len(rows) - len(found[key])

    def held_in(self, model):
        return {r for key, rows in self.reference.sources.items() if key[0] == model for r in rows}

    def sync(self):
        for _ in range(self.chance.randint(1, 2)):
            self.change_files()
        model, readmit = self.chance.choice(MODELS), self.chance.random() < 0.05
        sources, held = self.reference.sources, self.held_in(model)
        known = [key for key in sources if key[0] == model and "added" not in key[1]]
        options = {"model": model, "name": "files", "max_removed": "100%", "readmit": readmit}
        keep = () if known else ["id", "author"]  # which the store then remembers
        rehearsed(self.store, self.store.ingest, "files", sync=True, keep=keep, **options)
        arriving = {(model, name): rows for name, rows in self.files.items()}
        self.replaced(known, arriving, held, readmit)

    def replaced(self, keys, arriving, held, readmit=False):
        """Do what `arrived` does, for sources that take the place of those with some keys."""
        before = {(key, row) for key in keys for row in self.reference.sources.pop(key)}
        after = {(key, row) for key, rows in arriving.items() for row in rows}
        staying = {row for _, row in before & after}
        self.reference.further_copies = {pair for pair in after - before if pair[1] in staying}
        self.arrived(arriving, held, readmit)
        self.reference.further_copies = set()

    def added(self, store):
        """Add some new rows to a store as strings, and return their source."""
        key = self.chance.choice(MODELS), f"added {next(self.numbers)}"
        rows = self.rows(next(self.numbers), self.chance.randint(3, 4))
        fields = [{"id": row.id, "author": row.author} for row in rows]
        store.add([row.text for row in rows], model=key[0], name=key[1], fields=fields)
        return key, rows

    def add(self):
        key, rows = self.added(self.store)
        self.arrived({key: rows}, set(rows))  # all of them count

    def merge(self):
        """Merge one or two selections from a new store's source."""
        with new_store("other.db") as other:
            key, rows = self.added(other)
        taken = set()
        for author in self.chance.sample(AUTHORS, self.chance.randint(1, 2)):
            rehearsed(self.store, self.store.merge, "other.db", where=f"author = '{author}'")
            taken |= {row for row in rows if row.author == author}
            if taken:
                self.arrived({key: [row for row in rows if row in taken]}, self.reference.held())

    def remove_where(self):
        rows = sorted(self.reference.held())
        row = self.chance.choice(rows) if rows else None
        if row:
            field = self.chance.choice(["id", "author"])
            choice = {"where": f"{field} = ?", "parameters": [getattr(row, field)]}
            changes = rehearsed(self.store, self.store.remove, **choice)
            expected = self.reference.remove(lambda r: getattr(r, field) == getattr(row, field))
            require(changes.removed_documents == expected, f"wrong removal after {self.steps}")

    def remove(self):
        if sources := self.reference.sources:
            model, name = key = self.chance.choice(sorted(sources))
            name = name if "added" in name else f"files/{name}"
            rehearsed(self.store, self.store.remove, name, model=model)
            del sources[key]

    def remove_model(self):
        if sources := self.reference.sources:
            model, _ = self.chance.choice(sorted(sources))
            rehearsed(self.store, self.store.remove, model=model, all=True)
            self.reference.sources = {key: own for key, own in sources.items() if key[0] != model}

    def backup(self):
        self.store.backup(path := f"files/.backup-{len(self.backups)}")
        self.backups[path] = deepcopy(self.reference)

    def from_backup(self, write, **options):
        """Restore or merge some backup, and return its sources."""
        if not self.backups:
            self.backup()
        path, reference = self.chance.choice(sorted(self.backups)), self.reference
        theirs, held = self.backups[path], reference.held()
        rehearsed(self.store, write, path, **options)
        for row, names in theirs.removed.items():  # even if it has been readmitted since
            if write == self.store.restore or row not in held:
                reference.removed.setdefault(row, set()).update(names)
            else:
                reference.removed.setdefault(row._replace(id=-row.id), set()).update(names)
        return deepcopy(theirs.sources), held

    def restore(self):
        sources, held = self.from_backup(self.store.restore, force=True)
        self.replaced(list(self.reference.sources), sources, held)

    def merge_backup(self):
        before = self.reference.sources
        sources, _ = self.from_backup(self.store.merge, update=True)
        for key, rows in sources.items():
            self.arrived({key: rows}, set(before.get(key, ())))

    def rebuild(self):
        """Rebuild the store under other settings and back again, which must change nothing."""
        settings = self.chance.choice([{"order": 2}, {"tokenizer": "chars"}, {"lowercase": True}])
        for path in Path().glob("rebuilt.db*"):
            path.unlink()
        with ngramdb.open_or_create("rebuilt.db", **settings) as rebuilt:
            rebuilt.merge(self.store)
        self.store.close()
        self.store = new_store("history.db")
        self.store.merge("rebuilt.db")

    def tune(self):
        if filled := [model.name for model in self.store.info().models if model.tokens]:
            self.store.model(self.chance.choice(filled), smoothing="add-delta").tune(["a c"])

    def compact(self):
        self.store.compact()

    def step(self, kinds):
        self.steps.append(kind := self.chance.choice(kinds))
        getattr(self, kind)()
        OUTCOMES[kind] += 1

    def compare(self):
        """Require the store's sources, documents and counts to equal its reference's."""
        store, reference, steps = self.store, self.reference, self.steps
        found = {(each.model, each.name.removeprefix("files/")): [] for each in store.sources()}
        for each in store.documents(10_000):
            document = each.fields["id"], each.fields["author"], each.text
            found[each.model, each.source.removeprefix("files/")].append(document)
        expected = {
            key: [(row.id, row.author, row.text) for row in rows]
            for key, rows in reference.sources.items()
        }
        require(found == expected, f"the documents differ after {steps}")
        with closing(sqlite3.connect(f"file:{store.path}?mode=ro", uri=True)) as connection:
            for n in 1, 2, 3:
                rows = connection.execute(f"SELECT * FROM ngrams_{n}")
                counts = {row[:-1]: row[-1] for row in rows}
                require(counts == reference.counts(n), f"the counts differ after {steps}")
            sums = "SELECT total(added - removed), total(words_added - words_removed) FROM log"
            words = sum(len(sentence) for _, text in reference.texts() for sentence in text)
            totals = connection.execute(sums).fetchone()
            require(totals == (len(expected), words), f"the log is wrong after {steps}")
        require(
            state(store) == fresh_state(reference.texts()), f"a fresh build differs after {steps}"
        )
        require((verdict := store.check()).ok, f"{verdict.problems} after {steps}")


def run(histories, chance):
    """Run so many histories, and exit with a message if one ends in the wrong state."""
    ngramdb.create("empty.db").close()
    for _ in range(histories):
        history = History(random.Random(chance.random()))
        history.step(["sync"])
        for _ in range(chance.randint(2, STEPS)):
            history.step(WRITES if chance.random() < 0.65 else UPKEEP)
        history.compare()
        history.store.close()
    print(f"{histories} histories: {dict(OUTCOMES)}")
