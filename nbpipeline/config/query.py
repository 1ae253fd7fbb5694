"""The parameters of a source's SQL query: `:day` and `:next_day`."""

import re

# Text, quoted names and comments are matched first, so that a colon in them starts no parameter.
_TOKEN = re.compile(
    r"""
      \b[eE]'(?:\\.|[^'\\])*' | '[^']*' | "[^"]*" | `[^`]*` | (?P<tag>\$\w*\$).*?(?P=tag)
    | --[^\n]* | /\*.*?\*/
    | (?<![:\w\\]):(?P<parameter>day|next_day)(?!\w)
    """,
    re.VERBOSE | re.DOTALL,
)
# What SQLAlchemy takes for a parameter, wherever it stands, unless a backslash comes before it.
_COLON = re.compile(r"(?<![:\w\\]):(?=\w+(?![:\w]))")
_PLUS_NUMBER = re.compile(r"[\s)]*[-+]\s*\d")


def day_parameters(sql: str) -> set[str]:
    """Which of `day` and `next_day` the query uses."""
    return {token["parameter"] for token in _TOKEN.finditer(sql) if token["parameter"]}


def adds_to_a_day(sql: str) -> bool:
    """Whether the query adds a number to a parameter or subtracts one, as in `:day + 1`."""
    parameters = (token for token in _TOKEN.finditer(sql) if token["parameter"])
    return any(_PLUS_NUMBER.match(sql, token.end()) for token in parameters)


def for_sqlalchemy(sql: str) -> str:
    """The query, written so that SQLAlchemy sees these two parameters and no others."""
    # A NUL, which no query holds, stands for a parameter's colon while the others are escaped.
    marked = _TOKEN.sub(lambda t: f"\0{t['parameter']}" if t["parameter"] else t[0], sql)
    # The space lets SQLAlchemy see the parameter in `:day::date`.
    return re.sub(r"\0(\w+)", r":\1 ", _COLON.sub(r"\\:", marked))
