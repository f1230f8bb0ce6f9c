"""Turning a parsed condition into SQL that reads each field as whatever it is compared with."""

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from typing import Any

from ngramdb.documents.condition_syntax import PATTERN_TESTS, Node, quoted_name, quoted_text
from ngramdb.documents.field_values import (
    INTEGERS,
    Ambiguous,
    Conventions,
    Reading,
    as_instant,
    as_number,
    is_date,
    microseconds,
)
from ngramdb.errors import QueryError

READ = "ngramdb_read"  # the SQL function that calls a `Reading`, given its number

_ABSENT = object()
_LONGEST_SQL = 20_000_000  # BETWEEN and CASE repeat an operand, so nesting them multiplies it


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
_EQUALITIES = "=", "!=", "IS", "IS NOT"
_READABLE = Kind.ANY, Kind.TEXT, Kind.PLAIN_TEXT


@dataclass(frozen=True)
class Operand:
    """A translated expression.

    Attributes:
        label: What messages call it.
        value: Its value, if it `is_constant`.
        fields: The columns of the fields in it.
        is_text: Whether it is a field that holds no value but text.
    """

    sql: str
    kind: Kind
    label: str = ""
    is_constant: bool = False
    value: Any = None
    fields: frozenset[str] = frozenset()
    is_text: bool = False


@dataclass(frozen=True)
class Use:
    """A place where a condition reads values: in which way, and by which SQL outside a subquery."""

    reading: Reading
    way: str
    sql: str | None


