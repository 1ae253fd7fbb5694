"""Finding the stored row of each label that comes from a source of its own."""

import re
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config.calendar import ONE_DAY, days_from
from nbpipeline.core.numeric.arrays import Integers, Keys, Mask, unique_keys
from nbpipeline.days.parts import id_keys, stored_keys
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import ConfigError
from nbpipeline.schema.cells import plain_digits
from nbpipeline.sources.columns import DAY, ID, KEY, KNOWN
from nbpipeline.sources.reading import available_days
from nbpipeline.sources.source_cells import Cells, Selection, read_cells
from nbpipeline.store.records import Revision, Unmatched
from nbpipeline.store.tables import get_table

# A list without days is also matched against other stored days, up to this many rows, to tell
# the labels of those days from labels that belong to no row.
OTHER_ROWS = 5_000_000
_DAYS = "datetime64[D]"


class IdIndex:
    """The ids of some stored days, as sorted hashes. An id has one entry for each of its days."""

    def __init__(self, space: Workspace, revisions: list[Revision]) -> None:
        self._store, self.revisions = space.store, revisions
        keys = [unique_keys(stored_keys(space.store, one.parts)) for one in revisions]
        days = np.repeat(np.array([one.day for one in revisions], _DAYS), list(map(len, keys)))
        joined = np.concatenate([np.empty(0, np.uint64), *keys])
        order = np.argsort(joined, kind="stable")
        self.keys, self.days = joined[order], days[order]

    def pairs(self, keys: Keys) -> tuple[Integers, Integers]:
        """Each position in `keys` together with each entry that has the same key."""
        first = np.searchsorted(self.keys, keys)
        matches = np.searchsorted(self.keys, keys, side="right") - first
        positions = np.repeat(np.arange(len(keys)), matches)
        nth = np.arange(len(positions)) - np.repeat(np.cumsum(matches) - matches, matches)
        return positions, first[positions] + nth

    def keys_of(self, ids: pa.ChunkedArray) -> Keys:
        """The hash of each id as the rows spell it. `1001.0` finds 001001 if no other id fits."""
        keys = id_keys(ids)
        if len(self.keys) and len(missed := np.flatnonzero(~np.isin(keys, self.keys))):
            plain, exact = self._by_plain_id
            wanted = id_keys(plain_ids(ids.take(missed)))
            first = np.searchsorted(plain, wanted)
            unambiguous = np.searchsorted(plain, wanted, side="right") == first + 1
            keys[missed[unambiguous]] = exact[first[unambiguous]]
        return keys

    @cached_property
    def plain_ids(self) -> list[pa.ChunkedArray]:
        """Each day's ids in their plain form, in the order of its rows."""

        def of(revision: Revision) -> pa.ChunkedArray:
            columns = (get_table(self._store, part.file, [ID])[ID] for part in revision.parts)
            return pa.chunked_array([one for ids in columns for one in plain_ids(ids).chunks])

        return list(map(of, self.revisions))

    @cached_property
    def _by_plain_id(self) -> tuple[Keys, Keys]:
        """The hashes of the distinct ids' plain forms, sorted, and those of the ids themselves."""
        parts = [part for revision in self.revisions for part in revision.parts]
        exact, firsts = np.unique(stored_keys(self._store, parts), return_index=True)
        plain = np.concatenate(list(map(id_keys, self.plain_ids)))[firsts]
        order = np.argsort(plain)
        return plain[order], exact[order]


