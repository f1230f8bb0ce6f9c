"""The names of uploaded files, and the sources of which such a file may be a new version."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from ngramdb.files.input_file import archive_kind
from ngramdb.results import Source

ByFile = dict[str, list[Source]]

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Replacement:
    """The name and model under which an update replaces a source. A table with labels has none."""

    name: str
    model: str | None

    @staticmethod
    def of(namesakes: ByFile) -> "Replacement | None":
        """Return how to replace some namesakes, if they are one file that an upload can replace."""
        (name, sources), *others = namesakes.items()
        if others or name != upload_name(name) or any("fields" in each.options for each in sources):
            return None
        if any("label_column" in each.options for each in sources):
            return Replacement(name, None)
        model, *rivals = {each.model for each in sources}
        return None if rivals else Replacement(name, model)


def upload_name(sent: str) -> str:
    """Return a file's name with its folders, in a form that can't be taken for a server's path."""
    parts = re.split(r"[/\\]", _CONTROL.sub(" ", sent))
    return "/".join(part for part in parts if part.strip(". ")) or "unnamed file"


def by_file(sources: Iterable[Source]) -> ByFile:
    """Return sources by their own names, and by those of the archives that hold them."""
    named = defaultdict(list)
    for source in sources:
        *above, own = accumulate(source.name.split("/"), "{}/{}".format)
        for name in [*filter(archive_kind, above), own]:
            named[name].append(source)
    return dict(named)


def namesakes_of(names: Iterable[str], held: ByFile) -> dict[str, ByFile]:
    """Return for each name the held files that have it, but for some folders at its start."""
    found = {name: {end: held[end] for end in _endings(name) if end in held} for name in names}
    for name, sources in held.items():
        for end in filter(found.__contains__, _endings(name)):
            found[end][name] = sources
    return found


def _endings(name: str) -> Iterator[str]:
    """Yield a name, then the same without its first folder, and so on."""
    steps = upload_name(name).split("/")
    return ("/".join(steps[start:]) for start in range(len(steps)))
