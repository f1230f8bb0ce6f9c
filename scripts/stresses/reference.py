"""What a store should hold after any writes, worked out with plain lists and dictionaries.

A source's key is its model and name. A document is its number, its text and its author.
"""

from collections import Counter


def tokens(documents):
    """Return the sentences of some documents, each as a tuple of words."""
    lines = (line for _, text, _ in documents for line in text.splitlines())
    return tuple(tuple(line.split()) for line in lines if line.split())


def folded(text):
    return "".join(text.split()).casefold()


def marks(documents):
    """Return what is remembered of removed documents: each text, alone and with its author."""
    return {mark for _, text, by in documents for mark in (folded(text), (folded(text), by))}


class Refused(Exception):
    """Raised for a write that a store must refuse."""


class Reference:
    """The documents of each source, and the texts that each keeps out."""

    def __init__(self):
        self.documents, self.withheld = {}, {}

    def put(self, key, documents, withheld=None, held=None):
        """Give a source some documents, but for the removed ones. Return how many were left out.

        A renamed source is given what the vanished ones `withheld`, and what they still `held`.
        """
        own = self.withheld.setdefault(key, set())
        withheld = own if withheld is None else withheld
        held = list(self.documents.get(key, [])) if held is None else held
        out = [each for each in documents if folded(each[1]) in withheld]
        # An equal text that the source still holds stays. The most alike are paired first.
        for likeness in (
            lambda number, text, author: (number, tokens([(0, text, 0)]), author),
            lambda number, text, author: (tokens([(0, text, 0)]), author),
            lambda number, text, author: (folded(text), author),
            lambda number, text, author: (number, tokens([(0, text, 0)])),
            lambda number, text, author: tokens([(0, text, 0)]),
            lambda number, text, author: folded(text),
        ):
            for document in list(out):
                was_removed = (folded(document[1]), document[2]) in withheld
                twins = [
                    each
                    for each in held
                    if likeness(*each) == likeness(*document)
                    and (each[2] == document[2] or not was_removed)
                ]
                if twins:
                    held.remove(twins[0])
                    out.remove(document)
        self.documents[key] = [each for each in documents if each not in out]
        return len(out)

    def drop(self, key):
        del self.documents[key], self.withheld[key]

    def sync(self, model, files):
        """Make a model hold some files' documents, given by name. Return how many were left out."""
        vanished = sorted(key for key in self.documents if key[0] == model and key[1] not in files)
        withheld = {each for key in vanished for each in self.withheld[key]}
        held = [each for key in vanished for each in self.documents[key]]
        for key in vanished:
            self.drop(key)
        left_out, passed_on, new = 0, set(), []
        for name, documents in sorted(files.items()):
            if (key := (model, name)) in self.documents:
                left_out += self.put(key, documents)
            else:
                left_out += self.put(key, documents, withheld, held)
                self.withheld[key] = withheld & marks(documents)
                passed_on |= self.withheld[key]
                new.append(key)
        for key in new:
            self.withheld[key] |= withheld - passed_on
        return left_out

    def remove_author(self, author):
        """Remove an author's documents, from every source that shares their text too."""
        going = {}
        for key, documents in self.documents.items():
            places = {place for place, each in enumerate(documents) if each[2] == author}
            for twin, theirs in self.documents.items():
                if places and twin[0] == key[0] and tokens(theirs) == tokens(documents):
                    if [tokens([each]) for each in theirs] == [tokens([e]) for e in documents]:
                        going.setdefault(twin, set()).update(places)
                    elif any(each[2] != author for each in theirs + documents):
                        raise Refused
        for key, places in going.items():
            documents = self.documents[key]
            self.withheld[key] |= marks([documents[place] for place in places])
            self.documents[key] = [each for n, each in enumerate(documents) if n not in places]
        return sum(map(len, going.values()))

    def texts(self):
        """Return the pairs of a model and a text that are counted."""
        return {(model, tokens(documents)) for (model, _), documents in self.documents.items()}

    def counts(self, n):
        """Return the count of each n-gram, keyed by its model and its tokens."""
        counts = Counter()
        for model, sentences in self.texts():
            for sentence in sentences:
                marked = ("<s>", *sentence, "</s>")
                starts = range(n == 1, len(marked) - n + 1)
                counts.update((model, *marked[start : start + n]) for start in starts)
        return counts
