"""The estimators in SQL: a query that has a row for every n-gram of a model's vocabulary.

No formula is written here. An estimator's own `probability` runs on SQLAlchemy's expressions, with
a subquery for each order's counts, and columns of `_constants` for its discounts and weights.
"""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from ngramdb.db import schema, tables
from ngramdb.db.damage import ID
from ngramdb.db.lookup import ModelRow
from ngramdb.db.tables import Expression, Query, starts_with
from ngramdb.lm.smoothing import ESTIMATORS
from ngramdb.lm.smoothing.estimator import CountsOfCounts, Estimator, Level, Numbers
from ngramdb.text.symbols import START_ID, STOP_ID

# The estimators that have a column in `smoothed_n`.
_SHOWN = "mle", "laplace", "add-delta", "interpolated", "witten-bell", "absolute", "kneser-ney"
_FIGURES = "count", *schema.SUMMARY  # those of a `Level`, in order

_model, _constants = tables.models.alias("m"), tables.constants.alias("k")


def smoothed_view(n: int) -> Query:
    """Return the query of the view `smoothed_n`."""
    ngrams = _Ngrams(n)
    kinds: dict[str, type[Estimator]] = {"count": _Count, "context_count": _ContextCount}
    kinds |= {name.replace("-", "_"): ESTIMATORS[name] for name in _SHOWN}
    columns = []
    for name, kind in kinds.items():
        estimator = _on_stored_constants(kind(n, 1, CountsOfCounts.zeros(n), {}))
        columns.append(ngrams.probability(estimator).label(name))
    return ngrams.select(_model.c.name.label("model"), *ngrams.texts, *columns)


def vocabulary_view() -> Query:
    """Return the query of the view `vocabulary`, which has imported models too."""
    word = tables.tokens.alias("w")
    is_held = (_model.c.tokens > 0) & _is_counted(word) | _lists(tables.arpa[1], word)
    query = sa.select(_model.c.name.label("model"), word.c.text.label("token"))
    return query.select_from(_model.join(word, is_held)).where(word.c.id != START_ID)


def selectable(row: ModelRow, estimator: Estimator, is_given: bool, is_sized: bool) -> sa.Subquery:
    """Return one model's n-grams and their `prob`, as of the commit on which the SQL is run.

    `is_given` says that the caller chose the estimator's parameters, and `is_sized` its
    vocabulary size. Those are written into the SQL.
    """
    ngrams, is_stored = _Ngrams(estimator.order), estimator.name in schema.STORED_CONSTANTS
    live = _on_stored_constants(estimator)
    live.constants = estimator.constants if is_given else live.constants
    live.vocab_size = estimator.vocab_size if is_sized else live.vocab_size
    query = ngrams.select(*ngrams.texts, ngrams.probability(live).label("prob"))
    query = query.where(_model.c.name == _inline(row.name))
    if not is_stored and any(map(len, estimator.constants)):  # better no rows than stale ones
        query = query.where(_model.c.revision == _inline(row.revision))
    return query.subquery()


