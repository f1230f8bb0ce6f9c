"""Converting another store's sources to this store's settings, without their files."""

from contextlib import nullcontext
from dataclasses import astuple, replace

from ngramdb._util.threads import read_ahead
from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import Contents, SpooledBlobs, SpooledContents
from ngramdb.documents.packing import Packer, Packing
from ngramdb.documents.passages import passages
from ngramdb.documents.retokenizing import documents_of_wording, with_old_places
from ngramdb.documents.texts import SourceText
from ngramdb.errors import SourceError
from ngramdb.inputs.options import ReadOptions
from ngramdb.messages import few, option
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.requested import RequestedSettings, described
from ngramdb.storage.selection import Selected
from ngramdb.storage.writing.token_ids import fixed_vocabulary
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.storage.writing.withheld import WithheldTables
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.digest import TextDigest
from ngramdb.tokens.registry import tokenizer_of

_WORDS_WORTH_A_THREAD = 200_000


def settings_of(store: Snapshot) -> RequestedSettings:
    """Return a store's settings, as the defaults for a new one."""
    vocab = tuple(fixed_vocabulary(store.connection)) if store.settings.fixed_vocab else None
    order, tokenizer, lowercase, _, *others = astuple(store.settings)
    return RequestedSettings(order, tokenizer, lowercase, vocab, *others)


class Conversion:
    """What the sources of another store must go through to fit this one, which may be nothing.

    Attributes:
        differing: The names of the settings that differ.
        reads_wording: Whether the text has to be tokenised again.
    """

    def __init__(self, transaction: Transaction, other: Snapshot) -> None:
        settings, self._other = transaction.settings, other
        self._ours, theirs = described(settings), described(other.settings)
        self.differing = [name for name in self._ours if self._ours[name] != theirs[name]]
        self.reads_wording = bool({"tokenizer", "lowercase"}.intersection(self.differing))
        vocabulary = fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None
        self._packing = Packing(tokenizer_of(settings), vocabulary, settings.keeps_wording, "")
        self._needs_dropped_words = other.settings.fixed_vocab and not (
            vocabulary and vocabulary <= fixed_vocabulary(other.connection)
        )

    def require_possible(self, selection: list[Selected]) -> None:
        """Raise SourceError that names the sources which lack what the conversion needs."""
        lacks = [(self._lack(each), each.source.name) for each in selection if self.differing]
        if reason := next((reason for reason, _ in lacks if reason), None):
            names = list(dict.fromkeys(name for each, name in lacks if each == reason))
            raise SourceError(
                f"{few(names, 20)} can't be rebuilt, so nothing was merged: {reason}. Leave "
                f"out such sources with {option('where')}, or ingest their files into the new store"
            )

    @property
    def hides_removals(self) -> bool:
        """Whether the other store knows its removed documents only under another vocabulary."""
        is_narrowed = self._other.settings.fixed_vocab and "vocab" in self.differing
        return is_narrowed and WithheldTables(self._other).exist()

    def _lack(self, selected: Selected) -> str | None:
        """Return why a source's chosen documents can't be converted, or None if they can."""
        source, contents = selected.source, StoredContents(self._other, selected.source)
        if self.reads_wording:
            layout = contents.layout
            unworded = (layout.sizes == 0) & (layout.words > 0) & layout.mask(selected.numbers)
            if unworded.any() or self._other.models[source.model].imported_order:
                return "another tokenizer or letter case needs the wording, which isn't kept"
        if self._needs_dropped_words and source.documents:
            return f"the words outside the old {option('vocab')} weren't kept"
        if "order" in self.differing and SourceText(contents).is_count_list:
            return f"a count list has no text to count under {self._ours['order']}"
        return None

    def converted(self, entry: Entry, contents: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source and its contents as this store would have read them from the file."""
        if self.reads_wording:
            return self._retokenized(entry, contents, spool)
        if "vocab" in self.differing:
            return self._restricted(entry, contents, spool)
        return entry, contents

    def _retokenized(self, entry: Entry, old: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source with the tokens that this store's tokenizer finds in its wording."""
        options = ReadOptions(split=entry.split, language=entry.read_with.get("language", "en"))
        packer = Packer(self._packing, spool)
        tokenized = passages(
            documents_of_wording(old, options, entry.name), self._packing.tokenizer
        )
        is_large = entry.words > _WORDS_WORTH_A_THREAD
        with read_ahead(tokenized) if is_large else nullcontext(tokenized) as stream:
            for _, passage in stream:
                packer.add(passage)
        new = packer.finish()
        contents = SpooledContents(
            new.contents.chunks, new.contents.wording, spool, with_old_places(new.contents, old)
        )
        entry = replace(entry, sha256=new.sha256, sentences=new.sentences, words=new.words)
        return replace(entry, documents=contents.documents), contents

    def _restricted(self, entry: Entry, old: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source with `<unk>` for each token that is outside this store's vocabulary."""
        chunks, digest = SpooledBlobs(spool), TextDigest()
        for blob in old.chunks:
            chunk = Chunk.unpack(blob).restricted(self._packing.vocabulary)
            chunks.append(chunk.pack())
            digest.add(chunk)
        rows = (some.with_sizes(0) for some in old.rows())
        return entry.with_text(digest, entry.documents), SpooledContents(chunks, (), spool, rows)


def require_same_spelling(transaction: Transaction, other: Snapshot) -> None:
    """Raise SourceError if another store has tokens that this one's newer rules spell otherwise.

    Text that is not tokenised again keeps the spelling of the store that read it, so no query here
    could reach them.
    """
    if other.settings.token_rules < transaction.settings.token_rules:
        words = other.texts(other.vocabulary([model.id for model in other.models.values()]))
        counted = tokenizer_of(transaction.settings).counted(words)
        odd = [word for word, new in zip(words, counted, strict=True) if word != new]
        if other.settings.token_rules < 2:
            lowered = other.settings.lowercase
            odd += [word for word in words if word == "<UNK>" or (lowered and "i\u0307" in word)]
        if odd:
            raise SourceError(
                f"{other.path} was created under older rules for tokens, and spells some otherwise "
                f"than this store reads them, so nothing was written: {few(odd)}. Ingest its files "
                "again, or merge both into a new store, with the older one first"
            )
