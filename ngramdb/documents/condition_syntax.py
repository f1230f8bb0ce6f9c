"""Parsing an expression of SQLite's into a tree, with SQLite's own precedence.

The tree only has to show what is compared with what. A subquery's clauses are kept as words, and
SQLite finds any mistake in those.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ngramdb.errors import QueryError

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
    | (?P<blob> [xX]'[0-9a-fA-F]*' )
    | (?P<string> '(?:[^']|'')*+' )
    | (?P<quoted> "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^\]]*\] )
    | (?P<number> 0[xX][0-9a-fA-F]+ | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? )(?![\w$])
    | (?P<parameter> \?[0-9]* | [:@$]\w+ )
    | (?P<word> [\w\x80-\U0010ffff][\w$\x80-\U0010ffff]* )
    | (?P<mark> ->> | -> | \|\| | << | >> | <= | >= | <> | == | != | . )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)

PATTERN_TESTS = "LIKE", "GLOB", "REGEXP", "MATCH"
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
_NOT, _EQUALITY, _TIGHTEST = 3, _LEVEL["="], len(_LEVELS) + 1
_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}
# In a subquery or a call: the words that an expression follows, and those that may come before it.
_BEFORE_EXPRESSIONS = {
    ",",
    "SELECT",
    "DISTINCT",
    "ALL",
    "WHERE",
    "BY",
    "HAVING",
    "ON",
    "LIMIT",
    "OFFSET",
}
_CLAUSE_STARTS = {"SELECT", "WITH", "VALUES", "DISTINCT", "ALL", "WHERE", "ORDER", "PARTITION", "*"}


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


@dataclass(slots=True)
class Node:
    """A part of an expression.

    Attributes:
        kind: `name`, `constant`, `prefix`, `infix`, `suffix`, `call`, `cast`, `case` or `group`.
        text: Its operator or its function in capitals, its type, or a name's SQL.
        parts: Its operands, with any words between them.
        value: A constant's value, or the last part of a name.
        typed: All of it as the user typed it.
    """

    kind: str
    text: str = ""
    parts: list["Node | str"] = field(default_factory=list)
    value: Any = None
    typed: str = ""

    @property
    def operands(self) -> list["Node"]:
        return [part for part in self.parts if isinstance(part, Node)]


def quoted_name(name: str) -> str:
    """Return a column's name in the quotes that SQLite never takes for a string's."""
    return "`" + name.replace("`", "``") + "`"


def quoted_text(text: str) -> str:
    """Return a text as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def parse(sql: str, parameters: Sequence[Any] | Mapping[str, Any], called: str) -> Node:
    """Return an expression's tree, with its parameters as constants.

    Raise QueryError, which refers to the expression as `called`, if it is malformed.
    """
    return _Parser(sql, parameters, called).whole()


