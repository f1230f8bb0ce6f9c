"""What a store may hold after any writes, worked out with plain lists and sets.

Each row has an id, by which it is followed through renames, copies, merges and backups. The rules
here don't say how a store recognises a removed row, but only what must and must not count.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

LONG = 8  # tokens


class Row(NamedTuple):
    """A document. Rows of one `family` were written to one file, or to files that came from it."""

    id: int
    family: int
    author: str
    text: str


def sentences(rows):
    """Return the sentences of some rows, each as a tuple of words."""
    return tuple(tuple(line.split()) for row in rows for line in row.text.splitlines())


def folded(row):
    return "".join(row.text.split()).casefold()


class Reference:
    """The rows of each source by its model and name, and the rows that were removed."""

    def __init__(self):
        self.sources = {}
        self.removed = {}  # the names that each was removed from, or has arrived under since
        self.families = defaultdict(set)  # those that each name has had
        self.further_copies = set()  # a source and a row new to it, which also stays where it was

    def held(self):
        return {row for rows in self.sources.values() for row in rows}

    def remove(self, test):
        """Remove the rows that pass a test, and return how many there were."""
        going = [(key, row) for key, rows in self.sources.items() for row in rows if test(row)]
        for key, row in going:
            self.sources[key].remove(row)
            self.removed.setdefault(row, set()).add(key[1])
        return len(going)

    def must_come(self, key, row, held):
        """Return whether nothing allows a store to take an arriving row for a removed one."""
        alike = [names for other, names in self.removed.items() if folded(other) == folded(row)]
        if row in held:  # a second copy of it may still be barred from the text's own source
            return (key, row) not in self.further_copies or all(key[1] not in n for n in alike)
        return not any(
            len(row.text.split()) >= LONG or any(row.family in self.families[n] for n in names)
            for names in alike
        )

    def arrive(self, key, rows, found, held, readmit):
        """Note that some rows arrived in a source and those `found` came. Return any fault.

        `held` are the rows that the store had before the write.
        """
        self.families[key[1]].update(row.family for row in rows)
        self.sources[key] = [row for row in rows if row.id in found]
        if found != [row.id for row in self.sources[key]]:
            return f"{key} holds {found}, which it was not given"
        for row in rows:
            if row in self.removed and not readmit:
                if row.id in found:
                    return f"the removed {row} came back in {key}"
            elif row.id not in found and (readmit or self.must_come(key, row, held)):
                return f"{row} is missing from {key}"
        for row in set(rows) - set(self.sources[key]):
            for other, names in self.removed.items():
                names.update([key[1]] * (folded(other) == folded(row)))
        for row in rows * readmit:
            self.removed.pop(row, None)
        return None

    def texts(self):
        """Return the pairs of a model and a text that are counted. Equal files count once."""
        return [
            (model, text)
            for model, text, _ in {
                (model, sentences(rows), name if name.startswith("added") else "")
                for (model, name), rows in self.sources.items()
            }
        ]

    def counts(self, n):
        """Return the count of each n-gram, keyed by its model and its tokens."""
        counts = Counter()
        for model, text in self.texts():
            for sentence in text:
                marked = ("<s>", *sentence, "</s>")
                starts = range(n == 1, len(marked) - n + 1)
                counts.update((model, *marked[start : start + n]) for start in starts)
        return counts
