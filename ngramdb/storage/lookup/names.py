"""Finding sources by their names, which another system may have spelled with backslashes."""

from bisect import bisect_left, bisect_right
from functools import cached_property

from ngramdb.inputs.files import Root, slashed
from ngramdb.storage.lookup.sources import Entry, OpenStore, entries, entries_where
from ngramdb.tokens.vocabulary import last_with_prefix


class SourceNames:
    """The names of a store's sources. With `prefix`, a name stands for all that start with it."""

    def __init__(self, store: OpenStore) -> None:
        self._store = store

    def exact(self, name: str, prefix: bool = False) -> list[Entry]:
        """Return the sources that have a name."""
        return entries(self._store, name, prefix) if prefix or self.has(name) else []

    def has(self, name: str) -> bool:
        """Return whether any source has a name, which is quicker to find out than which."""
        query = "SELECT 1 FROM _sources WHERE name = ? LIMIT 1"
        return bool(self._store.connection.driver.execute(query, (name,)).fetchall())

    def spelled_alike(self, name: str, prefix: bool = False) -> list[Entry]:
        """Return what `exact` does, but take a backslash and a slash for the same character.

        Windows writes paths with backslashes, and its stores are used on other systems too.
        """
        plain = [each for each in self.exact(slashed(name), prefix) if "\\" not in each.name]
        return plain + self.backslashed(name, prefix)

    def under(self, root: Root) -> list[Entry]:
        """Return the sources that were read from a file or folder."""
        found = self.spelled_alike(root.name, root.is_folder)
        if root.is_folder and not found:  # in some formats a whole folder is one source
            return [each for each in self.exact(root.name[:-1]) if "format" in each.read_with]
        return found

    def backslashed(self, name: str, prefix: bool) -> list[Entry]:
        """Return only those sources of `spelled_alike` that have a backslash in their name."""
        name, found = slashed(name), self._with_backslashes
        last = last_with_prefix(name) if prefix else name
        start = bisect_left(found, name, key=_slashed_name)
        return found[start : bisect_right(found, last, key=_slashed_name)]

    @cached_property
    def _with_backslashes(self) -> list[Entry]:
        """Return the sources that had a backslash in their name when this was first asked."""
        found = entries_where(self._store, "instr(s.name, ?)", "\\")
        return sorted(found, key=_slashed_name)


def _slashed_name(entry: Entry) -> str:
    return slashed(entry.name)
