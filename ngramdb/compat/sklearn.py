"""A text classifier for scikit-learn's pipelines. It needs the `sklearn` extra."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

import ngramdb
from ngramdb._util.arrays import Array
from ngramdb._util.extras import extra
from ngramdb.errors import require
from ngramdb.settings import DEFAULT_SMOOTHING, StrPath
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.tokenizer import is_frame

_base = extra("sklearn.base", "sklearn", "NgramClassifier")
_validation = extra("sklearn.utils.validation", "sklearn", "NgramClassifier")

_SOURCES = "NgramClassifier"  # the names of the sources that it adds start with this folder


class NgramClassifier(_base.ClassifierMixin, _base.BaseEstimator):  # type: ignore[misc,name-defined]
    """A classifier with one n-gram model for each class, like the `classify` command.

    Args:
        order, tokenizer, lowercase: As for `ngramdb.create`.
        smoothing: As for `Store.model`.
        path: Where to keep the store, which the commands can then use too. Without a path the
            store is temporary, and pickling the classifier includes it.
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
        """Train on labelled documents, discarding any earlier training.

        Args:
            X: The documents.
            y: Their labels, which may be strings or integers.

        Returns:
            The classifier.

        Raises:
            ParameterError: The store at `path` holds other text, or has other settings.
        """
        store = self._open()
        if sources := store.sources() if os.path.exists(store.path) else []:
            require(
                all(source.name.startswith(_SOURCES + os.sep) for source in sources),
                f"{store.path} holds text that this classifier didn't add; choose another path",
            )
            store.remove(_SOURCES)
        self.__dict__.pop("classes_", None)
        self.store_ = store
        return self.partial_fit(X, y)

    def partial_fit(
        self, X: Iterable[str], y: Iterable[Any], classes: Iterable[Any] | None = None
    ) -> Self:
        """Train on more labelled documents, whose labels may be new.

        Args:
            X, y: As for `fit`.
            classes: Labels to list in `classes_` even before they are seen.

        Returns:
            The classifier.

        Raises:
            ParameterError: Two labels would have the same name as models.
        """
        if not hasattr(self, "store_"):
            self.fit(X, y)
            X, y = [], []
        texts, labels = _documents(X), list(y)
        require(
            len(texts) == len(labels), f"there are {len(texts)} documents, but {len(labels)} labels"
        )
        known = np.unique(
            [*getattr(self, "classes_", []), *labels, *([] if classes is None else classes)]
        )
        names = set(map(clean_label, known))
        require(
            len(names) == len(known) and all(names), "labels must differ in more than white space"
        )
        if texts:
            records = (
                ngramdb.Record(text, "", 0, str(label))
                for text, label in zip(texts, labels, strict=True)
            )
            self.store_.add(records, name=os.path.join(_SOURCES, uuid.uuid4().hex))
        self.classes_: Array = known
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """Return the probability of each class for each document.

        Args:
            X: The documents. A blank one gets the classes' shares of the training documents.

        Returns:
            A row for each document, with a column for each of `classes_`.

        Raises:
            NotFittedError: Nothing has been learnt yet.
        """
        _validation.check_is_fitted(self)
        texts = _documents(X)
        columns = {clean_label(label): n for n, label in enumerate(self.classes_)}
        priors = np.zeros(len(columns))
        for model in self.store_.info().models:
            priors[columns[model.name]] = model.documents
        probabilities = np.tile(priors / priors.sum(), (len(texts), 1))
        if np.count_nonzero(priors) > 1:
            results = self.store_.classify_many(texts, smoothing=self.smoothing)
            for row, result in zip(probabilities, results, strict=True):
                if result.label:
                    row[[columns[each.label] for each in result.scores]] = [
                        each.posterior for each in result.scores
                    ]
        return probabilities

    def predict(self, X: Iterable[str]) -> Array:
        """Return the likeliest class of each document.

        Args:
            X: The documents.

        Returns:
            Their labels.

        Raises:
            NotFittedError: Nothing has been learnt yet.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(best))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with a temporary store replaced by its bytes."""
        state = dict(vars(self))
        if folder := state.pop("_folder", None):
            copy = os.path.join(folder.name, "pickled.db")
            self.store_.backup(copy)
            state["store_"] = Path(copy).read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled state, writing a store that came as bytes to a temporary file."""
        self.__dict__.update(state)
        if isinstance(data := state.get("store_"), bytes):
            Path(path := self._temporary_path()).write_bytes(data)
            self.store_ = ngramdb.open(path)

    def _open(self) -> ngramdb.Store:
        """Open or create the store at `path`, or a new temporary one if there is no path."""
        self.__dict__.pop("_folder", None)
        path = self._temporary_path() if self.path is None else self.path
        return ngramdb.open_or_create(
            path, order=int(self.order), tokenizer=self.tokenizer, lowercase=self.lowercase
        )

    def _temporary_path(self) -> str:
        """Return a path for a store in a new folder, which lasts while this object holds it."""
        self._folder = _TemporaryFolder()
        return os.path.join(self._folder.name, "classifier.db")


class _TemporaryFolder:
    """A folder that is deleted with its last reference, without `TemporaryDirectory`'s warning."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="ngramdb-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


def _documents(X: Iterable[str]) -> list[str]:
    """Return `X` as a list, or raise ParameterError unless it is a sequence of strings."""
    documents = [] if isinstance(X, str) or is_frame(X) else list(X)
    require(
        not (isinstance(X, str) or is_frame(X))
        and all(isinstance(each, str) for each in documents),
        "X must be a list or a column of strings, one for each document",
    )
    return list(map(str, documents))
