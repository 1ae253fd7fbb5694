"""SQL expressions over one row, run by a DuckDB that can reach no file and no network."""

import json
import os
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from nbpipeline.errors import ConfigError, DataError, suggest
from nbpipeline.sources.limits import MOST_EXPRESSION_DEPTH

_LOCKED_DOWN: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "max_expression_depth": MOST_EXPRESSION_DEPTH,
    "threads": 1,
}
_OTHER_ROWS = "reads other rows"
_VOLATILE = "can give another value on another run"
_REFUSED_CLASSES = {
    "WINDOW": f"a window function {_OTHER_ROWS}",
    "SUBQUERY": f"a subquery {_OTHER_ROWS}",
    "STAR": "* does not name its columns",
    "POSITIONAL_REFERENCE": "# does not name its column",
    "PARAMETER": "it has a parameter that nothing fills",
}
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# DuckDB calls these volatile because they read the time zone, which is fixed here.
_ZONED = {"timezone", "make_timestamptz"}

Node = dict[str, Any]

_connections = threading.local()


@cache
def columns_in(expression: str, key: str) -> tuple[str, ...]:
    """The columns that `expression` reads. It is refused if it could see beyond its own row."""
    tree = parse(expression, key)
    if refusal := next(_refusals(tree), None):
        raise ConfigError(
            f"{key}: {expression} is not allowed: {refusal}. An expression may use only its own "
            "row, so that no score depends on the future. Compute the rest in the source."
        )
    return tuple(dict.fromkeys(_columns(tree)))


def evaluate(expression: str, key: str, inputs: pa.Table, zone: str) -> tuple[pa.Array, pa.Array]:
    """The expression's value for each row, and a mask of the rows on which it fails."""
    # The line break ends a comment that the expression may close with.
    both = f"TRY(({expression}\n)), TRY(({expression}\n) IS NULL) IS NULL"
    try:
        result = connection(zone).from_arrow(inputs).project(both).to_arrow_table()
    except duckdb.Error as error:
        raise DataError(
            f"{key}: {expression} cannot be computed. {first_line(error)} "
            "If a column has the wrong type, set it under the source's types."
        ) from None
    values, failed = (column.combine_chunks() for column in result.columns)
    return values, failed


def parse(expression: str, key: str) -> Node:
    """The syntax tree. It is parsed bare and in brackets, to prove that it is one expression."""
    trees: list[Node] = []
    for query in (f"SELECT {expression}", f"SELECT ({expression}\n)"):
        ((text,),) = _connection().execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        parsed = json.loads(text)
        if "max_expression_depth" in parsed.get("error_message", ""):
            raise ConfigError(
                f"{key} nests over {MOST_EXPRESSION_DEPTH} operations, which is the limit. "
                "Split it into several columns in derive."
            )
        statements = parsed.get("statements", [])
        selected = statements[0]["node"].get("select_list", []) if len(statements) == 1 else []
        if len(selected) != 1:
            raise ConfigError(
                f"{key}: {expression} is not a SQL expression: "
                f"{parsed.get('error_message', 'it has more than one part')}. Put a column's name "
                'in double quotes if it has spaces or is a word of SQL, such as "at", and text in '
                "single quotes."
            )
        trees += selected
    return trees[-1]


def connection(zone: str) -> duckdb.DuckDBPyConnection:
    """This thread's connection to the locked-down database, in that time zone."""
    if getattr(_connections, "zone", None) != zone:
        _connection().execute("SET SESSION TimeZone = ?", [zone]).fetchall()
        _connections.zone = zone
    return _connection()


def is_aggregate(function: str) -> bool:
    return any(kind == "aggregate" for kind, _, _ in _functions().get(function, ()))


@cache
def is_keyword(word: str) -> bool:
    """Whether a column of this name needs quotes."""
    query = "SELECT 1 FROM duckdb_keywords() WHERE keyword_name = ? "
    query += "AND keyword_category <> 'unreserved'"
    return bool(_connection().execute(query, [word.lower()]).fetchall())