class _Parser:
    def __init__(
        self, sql: str, parameters: Sequence[Any] | Mapping[str, Any], called: str
    ) -> None:
        self._sql, self._parameters, self._called = sql, parameters, called
        found = (_Token(m.lastgroup or "", m[0], *m.span()) for m in _TOKEN.finditer(sql))
        self._tokens = [token for token in found if token.kind != "space"]
        self._tokens.append(_Token("end", "", len(sql), len(sql)))
        self._place, self._numbers, self._highest = 0, dict[str, int](), 0

    def whole(self) -> Node:
        node = self._expression()
        if self._next.kind != "end":
            raise self._unexpected()
        if not isinstance(self._parameters, Mapping) and len(self._parameters) != self._highest:
            raise self._error(
                f"it has {self._highest} placeholder(s), but {len(self._parameters)} value(s)"
            )
        return node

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
        text, keys = self._next.text, [token.key for token in self._tokens]
        if unclosed := next((key for key in keys if key in tuple("'\"`[")), None):
            return self._error(f"it has an unmatched {unclosed}")
        if (excess := keys.count("(") - keys.count(")")) or text == ")":
            return self._error(f"it has an unmatched {'(' if excess > 0 else ')'}")
        return self._error(f'syntax error near "{text}"' if text else "it is incomplete")

    def _expression(self, least: int = 1) -> Node:
        """Parse an expression whose operators all have at least some level."""
        start, node = self._next.start, self._operand()
        while True:
            node.typed = self._sql[start : self._tokens[self._place - 1].stop]
            if (level := _LEVEL.get(self._next.key, 0)) < least:
                return node
            node = self._operation(node, self._take().key, level)

    def _operation(self, left: Node, operator: str, level: int) -> Node:
        """Parse what follows an operator. `NOT IN` and its like become a NOT around the rest."""
        if operator == "NOT":
            if self._takes("NULL"):
                return Node("suffix", "NOTNULL", [left])
            if self._next.key not in ("IN", "BETWEEN", *PATTERN_TESTS):
                raise self._unexpected()
            return Node("prefix", "NOT", [self._operation(left, self._take().key, level)])
        if operator in ("ISNULL", "NOTNULL"):
            return Node("suffix", operator, [left])
        if operator == "COLLATE":
            return Node("suffix", f"COLLATE {self._take().sql}", [left])
        if operator == "IS":
            is_negated = self._takes("NOT")
            if self._takes("DISTINCT"):
                self._expect("FROM")
                is_negated = not is_negated
            operator = "IS NOT" if is_negated else "IS"
        parts: list[Node | str] = [
            left,
            self._expression(_TIGHTEST if operator == "IN" else level + 1),
        ]
        if operator == "BETWEEN":
            self._expect("AND")
        if operator == "BETWEEN" or (operator in PATTERN_TESTS and self._takes("ESCAPE")):
            parts.append(self._expression(_EQUALITY + 1))
        return Node("infix", {"==": "=", "<>": "!="}.get(operator, operator), parts)

    def _operand(self) -> Node:
        token = self._take()
        if token.key in ("NOT", "EXISTS", "-", "+", "~"):
            inner = self._expression(_NOT if token.key == "NOT" else _TIGHTEST)
            if token.key == "-" and inner.kind == "constant" and type(inner.value) in (int, float):
                return Node("constant", value=-inner.value)
            return Node("prefix", token.key, [inner])
        if token.key == "(":
            return Node("group", parts=self._rest_of_group())
        if token.key == "CASE":
            return self._case()
        if token.key == "CAST" and self._takes("("):
            inner = self._expression()
            self._expect("AS")
            words = (word for word in self._rest_of_group(False) if isinstance(word, str))
            return Node("cast", " ".join(words).upper(), [inner])
        if token.key in _CONSTANTS:
            return Node("constant", value=_CONSTANTS[token.key])
        if token.kind in ("word", "quoted"):
            return self._name_or_call(token)
        return Node("constant", value=self._value(token))

    def _value(self, token: _Token) -> Any:
        """Return the value of a literal or a parameter."""
        text = token.text
        if token.kind == "string":
            return text[1:-1].replace("''", "'")
        if token.kind == "blob" and len(text) % 2:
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

    def _name_or_call(self, token: _Token) -> Node:
        if self._takes("("):
            node = Node("call", token.name.upper(), [Node("group", parts=self._rest_of_group())])
            while self._next.key in ("FILTER", "OVER"):
                node.parts.append(self._take().text)
                node.parts.append(self._clause_word())
            return node
        sql = token.sql
        while self._takes("."):
            sql += "." + (token := self._take()).sql
        return Node("name", sql, value=token.name)

    def _case(self) -> Node:
        """Parse a CASE as its tests and results in turn, and then any result for ELSE."""
        subject, parts = None if self._next.key == "WHEN" else self._expression(), []
        self._expect("WHEN")
        while True:
            test = self._expression()
            self._expect("THEN")
            parts += [Node("infix", "=", [subject, test]) if subject else test, self._expression()]
            if not self._takes("WHEN"):
                break
        parts += [self._expression()] if self._takes("ELSE") else []
        self._expect("END")
        return Node("case", parts=[*parts])

    def _rest_of_group(self, expects_expression: bool = True) -> list[Node | str]:
        """Parse up to a closing bracket: a list of expressions, or a subquery's words and those."""
        parts: list[Node | str] = []
        while not self._takes(")"):
            if expects_expression and self._next.key not in _CLAUSE_STARTS:
                parts.append(self._expression())
                expects_expression = False
            else:
                expects_expression = self._next.key in _BEFORE_EXPRESSIONS
                parts.append(self._clause_word())
        return parts

    def _clause_word(self) -> Node | str:
        """Return the next word of a subquery as it is, or parse the bracket or parameter there."""
        if self._next.key == ";":
            raise self._unexpected()
        if self._next.key == "(" or self._next.kind == "parameter":
            return self._operand()
        return self._take().sql
