"""Writing the SQL for each part of a condition, so that a field is read as what it stands against.

A reading is a call from SQL to a method of `field_values.OperandReading`.
"""

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from typing import Any

from ngramdb.documents.field_values import (
    Conventions,
    OperandReading,
    as_number,
    is_date,
    is_huge,
    microseconds,
    quoted_instant,
)
from ngramdb.errors import QueryError

READ = "ngramdb_read"  # the name that `Translation.read` must have in SQL
PATTERN_TESTS = "LIKE", "GLOB", "REGEXP", "MATCH"


class Kind(Enum):
    """What an operand is known to be."""

    ANY = auto()  # a field, or something made from one
    NUMBER = auto()
    TRUTH = auto()  # true or false, as a constant
    TEXT = auto()  # which may still spell a number or a date
    PLAIN_TEXT = auto()  # which is never ordered otherwise
    INSTANT = auto()
    NULL = auto()
    ROW = auto()  # several values that include a field


def _each(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


_ARITHMETIC = (
    "ABS AVG CEIL CEILING EXP FLOOR LN LOG LOG10 LOG2 MOD POW POWER ROUND SIGN SQRT SUM TOTAL TRUNC"
)
_RESULTS = (
    _each(Kind.NUMBER, f"{_ARITHMETIC} COUNT INSTR JULIANDAY LENGTH RANDOM UNICODE UNIXEPOCH")
    | _each(Kind.TEXT, "FORMAT LOWER LTRIM PRINTF REPLACE RTRIM STRFTIME SUBSTR SUBSTRING")
    | _each(Kind.TEXT, "TIME TRIM TYPEOF UPPER")
    | _each(Kind.INSTANT, "DATE DATETIME")
)
_PRESENT = _each(Kind.INSTANT, "CURRENT_DATE CURRENT_TIMESTAMP") | {"CURRENT_TIME": Kind.TEXT}
# Which argument of a function is the date.
_DATED = dict.fromkeys(["DATE", "DATETIME", "JULIANDAY", "TIME", "UNIXEPOCH"], 0) | {"STRFTIME": 1}
_ORDERINGS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}  # each with its mirror image
_READABLE = Kind.ANY, Kind.TEXT, Kind.PLAIN_TEXT
_ABSENT = object()


@dataclass(frozen=True)
class Operand:
    """A translated expression.

    Attributes:
        label: What messages call it.
        value: Its value, if it `is_constant`.
        fields: The columns of the fields in it.
        is_text: Whether it is a field that holds no value but text.
        as_stored: If it is a field, SQL that gives its integers, and is quicker than `sql`.
        is_typed: Whether it is text in `typed()`, which stands for whatever it spells.
    """

    sql: str
    kind: Kind = Kind.NUMBER
    label: str = ""
    is_constant: bool = False
    value: Any = None
    fields: frozenset[str] = frozenset()
    is_text: bool = False
    as_stored: str = ""
    is_typed: bool = False


