"""Cutting a stream of cells into each day's Parquet parts, and reading the parts back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.resolved import mentions
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.numeric.memory import release_free_memory
from nbpipeline.core.numeric.overlap import overlapped
from nbpipeline.days.workspace import Workspace
from nbpipeline.schema.cells import as_text, decoded, is_text
from nbpipeline.schema.names import loose
from nbpipeline.scoring.inputs import rows_of
from nbpipeline.sources.columns import ADDED, DAY, ID, KEY, KNOWN, PROBLEM, ROW, TIME, UNDATED
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope
from nbpipeline.sources.source_cells import Cells
from nbpipeline.store import Store, fingerprint
from nbpipeline.store.records import Part, Revision
from nbpipeline.store.tables import get_table, put_table

PART_ROWS = 250_000
# The cells of all the parts that are worked on at once.
PART_CELLS = 7_000_000
# Each column costs each part some time, so a wider table has large parts and takes one at a time.
OVERLAPPED_COLUMNS = 128
# Past this, the fullest day is written early, so that a catch-up holds no window in memory.
WAITING_BYTES = 256 << 20
_MODULUS = 1 << 64

DayCells = tuple[date, Cells]


def id_keys(ids: pa.ChunkedArray) -> Keys:
    """A hash of each id. Ids are hashed as text, so that 7 in Parquet equals 7 in a CSV file."""
    return row_keys(pa.table({ID: ids.cast(pa.string())}))


def source_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in ADDED]


def cell_keys(table: pa.Table, columns: Iterable[str]) -> Keys:
    """A hash of each row's cells in these columns, whatever their order in the table."""
    names = sorted(columns, key=loose)
    return row_keys(pa.table([_hashable(table[name]) for name in names], names))


def split_by_day(cells: Cells) -> Iterator[DayCells]:
    """The rows of each day, in their order."""
    table = cells.table
    days, rows = table[DAY].cast(pa.int32()).to_numpy(), table.drop_columns([DAY])
    order = np.argsort(days, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(days[order])) + 1)
    for group in groups if len(days) else ():
        own = rows if len(groups) == 1 else rows.take(group)
        yield table[DAY][group[0]].as_py(), cells._replace(table=own)


def each_part[A, B](space: Workspace, work: Callable[[A], B], parts: Iterable[A]) -> Iterator[B]:
    """`map`, with as many parts at once as the pipeline's width allows."""
    if _is_wide(space.pipeline):
        yield from map(work, parts)
        release_free_memory()
    else:
        yield from overlapped(work, parts)


def _is_wide(pipeline: ResolvedPipeline) -> bool:
    return len(pipeline.features) + len(pipeline.classes) > OVERLAPPED_COLUMNS


