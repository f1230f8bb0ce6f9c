"""The exceptions for failures that a user can cause or fix. Messages give cause and remedy."""

from ngramdb.messages import spelled


class NgramDBError(Exception):
    """The base class of all errors that ngramdb raises."""

    def __init__(self, template: str = "", *details: object) -> None:
        super().__init__(spelled(str(template)), *details)
        self.template = str(template)  # the message, with the marks of `messages.option`


class StoreError(NgramDBError):
    """Raised when a store is missing, is no store, has another format, or can't be written."""


class DamageError(StoreError):
    """Raised when a store's file is damaged."""


class InputError(NgramDBError):
    """Raised when a file or string can't be read as text, a table or counts."""


class ParameterError(NgramDBError, ValueError):
    """Raised when an argument is out of range, or contradicts another or the store's settings."""


class ModelError(NgramDBError):
    """Raised when a model is missing or empty, or can't do what was asked."""


class SourceError(NgramDBError):
    """Raised when a source is unknown, or has changed since it was ingested."""


class QueryError(NgramDBError):
    """Raised when an SQL query is invalid or tries to write."""


def require(condition: object, message: str) -> None:
    """Raise a ParameterError unless the condition holds."""
    if not condition:
        raise ParameterError(message)
