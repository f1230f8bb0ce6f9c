"""A stress test that gives mutated files to every reader.

Each file must give a result or an NgramDBError, without hanging.
"""

import bz2
import faulthandler
import gzip
import lzma
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ngramdb
from ngramdb.compat import kenlm
from stresses import require

HANG_SECONDS = 60
TEXTS = {
    "a.txt": "Dr. Red's fox ran.\r\nIt <unk> hid,\n天\n気。\n\n<s> İyi </s> 3.14\n",
    "a.csv": 'Title,,\nid,text,y\n1,"red, ""fox""\nran",a\n2,hen,b\n,,\n',
    "a.tsv": 'id\ttext\ty\n1\tred "fox"\ta\n2\then\tb\n',
    "a.jsonl": '{"text": "red \\u00e9", "y": "a", "id": [1, {}]}\n{"text": null, "y": 2}\n"hen"\n',
    "a.json": '[{"text": "red \\u00e9", "y": "a", "id": [1.5, {}]},\n {"text": null, "y": 2}]',
    "a.2gram": "red fox\t1990\t5\t2\nred_ADJ fox\t1990\t1\t1\nred hen\t1990,3,1\t1991,4,2\n",
    "a.counts": "<s>\t1\nred\t1\n</s>\t1\n<s> red\t1\nred </s>\t1\n",
}
PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r ",;|\\[]{}:-.09\xff\xc2\x85'),
    *(
        b"<s>",
        b"</s>",
        b"<UNK>",
        b"sep=;\n",
        b"\xef\xbb\xbf",
        b"\\ud800",
        b"9" * 30,
        b"nan",
        b"1e999",
    ),
]


def mutated(data, chance):
    """Return the bytes with a few short spans replaced, deleted or repeated at random."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(data) + 1)
        stop = start + chance.choice([0, 1, 1, 4, 30])
        same_size = chance.randbytes(stop - start)  # which is all that a binary can survive
        changes = [chance.choice(PIECES), b"", same_size, same_size, data[start:stop] * 50]
        data[start:stop] = chance.choice(changes)
    return bytes(data)


def read_as_text(store, path, chance):
    """Ingest or score a file of text, with reading options chosen at random."""
    options = {
        "errors": chance.choice(["strict", "replace"]),
        "split": chance.choice(["lines", "sentences"]),
    }
    if path.suffix == ".2gram":
        options["format"] = "google-books"
    elif path.suffix not in (".txt", ".counts", ".packed") and chance.random() < 0.5:
        options["label_column"] = "y"
    if chance.random() < 0.5:
        store.ingest(path, update=True, **options)
    else:
        list(store.model("default").score_many(ngramdb.read(path, **options)))


def read_as_model(store, path, chance):
    """Load or import a model file, query it, and export it if it is an ARPA file."""
    if path.suffix == ".arpa" and chance.random() < 0.3:
        store.import_arpa(path, model="imported", update=True)
        lm = store.model("imported")
    else:
        lm = ngramdb.load(path)
        kenlm.Model(path).score("red fox zebra")
    lm.perplexity(["red fox zebra"] * 300)
    lm.predict("red")
    lm.explain("fox", "red")
    lm.generate()
    if path.suffix == ".arpa":
        lm.export("out", chance.choice(["arpa", "kenlm"]), prune=chance.choice([None, 1e-3]))


def samples():
    """Return a name, sound contents and a function that reads it, for each kind of file."""
    found = [(name, text.encode(), read_as_text) for name, text in TEXTS.items()]
    for module in gzip, bz2, lzma:
        found.append(("a.packed", module.compress(TEXTS["a.txt"].encode()) * 2, read_as_text))
    table = pa.table({"text": ["red fox", None, "hen"], "y": list("aba"), "id": [[1], [], [2, 3]]})
    pq.write_table(table, "sound.parquet", compression="none")
    found.append(("a.parquet", Path("sound.parquet").read_bytes(), read_as_text))
    with ngramdb.open("verbatim.db") as store:
        store.model().export("sound.arpa")
        store.model().export("sound.bin", "kenlm")
    for name in "sound.arpa", "sound.bin":
        found.append((f"a{Path(name).suffix}", Path(name).read_bytes(), read_as_model))
    return found


def run(rounds, chance):
    """Read so many mutated files, and then check the stores that they went into."""
    stores = []
    for tokenizer in "words", "verbatim", "chars":
        stores.append(ngramdb.create(f"{tokenizer}.db", order=2, tokenizer=tokenizer))
        stores[-1].add("red fox")
    outcomes, sound = Counter(), samples()
    for number in range(rounds):
        name, data, read = sound[number % len(sound)]
        Path(name).unlink(missing_ok=True)  # the last one may still be mapped
        Path(name).write_bytes(content := mutated(data, chance))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            read(chance.choice(stores), Path(name), chance)
            outcomes["read"] += 1
        except ngramdb.NgramDBError as error:
            require(not isinstance(error, ngramdb.StoreError), f"{error} for {content!r}")
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"{name} holds {content!r}")
            raise
        faulthandler.cancel_dump_traceback_later()
    for store in stores:
        require((verdict := store.check()).ok, verdict.problems)
    print(f"{rounds} mutated files: {dict(outcomes)}")
