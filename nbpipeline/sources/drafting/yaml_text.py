"""Lines of YAML with their comments in a column, which a YAML library cannot write."""

import json
import re

_PLAIN = re.compile(r"""[\w./][\w./'"()+ -]*(?<! )""")
_NOT_TEXT = re.compile(r"(?i)null|true|false|yes|no|on|off|\.inf|\.nan|[\d_.-]+(e[-+]?\d+)?")
_COMMENT_COLUMN = 34
_WIDTH = 96


def line(key: str, value: object, comment: str = "", indent: int = 0) -> str:
    """A key and its value. A long list goes on over further lines."""
    margin = "  " * indent
    start = f"{margin}{scalar(key)}:"
    whole = start if value is None else f"{start} {_value(value)}"
    if len(whole) <= _WIDTH or not isinstance(value, list | tuple):
        return _commented(whole, comment)
    rows = [""]
    for item in value:
        if len(rows[-1]) + len(item) > _WIDTH - 10:
            rows.append("")
        rows[-1] += f" {scalar(item)},"
    items = (f"{margin} {row}" for row in rows)
    return "\n".join([_commented(f"{start} [", comment), *items, f"{margin}]"])


def disabled(key: str, value: str, comment: str) -> str:
    """A line that the user may switch on."""
    return _commented(f"# {line(key, value)}", comment)


def scalar(text: str) -> str:
    """The text, in quotes if any YAML reader would otherwise take it for something else."""
    if _PLAIN.fullmatch(text) and not _NOT_TEXT.fullmatch(text):
        return text
    escaped = (c if c.isprintable() and c not in '"\\' else _escape(c) for c in text)
    return f'"{"".join(escaped)}"'


def _escape(character: str) -> str:
    return json.dumps(character)[1:-1] if character < "\x7f" else f"\\U{ord(character):08x}"


def _commented(text: str, comment: str) -> str:
    words = "".join(c if c.isprintable() else " " for c in comment)
    return f"{text:<{_COMMENT_COLUMN}}  # {words}" if words else text


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key)}: {each}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(scalar, value))}]"
    return scalar(value) if isinstance(value, str) else json.dumps(value)
