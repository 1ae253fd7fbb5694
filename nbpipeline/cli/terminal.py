"""Printing. Users' text is never read as markup or as terminal codes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+×÷]?[\d.,]+%?|-?")

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text)), style)


def say(text: object = "", style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def labelled(label: str, text: str, style: str = "") -> None:
    console.print(plain(f"{label:<9} ", "bold") + plain(text, style), soft_wrap=True)


def complain(text: str) -> None:
    errors.print(plain("Error: ", "bold red") + plain(text), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        numeric = all(_NUMBER.fullmatch(row[index].plain) for row in cells)
        grid.add_column(plain(title), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        grid.add_row(*row)
    # A pipe has no width, and a version or an id that is folded cannot be searched for.
    (console if console.is_terminal else Console(width=200)).print(grid)


def figure(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def near(location: str) -> str:
    """A path as short as the working folder allows."""
    path = Path(location)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else location
