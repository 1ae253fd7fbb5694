"""Joining a day's stored labels to its stored rows, by id."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.days.checked import CheckedDay
from nbpipeline.schema.labels import class_of
from nbpipeline.sources.columns import KEY, KNOWN, LABEL, ROW, WEIGHT


@dataclass(frozen=True)
class LabelJoin:
    labels: CheckedDay
    # Whether a row that is not listed gets the pipeline's default label.
    with_default: bool = True

    def joined(self, rows: pa.Table, index: int) -> pa.Table:
        """These rows of the part `index`, with their labels and weights."""
        pipeline, parts = self.labels.space.pipeline, self.labels.parts
        found = None
        # One source read twice gives its rows in one order, so a large day's labels need no memory.
        if len(parts) > 1 and index in parts and not (pipeline.labels or pipeline.label_due):
            found = _looked_up(self._by_key([index]), rows)
        if found is None or not found[KEY].equals(rows[KEY]):
            found = _looked_up(self._all, rows)
        rows = rows.append_column(LABEL, found[LABEL])
        return rows.append_column(WEIGHT, found[WEIGHT]) if pipeline.weight else rows

    @cached_property
    def _all(self) -> pa.Table:
        return self._by_key(self.labels.parts)

    @cached_property
    def _default(self) -> pa.Scalar:
        pipeline = self.labels.space.pipeline
        default = pipeline.labels.default if pipeline.labels and self.with_default else None
        return pa.scalar(default and (class_of(default, pipeline.classes) or default), pa.string())

    def _by_key(self, parts: Iterable[int]) -> pa.Table:
        """Keys, labels and weights, sorted by key, and a last row for the ids not listed.

        Of an id's dated labels, the latest comes first, and so is the one that is found.
        """
        unlisted = {
            KEY: np.array([np.iinfo(np.uint64).max], np.uint64),
            LABEL: pa.repeat(self._default, 1),
            WEIGHT: [1.0],
            KNOWN: pa.nulls(1, pa.date32()),
        }
        tables = pa.concat_tables([*map(self._usable, parts), pa.table(unlisted)])
        dated = tables[KNOWN].null_count < len(tables)
        order = [(KEY, "ascending"), *([(KNOWN, "descending")] if dated else [])]
        return tables.sort_by(order).combine_chunks()

    def _usable(self, index: int) -> pa.Table:
        """A part's labels, with null for a bad one.

        The filter chose the rows on their own day, so a label counts even if the filter would
        drop its row by now. Otherwise a row whose outcome changed its status would lose it.
        """
        rows, classes = self.labels.typed(index), pa.array(self.labels.space.pipeline.classes)
        labels = rows[LABEL].cast(pa.string()).fill_null(self._default)
        usable = pc.is_in(labels, classes)
        if rejected := self.labels.quarantined(index):
            usable = pc.and_not(usable, pc.is_in(rows[ROW], rejected[ROW]))
        names = rows.column_names
        return pa.table(
            {
                KEY: rows[KEY],
                LABEL: pc.if_else(usable, labels, None),
                WEIGHT: rows[WEIGHT].fill_null(1.0) if WEIGHT in names else np.ones(len(rows)),
                KNOWN: rows[KNOWN] if KNOWN in names else pa.nulls(len(rows), pa.date32()),
            }
        )


def _looked_up(by_key: pa.Table, rows: pa.Table) -> pa.Table:
    known, wanted = by_key[KEY].to_numpy(), rows[KEY].to_numpy()
    places = np.searchsorted(known, wanted)
    return by_key.take(np.where(known[places] == wanted, places, len(known) - 1))
