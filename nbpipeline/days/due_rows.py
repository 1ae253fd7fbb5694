"""The accepted rows that fall due on one day, gathered from the days on which they were scored."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.checks.results import Account
from nbpipeline.checks.suite import Verdict
from nbpipeline.config import ResolvedPipeline
from nbpipeline.days.checked import CheckedDay
from nbpipeline.days.due import row_days_of
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.sources.columns import DAY, DUE, ROW
from nbpipeline.store import fingerprint


@dataclass(frozen=True)
class DueRows:
    """Stands in for a `CheckedDay` of one part. Each row has the `DAY` on which it was scored."""

    space: Workspace
    day: date
    parts = range(1)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.day, [rows.fingerprint for rows in self._days])

    @property
    def absent(self) -> list[str]:
        return list(dict.fromkeys(name for rows in self._days for name in rows.absent))

    @property
    def read(self) -> int:
        return len(self.accepted(0))

    def verdict(self) -> tuple[Account, Verdict]:
        """Each row was checked on its own day. The rows of a day that was refused stay out."""
        if not self._usable:
            raise DataError("Its rows were all refused on the days on which they were read.")
        return Account(read=self.read, accepted=self.read), Verdict((), None)

    def accepted(self, index: int) -> pa.Table:
        return self.space.tables.get(self.fingerprint, lambda: self._gathered(None))

    def as_seen_by(self, model: ResolvedPipeline, rows: pa.Table, index: int) -> pa.Table:
        if self.space.pipeline.scores_alike(model):
            return rows
        own = self._gathered(model)
        own = own.take(pc.index_in(_places(rows), _places(own)))
        added = [name for name in rows.column_names if name not in self.accepted(0).column_names]
        return pa.table([*own.columns, *rows.select(added).columns], [*own.column_names, *added])

    def _gathered(self, model: ResolvedPipeline | None) -> pa.Table:
        tables = []
        for checked in self._usable:
            day = checked.revision.day
            for index in checked.parts:
                rows = checked.accepted(index)
                due = np.maximum(np.asarray(rows[DUE]), np.datetime64(day))
                rows = rows.filter(due == np.datetime64(self.day))
                rows = checked.as_seen_by(model, rows, index) if model else rows
                tables.append(rows.append_column(DAY, pa.repeat(day, len(rows))))
        return pa.concat_tables(tables, promote_options="permissive").combine_chunks()

    @cached_property
    def _days(self) -> list[CheckedDay]:
        space = self.space

        def checked(day: date) -> CheckedDay:
            revision = space.rows.revision(day)
            assert revision
            key = ("checked", day, space.store.commits)
            return space.memo(key, lambda: CheckedDay(space, revision, features=True, labels=False))

        return list(map(checked, row_days_of(space, self.day)))

    @cached_property
    def _usable(self) -> list[CheckedDay]:
        def passes(rows: CheckedDay) -> bool:
            try:
                return not rows.verdict()[1].refusal
            except DataError:
                return False

        memo = self.space.memo
        return [
            one for one in self._days if memo(("passes", one.fingerprint), partial(passes, one))
        ]


def _places(rows: pa.Table) -> pa.Array:
    return pa.array((rows[DAY].cast(pa.int32()).to_numpy().astype(np.int64) << 40) + rows[ROW])
