"""An n-gram language model that is a SQLite database."""

# ruff: noqa: F405

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# A public name is imported on first use, from the first of these that has it. The later ones need
# numpy, which `--help` does without.
_MODULES = "errors", "results", "files.corpus", "model", "db.user_sql", "store"

if TYPE_CHECKING:
    from ngramdb.db.user_sql import QueryResult
    from ngramdb.errors import *  # noqa: F403
    from ngramdb.files.corpus import Corpus, read
    from ngramdb.files.records import Record
    from ngramdb.model import Model, is_model_file, load
    from ngramdb.results import *  # noqa: F403
    from ngramdb.store import Store, create, open, open_or_create, upgrade
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'ngramdb' has no attribute {name!r}")
        modules = (vars(import_module(f"ngramdb.{module}")) for module in _MODULES)
        return globals().setdefault(name, next(each[name] for each in modules if name in each))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__all__ = [
    "Accuracy",
    "Changes",
    "ClassReport",
    "ClassScore",
    "Classification",
    "Collocation",
    "Compaction",
    "Comparison",
    "Corpus",
    "Correction",
    "DamageError",
    "Discounts",
    "Document",
    "Edit",
    "ErrorRates",
    "Explanation",
    "Frequency",
    "Hypothesis",
    "InputError",
    "Keyword",
    "LogEntry",
    "Match",
    "Model",
    "ModelError",
    "ModelInfo",
    "NgramCount",
    "NgramDBError",
    "Overlap",
    "ParameterError",
    "Perplexity",
    "Prediction",
    "Progress",
    "QueryError",
    "QueryResult",
    "Record",
    "Sample",
    "SavedParameters",
    "Score",
    "Source",
    "SourceChange",
    "SourceError",
    "Store",
    "StoreError",
    "StoreInfo",
    "Suggestion",
    "Term",
    "TokenScore",
    "Tuning",
    "Upgrade",
    "Verdict",
    "Written",
    "create",
    "is_model_file",
    "load",
    "open",
    "open_or_create",
    "read",
    "upgrade",
]