class Translation:
    """The maker of one condition's SQL, which gathers its `bindings` and `readings`."""

    def __init__(
        self,
        column: Callable[[str, str, str], Operand],
        conventions: Callable[[frozenset[str]], Conventions],
    ) -> None:
        """Take what says what a table's column is, and what says how some fields are written."""
        self._column, self._conventions = column, conventions
        self.bindings: dict[str, Any] = {}
        self.readings: list[OperandReading] = []
        self.depth = 0  # of subqueries
        self._numbers: dict[tuple[str, ...], int] = {}

    def read(self, number: int, value: Any, other: Any = _ABSENT) -> Any:
        """Read a value, or compare two, by the reading that has a number."""
        if value is None or other is None:
            return None
        return self.readings[number](*((value,) if other is _ABSENT else (value, other)))

    def name(self, table: str, sql: str, name: str) -> Operand:
        """Translate a name, given any table's name with its dot, and the name's own SQL."""
        if not table and (kind := _PRESENT.get(sql.upper())):
            return Operand(sql, kind)
        return self._column(table, table + sql, name)

    def constant(self, value: Any) -> Operand:
        value = value.item() if hasattr(value, "dtype") else value
        kind = Kind.NULL if value is None else Kind.PLAIN_TEXT  # which a blob is
        if isinstance(value, date):
            value, kind = value.isoformat(), Kind.INSTANT
        elif isinstance(value, bool):
            kind = Kind.TRUTH
        elif isinstance(value, numbers.Real | Decimal):
            value, kind = as_number(text := str(value)), Kind.NUMBER
            if value is None and "nan" not in text.lower():
                raise QueryError(f"{text:.60} is not a number that a condition can hold")
        elif isinstance(value, str):
            kind = Kind.TEXT
        if isinstance(value, int):  # SQLite would take long to tell thousands of parameters apart
            sql = f"({value})" if value < 0 else str(value)
        elif isinstance(value, str) and "\0" not in value:
            sql = quoted_text(value)
        else:  # it might round a literal's last digit otherwise than the fields were read
            sql = f":p{len(self.bindings)}"
            self.bindings[sql[1:]] = value
        return Operand(sql, kind, is_constant=True, value=value)

    def prefix(self, operator: str, inner: Operand) -> Operand:
        if operator == "+":
            return inner
        if operator == "-" and type(inner.value) in (int, float):
            return self.constant(-inner.value)
        if operator == "EXISTS":
            return Operand(f"(EXISTS {inner.sql})")
        return Operand(f"({operator} {(self.truth if operator == 'NOT' else self._term)(inner)})")

    def infix(self, operator: str, left: Operand, right: Operand, *more: Operand) -> Operand:
        if operator in (*_ORDERINGS, "=", "!=", "IS", "IS NOT"):
            return Operand(self._compared(left, operator, right))
        kind = Kind.NUMBER
        if operator in ("AND", "OR"):
            return Operand(f"({f' {operator} '.join(map(self.truth, [left, right, *more]))})")
        if operator == "BETWEEN":
            sql = f"{self._compared(left, '>=', right)} AND {self._compared(left, '<=', more[0])}"
        elif operator in (*PATTERN_TESTS, "||"):
            escape = "".join(f" ESCAPE {each.sql}" for each in more)
            sql = f"{self.text(left)} {operator} {self.text(right)}{escape}"
            kind = Kind.TEXT if operator == "||" else kind
        elif operator in ("->", "->>"):
            sql, kind = f"{left.sql} {operator} {right.sql}", Kind.ANY
        else:
            sql = f"{self._term(left)} {operator} {self._term(right)}"
        return Operand(f"({sql})", kind, fields=left.fields | right.fields)

    def in_list(self, left: Operand, items: list[Operand]) -> Operand:
        """Translate `left IN (items)`, which compares with each item as `=` would."""
        lists, others = defaultdict(list), []  # the items by how they have `left` read
        for item in items:
            if is_huge(item.value) and not left.is_constant:
                lists[self._reading("digits", left)].append(f"'{item.value}'")
            elif not left.is_constant and (read := self._reader(left, item, False)):
                lists[read(left)].append(read(item))
            else:
                others.append(self._compared(left, "=", item))
        listed = [f"{sql} IN ({', '.join(sqls)})" for sql, sqls in lists.items()]
        return Operand(f"({' OR '.join(listed + others) or 0})")

    def in_query(self, left: Operand, query: Operand) -> Operand:
        """Translate `left IN query`, given a subquery or a table."""
        item = Operand("value", query.kind, "the subquery", fields=query.fields)
        if not (read := self._reader(left, item, False)):
            ways = self.text(left), self._reading("number_or_text", left)
            return Operand(f"({' OR '.join(f'{each} IN {query.sql}' for each in ways)})")
        self.depth += 1
        value = read(item) if query.sql.startswith("(") else item.sql
        self.depth -= 1
        listed = f"(WITH listed(value) AS {query.sql} SELECT {value} FROM listed)"
        return Operand(f"({read(left)} IN {query.sql if value == item.sql else listed})")

    def call(self, name: str, parts: Sequence[Operand | str]) -> Operand:
        arguments = [part for part in parts if isinstance(part, Operand)]
        if name == "TYPED":
            if len(arguments) != 1 or not isinstance(arguments[0].value, str):
                raise QueryError("typed takes one quoted text, as in price >= typed('6')")
            return replace(arguments[0], is_typed=True)
        if name == "IN_GROUP":
            if len(arguments) != 2 or not arguments[1].is_constant:
                raise QueryError("in_group takes an expression and a value: in_group(year, 2024)")
            return Operand(self._in_group(*arguments))
        if name == "NULLIF" and len(arguments) == 2 and _fields_in(arguments):  # it compares them
            result = self.case([self.infix("=", *arguments)], [self.constant(None), arguments[0]])
            return replace(result, kind=Kind.ANY)
        sqls, kind = [each.sql for each in arguments], _RESULTS.get(name, Kind.ANY)
        has_number = any(each.kind is Kind.NUMBER for each in arguments)
        if name in _ARITHMETIC.split() or (name in ("MIN", "MAX") and has_number):
            sqls, kind = list(map(self._term, arguments)), Kind.NUMBER
        elif name in ("MIN", "MAX"):
            sqls, kind = list(map(self._rank, arguments)), _common_kind(arguments)
        elif name in _DATED and len(arguments) > (place := _DATED[name]):
            is_count = any(each.value in ("unixepoch", "julianday", "auto") for each in arguments)
            if (dated := arguments[place]).kind in _READABLE and not dated.is_constant:
                sqls[place] = self._reading("term" if is_count else "moment", dated)
        elif name == "IIF" and arguments:
            sqls[0], kind = self.truth(arguments[0]), _common_kind(arguments[1:])
        elif name in ("COALESCE", "IFNULL"):
            kind = _common_kind(arguments)
        in_turn = iter(sqls)
        inside = " ".join(part if isinstance(part, str) else next(in_turn) for part in parts)
        return Operand(f"{quoted_name(name)}({inside})", kind, fields=_fields_in(arguments))

    def cast(self, inner: Operand, target: str) -> Operand:
        if any(word in target for word in ("CHAR", "CLOB", "TEXT", "STRING", "BLOB")):
            target = "BLOB" if "BLOB" in target else "TEXT"
            return Operand(f"CAST({self.text(inner)} AS {target})", Kind.PLAIN_TEXT)
        if "DATE" in target or "TIME" in target:  # SQLite would keep only the year
            return self.call(target if target in ("DATE", "TIME") else "DATETIME", [inner])
        if "BOOL" in target:
            return Operand(self.truth(inner))
        return Operand(f"CAST({self._term(inner)} AS {target})")

    def case(self, tests: list[Operand], results: list[Operand]) -> Operand:
        """Translate a CASE, whose last result is that of its ELSE."""
        pairs = zip(tests, results, strict=False)
        whens = " ".join(f"WHEN {self.truth(test)} THEN {result.sql}" for test, result in pairs)
        sql = f"CASE {whens} ELSE {results[-1].sql} END"
        return Operand(sql, _common_kind(results), fields=_fields_in(results))

    def group(self, parts: list[Operand | str]) -> Operand:
        """Translate brackets around an expression, a row of values or a subquery."""
        if len(parts) == 1 and isinstance(inner := parts[0], Operand):
            is_bracketed = inner.sql.startswith("(") and inner.kind is Kind.NUMBER
            return inner if is_bracketed else replace(inner, sql=f"({inner.sql})")
        sqls, clause, first = [], "", None
        for part in parts:
            if isinstance(part, str):
                sqls.append(part)
                if part.upper() not in (",", "BY", "DISTINCT", "ASC", "DESC"):
                    clause = part.upper()
            elif clause in ("WHERE", "ON", "HAVING"):
                sqls.append(self.truth(part))
            else:
                sqls.append(self._rank(part) if clause == "ORDER" and part.fields else part.sql)
                first = first or (part if clause == "SELECT" else None)
        fields = _fields_in(part for part in parts if isinstance(part, Operand))
        kind = first.kind if first else Kind.ANY if clause else Kind.ROW if fields else Kind.NULL
        return Operand(f"({' '.join(sqls)})", kind, fields=fields)

    def _in_group(self, by: Operand, group: Operand) -> str:
        """Return SQL for whether `Evaluation.groups` puts a document in a group."""
        if group.kind is Kind.TRUTH:  # since `IS true` would take any number but 0
            group = self.constant(int(group.value))
        if stored := by.as_stored:
            by = replace(by, sql=f"iif(typeof({stored}) = 'integer', {stored}, {by.sql})")
            if group.kind is Kind.NUMBER:
                return self._reading("spells", by, replace(group, sql=f"'{group.value}'"))
        return f"({by.sql} IS {group.sql})"

    def _compared(self, left: Operand, operator: str, right: Operand) -> str:
        """Return SQL that compares two operands, each read as the other calls for."""
        if left.is_constant and not right.is_constant:
            left, operator, right = right, _ORDERINGS.get(operator, operator), left
        if is_huge(right.value):
            digits = replace(right, sql=f"'{right.value}'")
            return f"({self._reading('order_exactly', left, digits)} {operator} 0)"
        if right.is_typed and left.kind is Kind.ANY and operator in _ORDERINGS:
            return f"({self._reading('order_as_typed', left, right)} {operator} 0)"
        if read := self._reader(left, right, operator in _ORDERINGS):
            return f"({read(left)} {operator} {read(right)})"
        sql = self._reading("order" if operator in _ORDERINGS else "differ", left, right)
        if operator.startswith("IS"):
            sql = f"coalesce({sql}, {left.sql} IS NOT {right.sql})"
        return f"({sql} {operator} 0)"

    def _reader(
        self, left: Operand, right: Operand, is_ordering: bool
    ) -> Callable[[Operand], str] | None:
        """Return how to read both sides of a comparison, or None if each pair of values decides."""
        kinds = {left.kind, right.kind}
        if Kind.ROW in kinds:
            raise QueryError("compare each field on its own, and not in a bracket with others")
        if Kind.NULL in kinds or left.is_constant:
            return lambda operand: operand.sql
        is_quoted_date = right.kind is Kind.TEXT and right.is_constant and is_date(right.value)
        is_datable = left.kind is Kind.ANY or (left.kind is Kind.TEXT and is_ordering)
        if Kind.INSTANT in kinds or (is_quoted_date and is_datable):
            return partial(self._instant, against=left if left.kind is Kind.INSTANT else right)
        if Kind.TRUTH in kinds:
            return self.truth
        if Kind.NUMBER in kinds:
            return self._number
        if Kind.PLAIN_TEXT in kinds or (Kind.TEXT in kinds and not is_ordering):
            return self.text
        return None

    def text(self, operand: Operand) -> str:
        is_text = operand.kind is not Kind.ANY or operand.is_text
        return operand.sql if is_text else self._reading("text", operand)

    def truth(self, operand: Operand) -> str:
        return self._reading("truth", operand) if operand.kind in _READABLE else operand.sql

    def _rank(self, operand: Operand) -> str:
        return self._reading("rank", operand) if operand.kind is Kind.ANY else operand.sql

    def _number(self, operand: Operand, way: str = "number") -> str:
        if operand.kind is Kind.INSTANT:
            raise _number_and_date(operand)
        if operand.kind not in _READABLE:
            return operand.sql
        sql, quick = self._reading(way, operand), operand.as_stored
        # Integers then go untallied, which only a reading outside a subquery can make up for.
        is_quick = quick and not (operand.is_text or self.depth)
        return f"iif(typeof({quick}) = 'integer', {quick}, {sql})" if is_quick else sql

    def _term(self, operand: Operand) -> str:
        if is_huge(operand.value):
            raise QueryError(f"{operand.value} is too large for exact arithmetic; only compare it")
        return self._number(operand, "term")

    def _instant(self, operand: Operand, against: Operand) -> str:
        if operand.kind in (Kind.NUMBER, Kind.TRUTH):
            raise _number_and_date(against if against.kind is Kind.INSTANT else operand)
        if not operand.is_constant:
            return self._reading("instant", operand)
        if (instant := quoted_instant(str(operand.value))) is None:
            raise QueryError(
                f"{operand.value!r} is no date; write one as '2024-01-31' or '2024-01-31 09:30'"
            )
        return str(microseconds(instant))

    def _reading(self, way: str, *operands: Operand) -> str:
        """Return SQL that calls a method of `OperandReading` on some operands."""
        arguments = [operand.sql for operand in operands]
        number = self._numbers.setdefault((way, *arguments), len(self.readings))
        sql = f"{READ}({number}, {', '.join(arguments)})"
        if number == len(self.readings):
            label = next((each.label for each in operands if not each.is_constant), "")
            written, is_quoted = self._conventions(_fields_in(operands)), operands[-1].is_constant
            self.readings.append(
                OperandReading(way, label, written, is_quoted, "" if self.depth else sql)
            )
        return sql


def quoted_name(name: str) -> str:
    """Return a column's name in the quotes that SQLite never takes for a string's."""
    return "`" + name.replace("`", "``") + "`"


def quoted_text(text: str) -> str:
    """Return a text as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def _number_and_date(dated: Operand) -> QueryError:
    return QueryError(
        f"{dated.label} is a date, which can't stand against a number; put a date in single "
        "quotes, as in '2024-01-31', or take a part of it with strftime"
    )


def _common_kind(operands: list[Operand]) -> Kind:
    """Return the kind of an expression that may give any of some operands."""
    kinds = {operand.kind for operand in operands} - {Kind.NULL}
    return kinds.pop() if len(kinds) == 1 and Kind.TRUTH not in kinds else Kind.ANY


def _fields_in(operands: Iterable[Operand]) -> frozenset[str]:
    return frozenset(each for operand in operands for each in operand.fields)
