"""A text classifier for scikit-learn's pipelines. It needs the `sklearn` extra."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

import ngramdb
from ngramdb._util.arguments import extra
from ngramdb._util.arrays import Array
from ngramdb.db.connection import exists
from ngramdb.errors import require
from ngramdb.files.input_file import slashed
from ngramdb.settings import DEFAULT_SMOOTHING, StrPath
from ngramdb.text.normalizing import clean_label
from ngramdb.text.tokenizer import is_frame

_base = extra("sklearn.base", "sklearn", "NgramClassifier")
_multiclass = extra("sklearn.utils.multiclass", "sklearn", "NgramClassifier")
_validation = extra("sklearn.utils.validation", "sklearn", "NgramClassifier")

_SOURCES = "NgramClassifier"  # the names of the sources that it adds start with this folder


class NgramClassifier(_base.ClassifierMixin, _base.BaseEstimator):  # type: ignore[misc,name-defined]
    """A classifier with one n-gram model for each class, like the `classify` command.

    Args:
        order, tokenizer, lowercase: As for `ngramdb.create`.
        smoothing: As for `Store.model`.
        path: Where to keep a copy of its store, for the commands to use. The classifier itself
            answers from a temporary store, so a clone that is fitted later can't change it.
    """

    def __init__(
        self,
        order: int = 2,
        tokenizer: str = "words",
        lowercase: bool = True,
        smoothing: str = DEFAULT_SMOOTHING,
        path: StrPath | None = None,
    ) -> None:
        self.order, self.tokenizer, self.lowercase = order, tokenizer, lowercase
        self.smoothing, self.path = smoothing, path

    def fit(self, X: Iterable[str], y: Iterable[Any]) -> Self:
        """Train on documents and their labels, discarding any earlier training.

        The labels are strings or whole numbers. A store at `path` must hold no other text.
        """
        return self._learn(X, y, None, afresh=True)

    def partial_fit(
        self, X: Iterable[str], y: Iterable[Any], classes: Iterable[Any] | None = None
    ) -> Self:
        """Train on more labelled documents, whose labels may be new.

        `classes` are labels to list in `classes_` even before they are seen.
        """
        return self._learn(X, y, classes, afresh=not hasattr(self, "classes_"))

    def _learn(
        self, X: Iterable[str], y: Iterable[Any], classes: Iterable[Any] | None, afresh: bool
    ) -> Self:
        """Add documents to a new store or the present one, which only then becomes the model."""
        own = _TemporaryStore(**self._settings()) if afresh else self._own
        earlier = np.empty(0) if afresh else self.classes_
        texts, labels = _documents(X), _labels(y)
        require(
            len(texts) == len(labels), f"there are {len(texts)} documents, but {len(labels)} labels"
        )
        known = _all_classes(earlier, labels, _labels([] if classes is None else classes))
        labels = known.take(known.searchsorted(labels))  # so that 2.0 and 2 name one model
        names = set(map(clean_label, known))
        require(
            len(names) == len(known) and all(names), "labels must differ in more than white space"
        )
        store = own.store if self.path is None else self._open_path()
        if texts:
            pairs = zip(texts, labels, strict=True)
            records = (ngramdb.Record(text, "", 0, str(label)) for text, label in pairs)
            own.store.add(records, name=f"{_SOURCES}/{uuid.uuid4().hex}")
        if self.path is not None:
            _copy_sources(own.store, store)
        self._own: _TemporaryStore = own
        self.store_ = store
        self.classes_: Array = known
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """Return a row for each document, with the probability of each of `classes_`.

        A blank document gets the classes' shares of the training documents.
        """
        _validation.check_is_fitted(self)
        texts = _documents(X)
        columns = {clean_label(label): n for n, label in enumerate(self.classes_)}
        priors = np.zeros(len(columns))
        for model in self._own.store.info().models:
            priors[columns[model.name]] = model.documents
        probabilities = np.tile(priors / priors.sum(), (len(texts), 1))
        if np.count_nonzero(priors) > 1:
            results = self._own.store.classify_many(texts, smoothing=self.smoothing)
            for row, result in zip(probabilities, results, strict=True):
                for each in result.scores if result.label else ():
                    row[columns[each.label]] = each.posterior
        return probabilities

    def predict(self, X: Iterable[str]) -> Array:
        """Return the likeliest class of each document."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(best))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without a `store_` that is only the temporary store."""
        state = dict(vars(self))
        if "_own" in state and self.store_ is self._own.store:
            del state["store_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled state. In one from before `_own`, `store_` is a store or its bytes."""
        self.__dict__.update(state)
        if "_own" not in state and (saved := state.get("store_")):
            self._own = _TemporaryStore(saved if isinstance(saved, bytes) else _as_bytes(saved))
        if "_own" in vars(self) and not isinstance(state.get("store_"), ngramdb.Store):
            self.store_ = self._own.store

    def _settings(self) -> dict[str, Any]:
        return {"order": int(self.order), "tokenizer": self.tokenizer, "lowercase": self.lowercase}

    def _open_path(self) -> ngramdb.Store:
        """Open the store at `path`, or raise ParameterError if it isn't a classifier's."""
        store = ngramdb.open_or_create(cast(StrPath, self.path), **self._settings())
        require(
            all(slashed(name).startswith(f"{_SOURCES}/") for name in _source_names(store)),
            f"{store.path} holds text that this classifier didn't add; choose another path",
        )
        return store


class _TemporaryStore:
    """A store that is deleted with this object, and pickled as its bytes."""

    def __init__(self, data: bytes = b"", **settings: Any) -> None:
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        folder = tempfile.mkdtemp(prefix="ngramdb-")
        cleanup.callback(_delete, folder, os.getpid())
        (path := Path(folder, "classifier.db")).write_bytes(data)
        # It is closed first, since Windows can't delete an open file.
        self.store = cleanup.enter_context(ngramdb.open_or_create(path, **settings))

    def __reduce__(self) -> tuple[Any, ...]:
        return _TemporaryStore, (_as_bytes(self.store),)


def _delete(folder: str, owner: int) -> None:
    """Delete a folder, unless this process is a fork of its `owner`, which still needs it."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _as_bytes(store: ngramdb.Store) -> bytes:
    """Return the bytes of a backup of a store."""
    with tempfile.TemporaryDirectory(prefix="ngramdb-") as folder:
        store.backup(copy := Path(folder, "copy.db"))
        return copy.read_bytes()


def _source_names(store: ngramdb.Store) -> set[str]:
    """Return the names of a store's sources, which are none if its file isn't written yet."""
    return {source.name for source in store.sources()} if exists(store.path) else set()


def _copy_sources(own: ngramdb.Store, store: ngramdb.Store) -> None:
    """Make a store hold just the sources of `own`. The old ones go last, so that none is lost."""
    if kept := _source_names(own):
        store.merge(own)
    if stale := _source_names(store) - kept:
        with suppress(ngramdb.SourceError):  # a clone in another process removed them first
            store.remove(stale)


def _labels(y: Iterable[Any]) -> Array:
    """Return `y` as one column, or raise scikit-learn's own error for labels that it refuses."""
    require(
        isinstance(y, Iterable), "y must be a list or a column of labels, one for each document"
    )
    labels: Array = _validation.column_or_1d(y if hasattr(y, "shape") else list(y), warn=True)
    _validation.assert_all_finite(labels, input_name="y")
    return labels


def _all_classes(earlier: Array, *others: Array) -> Array:
    """Return the sorted, distinct labels of some columns. Earlier numbers keep their type."""
    columns = [each for each in (earlier, *others) if len(each)]
    known: Array = _multiclass.unique_labels(*columns) if columns else earlier
    if not len(earlier) or known.dtype.kind not in "biuf":
        return known
    kind = earlier.dtype if earlier.dtype.kind in "bf" else np.dtype(int)
    require((known.astype(kind) == known).all(), "the labels must be of the earlier labels' type")
    return known.astype(kind)


def _documents(X: Iterable[str]) -> list[str]:
    """Return `X` as a list, or raise ParameterError unless it is a sequence of strings."""
    wrong = "X must be a list or a column of strings, one for each document"
    require(not (isinstance(X, str) or is_frame(X)), wrong)
    documents = list(X)
    require(all(isinstance(each, str) for each in documents), wrong)
    return list(map(str, documents))
