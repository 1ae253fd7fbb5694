"""Derived columns, which are DuckDB expressions, written for PostgreSQL.

The two share much syntax but not its meaning: 7 / 2 is 3.5 in one and 3 in the other. So only the
forms listed here are carried over, each for the types on which the results agree. A general
transpiler does not keep the meaning of rounding, of LIKE, or of a division by zero.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nbpipeline.delivery.sql.dialects import DOUBLE, Dialect
from nbpipeline.schema.names import identifier
from nbpipeline.sources.scope import Computed

Node = dict[str, Any]


class Typed(NamedTuple):
    """SQL and its type: a column type, "decimal", "null", or empty if only the database knows."""

    sql: str
    kind: str


class UntranslatableError(Exception):
    """Names the part of an expression that cannot be carried over."""


# These run from narrow to wide. An expression that mixes them has the widest type.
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
_LIKES = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"}
_DAYS_BETWEEN = "CAST(CAST({1} AS DATE) - CAST({0} AS DATE) AS BIGINT)"
# Each form has DuckDB's names for it, a pattern for the types of its arguments, PostgreSQL's SQL,
# and the type of its result.
_FORMS: tuple[tuple[str, str, str, str], ...] = (
    ("+,-,*", _TWO, "({0} {name} {1})", _WIDEST),
    ("-,abs", _ONE, "({name}({0}))", _WIDEST),
    ("/", _TWO, _DIVISION, "number"),
    ("//", "integer integer", "({0} / NULLIF({1}, 0))", "integer"),
    ("%", "integer integer", "mod({0}, NULLIF({1}, 0))", "integer"),
    ("floor,ceil,ceiling", _ONE, f"{{name}}({_FIRST})", "number"),
    ("round", "number", "(trunc({0}) + trunc(2 * ({0} - trunc({0}))))", "number"),
    ("sqrt", _ONE, f"CASE WHEN {{0}} >= 0 THEN sqrt({_FIRST}) END", "number"),
    ("ln,log,log10", _ONE, f"CASE WHEN {{0}} > 0 THEN {{name}}({_FIRST}) END", "number"),
    ("||", "(text|integer) (text|integer)", "(CAST({0} AS TEXT) || {1})", "text"),
    ("lower,upper,trim", "text", "{name}({0})", "text"),
    ("length", "text", "CAST(length({0}) AS BIGINT)", "integer"),
    ("left,right", "text integer", "{name}({0}, CAST({1} AS INTEGER))", "text"),
    ("contains", "text text", "(strpos({0}, {1}) > 0)", "boolean"),
    ("starts_with", "text text", "starts_with({0}, {1})", "boolean"),
    (",".join(_LIKES), "text text", "({0} {name} {1} ESCAPE '')", "boolean"),
    (",".join(_PARTS), "time", "CAST(date_part('{name}', {0}) AS BIGINT)", "integer"),
    ("dayname", "time", "to_char({0}, 'FMDay')", "text"),
    ("monthname", "time", "to_char({0}, 'FMMonth')", "text"),
    ("date_diff day", "time time", _DAYS_BETWEEN, "integer"),
    ("a cast to double", _ONE, _FIRST, "number"),
    ("a cast to integer", f"{_ONE}|boolean", "CAST({0} AS INTEGER)", "integer"),
    ("a cast to bigint", _ONE, "CAST({0} AS BIGINT)", "integer"),
    ("a cast to varchar", "text|integer|boolean", "CAST({0} AS TEXT)", "text"),
    ("a cast to date", "time|text", "CAST({0} AS DATE)", "time"),
)
_TYPE_ALIASES = {"text": "varchar", "string": "varchar", "int": "integer", "float8": "double"}
_COMPARISONS = {
    "COMPARE_EQUAL": "{0} = {1}",
    "COMPARE_NOTEQUAL": "{0} <> {1}",
    "COMPARE_LESSTHAN": "{0} < {1}",
    "COMPARE_GREATERTHAN": "{0} > {1}",
    "COMPARE_LESSTHANOREQUALTO": "{0} <= {1}",
    "COMPARE_GREATERTHANOREQUALTO": "{0} >= {1}",
    "COMPARE_DISTINCT_FROM": "{0} IS DISTINCT FROM {1}",
    "COMPARE_NOT_DISTINCT_FROM": "{0} IS NOT DISTINCT FROM {1}",
    "COMPARE_BETWEEN": "{0} BETWEEN {1} AND {2}",
    "COMPARE_IN": "{0} IN ({rest})",
    "COMPARE_NOT_IN": "{0} NOT IN ({rest})",
    "OPERATOR_IS_NULL": "{0} IS NULL",
    "OPERATOR_IS_NOT_NULL": "{0} IS NOT NULL",
}
_OPERANDS = ("left", "right", "input", "lower", "upper")


def translate(column: Computed, kinds: Mapping[str, str], dialect: Dialect) -> Typed:
    """`kinds` has the columns that the expression reads, by their names in lower case."""
    from nbpipeline.sources.sql import parse

    try:
        return _Translator(kinds, dialect).node(parse(column.expression, column.key))
    except RecursionError:
        raise UntranslatableError("hundreds of nested terms") from None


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
            case _ if node["type"] in _COMPARISONS:
                operands = node.get("children") or [node[key] for key in _OPERANDS if key in node]
                parts = self._compared(operands)
                sql = _COMPARISONS[node["type"]].format(*parts, rest=", ".join(parts[1:]))
                return Typed(f"({sql})", "boolean")
            case "CONJUNCTION":
                word = node["type"].removeprefix("CONJUNCTION_")
                return Typed(f"({f' {word} '.join(map(self._truth, node['children']))})", "boolean")
            case "CASE":
                checks = [(check["when_expr"], check["then_expr"]) for check in node["case_checks"]]
                return self._case(checks, node["else_expr"])
            case "OPERATOR" if node["type"] == "OPERATOR_COALESCE":
                return self._function("coalesce", node["children"])
            case "OPERATOR" if node["type"] == "OPERATOR_NOT":
                return Typed(f"(NOT {self._truth(node['children'][0])})", "boolean")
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
        # Only positive positions are allowed, since the databases differ on the others.
        forwards = all(literal.isdecimal() and int(literal) for literal in literals[1:])
        if name in ("substr", "substring") and forwards and parts[0].kind == "text":
            return Typed(f"substr({listed})", "text")
        return _listed(name, parts)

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
    for names, accepted, form, kind in _FORMS:
        if name in names.split(",") and re.fullmatch(accepted, kinds):
            sql = form.format(*(part.sql for part in parts), name=(_PARTS | _LIKES).get(name, name))
            return Typed(sql, kind or _common(parts))
    raise UntranslatableError(f"{name} of {' and '.join(part.kind for part in parts) or 'nothing'}")


def _common(parts: Sequence[Typed]) -> str:
    kinds = {part.kind for part in parts} - {"null"} or {"null"}
    if kinds <= set(_NUMBERS):
        return max(kinds, key=_NUMBERS.index)
    if len(kinds) > 1:
        raise UntranslatableError(f"a mix of {' and '.join(sorted(kinds))}")
    return kinds.pop()
