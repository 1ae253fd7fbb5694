"""Matching the names in a pipeline file to the columns of a table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from nbpipeline.errors import DataError, suggest

TARGET = "the target"


def loose(name: str) -> str:
    """The name without letter case, spaces or joining marks: `Plan Type` equals `plan_type`."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def identifier(name: str) -> str:
    """The name as a SQL expression spells it."""
    return '"' + name.replace('"', '""') + '"'


def numbered(position: int) -> str:
    """The name of a column that has none. Positions start at 1."""
    return f"column_{position}"


class Names:
    """A table's column names."""

    def __init__(self, columns: Sequence[str], table: str) -> None:
        self.columns = columns
        self._table = table
        self._alike: dict[str, list[str]] = defaultdict(list)
        for column in columns:
            self._alike[loose(column)].append(column)

    def find(self, name: str) -> str | None:
        """The column that `name` stands for, if any."""
        alike = self._alike.get(loose(name), [])
        matches = [column for column in alike if column == name] or alike
        if len(matches) > 1:
            raise DataError(
                f"{self._table} has {len(matches)} columns that could be {name!r}. "
                "Give each its own name."
            )
        return matches[0] if matches else None

    def at(self, position: str) -> str | None:
        """The column that is `first`, `last`, or at a position counted from 1."""
        number = {"first": "1", "last": str(len(self.columns))}.get(position.lower(), position)
        if number.isdecimal() and 1 <= int(number) <= len(self.columns):
            return self.columns[int(number) - 1]
        return None

    def absent(self, name: str, role: str) -> DataError:
        """The error for a column that is not there."""
        if list(self.columns[:2]) == [numbered(1), numbered(2)] and role == TARGET:
            hint = (
                "It seems to have no header row. Name the target by its position: first, last "
                f"or a number from 1 to {len(self.columns)}. If it has a header, set header: true."
            )
        else:
            hint = suggest(name, self.columns)
            if role == TARGET:
                hint += " If it is in another table, name that in the pipeline file's labels."
        return DataError(f"{self._table} has no column {name!r} ({role}). {hint}")
