"""Filling in what a pipeline file leaves out: features, classes, the positive class and types."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline
from nbpipeline.config.source import Source
from nbpipeline.core.settings import Feature, Kind
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.schema.cells import readable, strings, without
from nbpipeline.schema.guessing import Guess, guess, type_of
from nbpipeline.schema.labels import as_label, named_positive
from nbpipeline.schema.names import loose
from nbpipeline.sources.conversion import feature_values
from nbpipeline.sources.drafting.classes import (
    choose_classes,
    choose_positive,
    count_labels,
    label_batches,
)
from nbpipeline.sources.drafting.leaks import find_leaks, joined_labels
from nbpipeline.sources.drafting.sample import SourceSample, take_sample
from nbpipeline.sources.extras import find_extras
from nbpipeline.sources.limits import MOST_CLASSES
from nbpipeline.sources.reading import roles_in
from nbpipeline.sources.rows import Conventions, Rows
from nbpipeline.sources.scope import Column, Computed, looks_like_sql, stored_in

# These operators tell 12 from 12.0. The inputs of other expressions are typed as numbers, so that
# they may have fractions later.
_NEEDS_INTEGERS = re.compile(r"//|::|<<|>>|[|&\[]|\w\s*\(|(?i:interval)")


def complete(pipeline: Pipeline, day: date | None = None) -> Pipeline:
    """The pipeline with nothing left to guess.

    `day` is used only by a query with `:day`, which is run for the days before it.
    """
    return Survey(pipeline, day).completed()


class Survey:
    """What a pipeline's data shows. Nothing is read until it is needed."""

    def __init__(self, pipeline: Pipeline, day: date | None = None) -> None:
        self._given, self._day = pipeline, day

    def completed(self) -> Pipeline:
        # The sample of a source by day is its first days, which may predate a column.
        if self._given.extra_columns and not self._given.source.by_day:
            find_extras(self._given, self.sample.table.scope, required=True)
        features = self._given.features or {
            name: feature for name, feature in self._usable.items() if name not in self.leaks
        }
        return self._with_classes.model_copy(update={"features": features})

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The columns that are left out for giving the target away, each with the reason.

        A file that lists its `features` has none, since those are the user's choice. Nor has a
        format that fixes its own columns: a message is written before anyone labels it.
        """
        given = self._given
        if given.features or given.outcome or given.source.active or self.sample.table.raw.kinds:
            return {}
        # Sorted text would only show that spam messages start alike.
        columns = {
            name: self.values[name].is_valid() if feature.type == "text" else self.values[name]
            for name, feature in self._usable.items()
        }
        return find_leaks(columns, self._sample_labels(), self._with_classes.positive)

    @cached_property
    def values(self) -> dict[str, pa.Array]:
        """The sample's typed values, for each column that could be a feature."""
        scope = self.sample.table.scope
        return {
            name: feature_values(self.rows, scope.column(name, "a feature"), feature.type)
            for name, feature in self._usable.items()
        }

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.conventions, self.sample.batch)

    @cached_property
    def conventions(self) -> Conventions:
        return Conventions(self.sample.table, self.sample.batch)

    @cached_property
    def sample(self) -> SourceSample:
        return take_sample(self._given, self._given.source, self._day)

    @cached_property
    def labels(self) -> Counter[str]:
        return count_labels(self._with_types, self._day)

    @cached_property
    def guesses(self) -> dict[str, Guess]:
        """A guess for each column, stored or derived, that has no other part to play."""
        pipeline, rows = self._given, self.rows
        types = {loose(name): kind for name, kind in pipeline.source.types.items()}
        guesses = dict.fromkeys(self.sample.repeated, Guess("unusable", "several have this name"))
        for name, column in self._free_columns():
            cells = self.sample.batch[column] if isinstance(column, str) else rows.cells(column)
            # A type describes the stored column, and not a derived one that replaces it.
            declared = types.get(loose(name)) if isinstance(column, str) else None
            guesses[name] = guess(name, cells, rows.missing, declared)
            if name in (known := self.sample.table.raw.kinds) and guesses[name].kind != "unusable":
                guesses[name] = known[name]
        return guesses

    def _free_columns(self) -> Iterator[tuple[str, Column]]:
        pipeline, scope = self._given, self.sample.table.scope
        roles = filter(None, (pipeline.id, pipeline.time, pipeline.weight, pipeline.label_due))
        taken = {scope.column(name, "a role") for name in roles if scope.has(name)}
        derived = set(map(loose, pipeline.derive))
        stored = [name for name in self.sample.batch.column_names if loose(name) not in derived]
        for name in (*stored, *_derived_in(self.sample)):
            column = scope.column(name, "derived")
            is_target = loose(name) == loose(pipeline.target) or self._reads_target(column)
            if not (name.startswith("__") or column in taken or is_target):
                yield name, column

    @cached_property
    def _with_classes(self) -> Pipeline:
        pipeline = self._with_types
        if self._computes:
            self._refuse_target_inputs()
        classes = pipeline.classes or choose_classes(pipeline, self.labels)
        if not 2 <= len(set(classes)) == len(classes) <= MOST_CLASSES:
            raise ConfigError(f"classes needs from 2 to {MOST_CLASSES} different labels.")
        by_count = len(classes) == 2 and not (pipeline.positive or named_positive(classes))
        positive = choose_positive(pipeline, classes, self.labels if by_count else Counter())
        return pipeline.model_copy(update={"classes": classes, "positive": positive})

    def _sample_labels(self) -> pa.Array:
        """The class of each row of the sample, or null."""
        pipeline, scope = self._with_classes, self.sample.table.scope
        if pipeline.labels:
            ids = self.rows.cells(scope.column(pipeline.id or "", "the id"))
            cells = joined_labels(ids, label_batches(pipeline, self._day), pipeline.labels.default)
        else:
            cells = self.rows.cells(scope.target(pipeline.target))
        classes = pipeline.classes or ()
        labels = as_label(cells, classes, self.rows.missing)
        return without(labels, pc.invert(pc.is_in(labels, strings(classes))))

    @cached_property
    def _usable(self) -> dict[str, Feature]:
        kinds = {name: each.kind for name, each in self.guesses.items()}
        for name, each in self.guesses.items():
            if each.kind == "unclear":
                raise DataError(
                    f"{self.sample.table.raw.name}, column {name!r} {each.note}. List words for "
                    "no value in the source's missing (init: --missing), or clean the column in "
                    f"derive. If it holds no quantity, set types: {{{name}: text}} under the "
                    f"source (init: --type '{name}=text')."
                )
        usable = [name for name, kind in kinds.items() if kind in get_args(Kind)]
        if not (usable or self._given.history):
            why = "".join(f" {name}: {each.note}." for name, each in self.guesses.items())
            raise DataError(
                f"{self.sample.table.raw.name} has no column to learn from.{why[:500]} "
                "List the columns and their types in features."
            )
        return {name: Feature.model_validate(kinds[name]) for name in usable}

    def _refuse_target_inputs(self) -> None:
        """Refuses a feature or filter that reads every column from which the target is computed."""
        pipeline, scope = self._given, self.sample.table.scope
        early = {
            f"The feature {name!r}": scope.column(name, "a feature")
            for name in pipeline.features or ()
        }
        if pipeline.filter and pipeline.dated:
            early["The filter"] = scope.expression(pipeline.filter, "filter")
        for error, text in pipeline.decision.cost_expressions.items():
            if scope.computes(text):
                early[f"The cost {error}"] = scope.expression(text, f"decision.costs.{error}")
        for what, column in early.items():
            if self._target_inputs and self._target_inputs <= set(map(loose, stored_in(column))):
                raise ConfigError(
                    f"{what} reads what the target is made of, which is not known when a row is "
                    "scored. Leave it out; rows without a label are never learnt from anyway."
                )

    @property
    def _computes(self) -> bool:
        pipeline = self._given
        costs = pipeline.decision.cost_expressions
        return bool(pipeline.derive or pipeline.filter or costs) or looks_like_sql(pipeline.target)

    def _reads_target(self, column: Column) -> bool:
        return not self._target_inputs.isdisjoint(map(loose, stored_in(column)))

    @cached_property
    def _target_inputs(self) -> set[str]:
        target = self._labelled.table.scope.target(self._given.target)
        return set(map(loose, stored_in(target)))

    @cached_property
    def _labelled(self) -> SourceSample:
        labels = self._given.labels
        return take_sample(self._given, labels, self._day) if labels else self.sample

    @cached_property
    def _with_types(self) -> Pipeline:
        """The pipeline with a type for each stored column that an expression reads."""
        pipeline = self._given
        if not self._computes:
            return pipeline
        sources = {"source": _typed(pipeline.source, self.sample, labels=not pipeline.labels)}
        if pipeline.labels and (pipeline.derive or looks_like_sql(pipeline.target)):
            sources["labels"] = _typed(pipeline.labels, self._labelled, labels=True)
        return pipeline.model_copy(update=sources)


def _derived_in(sample: SourceSample) -> list[str]:
    """With two sources, each derived column belongs to the one that has its inputs."""
    pipeline, scope = sample.table.pipeline, sample.table.scope
    return [name for name in pipeline.derive if not pipeline.labels or scope.has(name)]


def _typed(source: Source, sample: SourceSample, *, labels: bool) -> Source:
    columns = roles_in(sample.table, features=False, labels=labels).columns
    columns += [sample.table.scope.column(name, "derived") for name in _derived_in(sample)]
    extras = find_extras(sample.table.pipeline, sample.table.scope)
    columns += [found.column for found in extras.values()]
    computed = [column for column in columns if isinstance(column, Computed)]
    exact = {
        name
        for each in computed
        if _NEEDS_INTEGERS.search(each.expression)
        for name in stored_in(each)
    }
    given, types = set(map(loose, source.types)), dict(source.types)
    for name in dict.fromkeys(name for each in computed for name in stored_in(each)):
        cells = sample.batch[name]
        if (
            loose(name) not in given
            and readable(cells)
            and (kind := type_of(cells, source.missing))
        ):
            types[name] = "number" if kind == "integer" and name not in exact else kind
    return source.model_copy(update={"types": types})
