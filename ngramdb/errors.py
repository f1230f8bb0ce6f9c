"""Every failure that a user can cause or mend. Messages give the cause and the remedy."""

from ngramdb.messages import spelled


class NgramDBError(Exception):
    """The root of all errors that ngramdb raises."""

    def __init__(self, template: str = "", *details: object) -> None:
        super().__init__(spelled(str(template)), *details)
        self.template = str(template)  # the message, with the marks of `messages.option`


class StoreError(NgramDBError):
    """The store is missing, foreign, of another format, or can't be written."""


class DamageError(StoreError):
    """The store's file is damaged."""


class InputError(NgramDBError):
    """A file or string can't be read as text, a table or counts."""


class ParameterError(NgramDBError, ValueError):
    """An argument is out of range, or contradicts another or the store's settings."""


class ModelError(NgramDBError):
    """A model is missing or empty, or can't do what was asked."""


class SourceError(NgramDBError):
    """A source is unknown, or has changed since it was ingested."""


class QueryError(NgramDBError):
    """An SQL query is invalid or tries to write."""


def require(condition: object, message: str) -> None:
    """Raise a ParameterError unless the condition holds."""
    if not condition:
        raise ParameterError(message)