def plain_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Ids without what spreadsheets add or take, and in lower case."""
    if pa.types.is_integer(ids.type):
        return ids.cast(pa.string())
    return plain_digits(pc.utf8_lower(ids.cast(pa.string())))


class LabelMatcher:
    """Gives each label the day and the id of its rows, and counts the labels that have none."""

    def __init__(self, space: Workspace, days: list[date]) -> None:
        self._space, self._days = space, sorted(days)
        # With `label_due`, each row has a last day of its own, which is applied afterwards.
        pipeline = space.pipeline
        self._delay = np.timedelta64(36_500 if pipeline.label_due else pipeline.label_delay, "D")
        # For each batch: every label's id, whether it has a row, and the days that it counts for.
        self._seen: list[pa.Table] = []
        self._by_id_alone = False
        # Labels of these days' rows that became known only after the delay.
        self.too_late = 0

    def match(self, cells: Cells) -> Cells:
        """One row for each pair of a label and a stored row of the days, with that row's `DAY`."""
        labels = cells.table
        has_day, has_known = (name in labels.column_names for name in (DAY, KNOWN))
        index = self._own_days if has_day else self._with_other_days
        self._by_id_alone = not has_day
        first, last = self._span(labels)
        keys = index.keys_of(labels[ID])
        positions, entries = index.pairs(keys)
        days = index.days[entries]
        fits = (first[positions] <= days) & (days <= last[positions])
        if not (has_day or has_known):
            self._refuse_recurring_ids(index)

        has_row = np.zeros(len(labels), bool)
        has_row[positions[days == np.asarray(labels[DAY])[positions]] if has_day else positions] = 1
        ids = labels[ID].cast(pa.string())
        self._seen.append(pa.table({ID: ids, "has_row": has_row, "first": first, "last": last}))

        asked = np.isin(days, np.array(self._days, _DAYS))
        # An id that comes back has rows from long before any label, so only a single row tells.
        single = np.bincount(positions, minlength=len(labels))[positions] == 1
        self.too_late += int((asked & single & (days < first[positions]) & has_known).sum())
        wanted = fits & asked
        found = labels.drop_columns([DAY] if has_day else []).take(positions[wanted])
        found = found.append_column(KEY, pa.array(keys[positions[wanted]]))
        return cells._replace(table=found.append_column(DAY, pa.array(days[wanted], pa.date32())))

    def unmatched(self) -> Iterator[tuple[date, Unmatched]]:
        """For each day, the labels that would count for it if their id were that of a row."""
        if not self._seen:
            return
        seen = pa.concat_tables(self._seen)
        first, last = (np.asarray(seen[name]) for name in ("first", "last"))
        relevant = (first <= np.datetime64(self._days[-1])) & (last >= np.datetime64(self._days[0]))
        seen, first, last = seen.filter(relevant), first[relevant], last[relevant]
        stray = ~np.asarray(seen["has_row"])
        counted = np.ones(len(seen), bool)
        if self._by_id_alone and self._space.pipeline.dated and stray.any():
            counted[stray] = ~self._of_other_days(seen[ID].filter(stray), int((~stray).sum()))
            stray &= counted
        for day in self._days if stray.any() else ():
            listed = counted & (first <= np.datetime64(day)) & (np.datetime64(day) <= last)
            if len(own := np.flatnonzero(listed & stray)):
                example = seen[ID][own[0]].as_py() or ""
                yield day, Unmatched(labels=len(own), listed=int(listed.sum()), example=example)

    def _span(self, labels: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last day of a row that each label may count for.

        A label that became known on day k counts for the rows of k - label_delay to k.
        """
        first = np.full(len(labels), np.datetime64("0001-01-01"))
        last = np.full(len(labels), np.datetime64("9999-12-31"))
        if DAY in labels.column_names:
            first = last = np.asarray(labels[DAY])
        if KNOWN in labels.column_names:
            # `fmax` ignores an unreadable date. That label keeps its rows, and fails their check.
            known = np.asarray(labels[KNOWN])
            first, last = np.fmax(first, known - self._delay), np.fmin(last, known)
        return first, last

    @cached_property
    def _own_days(self) -> IdIndex:
        return IdIndex(self._space, self._stored(self._days))

    @cached_property
    def _with_other_days(self) -> IdIndex:
        if not self._space.pipeline.dated:
            return self._own_days
        newest = self._days[-1] + (self._space.pipeline.label_delay + 1) * ONE_DAY
        days, rows = set(self._days), 0
        for day in sorted(self._space.rows.paths.keys() - days, reverse=True):
            if day <= newest and rows < OTHER_ROWS:
                days.add(day)
                rows += sum(revision.read for revision in self._stored([day]))
        return IdIndex(self._space, self._stored(sorted(days)))

    def _stored(self, days: list[date]) -> list[Revision]:
        paths = self._space.rows.with_data(days).values()
        revisions = self._space.store.read_many(list(paths), Revision)
        return [one for one in revisions if all(part.has_ids for part in one.parts)]

    def _refuse_recurring_ids(self, index: IdIndex) -> None:
        recurring = len(np.unique(index.keys[1:][index.keys[1:] == index.keys[:-1]]))
        pipeline = self._space.pipeline
        if recurring > max(1, 0.01 * len(unique_keys(index.keys))):
            raise ConfigError(
                f"{pipeline.file}: {recurring:,} values of {pipeline.id!r} occur on several days, "
                "but labels has no dates, so an outcome would also label the rows from long before "
                "it. Name the column that dates each label in labels.known_at, and say in "
                "label_delay for how many days after a row its label may come."
            )

    def _of_other_days(self, ids: pa.ChunkedArray, matched: int) -> Mask:
        """Which of these ids, that no indexed row has, belong to rows of earlier or later days.

        Such rows may be gone from the source or yet to come, so the ids themselves have to tell.
        """
        index, pipeline = self._with_other_days, self._space.pipeline
        if not index.revisions:
            return np.zeros(len(ids), bool)
        days, plain = index.plain_ids, plain_ids(ids)
        explained = _have_the_form_of(plain, days[0], days[-1]) & ~_in_a_gap(plain, days)
        by_query = pipeline.source.sql and pipeline.source.by_day
        if (~explained).sum() > pipeline.checks.allowed(matched) and not by_query:
            wanted = id_keys(plain)
            for cells in self._rows_not_indexed():
                explained |= np.isin(wanted, id_keys(plain_ids(cells.table[ID])))
        return explained

    def _rows_not_indexed(self) -> Iterator[Cells]:
        pipeline, indexed = self._space.pipeline, self._with_other_days.revisions
        later = set(days_from(indexed[0].day, indexed[-1].day + 3660 * ONE_DAY))
        if pipeline.source.by_day:
            later &= set(available_days(pipeline) or ())
        days = sorted(later - {revision.day for revision in indexed})
        return read_cells(pipeline, days, Selection(features=False, labels=False))


def _have_the_form_of(ids: pa.ChunkedArray, *others: pa.ChunkedArray) -> Mask:
    """Whether each id starts as the others do, and has their kinds of characters and length."""
    examples = [one for column in others for one in column.drop_null()[:1000].to_pylist()] or [""]
    shared = takewhile(
        lambda pair: pair[0] == pair[1], zip(min(examples), max(examples), strict=False)
    )
    prefix = re.split(r"\d", "".join(first for first, _ in shared))[0]
    characters = set("".join(one[len(prefix) :] for one in examples))
    marks = "".join(re.escape(one) for one in characters if not one.isalnum())
    letters = r"\pL" if any(map(str.isalpha, characters)) else ""
    longest = max(pc.max(pc.utf8_length(column)).as_py() or 0 for column in others)
    fits = pc.and_(
        pc.match_substring_regex(ids, rf"^{re.escape(prefix)}[\d{letters}{marks}]+$"),
        pc.less_equal(pc.utf8_length(ids), longest + 1),
    )
    return np.asarray(fits.fill_null(False))


def _in_a_gap(ids: pa.ChunkedArray, days: list[pa.ChunkedArray]) -> Mask:
    """Where ids rise from day to day, one that lies among a day's ids can be of no other day."""

    def sortable(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_lpad(column, 40, " ")

    ends = [end.as_py() or "" for day in days for end in pc.min_max(sortable(day)).values()]
    if len(days) < 2 or ends != sorted(ends):
        return np.zeros(len(ids), bool)
    return np.asarray(np.searchsorted(ends, sortable(ids).fill_null("").to_pylist()) % 2 == 1)