def _part_rows(pipeline: ResolvedPipeline, columns: int) -> int:
    # A class's probabilities are held twice: by row, and as a column.
    cells = PART_CELLS if _is_wide(pipeline) else PART_CELLS // 2
    return min(PART_ROWS, cells // max(columns + 2 * len(pipeline.classes), 1))


def write_parts(space: Workspace, batches: Iterable[DayCells]) -> dict[date, list[Part]]:
    parts, cuts = defaultdict(list), _cut(batches, space.pipeline)
    for day, part in each_part(space, lambda cut: (cut[0], _write_part(space.store, *cut)), cuts):
        parts[day].append(part)
    return dict(parts)


def revision_of(store: Store, day: date, settings: str, parts: Sequence[Part]) -> Revision:
    """Names the rows by their content, and finds the ids that occur more than once."""
    keys = stored_keys(store, parts)
    keys.sort()
    repeated = np.unique(keys[1:][keys[1:] == keys[:-1]])
    return Revision(
        day=day,
        settings=settings,
        content=checksum_of(parts),
        parts=tuple(parts),
        repeated_ids=put_table(store, day, pa.table({KEY: repeated})) if len(repeated) else None,
        derived={},
    )


def checksum_of(parts: Sequence[Part]) -> str:
    """A hash of the rows and their order, which does not depend on where the parts were cut."""
    read = plain = ordered = 0
    for part in parts:
        plain += part.hash_sum
        ordered += part.ordered_hash_sum + read * (part.timed_hash_sum or part.hash_sum)
        read += part.read
    missing = sorted({word for part in parts for word in part.spelling.missing})
    return fingerprint(read, plain % _MODULUS, ordered % _MODULUS, missing)


def unordered_checksum(revision: Revision) -> tuple[int, int]:
    return revision.read, sum(part.hash_sum for part in revision.parts) % _MODULUS


def stored_keys(store: Store, parts: Sequence[Part]) -> Keys:
    """The hashes of the parts' ids. Rows without an id have none."""
    files = [part.file for part in parts if part.has_ids]
    keys = overlapped(lambda file: get_table(store, file, [KEY])[KEY].to_numpy(), files)
    return np.concatenate([np.empty(0, np.uint64), *keys])


def stored_cells(store: Store, revision: Revision, index: int) -> Cells:
    """One part's cells, with each `ROW` counted from the start of the day."""
    part = revision.parts[index]
    table = get_table(store, part.file)
    table = table.rename_columns([revision.aliases.get(name, name) for name in table.column_names])
    before = list(accumulate((one.read for one in revision.parts), initial=0))[index]
    places = table[ROW].to_numpy() if ROW in table.column_names else np.arange(1, len(table) + 1)
    others = [at for at, name in enumerate(table.column_names) if name != ROW]
    numbered = table.select(others).append_column(ROW, pa.array(places + before))
    return Cells(numbered, part.spelling, part.origin)


def usable_cells(
    store: Store, revision: Revision, index: int, pipeline: ResolvedPipeline
) -> tuple[Cells, ResolvedPipeline]:
    """A stored part's cells, and the pipeline by which to read them."""
    pipeline, outdated = without_stored_values(pipeline, revision)
    cells = stored_cells(store, revision, index)
    usable = [name for name in cells.table.column_names if loose(name) not in outdated]
    return cells._replace(table=cells.table.select(usable)), pipeline


def stored_rows(
    space: Workspace,
    revision: Revision,
    index: int,
    pipeline: ResolvedPipeline | None = None,
    given: Mapping[str, pa.Array] | None = None,
) -> tuple[Rows, Scope, pa.Table]:
    """A stored part, ready to be typed. The `given` columns stand in for stored or derived ones."""
    cells, pipeline = usable_cells(space.store, revision, index, pipeline or space.pipeline)
    if given:
        replaced = set(map(loose, given))
        kept = {
            name: cells.table[name]
            for name in cells.table.column_names
            if loose(name) not in replaced
        }
        derive = {
            name: text for name, text in pipeline.derive.items() if loose(name) not in replaced
        }
        cells = cells._replace(table=pa.table(kept | dict(given)))
        pipeline = pipeline.model_copy(update={"derive": derive})
    return *rows_of(cells, pipeline), cells.table


def without_stored_values(
    pipeline: ResolvedPipeline, revision: Revision
) -> tuple[ResolvedPipeline, set[str]]:
    """Store format 1 kept derived columns in place of their inputs.

    Returns the pipeline without the definitions whose values the revision holds, and the loose
    names of its columns that were derived in another way and so must not be used.
    """
    stored = pipeline.derive if revision.derived is None else revision.derived
    changed = [name for name in stored if name not in pipeline.derive]
    for name, text in pipeline.derive.items():
        if stored.get(name) != text or any(mentions([text], other) for other in changed):
            changed.append(name)
    to_derive = {name: text for name, text in pipeline.derive.items() if name in changed}
    if len(to_derive) < len(pipeline.derive):
        pipeline = pipeline.model_copy(update={"derive": to_derive})
    if pipeline.filter and pipeline.filter == revision.filtered_by:
        pipeline = pipeline.model_copy(update={"filter": None})
    return pipeline, {loose(name) for name in changed if name in stored}


def _cut(batches: Iterable[DayCells], pipeline: ResolvedPipeline) -> Iterator[DayCells]:
    """Each day's batches, joined or split to the size of a part."""
    waiting: dict[date, Cells] = {}
    waiting_bytes: dict[date, int] = defaultdict(int)
    for day, cells in batches:
        waiting_bytes[day] += cells.table.nbytes
        if earlier := waiting.pop(day, None):
            if joined := _joined(earlier, cells):
                cells = joined
            else:
                yield day, earlier
        rows = cells.table
        size = _part_rows(pipeline, len(source_columns(rows)))
        while len(rows) >= size:
            yield day, cells._replace(table=rows.slice(0, size))
            rows = rows.slice(size)
            waiting_bytes[day] = rows.nbytes
        if len(rows):
            waiting[day] = cells._replace(table=rows)
        while waiting and sum(waiting_bytes.values()) > WAITING_BYTES:
            fullest = max(waiting, key=waiting_bytes.__getitem__)
            del waiting_bytes[fullest]
            yield fullest, waiting.pop(fullest)
    yield from waiting.items()


def _joined(first: Cells, second: Cells) -> Cells | None:
    """None if the two come from files that differ in their columns, types or spelling."""
    same_columns = source_columns(first.table) == source_columns(second.table)
    if first.spelling != second.spelling or not same_columns:
        return None
    try:
        table = pa.concat_tables([first.table, second.table], promote_options="default")
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return None
    return first._replace(table=table)


def _write_part(store: Store, day: date, cells: Cells) -> Part:
    table, columns = cells.table, source_columns(cells.table)
    if ID in table.column_names and KEY not in table.column_names:
        table = table.append_column(KEY, pa.array(id_keys(table[ID])))
    hashed = [*columns, *(name for name in (KEY, KNOWN) if name in table.column_names)]
    # A problem's wording may hold a line number, which is no part of the row.
    broken = table.append_column("__broken", table[PROBLEM].is_valid())
    hashes = cell_keys(broken, [*hashed, "__broken"])
    # Only the ordered hash has the time, so that a day which is dated anew is seen to repeat.
    timed = hashes ^ cell_keys(table, [TIME]) if TIME in table.column_names else hashes
    undated = len(table) - table[UNDATED].null_count if UNDATED in table.column_names else 0
    return Part(
        file=put_table(store, day, table.unify_dictionaries()),
        origin=cells.origin,
        spelling=cells.spelling,
        columns=tuple(columns),
        has_ids=ID in table.column_names,
        read=len(table),
        undated=undated,
        hash_sum=int(hashes.sum()),
        ordered_hash_sum=int((timed * np.arange(1, len(table) + 1, dtype=np.uint64)).sum()),
        timed_hash_sum=int(timed.sum()),
    )


def _hashable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    kind = decoded(column[:0].combine_chunks()).type
    numbers = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
    if is_text(kind) or any(is_kind(kind) for is_kind in numbers):
        return column
    if pa.types.is_timestamp(column.type):
        return pc.cast(column, pa.int64())
    return as_text(column.combine_chunks(), ())
