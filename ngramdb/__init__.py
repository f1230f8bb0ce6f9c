"""An n-gram language model that is a SQLite database."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ngramdb.errors import (
    DamageError,
    InputError,
    ModelError,
    NgramDBError,
    ParameterError,
    QueryError,
    SourceError,
    StoreError,
)
from ngramdb.results import (
    Accuracy,
    Changes,
    Classification,
    ClassReport,
    ClassScore,
    Collocation,
    Comparison,
    Correction,
    Discounts,
    Edit,
    Explanation,
    Hypothesis,
    Keyword,
    Match,
    ModelInfo,
    NgramCount,
    Overlap,
    Perplexity,
    Prediction,
    Progress,
    Sample,
    SavedParameters,
    Score,
    Source,
    StoreInfo,
    Term,
    TokenScore,
    Tuning,
    Upgrade,
    Verdict,
    Written,
)

__version__ = "0.1.0"

# These need numpy and SQLAlchemy, so they are imported on first use, and `--help` stays quick.
_LAZY = {
    "Corpus": "inputs.corpus",
    "Model": "model",
    "QueryResult": "storage.user_sql",
    "Record": "inputs.records",
    "Store": "store",
    "create": "store",
    "is_model_file": "model",
    "load": "model",
    "open": "store",
    "open_or_create": "store",
    "read": "inputs.corpus",
    "upgrade": "store",
}

if TYPE_CHECKING:
    from ngramdb.inputs.corpus import Corpus, read
    from ngramdb.inputs.records import Record
    from ngramdb.model import Model, is_model_file, load
    from ngramdb.storage.user_sql import QueryResult
    from ngramdb.store import Store, create, open, open_or_create, upgrade
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'ngramdb' has no attribute {name!r}")
        return getattr(import_module(f"ngramdb.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__all__ = [
    "Accuracy",
    "Changes",
    "ClassReport",
    "ClassScore",
    "Classification",
    "Collocation",
    "Comparison",
    "Corpus",
    "Correction",
    "DamageError",
    "Discounts",
    "Edit",
    "Explanation",
    "Hypothesis",
    "InputError",
    "Keyword",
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
    "SourceError",
    "Store",
    "StoreError",
    "StoreInfo",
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