class _Ngrams:
    """The join of each counted model with n copies of its vocabulary, and the counts of its rows.

    It has only inner joins, so that SQLite can start from a user's table, and then find each token
    by its index.
    """

    def __init__(self, n: int) -> None:
        self._words = [tables.tokens.alias(f"w{place}") for place in range(1, n + 1)]
        self._ids = [word.c.id for word in self._words]
        self.texts = [word.c.text.label(word.name) for word in self._words]

    def select(self, *columns: Expression) -> Query:
        joined = _model.join(_constants, _constants.c.model == _model.c.id)
        for word in self._words:
            joined = joined.join(word, _is_counted(word))
        is_of_order = _constants.c.n == _inline(len(self._ids))
        query = sa.select(*columns).select_from(joined)
        return query.where(is_of_order, self._ids[-1] != _inline(START_ID))

    def probability(self, estimator: Estimator) -> Expression:
        """Return a scalar subquery that works out an estimator's probability of the last token.

        The orders' counts stand side by side. Nested, ten of them would overflow SQLite's parser.
        """
        levels = [self._level(order) for order in range(1, len(self._ids) + 1)]
        formula = estimator.probability(levels, 1 / _number(estimator.vocab_size))
        used = {getattr(each, "name", None) for each in visitors.iterate(formula)}
        joined, *others = (
            self._counts(level.order, estimator.is_adjusted(level.order), figures)
            for level in levels
            if (figures := [name for name in _FIGURES if f"{name}_{level.order}" in used])
        )
        for other in others:
            joined = joined.join(other, _inline(1))
        query = sa.select(formula.label("p")).select_from(joined)
        return query.correlate_except(joined).scalar_subquery()

    def _level(self, order: int) -> Level:
        """Return an order's figures by name. A context that starts with padding is a short one."""
        short: Numbers = False
        if order > 2:
            first, second = map(_number, self._ids[-order:][:2])
            short = (first == START_ID) * (second == START_ID)
        return Level(order, short, *(sa.column(f"{name}_{order}", _Number) for name in _FIGURES))

    def _counts(self, order: int, is_adjusted: bool, figures: Sequence[str]) -> sa.FromClause:
        """Return a subquery whose one row has some figures of an order.

        A context without a summary has few followers, which are added up. For one that has a
        summary, their range shrinks to the word itself.
        """
        summary, gram = tables.contexts[order].alias("c"), tables.grams[order].alias("g")
        *context, word = _model.c.id, *self._ids[-order:]
        kind, is_small = schema.KINDS[is_adjusted], _number(summary.c.model.is_(None))
        count, follower = _number(gram.c[kind]), _number(gram.c[f"t{order}"])
        shares = count * (follower == word), count, count > 0, count == 1, count == 2
        columns = []
        for name in figures:
            ready = [] if name == "count" else [sa.func.max(summary.c[f"{kind}_{name}"])]
            added = sa.func.sum(shares[_FIGURES.index(name)])
            columns.append(sa.func.coalesce(*ready, added, _inline(0)).label(f"{name}_{order}"))
        reach = is_small * ID.stop
        is_near = gram.c[f"t{order}"].between(word - reach, word + reach)
        rows = sa.select(_inline(1)).subquery("o").outerjoin(summary, starts_with(summary, context))
        rows = rows.outerjoin(gram, starts_with(gram, context) & is_near)
        return sa.select(*columns).select_from(rows).correlate_except(rows).subquery(f"l{order}")


class _Count(Estimator):
    """The column `count`. As an estimator, it passes over padding as the others do."""

    name, backs_off = "count", False

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return level.count, 0


class _ContextCount(_Count):
    """The column `context_count`."""

    def step(self, level: Level) -> tuple[Numbers, Numbers]:
        return level.total, 0


def _on_stored_constants(estimator: Estimator) -> Estimator:
    """Return a copy of an estimator that reads its vocabulary size and constants from the store."""
    live = copy.copy(estimator)
    live.vocab_size = _number(_model.c.vocab_size)  # type: ignore[assignment]
    if estimator.name in schema.STORED_CONSTANTS:
        names = schema.constant_columns(estimator.name, estimator.order)
        live.constants = [[_number(_constants.c[name]) for name in each] for each in names]
    return live


def _is_counted(word: sa.FromClause) -> Expression:
    """Return the condition that a token is reserved, or is in a counted model's vocabulary."""
    fixed = sa.select(tables.settings.c.vocab_sha256).scalar_subquery()
    return (word.c.id <= _inline(STOP_ID)) | fixed.is_not(None) | _lists(tables.grams[1], word)


def _lists(unigrams: sa.Table, word: sa.FromClause) -> Expression:
    """Return the condition that a table has a token as one of the model's unigrams."""
    is_listed = starts_with(unigrams, [_model.c.id, word.c.id])
    return sa.exists().where(is_listed).correlate(_model, word)


class _Number(sa.Float[float]):
    """The type of an expression that computes as in Python, where a truth value is 0 or 1."""

    class comparator_factory(sa.Float.Comparator[float]):
        def operate(self, op: Callable[..., Any], *others: Any, **options: Any) -> Any:
            return _computed(op, self.expr, *others, **options)

        def reverse_operate(self, op: Callable[..., Any], other: Any, **options: Any) -> Any:
            return _computed(op, other, self.expr, **options)


def _computed(op: Callable[..., Any], *operands: Any, **options: Any) -> Numbers:
    """Apply an operator. Terms that are 0 are dropped, and with them the orders that they read."""
    is_zero = [isinstance(each, int | float) and each == 0 for each in operands]
    if op is operator.mul and any(is_zero):
        return 0
    if op is operator.add and any(is_zero):
        return operands[is_zero[0]]
    return _number(op(*(sa.type_coerce(_number(each), sa.Float) for each in operands), **options))


def _number(value: Numbers) -> Expression:
    is_sql = isinstance(value, sa.ColumnElement)
    return sa.type_coerce(value if is_sql else _inline(value), _Number)


def _inline(value: object) -> Expression:
    """Return a value as a literal, so that the SQL can be run with no parameters."""
    return sa.literal_column(str(sa.literal(value).compile(compile_kwargs={"literal_binds": True})))