class Translation:
    """The SQL for one condition, with its `bindings` and the `uses` that its `read` serves."""

    def __init__(
        self,
        tree: Node,
        column: Callable[[Node], Operand],
        conventions: Callable[[frozenset[str]], Conventions],
        is_test: bool,
    ) -> None:
        """Translate a tree, given what says what each name is, and how some fields are written."""
        self._column, self._conventions, self._depth = column, conventions, 0
        self.bindings: dict[str, Any] = {}
        self.uses: list[Use] = []
        self._numbers: dict[tuple[str, ...], int] = {}
        self._methods: list[Callable[..., Any]] = []
        operand = self._operand(tree)
        self.sql = self._truth(operand) if is_test else operand.sql

    def read(self, number: int, value: Any, other: Any = _ABSENT) -> Any:
        """Read a value, or order two, for the use that has a number."""
        if value is None or other is None:
            return None
        values = (value,) if other is _ABSENT else (value, other)
        try:
            return self._methods[number](*values)
        except Ambiguous as doubt:
            raise self.uses[number].reading.error(value, f"and {doubt}") from None

    def _reading(self, way: str, *operands: Operand) -> str:
        """Return SQL that calls a method of `Reading` on some operands."""
        arguments = [operand.sql for operand in operands]
        number = self._numbers.setdefault((way, *arguments), len(self.uses))
        sql = f"{READ}({number}, {', '.join(arguments)})"
        if number == len(self.uses):
            label = next((each.label for each in operands if not each.is_constant), "")
            reading = Reading(label, self._conventions(_fields_in(operands)))
            reading.has_constant = any(operand.is_constant for operand in operands)
            self.uses.append(Use(reading, way, None if self._depth else sql))
            self._methods.append(getattr(reading, way))
        return sql

    def _bound(self, value: Any) -> str:
        self.bindings[name := f"p{len(self.bindings)}"] = value
        return f":{name}"

    def _operand(self, node: Node) -> Operand:
        if node.kind == "name":
            present = _PRESENT.get(node.text.upper())
            return Operand(node.text, present, node.text) if present else self._column(node)
        if node.kind == "constant":
            return self._constant(node)
        operand: Operand = getattr(self, f"_{node.kind}")(node)
        if len(operand.sql) > _LONGEST_SQL:
            raise QueryError("the condition is too long, or nested too deeply")
        return replace(operand, label=node.typed[:60] or operand.label)

    def _constant(self, node: Node) -> Operand:
        value = node.value.item() if hasattr(node.value, "dtype") else node.value
        kind = Kind.NULL if value is None else Kind.PLAIN_TEXT  # which a blob is
        if isinstance(value, date):
            value, kind = value.isoformat(), Kind.INSTANT
        elif isinstance(value, bool):
            kind = Kind.TRUTH
        elif isinstance(value, numbers.Real | Decimal):
            value, kind = as_number(str(value)), Kind.NUMBER
        elif isinstance(value, str):
            kind = Kind.TEXT
        if isinstance(value, int):  # SQLite would take long to tell thousands of parameters apart
            sql = f"({value})" if value < 0 else str(value)
        elif isinstance(value, str) and "\0" not in value:
            sql = quoted_text(value)
        else:  # it might round a literal's last digit otherwise than the fields were read
            sql = self._bound(value)
        return Operand(sql, kind, node.typed, True, value)

    def _prefix(self, node: Node) -> Operand:
        inner = self._operand(node.operands[0])
        if node.text == "+":
            return inner
        if node.text == "EXISTS":
            return Operand(f"(EXISTS {inner.sql})", Kind.NUMBER)
        read = self._truth if node.text == "NOT" else self._term
        return Operand(f"({node.text} {read(inner)})", Kind.NUMBER)

    def _suffix(self, node: Node) -> Operand:
        inner = self._operand(node.operands[0])
        if node.text.startswith("COLLATE"):
            return Operand(f"{self._text(inner)} {node.text}", Kind.PLAIN_TEXT, inner.label)
        return Operand(f"({inner.sql} {node.text})", Kind.NUMBER)

    def _infix(self, node: Node) -> Operand:
        operator = node.text
        if operator in ("AND", "OR"):  # in a loop, since a program may chain hundreds
            tests = []
            while (node.kind, node.text) == ("infix", operator):
                node, last = node.operands
                tests.append(last)
            joined = f" {operator} ".join(
                self._truth(self._operand(each)) for each in [node, *tests[::-1]]
            )
            return Operand(f"({joined})", Kind.NUMBER)
        left = self._operand(node.operands[0])
        if operator == "IN":
            return Operand(self._among(left, node.operands[1]), Kind.NUMBER)
        right, *more = map(self._operand, node.operands[1:])
        kind = Kind.NUMBER
        if operator == "BETWEEN":
            sql = f"{self._compared(left, '>=', right)} AND {self._compared(left, '<=', more[0])}"
        elif operator in _ORDERINGS or operator in _EQUALITIES:
            return Operand(self._compared(left, operator, right), kind)
        elif operator in (*PATTERN_TESTS, "||"):
            escape = "".join(f" ESCAPE {each.sql}" for each in more)
            sql = f"{self._text(left)} {operator} {self._text(right)}{escape}"
            kind = Kind.TEXT if operator == "||" else kind
        elif operator in ("->", "->>"):
            sql, kind = f"{left.sql} {operator} {right.sql}", Kind.ANY
        else:
            sql = f"{self._term(left)} {operator} {self._term(right)}"
        return Operand(f"({sql})", kind, fields=left.fields | right.fields)

    def _compared(self, left: Operand, operator: str, right: Operand) -> str:
        """Return SQL that compares two operands, each read as the other calls for."""
        if left.is_constant and not right.is_constant:
            left, operator, right = right, _ORDERINGS.get(operator, operator), left
        if _is_huge(right.value):
            digits = replace(right, sql=f"'{right.value}'")
            return f"({self._reading('order_exactly', left, digits)} {operator} 0)"
        if read := self._reader(left, right, operator in _ORDERINGS):
            return f"({read(left)} {operator} {read(right)})"
        if operator in _ORDERINGS:
            return f"({self._reading('order', left, right)} {operator} 0)"
        differ = self._reading("differ", left, right)
        if operator.startswith("IS"):
            differ = f"coalesce({differ}, {left.sql} IS NOT {right.sql})"
        return f"({differ} {operator} 0)"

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
            return self._truth
        if Kind.NUMBER in kinds:
            return self._number
        if Kind.PLAIN_TEXT in kinds or (Kind.TEXT in kinds and not is_ordering):
            return self._text
        return None

    def _among(self, left: Operand, right: Node) -> str:
        """Return SQL for `left IN right`, which compares with each item of a list as `=` would."""
        words = {part for part in right.parts if isinstance(part, str)}
        if right.kind != "group" or words - {","}:
            return self._in_query(left, self._operand(right), right.kind == "group")
        lists, others = defaultdict(list), []  # the items by how they have `left` read
        for item in map(self._operand, right.operands):
            if left.is_constant:
                others.append(self._compared(left, "=", item))
            elif _is_huge(item.value):
                lists[self._reading("digits", left)].append(f"'{item.value}'")
            elif read := self._reader(left, item, False):
                lists[read(left)].append(read(item))
            else:
                others.append(self._compared(left, "=", item))
        listed = [f"{sql} IN ({', '.join(items)})" for sql, items in lists.items()]
        return f"({' OR '.join(listed + others) or 0})"

    def _in_query(self, left: Operand, query: Operand, is_bracketed: bool) -> str:
        """Return SQL for `left IN query`, given a subquery or a table."""
        item = replace(query, sql="value", is_text=False)
        read = self._reader(left, item, False)
        if read is None:
            ways = self._text(left), self._reading("number_or_text", left)
            return f"({' OR '.join(f'{each} IN {query.sql}' for each in ways)})"
        self._depth += 1
        value = read(item) if is_bracketed else item.sql
        self._depth -= 1
        if value == item.sql:
            return f"({read(left)} IN {query.sql})"
        return f"({read(left)} IN (WITH listed(value) AS {query.sql} SELECT {value} FROM listed))"

    def _call(self, node: Node) -> Operand:
        name, (group, *window) = node.text, node.parts
        assert isinstance(group, Node)
        arguments = list(map(self._operand, group.operands))
        sqls, kind = [each.sql for each in arguments], _RESULTS.get(name, Kind.ANY)
        if name in _ARITHMETIC.split():
            sqls = list(map(self._term, arguments))
        elif name in _DATED and len(arguments) > (place := _DATED[name]):
            is_count = any(each.value in ("unixepoch", "julianday", "auto") for each in arguments)
            if (dated := arguments[place]).kind in _READABLE and not dated.is_constant:
                sqls[place] = self._reading("term" if is_count else "moment", dated)
        elif name == "IIF" and arguments:
            sqls[0], kind = self._truth(arguments[0]), _common_kind(arguments[1:])
        elif name in ("MIN", "MAX") and any(each.kind is Kind.NUMBER for each in arguments):
            sqls, kind = list(map(self._term, arguments)), Kind.NUMBER
        elif name in ("MIN", "MAX"):
            sqls, kind = list(map(self._rank, arguments)), _common_kind(arguments)
        elif name in ("COALESCE", "IFNULL"):
            kind = _common_kind(arguments)
        rest = [each if isinstance(each, str) else self._operand(each).sql for each in window]
        sql = " ".join([f"{quoted_name(name)}{_in_brackets(group, iter(sqls))}", *rest])
        return Operand(sql, kind, fields=_fields_in(arguments))

    def _cast(self, node: Node) -> Operand:
        inner, target = self._operand(node.operands[0]), node.text
        if any(word in target for word in ("CHAR", "CLOB", "TEXT", "STRING", "BLOB")):
            target = "BLOB" if "BLOB" in target else "TEXT"
            return Operand(f"CAST({self._text(inner)} AS {target})", Kind.PLAIN_TEXT)
        if "DATE" in target or "TIME" in target:  # SQLite would keep only the year
            function = target if target in ("DATE", "TIME") else "DATETIME"
            return self._call(Node("call", function, [Node("group", parts=[*node.operands])]))
        if "BOOL" in target:
            return Operand(self._truth(inner), Kind.NUMBER)
        return Operand(f"CAST({self._term(inner)} AS {target})", Kind.NUMBER)

    def _case(self, node: Node) -> Operand:
        operands = list(map(self._operand, node.operands))
        last = [operands.pop()] if len(operands) % 2 else []
        tests, results = operands[::2], operands[1::2]
        words = [f"WHEN {self._truth(a)} THEN {b.sql}" for a, b in zip(tests, results, strict=True)]
        sql = " ".join(["CASE", *words, *(f"ELSE {each.sql}" for each in last), "END"])
        return Operand(sql, _common_kind(results + last), fields=_fields_in(results + last))

    def _group(self, node: Node) -> Operand:
        """Translate brackets around an expression, a row of values or a subquery."""
        if len(node.parts) == 1 and node.operands:
            inner = self._operand(node.operands[0])
            is_bracketed = node.operands[0].kind in ("infix", "prefix") and inner.sql[0] == "("
            return inner if is_bracketed else replace(inner, sql=f"({inner.sql})")
        operands, sqls, clause, first = [], [], "", None
        self._depth += 1
        for part in node.parts:
            if isinstance(part, str):
                if part.upper() not in (",", "BY", "DISTINCT", "ASC", "DESC"):
                    clause = part.upper()
                continue
            operands.append(operand := self._operand(part))
            sql = operand.sql
            if clause in ("WHERE", "ON", "HAVING"):
                sql = self._truth(operand)
            elif clause == "ORDER" and operand.fields:
                sql = self._rank(operand)
            sqls.append(sql)
            first = first or (operand if clause == "SELECT" else None)
        self._depth -= 1
        has_field = any(each.fields for each in operands)
        kind = first.kind if first else Kind.ANY if clause else Kind.ROW if has_field else Kind.NULL
        return Operand(_in_brackets(node, iter(sqls)), kind, fields=_fields_in(operands))

    def _text(self, operand: Operand) -> str:
        is_text = operand.kind is not Kind.ANY or operand.is_text
        return operand.sql if is_text else self._reading("text", operand)

    def _truth(self, operand: Operand) -> str:
        return self._reading("truth", operand) if operand.kind in _READABLE else operand.sql

    def _rank(self, operand: Operand) -> str:
        return self._reading("rank", operand) if operand.kind is Kind.ANY else operand.sql

    def _number(self, operand: Operand, way: str = "number") -> str:
        if operand.kind is Kind.INSTANT:
            raise _number_and_date(operand)
        if operand.kind not in _READABLE:
            return operand.sql
        sql = self._reading(way, operand)
        if operand.is_text or "(" in operand.sql:
            return sql
        return f"iif(typeof({operand.sql}) = 'integer', {operand.sql}, {sql})"  # which is quicker

    def _term(self, operand: Operand) -> str:
        if _is_huge(operand.value):
            raise QueryError(f"{operand.value} is too large for exact arithmetic; only compare it")
        return self._number(operand, "term")

    def _instant(self, operand: Operand, against: Operand) -> str:
        if operand.kind in (Kind.NUMBER, Kind.TRUTH):
            raise _number_and_date(against if against.kind is Kind.INSTANT else operand)
        if not operand.is_constant:
            return self._reading("instant", operand)
        text = str(operand.value)
        try:
            instant = as_instant(f"{text}-01" if len(text) == 4 else text)  # a year, in quotes
        except Ambiguous:
            instant = None
        if instant is None:
            raise QueryError(
                f"{text!r} is no date; write one as '2024-01-31' or '2024-01-31 09:30'"
            )
        return str(microseconds(instant))


def _is_huge(value: Any) -> bool:
    """Return whether a value is an integer that SQLite would round."""
    return isinstance(value, int) and value not in INTEGERS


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


def _in_brackets(group: Node, sqls: Iterator[str]) -> str:
    """Return a group's words in brackets, with some SQL in place of each of its operands."""
    return f"({' '.join(part if isinstance(part, str) else next(sqls) for part in group.parts)})"
