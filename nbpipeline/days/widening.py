"""Adding source columns to a stored day. The columns that it has stay as they were first read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.days.parts import (
    DayCells,
    cell_keys,
    stored_cells,
    without_stored_values,
    write_parts,
)
from nbpipeline.days.workspace import Workspace
from nbpipeline.schema.cells import decoded
from nbpipeline.schema.names import Names, loose
from nbpipeline.schema.spelling import Spelling
from nbpipeline.sources.columns import KEY, ROW, TIME
from nbpipeline.store.records import Revision


def widened(space: Workspace, stored: Revision, fresh: Revision) -> Revision:
    """The stored rows with the fresh reading's further columns, joined by id.

    Rows without an id are recognised by the cells that both readings have. A stored row that the
    source has lost gets no value.
    """
    _, outdated = without_stored_values(space.pipeline, stored)
    kept = [name for name in stored.columns if loose(name) not in outdated]
    have = set(map(loose, kept))
    added = [name for name in fresh.columns if loose(name) not in have]
    if not added:
        return stored.model_copy(update={"supersedes": False})
    by_id = all(part.has_ids for part in (*stored.parts, *fresh.parts))
    shared = None if by_id else [name for name in fresh.columns if loose(name) in have]

    def tables(revision: Revision) -> Iterator[pa.Table]:
        return (stored_cells(space.store, revision, n).table for n in range(len(revision.parts)))

    def keys(revision: Revision) -> Keys:
        return numbered_keys(np.concatenate([_keys(table, shared) for table in tables(revision)]))

    # History needs the time of day, which an earlier file may have had no use for.
    added += [TIME] if TIME in next(tables(fresh)).column_names else []
    places = pc.index_in(pa.array(keys(stored)), pa.array(keys(fresh)))
    if not by_id and places.null_count == len(places):
        return fresh
    columns = _concatenated([_selected(table, added) for table in tables(fresh)]).take(places)

    def batches() -> Iterator[DayCells]:
        start = 0
        for index in range(len(stored.parts)):
            cells = stored_cells(space.store, stored, index)
            names = [name for name in cells.table.column_names if loose(name) not in outdated]
            table = cells.table.select([name for name in names if name != ROW])
            for name in (name for name in added if name not in table.column_names):
                table = table.append_column(name, columns[name].slice(start, len(table)))
            start += len(table)
            spelling = _both(cells.spelling, fresh.parts[0].spelling, added)
            yield stored.day, cells._replace(table=table, spelling=spelling)

    derived = {name: text for name, text in (stored.derived or {}).items() if loose(name) in have}
    parts = tuple(write_parts(space, batches()).get(stored.day, ()))
    return stored.model_copy(
        update={"parts": parts, "derived": derived, "aliases": {}, "supersedes": False}
    )


def _keys(table: pa.Table, shared: list[str] | None) -> Keys:
    if shared is None:
        return np.asarray(table[KEY])
    return (
        cell_keys(_selected(table, shared), shared) if shared else np.zeros(len(table), np.uint64)
    )


def numbered_keys(keys: Keys) -> Keys:
    """Equal keys made distinct by their order, so that the second copy finds the second."""
    order = np.argsort(keys, kind="stable")
    numbered = keys.copy()
    numbered[order] += (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])).astype(
        "u8"
    )
    return numbered


def _selected(table: pa.Table, columns: list[str]) -> pa.Table:
    names = Names(table.column_names, "The stored day")
    found = {name: names.find(name) for name in columns}
    return pa.table(
        {
            name: decoded(table[own].combine_chunks()) if own else pa.nulls(len(table))
            for name, own in found.items()
        }
    )


def _concatenated(tables: list[pa.Table]) -> pa.Table:
    """A column that is numbers in one file and text in another becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowInvalid, pa.ArrowTypeError:
        as_text = pa.schema(dict.fromkeys(tables[0].column_names, pa.string()))
        return pa.concat_tables(table.cast(as_text) for table in tables)


def _both(stored: Spelling, fresh: Spelling, added: list[str]) -> Spelling:
    """The stored spelling, with what the fresh one says about each added column."""
    update = {
        key: getattr(stored, key) | {name: value[name] for name in added if name in value}
        for key, value in fresh
        if isinstance(value, dict)
    }
    return stored.model_copy(update=update)
