"""What a name in the pipeline file stands for: a stored column, or an expression over some."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from nbpipeline.errors import ConfigError
from nbpipeline.schema.names import TARGET, Names, loose

_SQL = re.compile(r"""[<>=("~]|::|^not |^case | (is|in|i?like|between|and|or) """, re.IGNORECASE)


@dataclass(frozen=True)
class Computed:
    """An expression, the key that holds it, and what each name in it stands for."""

    key: str
    expression: str
    inputs: tuple[tuple[str, Column], ...]


Column = str | Computed


def stored_in(column: Column) -> list[str]:
    """The stored columns that `column` is, or is computed from."""
    if isinstance(column, str):
        return [column]
    return [stored for _, each in column.inputs for stored in stored_in(each)]


def looks_like_sql(target: str) -> bool:
    """Otherwise a target that is no column's name is a misspelt one."""
    return bool(_SQL.search(target))


class Scope:
    """A table's columns and the derived ones. Each of those sees the ones defined before it."""

    def __init__(self, names: Names, derive: Mapping[str, str]) -> None:
        self.names = names
        self._derive = list(derive.items())
        self._positions = {loose(name): position for position, name in enumerate(derive)}

    def has(self, name: str) -> bool:
        """Whether the table can give `name`, stored or derived."""
        position = self._positions.get(loose(name))
        if position is None:
            return self.names.find(name) is not None
        earlier = self._before(position)
        return all(map(earlier.has, self._names_in(*self._definition(position))))

    def computes(self, text: str) -> bool:
        """Whether the table has all that an expression, or a bare name, reads."""
        try:
            return all(map(self.has, self._names_in(text, "an expression")))
        except ConfigError:
            # It is the name of an absent column, such as `Churn?`, and no valid expression.
            return False

    def column(self, name: str, role: str) -> Column:
        """The stored or derived column called `name`."""
        position = self._positions.get(loose(name))
        if position is not None:
            return self._before(position).expression(*self._definition(position))
        if (stored := self.names.find(name)) is None:
            raise self.names.absent(name, role)
        return stored

    def expression(self, text: str, key: str) -> Column:
        """A SQL expression. A column's bare name needs no quotes, whatever is in it."""
        if self._is_name(text):
            return self.column(text, key)
        inputs = [(name, self.column(name, f"used in {key}")) for name in self._names_in(text, key)]
        return Computed(key, text, tuple(inputs))

    def target(self, text: str) -> Column:
        """The target: a column's name, its position, or an expression."""
        if self._is_name(text):
            return self.column(text, TARGET)
        if placed := self.names.at(text):
            return placed
        if not looks_like_sql(text):
            raise self.names.absent(text, TARGET)
        return self.expression(text, "target")

    def _is_name(self, text: str) -> bool:
        """Names match without their hyphens, but `-a` and `a - b` are sums, not `a` and `a_b`."""
        terms = [term for term in text.split("-") if term.strip()]
        written = text in self.names.columns or text in dict(self._derive)
        if "-" in text and not written and all(map(self._is_name, terms)):
            return False
        return loose(text) in self._positions or self.names.find(text) is not None

    def _names_in(self, text: str, key: str) -> tuple[str, ...]:
        if self._is_name(text):
            return (text,)
        from nbpipeline.sources.sql import columns_in

        return tuple({name.lower(): name for name in columns_in(text, key)}.values())

    def _definition(self, position: int) -> tuple[str, str]:
        name, text = self._derive[position]
        return text, f"derive.{name}"

    def _before(self, position: int) -> Scope:
        return Scope(self.names, dict(self._derive[:position]))
