"""Filling in what a pipeline file leaves out: features, classes, the positive class and types."""

from collections import Counter
from datetime import date
from functools import cached_property
from typing import Any, get_args

from nbpipeline.config import Pipeline
from nbpipeline.config.source import ColumnType, Source
from nbpipeline.core.settings import Feature, Kind
from nbpipeline.errors import ConfigError, DataError
from nbpipeline.sources.cells import readable
from nbpipeline.sources.classes import choose_classes, choose_positive, count_labels, named_positive
from nbpipeline.sources.guessing import Guess, guess, type_of
from nbpipeline.sources.limits import MOST_CLASSES
from nbpipeline.sources.names import loose
from nbpipeline.sources.reading import wanted_from
from nbpipeline.sources.sample import Sample, take_sample
from nbpipeline.sources.scope import Column, Computed, looks_like_sql, stored_in


def complete(pipeline: Pipeline, day: date | None = None) -> Pipeline:
    """The pipeline with nothing left to guess. How columns relate to the target plays no part.

    `day` is needed only to have something to ask a query with `:day`.
    """
    return Survey(pipeline, day).completed()


class Survey:
    """What a pipeline's data shows. Nothing is read until it is needed."""

    def __init__(self, pipeline: Pipeline, day: date | None = None) -> None:
        self._given, self._day = pipeline, day

    def completed(self) -> Pipeline:
        pipeline = self._with_types
        classes = pipeline.classes or choose_classes(pipeline, self.labels)
        if not 2 <= len(set(classes)) == len(classes) <= MOST_CLASSES:
            raise ConfigError(f"classes needs from 2 to {MOST_CLASSES} different labels.")
        by_count = len(classes) == 2 and not (pipeline.positive or named_positive(classes))
        positive = choose_positive(pipeline, classes, self.labels if by_count else Counter())
        features = pipeline.features or self._features()
        return pipeline.model_copy(
            update={"features": features, "classes": classes, "positive": positive}
        )

    @cached_property
    def sample(self) -> Sample:
        return take_sample(self._given, self._given.source, self._day)

    @cached_property
    def labels(self) -> Counter[str]:
        return count_labels(self._with_types, self._day)

    @cached_property
    def guesses(self) -> dict[str, Guess]:
        """A guess for each column, stored or derived, that has no other part to play."""
        pipeline, scope, rows = self._given, self.sample.table.scope, self.sample.rows()
        types = {loose(name): kind for name, kind in pipeline.source.types.items()}
        derived = {loose(name) for name in pipeline.derive}
        stored = [name for name in scope.names.columns if loose(name) not in derived]
        roles = [name for name in (pipeline.id, pipeline.time, pipeline.weight) if name]
        taken = {
            scope.column(name, "named in the pipeline file") for name in roles if scope.has(name)
        }
        guesses = {}
        for name in (*stored, *pipeline.derive):
            if name in stored and name not in self.sample.batch.column_names:
                guesses[name] = Guess("nested", "several columns have this name")
            elif name.startswith("__") or (pipeline.labels and not scope.has(name)):
                continue
            elif (column := scope.column(name, "derived")) in taken or self._tells_target(column):
                continue
            else:
                cells = self.sample.batch[column] if isinstance(column, str) else rows.cells(column)
                guesses[name] = guess(name, cells, rows.missing, types.get(loose(name)))
        return guesses

    def _features(self) -> dict[str, Feature]:
        kinds: dict[str, Any] = {name: each.kind for name, each in self.guesses.items()}
        usable = {
            name: Feature(type=kind) for name, kind in kinds.items() if kind in get_args(Kind)
        }
        if not usable:
            why = "".join(f" {name}: {each.note}." for name, each in self.guesses.items())
            raise DataError(
                f"{self.sample.table.raw.name} has no column to learn from.{why[:500]} "
                "List the columns and their types in features."
            )
        return usable

    def _tells_target(self, column: Column) -> bool:
        return not self._target_inputs.isdisjoint(map(loose, stored_in(column)))

    @cached_property
    def _target_inputs(self) -> set[str]:
        target = self._labelled.table.scope.target(self._given.target)
        return {loose(name) for name in (self._given.target, *stored_in(target))}

    @cached_property
    def _labelled(self) -> Sample:
        labels = self._given.labels
        return take_sample(self._given, labels, self._day) if labels else self.sample

    @cached_property
    def _with_types(self) -> Pipeline:
        """The pipeline with a type for each stored column that an expression reads."""
        pipeline = self._given
        computes = pipeline.derive or pipeline.filter or looks_like_sql(pipeline.target)
        if not computes:
            return pipeline
        sources = {"source": _typed(pipeline.source, self.sample, labels=not pipeline.labels)}
        if pipeline.labels and (pipeline.derive or looks_like_sql(pipeline.target)):
            sources["labels"] = _typed(pipeline.labels, self._labelled, labels=True)
        return pipeline.model_copy(update=sources)


def _typed(source: Source, sample: Sample, *, labels: bool) -> Source:
    table, scope = sample.table, sample.table.scope
    columns = wanted_from(table, features=False, labels=labels).columns
    derived = [
        name for name in table.pipeline.derive if scope.has(name) or not table.pipeline.labels
    ]
    columns += [scope.column(name, "derived") for name in derived]
    given = set(map(loose, source.types))
    types: dict[str, ColumnType] = dict(source.types)
    for name in (
        name for each in columns if isinstance(each, Computed) for name in stored_in(each)
    ):
        cells = sample.batch[name]
        if (
            loose(name) not in given
            and readable(cells)
            and (kind := type_of(cells, source.missing))
        ):
            types[name] = kind
    return source.model_copy(update={"types": types})
