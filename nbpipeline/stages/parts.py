"""Cutting a stream of rows into each day's Parquet parts, and naming a day by its content."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.sources.columns import DAY, FILTERED, ID, LABEL, PROBLEM, WEIGHT
from nbpipeline.stages.overlap import overlapped
from nbpipeline.stages.run import Run
from nbpipeline.store import Store, fingerprint
from nbpipeline.store.records import Part, Revision
from nbpipeline.store.tables import KEY, ROW, get_table, put_table

PART_ROWS = 250_000
PART_CELLS = 8_000_000
# Past this, the fullest day is written early, so that a catch-up holds no window in memory.
WAITING_BYTES = 256 << 20
_LEVELS = pa.dictionary(pa.int32(), pa.string())
_MODULUS = 1 << 64


def id_keys(ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    # As text, so that 7 in a Parquet file finds its label under 7 in a CSV file.
    return row_keys(pa.table({ID: ids.cast(pa.string())}))


def split_by_day(batch: pa.Table) -> Iterator[tuple[date, pa.Table]]:
    """The dated rows of each day, in their order."""
    dated = batch.filter(batch[DAY].is_valid()) if batch[DAY].null_count else batch
    days, rows = dated[DAY].cast(pa.int32()).to_numpy(), dated.drop_columns([DAY])
    order = np.argsort(days, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(days[order])) + 1)
    for group in groups if len(days) else ():
        yield dated[DAY][group[0]].as_py(), rows if len(groups) == 1 else rows.take(group)


def write_parts(run: Run, batches: Iterable[tuple[date, pa.Table]]) -> dict[date, list[Part]]:
    features = run.pipeline.features or {}
    categories = [name for name, feature in features.items() if feature.type == "category"]
    size = min(PART_ROWS, PART_CELLS // len(features))

    def write(cut: tuple[date, pa.Table]) -> tuple[date, Part]:
        return cut[0], _write_part(run.store, *cut, list(features))

    coded = ((day, _coded(batch, categories)) for day, batch in batches if len(batch))
    parts = defaultdict(list)
    for day, part in overlapped(write, _cut(coded, size)):
        parts[day].append(part)
    return dict(parts)


def _coded(batch: pa.Table, categories: Sequence[str]) -> pa.Table:
    for index, field in enumerate(batch.schema):
        if (field.name in categories or field.name == LABEL) and field.type != _LEVELS:
            batch = batch.set_column(index, field.name, batch[index].cast(_LEVELS))
    return batch


def _cut(batches: Iterable[tuple[date, pa.Table]], size: int) -> Iterator[tuple[date, pa.Table]]:
    waiting: dict[date, pa.Table] = {}
    waiting_bytes: dict[date, int] = defaultdict(int)
    for day, batch in batches:
        rows = pa.concat_tables([waiting[day], batch]) if day in waiting else batch
        waiting_bytes[day] += batch.nbytes
        while len(rows) >= size:
            yield day, rows.slice(0, size)
            rows = rows.slice(size)
            waiting_bytes[day] = rows.nbytes
        waiting[day] = rows
        while sum(waiting_bytes.values()) > WAITING_BYTES:
            fullest = max(waiting_bytes, key=waiting_bytes.__getitem__)
            del waiting_bytes[fullest]
            yield fullest, waiting.pop(fullest)
    yield from ((day, rows) for day, rows in waiting.items() if len(rows))


def _write_part(store: Store, day: date, rows: pa.Table, features: list[str]) -> Part:
    names = rows.column_names
    # A problem's wording may hold a line number, which is no part of the row.
    marks = rows.select([name for name in (LABEL, WEIGHT, FILTERED) if name in names])
    hashes = row_keys(marks.append_column(PROBLEM, rows[PROBLEM].is_valid()))
    keys = hashes
    if features[0] in names:
        keys = row_keys(rows.select(features))
        hashes = row_keys(pa.table({"marks": hashes.view(np.int64), "row": keys.view(np.int64)}))
    if ID in names:
        keys = id_keys(rows[ID])
        hashes = row_keys(pa.table({"row": hashes.view(np.int64), ID: keys.view(np.int64)}))

    places = np.arange(1, len(rows) + 1)
    kept = rows.append_column(ROW, pa.array(places)).append_column(KEY, pa.array(keys))
    if pc.any(rows[FILTERED]).as_py():
        kept = kept.filter(pc.invert(rows[FILTERED]))
    return Part(
        file=put_table(store, day, kept.drop_columns([FILTERED]).unify_dictionaries()),
        read=len(rows),
        filtered=len(rows) - len(kept),
        labelled=len(kept) - kept[LABEL].null_count if LABEL in names else 0,
        hash_sum=int(hashes.sum()),
        ordered_hash_sum=int((hashes * places.astype(np.uint64)).sum()),
    )


def revision_of(
    run: Run, day: date, settings: str, parts: Sequence[Part], *, labels_only: bool
) -> Revision:
    """The content's name follows the rows and their order, wherever the parts were cut."""
    read = plain = ordered = 0
    for part in parts:
        plain += part.hash_sum
        ordered += part.ordered_hash_sum + read * part.hash_sum
        read += part.read
    repeated = _repeated_keys(run.store, parts if run.pipeline.id else (), labels_only)
    return Revision(
        day=day,
        settings=settings,
        content=fingerprint(settings, read, plain % _MODULUS, ordered % _MODULUS),
        parts=tuple(parts),
        repeated_ids=put_table(run.store, day, pa.table({KEY: repeated}))
        if len(repeated)
        else None,
    )


def stored_keys(store: Store, parts: Sequence[Part]) -> NDArray[np.uint64]:
    files = [part.file for part in parts]
    keys = overlapped(lambda file: get_table(store, file, [KEY])[KEY].to_numpy(), files)
    return np.concatenate([np.empty(0, np.uint64), *keys])


def _repeated_keys(store: Store, parts: Sequence[Part], labels_only: bool) -> NDArray[np.uint64]:
    keys = stored_keys(store, parts)
    keys.sort()
    repeated: NDArray[np.uint64] = np.unique(keys[1:][keys[1:] == keys[:-1]])
    if not (labels_only and len(repeated)):
        return repeated
    # A label given twice, such as two disputes of one payment, is a fault only if it differs.
    labels = pa.concat_tables(get_table(store, part.file, [KEY, LABEL]) for part in parts)
    labels = labels.set_column(1, LABEL, labels[LABEL].cast(pa.string()))
    distinct = labels.group_by(KEY).aggregate([(LABEL, "count_distinct", pc.CountOptions("all"))])
    return np.sort(distinct[KEY].to_numpy()[distinct[f"{LABEL}_count_distinct"].to_numpy() > 1])
