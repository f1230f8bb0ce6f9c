"""Parsing an expression of SQLite's, with SQLite's own precedence, and translating it on the way.

The parser only has to find what is compared with what. A subquery's clauses pass through as words,
and SQLite finds any mistake in those.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ngramdb.documents.condition_sql import PATTERN_TESTS, Kind, Operand, Translation, quoted_name
from ngramdb.errors import QueryError

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
    | (?P<blob> [xX]'(?:[0-9a-fA-F]{2})*' )
    | (?P<string> '(?:[^']|'')*+' )
    | (?P<quoted> "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^\]]*\] )
    | (?P<number> 0[xX][0-9a-fA-F]+ | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? )(?![\w$])
    | (?P<parameter> \?[0-9]* | [:@$]\w+ )
    | (?P<word> [\w\x80-\U0010ffff][\w$\x80-\U0010ffff]* )
    | (?P<mark> ->> | -> | \|\| | << | >> | <= | >= | <> | == | != | . )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)

# The infix and postfix operators, from those that bind least tightly.
_LEVELS = [
    ["OR"],
    ["AND"],
    [],  # NOT, as a prefix
    ["=", "==", "!=", "<>", "IS", "IN", "BETWEEN", *PATTERN_TESTS, "ISNULL", "NOTNULL", "NOT"],
    ["<", "<=", ">", ">="],
    ["&", "|", "<<", ">>"],
    ["+", "-"],
    ["*", "/", "%"],
    ["||", "->", "->>"],
    ["COLLATE"],
]
_LEVEL = {operator: level for level, own in enumerate(_LEVELS, 1) for operator in own}
_NOT, _TIGHTEST = 3, len(_LEVELS) + 1
_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}
_QUERY_STARTS = {"SELECT", "WITH", "VALUES"}
# In a subquery or a call: the words that an expression follows, and those that may come before it.
_LEADS = {",", "SELECT", "DISTINCT", "ALL", "WHERE", "BY", "HAVING", "ON", "LIMIT", "OFFSET"}
_CLAUSE_STARTS = {*_QUERY_STARTS, "DISTINCT", "ALL", "WHERE", "ORDER", "PARTITION", "*"}
# What a message leaves out of a name such as documents."year", which is how programs write one.
_QUALIFIED = re.compile(r'^documents\.(?:"([^\W\d]\w*)"$|(?="))')
_LONGEST_SQL = 20_000_000  # BETWEEN and CASE repeat an operand, so nesting them multiplies it


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    stop: int

    @property
    def sql(self) -> str:
        """Return the token, with a quoted name in backticks."""
        return quoted_name(self.name) if self.kind == "quoted" else self.text

    @property
    def name(self) -> str:
        quote = self.text[-1:]
        return self.text[1:-1].replace(quote * 2, quote) if self.kind == "quoted" else self.text

    @property
    def key(self) -> str:
        """Return the token as it is compared with keywords and operators, if it may be one."""
        return self.text.upper() if self.kind in ("word", "mark") else ""


class Parser:
    """A parser of one expression, which hands each part to a translation."""

    def __init__(
        self, sql: str, parameters: Sequence[Any] | Mapping[str, Any], called: str, to: Translation
    ) -> None:
        self._sql, self._parameters, self._called, self._to = sql, parameters, called, to
        found = (_Token(m.lastgroup or "", m[0], *m.span()) for m in _TOKEN.finditer(sql))
        self._tokens = [token for token in found if token.kind != "space"]
        self._tokens += [_Token("end", "", len(sql), len(sql))] * 2
        self._place, self._numbers, self._highest = 0, dict[str, int](), 0

    def whole(self) -> Operand:
        """Return the translation of the whole expression, or raise QueryError."""
        try:
            operand = self._expression()
        except RecursionError:
            raise self._error("it is nested too deeply") from None
        if self._next.kind != "end":
            raise self._unexpected()
        if not isinstance(self._parameters, Mapping) and len(self._parameters) != self._highest:
            raise self._error(
                f"it has {self._highest} placeholder(s), but {len(self._parameters)} value(s)"
            )
        return operand

    def _expression(self, least: int = 1) -> Operand:
        """Parse an expression whose operators all have at least some level."""
        start, operand = self._next.start, self._operand()
        while True:
            if len(operand.sql) > _LONGEST_SQL:
                raise self._error("it is too long, or nested too deeply")
            typed = self._sql[start : self._tokens[self._place - 1].stop]
            operand = replace(operand, label=_QUALIFIED.sub(r"\1", typed[:60]))
            if (level := _LEVEL.get(self._next.key, 0)) < least:
                return operand
            operand = self._operation(operand, self._take().key, level)

    def _operation(self, left: Operand, operator: str, level: int) -> Operand:
        """Parse what follows an operator. `NOT IN` and its like become a NOT around the rest."""
        to = self._to
        if operator in ("ISNULL", "NOTNULL") or (operator == "NOT" and self._takes("NULL")):
            return Operand(f"({left.sql} {'ISNULL' if operator == 'ISNULL' else 'NOTNULL'})")
        if operator == "NOT":
            if self._next.key not in ("IN", "BETWEEN", *PATTERN_TESTS):
                raise self._unexpected()
            return to.prefix("NOT", self._operation(left, self._take().key, level))
        if operator == "COLLATE":
            return Operand(f"{to.text(left)} COLLATE {self._take().sql}", Kind.PLAIN_TEXT)
        if operator == "IN":
            if self._tokens[self._place + 1].key not in _QUERY_STARTS and self._takes("("):
                return to.in_list(left, self._list())
            return to.in_query(left, self._operand())
        if operator == "IS":
            is_negated = self._takes("NOT")
            if self._takes("DISTINCT"):
                self._expect("FROM")
                is_negated = not is_negated
            operator = "IS NOT" if is_negated else "IS"
        operands = [left, self._expression(level + 1)]
        if operator in ("AND", "OR"):  # without nesting, since a program may chain hundreds
            while self._takes(operator):
                operands.append(self._expression(level + 1))
        elif operator == "BETWEEN":
            self._expect("AND")
            operands.append(self._expression(level + 1))
        elif operator in PATTERN_TESTS and self._takes("ESCAPE"):
            operands.append(self._expression(level + 1))
        return to.infix({"==": "=", "<>": "!="}.get(operator, operator), *operands)

    def _operand(self) -> Operand:
        token, to = self._take(), self._to
        if token.key in ("NOT", "EXISTS", "-", "+", "~"):
            return to.prefix(token.key, self._expression(_NOT if token.key == "NOT" else _TIGHTEST))
        if token.key == "(":
            is_query = self._next.key in _QUERY_STARTS
            to.depth += is_query
            group = to.group(self._parts())
            to.depth -= is_query
            return group
        if token.key == "CASE":
            return self._case()
        if token.key == "CAST" and self._takes("("):
            inner = self._expression()
            self._expect("AS")
            words = (word for word in self._parts(False) if isinstance(word, str))
            return to.cast(inner, " ".join(words).upper())
        if token.kind not in ("word", "quoted") or token.key in _CONSTANTS:
            return to.constant(self._value(token))
        if self._takes("("):
            call = to.call(token.name.upper(), self._parts())
            while self._next.key in ("FILTER", "OVER"):
                clause, part = self._take().text, self._clause_word()
                call = replace(call, sql=f"{call.sql} {clause} {getattr(part, 'sql', part)}")
            return call
        table = ""
        while self._takes("."):
            table, token = f"{table}{token.sql}.", self._take()
        return to.name(table, token.sql, token.name)

    def _value(self, token: _Token) -> Any:
        """Return the value of a literal or a parameter."""
        text = token.text
        if token.key in _CONSTANTS:
            return _CONSTANTS[token.key]
        if token.kind == "string":
            return text[1:-1].replace("''", "'")
        if token.kind == "blob":
            return bytes.fromhex(text[2:-1])
        if token.kind == "number":
            is_whole = text.isdigit() and len(text) <= 4000
            return int(text) if is_whole else int(text, 16) if text[1:2] in "xX" else float(text)
        if token.kind != "parameter":
            self._place -= 1
            raise self._unexpected()
        number = int(text[1:10]) if text[0] == "?" and text[1:] else self._highest + 1
        number = number if text[0] == "?" else self._numbers.setdefault(text, number)
        self._highest = max(self._highest, number)
        try:
            if isinstance(self._parameters, Mapping):
                return self._parameters[text[1:]]
            return self._parameters[number - 1 if number else len(self._parameters)]
        except LookupError:
            raise self._error(f"the placeholder {text} was given no value") from None

    def _case(self) -> Operand:
        subject = None if self._next.key == "WHEN" else self._expression()
        tests, results = [], []
        while self._takes("WHEN"):
            test = self._expression()
            self._expect("THEN")
            tests.append(self._to.infix("=", subject, test) if subject else test)
            results.append(self._expression())
        results.append(self._expression() if self._takes("ELSE") else self._to.constant(None))
        self._expect("END")
        return self._to.case(tests, results)

    def _list(self) -> list[Operand]:
        """Parse expressions with commas between them, up to a closing bracket."""
        items: list[Operand] = []
        while not self._takes(")"):
            if items:
                self._expect(",")
            items.append(self._expression())
        return items

    def _parts(self, expects_expression: bool = True) -> list[Operand | str]:
        """Parse up to a closing bracket: expressions, and any words of clauses between them."""
        parts: list[Operand | str] = []
        while not self._takes(")"):
            is_expression = expects_expression and self._next.key not in _CLAUSE_STARTS
            expects_expression = not is_expression and self._next.key in _LEADS
            parts.append(self._expression() if is_expression else self._clause_word())
        return parts

    def _clause_word(self) -> Operand | str:
        """Return the next word of a subquery as it is, or parse the bracket or parameter there."""
        if self._next.key == ";":
            raise self._unexpected()
        if self._next.key == "(" or self._next.kind == "parameter":
            return self._operand()
        return self._take().sql

    @property
    def _next(self) -> _Token:
        return self._tokens[self._place]

    def _take(self) -> _Token:
        if self._next.kind == "end":
            raise self._unexpected()
        self._place += 1
        return self._tokens[self._place - 1]

    def _takes(self, key: str) -> bool:
        """Pass over the next token if it is this keyword or mark, and return whether it was."""
        is_next = self._next.key == key
        self._place += is_next
        return is_next

    def _expect(self, key: str) -> None:
        if not self._takes(key):
            raise self._unexpected()

    def _error(self, cause: str) -> QueryError:
        return QueryError(f"{self._called} failed: {cause}")

    def _unexpected(self) -> QueryError:
        text = self._next.text
        if text in tuple("'\"`[)"):
            return self._error(f"it has an unmatched {text}")
        return self._error(f'syntax error near "{text}"' if text else "it is incomplete")