def columns_in_window(windowed: str, written: str, key: str) -> tuple[str, ...]:
    """The columns of an expression whose aggregates have `OVER ()`. All must be within one."""
    tree = parse(windowed, key)
    windows = [node for node, _ in _nodes(tree) if node["class"] == "WINDOW"]
    refusals = [why for why in _refusals(tree) if why != _REFUSED_CLASSES["WINDOW"]]
    if len(list(_columns(tree))) != sum(len(list(_columns(window))) for window in windows):
        refusals.append("it reads a column outside an aggregate, or nests one in another")
    if refusals:
        raise ConfigError(f"{key}: {written} is not allowed: {refusals[0]}.")
    return tuple(dict.fromkeys(_columns(tree)))


def _connection() -> duckdb.DuckDBPyConnection:
    if not hasattr(_connections, "own"):
        _connections.own = _database(os.getpid()).cursor()
    connection: duckdb.DuckDBPyConnection = _connections.own
    return connection


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Opening a database takes many milliseconds, so a process's threads share one."""
    return duckdb.connect(config=_LOCKED_DOWN)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition("Error: ")[2].rstrip(".") + "."


def _nodes(tree: Node) -> Iterator[tuple[Node, frozenset[str]]]:
    """Every node, in order, with the lambda parameters that it sees. A long sum nests deeply."""
    stack: list[tuple[Any, frozenset[str]]] = [(tree, frozenset())]
    while stack:
        node, parameters = stack.pop()
        if isinstance(node, dict) and "class" in node:
            yield node, parameters
            if node["class"] == "LAMBDA" and node.get("syntax_type") == "LAMBDA_KEYWORD":
                parameters = parameters.union(_columns(node["lhs"]))
        if isinstance(node, dict | list):
            children = list(node.values()) if isinstance(node, dict) else node
            stack += [(child, parameters) for child in reversed(children)]


def _columns(tree: Node) -> Iterator[str]:
    for node, parameters in _nodes(tree):
        if node["class"] == "COLUMN_REF" and node["column_names"][0] not in parameters:
            yield node["column_names"][0]


def _refusals(tree: Node) -> Iterator[str]:
    for node, _ in _nodes(tree):
        if node["class"] in _REFUSED_CLASSES:
            yield _REFUSED_CLASSES[node["class"]]
        elif node["class"] == "COLUMN_REF" and node["column_names"][0].lower() in _CLOCK_WORDS:
            yield f"{node['column_names'][0]} reads the clock"
        elif node["class"] == "FUNCTION" and not node["is_operator"]:
            name = node["function_name"].lower()
            if name == "age" and len(node["arguments"]) < 2:
                yield "age() of one time reads the clock"
            elif refusal := _function_refusal(name):
                yield f"{name}() {refusal}"


@cache
def _function_refusal(name: str) -> str | None:
    forms = _functions().get(name)
    if forms is None:
        raise ConfigError(f"{name}() is not a function of DuckDB. {suggest(name, _functions())}")
    for kind, _, definition in forms:
        if kind == "macro" and (inner := next(_refusals(parse(definition, name)), None)):
            return f"is made of others, and {inner}"
    kinds = {kind for kind, _, _ in forms}
    consistent = any(form[:2] == ("scalar", "CONSISTENT") for form in forms)
    if consistent or "macro" in kinds or name in _ZONED:
        return None
    return _VOLATILE if "scalar" in kinds else _OTHER_ROWS


@cache
def _functions() -> dict[str, list[tuple[str, str, str]]]:
    functions: dict[str, list[tuple[str, str, str]]] = {}
    query = (
        "SELECT function_name, function_type, stability, macro_definition FROM duckdb_functions()"
    )
    for name, kind, stability, definition in _connection().execute(query).fetchall():
        functions.setdefault(name, []).append((kind, stability, definition))
    return functions
