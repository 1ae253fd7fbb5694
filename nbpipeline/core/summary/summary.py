"""The summary of a set of labelled rows, from which any model of them can be fitted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.numeric.arrays import (
    Floats,
    Integers,
    Keys,
    encoded,
    numbers,
    totals_by,
    whole,
)
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.numeric.parallel import map_items, map_rows
from nbpipeline.core.results import Result
from nbpipeline.core.settings import Feature, Recipe
from nbpipeline.core.summary import packing
from nbpipeline.core.summary.cells import CellCounts
from nbpipeline.core.summary.histogram import BUCKETS, FEWEST_BUCKETS, Histogram
from nbpipeline.core.summary.levels import LevelCounts
from nbpipeline.core.summary.reservoir import Reservoir, WeightedSample
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.plan import counting_plan
from nbpipeline.errors import DataError

# A wide table's columns share this many, or each batch's summary would outgrow the batch.
ALL_BUCKETS = 1 << 19
# A closed window counts the rows on either side of an edge, so it needs the values themselves.
WINDOW_BUCKETS = 32_768
MOST_CLASSES = 1000

Counts = Histogram | LevelCounts | TextCounts
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Histogram, LevelCounts, TextCounts)}


class Balancing(Result):
    """Each class's `class_rows` before and after balancing."""

    before: tuple[float, ...]
    after: tuple[float, ...]
    resampled: bool


class _Header(Result):
    classes: tuple[str, ...]
    rows: tuple[float, ...]
    totals: tuple[float, ...]
    balancing: Balancing | None
    columns: dict[str, str]
    joints: tuple[tuple[str, ...], ...]
    large_sample: bool = False


