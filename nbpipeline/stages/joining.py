"""Joining a day's stored labels to its stored rows, by id."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.sources.columns import LABEL, WEIGHT
from nbpipeline.stages.inspection import Inspection
from nbpipeline.store.tables import KEY


@dataclass
class LabelJoin:
    labels: Inspection

    def joined(self, rows: pa.Table, index: int) -> pa.Table:
        """These rows of the part `index`, with their labels and weights."""
        pipeline, parts = self.labels.run.pipeline, self.labels.parts
        found = None
        # One source read twice gives its rows in one order, so a large day's labels need no memory.
        if len(parts) > 1 and index in parts and not pipeline.labels:
            found = _looked_up(self._by_key([index]), rows)
        if found is None or not found[KEY].equals(rows[KEY]):
            found = _looked_up(self._all, rows)
        rows = rows.append_column(LABEL, found[LABEL])
        return rows.append_column(WEIGHT, found[WEIGHT]) if pipeline.weight else rows

    @cached_property
    def _all(self) -> pa.Table:
        return self._by_key(self.labels.parts)

    def _by_key(self, parts: Iterable[int]) -> pa.Table:
        """Keys, labels and weights, sorted by key, and a last row for the ids not listed."""
        source = self.labels.run.pipeline.labels
        default = pa.scalar(source.default if source else None, pa.string())
        tables = []
        for index in parts:
            rows = self.labels.rows(index)
            labels = rows[LABEL].cast(pa.string()).fill_null(default)
            if (passed := self.labels.passed(index, rows)) is not None:
                labels = pc.if_else(passed, labels, None)
            weights = rows[WEIGHT] if WEIGHT in rows.column_names else np.ones(len(rows))
            tables.append(pa.table({KEY: rows[KEY], LABEL: labels, WEIGHT: weights}))
        last_key = np.array([np.iinfo(np.uint64).max], np.uint64)
        tables.append(pa.table({KEY: last_key, LABEL: pa.repeat(default, 1), WEIGHT: [1.0]}))
        return pa.concat_tables(tables).sort_by(KEY).combine_chunks()


def _looked_up(by_key: pa.Table, rows: pa.Table) -> pa.Table:
    known, wanted = by_key[KEY].to_numpy(), rows[KEY].to_numpy()
    places = np.searchsorted(known, wanted)
    return by_key.take(np.where(known[places] == wanted, places, len(known) - 1))
