"""Derived columns, which are DuckDB expressions, written for PostgreSQL.

The two share much syntax but not its meaning: 7 / 2 is 3.5 in one and 3 in the other. So only the
forms listed here are carried over, each for the types on which the results agree.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nbpipeline.delivery.quoting import identifier
from nbpipeline.delivery.sql.dialects import DOUBLE, Dialect
from nbpipeline.sources.scope import Computed

Node = dict[str, Any]


class Typed(NamedTuple):
    """`kind` is a column type, "decimal" or "null"; empty where only the database knows it."""

    sql: str
    kind: str


class UntranslatableError(Exception):
    """Names the part of an expression that cannot be carried over."""


# From narrow to wide: a mix of them takes the widest.
_NUMBERS = ("integer", "decimal", "number")
_ANY_NUMBER = "(integer|decimal|number)"
_WIDEST = ""
_FIRST, _SECOND = (f"CAST({{{position}}} AS {DOUBLE})" for position in (0, 1))
_PARTS = {
    **{part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute")},
    **{"dayofmonth": "day", "dayofyear": "doy", "doy": "doy", "isodow": "isodow"},
    **{"dayofweek": "dow", "weekday": "dow", "dow": "dow"},
}
_ONE, _TWO = _ANY_NUMBER, f"{_ANY_NUMBER} {_ANY_NUMBER}"
_DIVISION = f"CASE WHEN {{1}} = 0 THEN {_FIRST} * 'Infinity' ELSE {_FIRST} / {_SECOND} END"
# The name, a pattern for the kinds of its arguments, PostgreSQL's form, and the result's kind.
_FORMS: tuple[tuple[str, str, str, str], ...] = (
    *((sign, _TWO, f"({{0}} {sign} {{1}})", _WIDEST) for sign in "+-*"),
    ("-", _ONE, "(- {0})", _WIDEST),
    ("/", _TWO, _DIVISION, "number"),
    ("//", "integer integer", "({0} / NULLIF({1}, 0))", "integer"),
    ("%", "integer integer", "mod({0}, NULLIF({1}, 0))", "integer"),
    ("abs", _ONE, "abs({0})", _WIDEST),
    *((name, _ONE, f"{name}({_FIRST})", "number") for name in ("floor", "ceil", "ceiling")),
    ("round", "number", "(trunc({0}) + trunc(2 * ({0} - trunc({0}))))", "number"),
    ("sqrt", _ONE, f"CASE WHEN {{0}} >= 0 THEN sqrt({_FIRST}) END", "number"),
    ("ln", _ONE, f"CASE WHEN {{0}} > 0 THEN ln({_FIRST}) END", "number"),
    *(
        (name, _ONE, f"CASE WHEN {{0}} > 0 THEN log({_FIRST}) END", "number")
        for name in ("log", "log10")
    ),
    ("||", "(text|integer) (text|integer)", "(CAST({0} AS TEXT) || {1})", "text"),
    *((name, "text", f"{name}({{0}})", "text") for name in ("lower", "upper", "trim")),
    ("length", "text", "CAST(length({0}) AS BIGINT)", "integer"),
    *(
        (name, "text integer", f"{name}({{0}}, CAST({{1}} AS INTEGER))", "text")
        for name in ("left", "right")
    ),
    ("contains", "text text", "(strpos({0}, {1}) > 0)", "boolean"),
    ("starts_with", "text text", "starts_with({0}, {1})", "boolean"),
    *(
        (sign, "text text", f"({{0}} {words} {{1}} ESCAPE '')", "boolean")
        for sign, words in {
            "~~": "LIKE",
            "!~~": "NOT LIKE",
            "~~*": "ILIKE",
            "!~~*": "NOT ILIKE",
        }.items()
    ),
    *(
        (name, "time", f"CAST(date_part('{part}', {{0}}) AS BIGINT)", "integer")
        for name, part in _PARTS.items()
    ),
    ("dayname", "time", "to_char({0}, 'FMDay')", "text"),
    ("monthname", "time", "to_char({0}, 'FMMonth')", "text"),
    (
        "date_diff day",
        "time time",
        "CAST(CAST({1} AS DATE) - CAST({0} AS DATE) AS BIGINT)",
        "integer",
    ),
    ("a cast to double", _ONE, _FIRST, "number"),
    ("a cast to integer", f"{_ONE}|boolean", "CAST({0} AS INTEGER)", "integer"),
    ("a cast to bigint", _ONE, "CAST({0} AS BIGINT)", "integer"),
    ("a cast to varchar", "text|integer|boolean", "CAST({0} AS TEXT)", "text"),
    ("a cast to date", "time|text", "CAST({0} AS DATE)", "time"),
)
_TYPE_ALIASES = {"text": "varchar", "string": "varchar", "int": "integer", "float8": "double"}
_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}


def translate(column: Computed, kinds: Mapping[str, str], dialect: Dialect) -> Typed:
    """`kinds` has the columns that the expression reads, by their names in lower case."""
    from nbpipeline.sources.sql import parse

    return _Translator(kinds, dialect).node(parse(column.expression, column.key))


class _Translator:
    def __init__(self, kinds: Mapping[str, str], dialect: Dialect) -> None:
        self._kinds, self._dialect = kinds, dialect

    def node(self, node: Node) -> Typed:
        match node["class"]:
            case "COLUMN_REF" if len(node["column_names"]) == 1:
                name = node["column_names"][0].lower()
                return Typed(identifier(name), self._kinds[name])
            case "CONSTANT":
                return self._constant(node["literal"]["kind"], node["literal"].get("text", ""))
            case "FUNCTION":
                arguments = [argument["expression"] for argument in node["arguments"]]
                return self._function(node["function_name"].lower(), arguments)
            case "CAST" if not node["try_cast"]:
                name = node["type_expr"]["type_name"].lower()
                return _listed(
                    f"a cast to {_TYPE_ALIASES.get(name, name)}", [self.node(node["child"])]
                )
            case "COMPARISON" if node["type"] in _COMPARISONS:
                left, right = self._compared([node["left"], node["right"]])
                return Typed(f"({left} {_COMPARISONS[node['type']]} {right})", "boolean")
            case "BETWEEN":
                value, low, high = self._compared(
                    [node[key] for key in ("input", "lower", "upper")]
                )
                return Typed(f"({value} BETWEEN {low} AND {high})", "boolean")
            case "CONJUNCTION":
                word = node["type"].removeprefix("CONJUNCTION_")
                return Typed(f"({f' {word} '.join(map(self._truth, node['children']))})", "boolean")
            case "CASE":
                checks = [(check["when_expr"], check["then_expr"]) for check in node["case_checks"]]
                return self._case(checks, node["else_expr"])
            case "OPERATOR":
                return self._operator(node["type"], node["children"])
        raise UntranslatableError(node["type"].lower().replace("_", " "))

    def _constant(self, kind: str, text: str) -> Typed:
        match kind:
            case "NULL_LITERAL":
                return Typed("NULL", "null")
            case "STRING":
                return Typed(self._dialect.text(text), "text")
            case "BOOLEAN":
                return Typed(text, "boolean")
            case "INTEGER":
                return Typed(f"({int(text)})", "integer")
            case "NUMERIC" if "e" in text.lower():
                return Typed(f"CAST({text} AS {DOUBLE})", "number")
            case "NUMERIC":
                return Typed(f"({text})", "decimal")
        raise UntranslatableError(f"the constant {text}")

    def _function(self, name: str, arguments: list[Node]) -> Typed:
        literals = [argument.get("literal", {}).get("text", "") for argument in arguments]
        if name == "if" and len(arguments) == 3:
            return self._case([(arguments[0], arguments[1])], arguments[2])
        if name in ("date_part", "datepart"):
            return self._function(literals[0].lower(), arguments[1:])
        if name in ("date_diff", "datediff"):
            return self._function(f"date_diff {literals[0].lower()}", arguments[1:])
        parts = [self.node(argument) for argument in arguments]
        listed = ", ".join(part.sql for part in parts)
        if name in ("coalesce", "ifnull"):
            return Typed(f"COALESCE({listed})", _common(parts))
        if name == "nullif" and _common(parts) == parts[0].kind:
            return Typed(f"NULLIF({listed})", parts[0].kind)
        if name in ("greatest", "least") and _common(parts) != "text":
            return Typed(f"{name}({listed})", _common(parts))
        # The two count differently from the end of a text.
        forwards = all(literal.isdecimal() and int(literal) for literal in literals[1:])
        if name in ("substr", "substring") and forwards and parts[0].kind == "text":
            return Typed(f"substr({listed})", "text")
        return _listed(name, parts)

    def _operator(self, name: str, children: list[Node]) -> Typed:
        match name:
            case "OPERATOR_COALESCE":
                return self._function("coalesce", children)
            case "OPERATOR_NOT":
                return Typed(f"(NOT {self._truth(children[0])})", "boolean")
            case "OPERATOR_IS_NULL" | "OPERATOR_IS_NOT_NULL":
                test = name.removeprefix("OPERATOR_").replace("_", " ")
                return Typed(f"({self.node(children[0]).sql} {test})", "boolean")
            case "COMPARE_IN" | "COMPARE_NOT_IN":
                value, *choices = self._compared(children)
                test = name.removeprefix("COMPARE_").replace("_", " ")
                return Typed(f"({value} {test} ({', '.join(choices)}))", "boolean")
        raise UntranslatableError(name.lower().replace("_", " "))

    def _case(self, checks: Sequence[tuple[Node, Node]], otherwise: Node) -> Typed:
        results = [self.node(result) for _, result in checks]
        last = self.node(otherwise)
        branches = " ".join(
            f"WHEN {self._truth(condition)} THEN {result.sql}"
            for (condition, _), result in zip(checks, results, strict=True)
        )
        return Typed(f"CASE {branches} ELSE {last.sql} END", _common([*results, last]))

    def _truth(self, node: Node) -> str:
        condition = self.node(node)
        _common([condition, Typed("true", "boolean")])
        return condition.sql

    def _compared(self, nodes: Sequence[Node]) -> list[str]:
        parts = [self.node(node) for node in nodes]
        # Both read a quoted constant as whatever it is compared with.
        typed = [
            part
            for node, part in zip(nodes, parts, strict=True)
            if node["class"] != "CONSTANT" or part.kind != "text"
        ]
        collation = ' COLLATE "C"' if _common(typed) in ("text", "null") else ""
        return [part.sql + collation * (part.kind == "text") for part in parts]


def _listed(name: str, parts: Sequence[Typed]) -> Typed:
    kinds = " ".join(part.kind for part in parts)
    for known, accepted, form, kind in _FORMS:
        if known == name and re.fullmatch(accepted, kinds):
            return Typed(form.format(*(part.sql for part in parts)), kind or _common(parts))
    raise UntranslatableError(f"{name} of {' and '.join(part.kind for part in parts) or 'nothing'}")


def _common(parts: Sequence[Typed]) -> str:
    kinds = {part.kind for part in parts} - {"null"} or {"null"}
    if kinds <= set(_NUMBERS):
        return max(kinds, key=_NUMBERS.index)
    if len(kinds) > 1:
        raise UntranslatableError(f"a mix of {' and '.join(sorted(kinds))}")
    return kinds.pop()