@dataclass(frozen=True, eq=False)
class Summary:
    """Counts over every row and a bounded sample of rows, for each of the sorted `classes`.

    `rows` is each class's number of rows, and `totals` is their weight.
    """

    classes: tuple[str, ...]
    rows: Floats
    totals: Floats
    reservoir: Reservoir
    columns: Mapping[str, Counts] = field(default_factory=dict)
    joints: Mapping[tuple[str, ...], CellCounts] = field(default_factory=dict)
    balancing: Balancing | None = None

    @classmethod
    def of(
        cls,
        table: pa.Table,
        labels: Any,
        recipe: Recipe,
        *,
        keys: Keys | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Rows without a label or with weight zero are left out. `keys` are the ids' hashes."""
        table = _features(table, recipe)
        weights = _checked_weights(weights, len(table))
        known = pc.is_valid(labels).to_numpy(zero_copy_only=False) & (weights > 0)
        if not known.all():
            table, labels, weights = table.filter(known), labels.filter(known), weights[known]
            keys = None if keys is None else keys[known]
        classes, codes = _class_codes(labels)
        if not classes:
            return cls((), np.zeros(0), np.zeros(0), Reservoir.empty(table))

        def count(name: str) -> Counts:
            return _count(table[name], recipe.features[name], recipe, classes, codes, weights)

        columns = dict(zip(recipe.features, map_items(count, table.column_names), strict=True))
        joints = {
            group: CellCounts.of(table.select(group), codes, weights, len(classes))
            for group in recipe.joints()
        }
        hashes = np.concatenate(map_rows(lambda a, b: row_keys(table[a:b]), len(table), 1 << 18))
        rows = np.bincount(codes).astype(float)
        reservoir = Reservoir.of(table, codes, hashes, keys, weights, _needs_large_sample(recipe))
        return cls(classes, rows, totals_by(codes, weights), reservoir, columns, joints)

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        """The summary of all the parts' rows, whatever their grouping and order."""
        given = list(summaries)
        parts = [part for part in given if part.classes]
        if len(parts) < 2:
            nothing = cls((), np.zeros(0), np.zeros(0), Reservoir.empty(pa.table({})))
            return [*parts, *given, nothing][0]
        _check_alike(parts)
        classes = _limited(sorted({label for part in parts for label in part.classes}))
        parts = [part.among(classes) for part in parts]
        rows = np.sum([part.rows for part in parts], axis=0)
        return cls(
            classes,
            rows,
            np.sum([part.totals for part in parts], axis=0),
            Reservoir.merge([part.reservoir for part in parts], rows),
            _merged([part.columns for part in parts]),
            _merged([part.joints for part in parts]),
        )

    @property
    def class_rows(self) -> dict[str, float]:
        """The rows, divided among the classes in proportion to their weight after any balancing."""
        scaled = self.totals * (self.rows.sum() / (self.totals.sum() or 1))
        totals = self.balancing.after if self.balancing else scaled.tolist()
        return dict(zip(self.classes, totals, strict=True))

    @property
    def nbytes(self) -> int:
        """About how much memory the counts and the sample take."""
        parts = self.reservoir, *self.columns.values(), *self.joints.values()
        return sum(getattr(each, "nbytes", 0) for part in parts for each in vars(part).values())

    @cached_property
    def drawn(self) -> tuple[Reservoir, Floats]:
        """The sample's distinct rows, and the weight of the training rows that each represents."""
        return self.reservoir.drawn(self.rows, self.totals)

    @cached_property
    def sample(self) -> WeightedSample:
        sample, weights = self.drawn
        return sample.expanded(weights, self.rows, self.classes)

    @cached_property
    def observations(self) -> Floats:
        """The number of observations behind each of the `drawn` rows.

        Whole-number weights count rows, if this could be a table of frequencies. Fractions, one
        weight for a whole class and the draws of oversampling say only how much a row matters.
        """
        sample, _ = self.drawn
        each = sample.weights / sample.copies
        varied = ((each[1:] != each[:-1]) & (sample.codes[1:] == sample.codes[:-1])).any()
        resampled = self.balancing is not None and self.balancing.resampled
        frequencies = varied and not resampled and (sample.weights % 1 == 0).all()
        return sample.weights if frequencies and sample.lists_rows_once() else sample.copies

    def typical_rows(self, most: int, code: int | None = None) -> Integers:
        """Pick up to `most` positions in `drawn`, of one class or all, in proportion to weight."""
        sample, weights = self.drawn
        own = np.arange(len(weights)) if code is None else np.flatnonzero(sample.codes == code)
        count, running = int(min(most, self.observations[own].sum())), np.cumsum(weights[own])
        marks = (np.arange(count) + 0.5) * running[-1] / count
        return np.asarray(own[np.searchsorted(running, marks)])

    def histogram(self, column: str) -> Histogram:
        counts = self.columns.get(column)
        if not isinstance(counts, Histogram):
            raise DataError(f"{column!r} is not one of the model's number columns.")
        return counts

    def text(self, column: str) -> TextCounts:
        counts = self.columns.get(column)
        if not isinstance(counts, TextCounts):
            raise DataError(f"{column!r} is not one of the model's text columns.")
        return counts

    def distribution(self, column: str, label: str) -> tuple[Floats, Floats, Floats]:
        """The mean, weight and squared deviation of each bucket that the class has, ascending."""
        histogram, code = self.histogram(column), self.classes.index(label)
        used = histogram.weights[:, code] > 0
        means, deviations = histogram.means[used, code], histogram.deviations[used, code]
        return means, histogram.weights[used, code], deviations

    def level_counts(self, column: str) -> LevelCounts:
        """A category column's counts, estimated from the sample if it has too many levels."""
        counts = self.columns[column]
        if isinstance(counts, LevelCounts) and not counts.overflowed:
            return counts
        sample, weights = self.drawn
        return LevelCounts.of(
            sample.table[column], sample.codes, weights, len(self.classes), np.inf
        )

    def mapped(self, classes: tuple[str, ...], moves: Floats) -> Self:
        """With class i's rows moved to `classes[j]`, their weights multiplied by `moves[i, j]`."""

        return replace(
            self,
            classes=classes,
            rows=self.rows @ (moves > 0),
            totals=self.totals @ moves,
            reservoir=self.reservoir.mapped(moves),
            columns={name: counts.mapped(moves) for name, counts in self.columns.items()},
            joints={group: counts.mapped(moves) for group, counts in self.joints.items()},
        )

    def to_parquet(self) -> bytes:
        header = _Header(
            classes=self.classes,
            rows=tuple(self.rows),
            totals=tuple(self.totals),
            balancing=self.balancing,
            columns={name: type(counts).__name__ for name, counts in self.columns.items()},
            joints=tuple(self.joints),
            large_sample=self.reservoir.large,
        )
        counts: list[Counts | CellCounts] = [*self.columns.values(), *self.joints.values()]
        tables = chain(self.reservoir.to_tables(), (each.to_table() for each in counts))
        return packing.pack(header.model_dump_json(), tables)

    @classmethod
    def from_parquet(cls, data: bytes) -> Self:
        text, tables = packing.unpack(data)
        header = _Header.model_validate_json(text)
        return cls(
            header.classes,
            np.array(header.rows),
            np.array(header.totals),
            Reservoir.from_tables(next(tables), next(tables), header.large_sample),
            {name: _KINDS[kind].from_table(next(tables)) for name, kind in header.columns.items()},
            {group: CellCounts.from_table(next(tables)) for group in header.joints},
            header.balancing,
        )

    def settings(self) -> dict[str, str]:
        """Describe how each column and joint was counted. Only equal settings can be merged."""
        columns = {repr(name): counts.settings for name, counts in self.columns.items()}
        joints = {f"the joint of {', '.join(group)}": "cells" for group in self.joints}
        return {**columns, **joints, "the order of the columns": ", ".join(self.columns)}

    def among(self, classes: tuple[str, ...]) -> Self:
        """The same rows, counted under these classes, which include its own."""
        if classes == self.classes:
            return self
        places = [classes.index(label) for label in self.classes]
        return self.mapped(classes, np.eye(len(classes))[places])


def summary_settings(recipe: Recipe) -> dict[str, Any]:
    """The part of the recipe that a summary depends on, as plain data."""

    def counted(feature: Feature) -> Any:
        if feature.type == "text":
            return counting_plan(feature, recipe.model.method).model_dump()
        return (
            [_bucket_limit(feature, recipe), *feature.special]
            if feature.type == "number"
            else feature.type
        )

    return {
        "features": [[name, counted(feature)] for name, feature in recipe.features.items()],
        "joints": [list(group) for group in recipe.joints()],
        "large_sample": _needs_large_sample(recipe),
    }


def _needs_large_sample(recipe: Recipe) -> bool:
    crossable = sum(feature.type != "text" for feature in recipe.features.values())
    return recipe.model.method == "default" and crossable > 1


def _bucket_limit(feature: Feature, recipe: Recipe) -> int:
    share = max(ALL_BUCKETS // len(recipe.features), FEWEST_BUCKETS)
    return WINDOW_BUCKETS if feature.window else min(BUCKETS, share)


def _features(table: pa.Table, recipe: Recipe) -> pa.Table:
    if absent := set(recipe.features).difference(table.column_names):
        raise DataError(f"The rows lack the feature {min(absent)!r}.")

    def prepared(name: str) -> Any:
        # A category is counted, hashed and sampled, so it pays to look its strings up only once.
        column, kind = table[name], recipe.features[name].type
        if kind == "category" and not pa.types.is_dictionary(column.type):
            return whole(column).dictionary_encode()
        return column.cast(pa.float64()) if kind == "number" else column

    return pa.table(map_items(prepared, list(recipe.features)), list(recipe.features))


def _checked_weights(weights: Floats | None, rows: int) -> Floats:
    checked = np.ones(rows) if weights is None else np.array(weights, dtype=float)
    if checked.shape != (rows,):
        raise DataError(f"There are {rows} rows, but the weights have shape {checked.shape}.")
    if not (np.isfinite(checked) & (checked >= 0)).all():
        raise DataError("A row's weight must be a finite number that is not negative.")
    return checked


def _class_codes(labels: Any) -> tuple[tuple[str, ...], Integers]:
    levels, positions = encoded(labels)
    classes = _limited(
        sorted(set(levels.filter(np.bincount(positions, None, len(levels)) > 0).to_pylist()))
    )
    codes = pc.index_in(levels, pa.array(classes, levels.type)).fill_null(0).to_numpy()
    return classes, codes.take(positions)


def _limited(classes: list[str]) -> tuple[str, ...]:
    if len(classes) > MOST_CLASSES:
        raise DataError(
            f"The target has {len(classes):,} distinct values, and a model takes at most "
            f"{MOST_CLASSES:,} classes. Check that it is a class, not an id or a measurement."
        )
    return tuple(classes)


def _count(
    column: Any,
    feature: Feature,
    recipe: Recipe,
    classes: tuple[str, ...],
    codes: Integers,
    weights: Floats,
) -> Counts:
    if feature.type == "number":
        limit = _bucket_limit(feature, recipe)
        return Histogram.of(numbers(column), codes, weights, len(classes), limit, feature.special)
    if feature.type == "category":
        return LevelCounts.of(column, codes, weights, len(classes))
    plan = counting_plan(feature, recipe.model.method)
    return TextCounts.of(column, codes, classes, weights, plan)


def _check_alike(parts: Sequence[Summary]) -> None:
    if any(part.balancing for part in parts):
        raise DataError("A balanced summary cannot be merged. Merge first, and then balance.")
    first = parts[0].settings()
    for other in (part.settings() for part in parts[1:]):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise DataError(
                    f"Summaries of different features or settings cannot be merged: {name} is "
                    f"{first.get(name, 'absent')} in one and {other.get(name, 'absent')} in "
                    "another. Summarise all the rows with one recipe."
                )


def _merged(parts: list[Mapping[Any, Any]]) -> dict[Any, Any]:
    return {name: each.merge([part[name] for part in parts]) for name, each in parts[0].items()}
