"""A query built from the inside out, one subquery for each step of the computation."""

from collections.abc import Iterable, Mapping
from itertools import count

from nbpipeline.delivery.sql.dialects import Dialect
from nbpipeline.errors import ConfigError

SOURCE = "__source"


class Layers:
    """Nested subqueries. The columns that they add have names that start with two underscores."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        self.dialect = dialect
        self._from = f"{table} AS {SOURCE}"
        self._columns: list[str] = []
        self._numbers = count(1)
        self._pinned: set[str] = set()

    def name(self, hint: str) -> str:
        return f"__{hint}{next(self._numbers)}"

    def add(
        self, columns: Mapping[str, str], *, drop: Iterable[str] = (), where: str | None = None
    ) -> None:
        """Computes `columns`, by name, and keeps the earlier columns that are not in `drop`."""
        dropped = set(drop)
        carried = [name for name in self._columns if name not in dropped]
        query = self.select([*carried, *(f"{sql} AS {name}" for name, sql in columns.items())])
        query += f"\nWHERE {where}" if where else ""
        self._from = f"({query}{self.dialect.fence}) AS {self.name('step')}"
        self._columns = [*carried, *columns]

    def keep(self, names: Iterable[str], columns: Mapping[str, str]) -> None:
        """Computes `columns`, and carries along only `names` and the pinned columns."""
        self.add(columns, drop=set(self._columns).difference(names, self._pinned))

    def pin(self, names: Iterable[str]) -> None:
        """These columns reach the outermost query, whatever later steps keep."""
        self._pinned.update(names)

    def select(self, columns: list[str]) -> str:
        if len(columns) > self.dialect.most_columns:
            raise ConfigError(
                f"The model cannot be exported: it needs {len(columns):,} columns in one step, and "
                f"{self.dialect.name} allows {self.dialect.most_columns:,}. Use fewer features."
            )
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {self._from}"
