"""The work folder: texts, stores and KenLM's files, each made when it is first needed."""

import importlib.util
import itertools
import json
import shutil
import tempfile
from contextlib import contextmanager
from functools import cached_property

from xopen import xopen

from benchmarks.timing import NGRAMDB, Run, medians, time_command

PARTS = 10
QUICK_SHARE = 100
QUICK_LINES = 2_500  # about a hundredth of a part


class Workspace:
    """The benchmark's settings, and the files that it makes on demand in the work folder.

    A corpus is named "5M", for the first part of the books, or "50M", for all ten.
    """

    def __init__(self, folder, corpora, release, repeats, quick):
        self.folder = folder.resolve() / "quick" if quick else folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.corpora, self.release, self.quick = corpora, release, quick
        self.repeats = 1 if quick else repeats
        self.has_kenlm_programs = all(map(shutil.which, ("lmplz", "build_binary", "query")))
        self.has_nltk = bool(importlib.util.find_spec("nltk"))
        self.has_kenlm = self.has_kenlm_programs and bool(importlib.util.find_spec("kenlm"))
        peers = {
            "KenLM's lmplz, build_binary and query on PATH": self.has_kenlm_programs,
            "the kenlm module": importlib.util.find_spec("kenlm"),
            "nltk": self.has_nltk,
            "an earlier release (--release)": release,
        }
        for peer, found in peers.items():
            if not found:
                print(f"Could not find {peer}; those comparisons are left out.")

    def scaled(self, size):
        """Return a size, cut to a hundredth in a quick run."""
        return size // QUICK_SHARE if self.quick else size

    def medians(self, *jobs):
        """Run the jobs in turns, `self.repeats` times, and return each one's median run."""
        return medians(self.repeats, *jobs)

    def file(self, name, write):
        """Return the path of a file or folder in the work folder, made by `write(path)`.

        It is made only if no earlier run finished making it.
        """
        path = self.folder / name
        if not path.exists():
            write(partial := self.folder / f"partial-{name}")
            partial.rename(path)
        return path

    def text(self, packed):
        """Return the path of an unpacked copy of a corpus file, cut short in a quick run."""

        def unpack(path):
            with xopen(self.corpora / packed, "rb", threads=0) as source, open(path, "wb") as copy:
                copy.writelines(itertools.islice(source, QUICK_LINES if self.quick else None))

        return self.file(packed.rpartition("/")[2].removesuffix(".xz"), unpack)

    def parts(self, corpus):
        """Return the paths of a corpus's unpacked parts."""
        return [self.text(f"books/part-{n}.txt.xz") for n in range({"5M": 1, "50M": PARTS}[corpus])]

    def whole(self, corpus):
        """Return the path of one file that holds all of a corpus's parts."""

        def join(path):
            with open(path, "wb") as whole:
                whole.writelines(part.read_bytes() for part in parts)

        parts = self.parts(corpus)
        return parts[0] if len(parts) == 1 else self.file(f"{corpus}.txt", join)

    def rows(self, corpus):
        """Return the path of a corpus as JSON Lines, with two fields beside each line's text."""

        def convert(path):
            with open(self.whole(corpus), encoding="utf-8") as lines, open(path, "w") as out:
                for n, line in enumerate(lines):
                    row = {"id": n, "year": 1800 + n % 200, "text": line.rstrip("\n")}
                    out.write(json.dumps(row) + "\n")

        return self.file(f"{corpus}.jsonl", convert)

    @cached_property
    def heldout(self):
        """Return the path of the unpacked held-out text."""
        return self.text("books/heldout.txt.xz")

    @cached_property
    def lines(self):
        """Return the held-out lines that aren't blank."""
        return [line for line in self.heldout.read_text("utf-8").split("\n") if line.strip()]

    def scratch_folder(self):
        """Return a context manager for an empty folder within the work folder."""
        return tempfile.TemporaryDirectory(dir=self.folder)

    def path(self, name):
        """Return the path of the store with this name."""
        return self.folder / f"{name}.db"

    def delete(self, name):
        """Delete the named store and the files that go with it."""
        for file in self.folder.glob(f"{name}.db*"):
            file.unlink()

    def ingest(self, name, paths, *options, order=3, tokenizer="whitespace", program=NGRAMDB):
        """Time the `ingest` command as it builds the named store anew."""
        self.delete(name)
        settings = ["--order", order, "--tokenizer", tokenizer]
        return time_command(*program, "ingest", self.path(name), *paths, *settings, *options)

    def build(self, corpus, order=3):
        """Build the corpus's store anew, and keep the time for the sections that compare to it."""
        name = f"{corpus}-{order}"
        run = self.ingest(name, self.parts(corpus), order=order)
        (self.folder / f"{name}.db.seconds").write_text(str(run.seconds))
        return run

    def build_time(self, corpus, order=3):
        """Return the recorded run of a corpus's build, building the store if there is none."""
        record = self.folder / f"{corpus}-{order}.db.seconds"
        return Run(float(record.read_text())) if record.exists() else self.build(corpus, order)

    def store(self, corpus, order=3):
        """Return the path of a corpus's store, building it if need be."""
        self.build_time(corpus, order)
        return self.path(f"{corpus}-{order}")

    @contextmanager
    def copy_of_store(self, corpus, name):
        """Yield the path of a copy of a corpus's store, and delete the copy afterwards."""
        self.delete(name)
        try:
            yield shutil.copyfile(self.store(corpus), self.path(name))
        finally:
            self.delete(name)

    def build_with_kenlm(self, corpus, order=3):
        """Build a corpus's binary anew with KenLM's programs, and record the times.

        Return the run of `lmplz`, and that of `lmplz` and `build_binary` together. Both are None if
        the programs are missing.
        """
        if not self.has_kenlm_programs:
            return None, None
        arpa = self.folder / "kenlm.arpa"
        binary = self.folder / f"{corpus}-{order}.bin"
        record = self.folder / f"{binary.name}.seconds"
        record.unlink(missing_ok=True)
        options = ["-o", order, "-S", "512M", "-T", self.folder, "--arpa", arpa]
        lmplz = time_command("lmplz", *options, stdin=self.whole(corpus))
        both = lmplz + time_command("build_binary", arpa, binary)
        arpa.unlink()
        record.write_text(f"{lmplz.seconds} {both.seconds}")
        return lmplz, both

    def kenlm_times(self, corpus, order=3):
        """Return the recorded runs of `build_with_kenlm`, calling it if there are none."""
        record = self.folder / f"{corpus}-{order}.bin.seconds"
        if not record.exists():
            return self.build_with_kenlm(corpus, order)
        return [Run(float(seconds)) for seconds in record.read_text().split()]

    def binary(self, corpus, order=3):
        """Return the path of a corpus's probing binary: KenLM's, or ours if KenLM is missing."""
        if self.has_kenlm_programs:
            self.kenlm_times(corpus, order)
            return self.folder / f"{corpus}-{order}.bin"
        path = self.folder / f"{corpus}-{order}-exported.bin"
        if not path.exists():
            time_command(*NGRAMDB, "export", self.store(corpus, order), path, "--format", "kenlm")
        return path

    def kenlm_model(self, corpus, order=3):
        """Return the real kenlm module's model of a corpus, or None if KenLM is missing."""
        if not self.has_kenlm:
            return None
        import kenlm

        return kenlm.Model(str(self.binary(corpus, order)))
