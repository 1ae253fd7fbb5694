"""The events in one day's file that are dated earlier, and that an earlier file held too."""

from collections.abc import Callable, Iterator
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.days.parts import cell_keys, source_columns
from nbpipeline.days.widening import numbered_keys
from nbpipeline.sources.columns import EARLIER, KEY, TIME

# How many days back an event's first delivery is looked for.
MOST_DAYS = 14

# Gives the stored cells of a day, part by part.
CellsOf = Callable[[date], Iterator[pa.Table]]


def resent_by_time(cells: pa.Table, day: date, zone: str, cells_of: CellsOf) -> np.ndarray:
    """For one part whose events have a time of day, which tells two alike events apart."""
    found, times = np.zeros(len(cells), bool), cells[TIME].cast(pa.int64()).drop_null().to_numpy()
    if not len(times):
        return found
    first = datetime.fromtimestamp(max(times.min(), 0) // 10**6, ZoneInfo(zone)).date()
    if not (before := _days_before(day, first)):
        return found
    names = [KEY, TIME] if KEY in cells.column_names else [*source_columns(cells), TIME]
    hashes = cell_keys(cells, names)
    for earlier in (part for one in before for part in cells_of(one)):
        if set(names) <= set(earlier.column_names):
            found |= np.isin(hashes, cell_keys(earlier, names))
    return found


def resent_by_date(day: date, cells_of: CellsOf) -> np.ndarray:
    """For a whole day whose events have only a date.

    Without an id, a late event may equal one that came in time. Events then count as sent again
    only if the file has all that an earlier file had for their date.
    """
    parts = list(cells_of(day))
    names = [KEY] if KEY in parts[0].column_names else source_columns(parts[0])
    dates, hashes = _dated_hashes(parts, day, names)
    found = np.zeros(len(dates), bool)
    for one in _days_before(day, dates.min().item()):
        their_dates, theirs = _dated_hashes(list(cells_of(one)), one, names)
        for when in np.unique(their_dates[their_dates < np.datetime64(day)]):
            places = np.flatnonzero(dates == when)
            now, then = numbered_keys(hashes[places]), numbered_keys(theirs[their_dates == when])
            if KEY in names or np.isin(then, now).all():
                found[places[np.isin(now, then)]] = True
    return found


def _dated_hashes(parts: list[pa.Table], day: date, names: list[str]) -> tuple[np.ndarray, Keys]:
    """Each event's date and hash. One that lacks a column gets a date that is never compared."""
    dates, hashes = [np.empty(0, "datetime64[D]")], [np.empty(0, np.uint64)]
    for cells in parts:
        whole = set(names) <= set(cells.column_names)
        dated = whole and EARLIER in cells.column_names
        own = cells[EARLIER] if dated else pa.nulls(len(cells), pa.date32())
        dates.append(np.asarray(own.fill_null(day if whole else date.max)))
        hashes.append(cell_keys(cells, names) if whole else np.zeros(len(cells), np.uint64))
    return np.concatenate(dates), np.concatenate(hashes)


def _days_before(day: date, first: date) -> list[date]:
    return days_from(max(first, day - MOST_DAYS * ONE_DAY), day - ONE_DAY)
