"""Filling in a pipeline that has history columns: its features, and its event columns' types."""

from collections import Counter
from collections.abc import Collection
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline
from nbpipeline.config.history import Aggregate
from nbpipeline.config.source import Source
from nbpipeline.core.settings import Feature
from nbpipeline.errors import ConfigError, DataError, suggest
from nbpipeline.schema.guessing import type_of
from nbpipeline.schema.names import Names, loose
from nbpipeline.schema.spelling import Spelling
from nbpipeline.sources import aggregates
from nbpipeline.sources.conversion import history_inputs, reads_target
from nbpipeline.sources.drafting.classes import choose_classes, choose_positive, count_labels
from nbpipeline.sources.drafting.completion import Survey
from nbpipeline.sources.drafting.sample import SourceSample, take_sample
from nbpipeline.sources.rows import Rows, StoredConventions
from nbpipeline.sources.scope import Scope, stored_in

MOST_KEY_LEVELS = 100
_EXPRESSION_TYPES = {pa.string(): "text", pa.bool_(): "boolean"}


class HistorySurvey(Survey):
    """The source's sample has no history yet, so such columns are typed by their expressions."""

    def completed(self) -> Pipeline:
        given = self._given
        samples = {name: self._sample_of(name) for name in given.tables_in_use}
        whole = self._with_listed_classes() if given.source.active else super().completed()
        events = {
            name: _with_types(given.events[name], sample, given.event_table(name))
            for name, sample in samples.items()
        }
        whole = whole.model_copy(update={"events": given.events | events})
        if given.source.active:
            rows = Scope(Names([given.source.by or ""], "A row made from events"), given.derive)
            for key in history_inputs(given.aggregates):
                rows.column(key, "a key in by")
        else:
            self._refuse_circular_inputs()
            whole = whole.model_copy(
                update={"source": _with_types(whole.source, self.sample, given)}
            )
        kinds = {
            name: _trial(whole, name, one, samples[one.table] if one.table else self._own_sample)
            for name, one in whole.history.items()
        }
        types = {name: _EXPRESSION_TYPES.get(kind, "number") for name, kind in kinds.items()}
        source = whole.source.model_copy(update={"types": whole.source.types | types})
        whole = whole.model_copy(update={"source": source})
        computed = self._computed_features(whole, kinds)
        if given.features:
            self._require_features(computed)
            return whole
        keys = set(map(loose, history_inputs(given.aggregates)))
        guessed = {
            name: feature
            for name, feature in (whole.features or {}).items()
            if not (loose(name) in keys and names_individuals(self, name))
        }
        return whole.model_copy(update={"features": guessed | computed})

    def _with_listed_classes(self) -> Pipeline:
        """Rows that are made from events have no sample. Their labels alone can be surveyed."""
        given = self._given
        labels = Counter() if given.classes else count_labels(given, self._day)
        classes = given.classes or choose_classes(given, labels)
        positive = choose_positive(given, classes, labels)
        return given.model_copy(update={"classes": classes, "positive": positive})

    def _sample_of(self, name: str) -> SourceSample:
        table = self._given.event_table(name)
        return take_sample(table, table.source, self._day)

    def _computed_features(
        self, whole: Pipeline, history: dict[str, pa.DataType]
    ) -> dict[str, Feature]:
        """The history columns and what is derived from them, typed by a trial on an empty row."""
        own = (
            pa.record_batch({whole.source.by: [""]})
            if whole.source.active
            else self.sample.batch[:1]
        )
        columns = dict(zip(own.column_names, own.columns, strict=True))
        batch = pa.record_batch(
            columns | {name: pa.nulls(1, kind) for name, kind in history.items()}
        )
        conventions = StoredConventions("The source", whole.source, whole.timezone, Spelling())
        rows, scope = (
            Rows(conventions, batch),
            Scope(Names(batch.column_names, "The source"), whole.derive),
        )
        features = {}
        for name in (*history, *filter(scope.has, whole.derive)):
            column = scope.column(name, "derived")
            if history.keys() & set(stored_in(column)):
                kind = rows.cells(column).type
                words = pa.types.is_string(kind) or pa.types.is_boolean(kind)
                features[name] = Feature(type="category" if words else "number")
        return features

    @property
    def _own_sample(self) -> SourceSample | None:
        return None if self._given.source.active else self.sample

    def _require_features(self, computed: Collection[str]) -> None:
        given = self._given
        known = [*computed, *given.derive, given.source.by or ""]
        for name in given.features or () if given.source.active else ():
            if loose(name) not in map(loose, known):
                raise ConfigError(
                    f"{given.file}: features.{name} is neither a history column nor derived, and "
                    f"rows that are made from events have no others. {suggest(name, known)}"
                )

    def _refuse_circular_inputs(self) -> None:
        given, table = self._given, self.sample.table
        history, scope = set(map(loose, given.history)), table.scope
        if clash := [name for name in table.raw.columns if loose(name) in history]:
            raise ConfigError(
                f"{given.file}: history.{clash[0]} is a column of the source. Rename it."
            )
        own = history_inputs(given.own_aggregates, own_events=True, but=given.target)
        names = [*history_inputs(given.aggregates), *own]
        for name in filter(None, (*names, given.id, given.time, given.label_due)):
            inputs = set(map(loose, stored_in(scope.expression(name, "history"))))
            if inputs & history:
                raise ConfigError(f"{given.file}: {name} cannot be computed from a history column.")
            if name in names and not given.outcome and inputs & self._target_inputs:
                raise ConfigError(
                    f"{given.file}: history reads {name!r}, from which the target is computed, and "
                    "which is not known as early as its row. Aggregate the target itself, by its "
                    "name; derive one for it if it is an expression."
                )


def names_individuals(survey: Survey, key: str) -> bool:
    """Whether a key is a customer's number, say, for which its history stands, and not a region."""
    cells = survey.rows.cells(survey.sample.table.scope.column(key, "a key"))
    guess = survey.guesses.get(key)
    return not guess or guess.kind != "category" or len(cells.unique()) > MOST_KEY_LEVELS


def survey_of(pipeline: Pipeline, day: date | None = None) -> Survey:
    return HistorySurvey(pipeline, day) if pipeline.aggregates else Survey(pipeline, day)


def _with_types(source: Source, sample: SourceSample, pipeline: Pipeline) -> Source:
    """The source with a type for each column that its aggregates read."""
    scope, types = sample.table.scope, dict(source.types)
    own = pipeline.own_aggregates
    keys = history_inputs(own)
    texts = [*history_inputs(own, own_events=True, but=pipeline.target), pipeline.filter]
    columns = (scope.expression(text, "history") for text in texts if text)
    for name in (name for column in columns for name in stored_in(column)):
        cells = sample.batch[name]
        if loose(name) not in map(loose, types) and (kind := type_of(cells, source.missing)):
            # An amount may have fractions later. A key stays whole, as does a very long number.
            long = (
                kind == "integer"
                and (pc.max(pc.utf8_length(cells.cast("string"))).as_py() or 0) > 15
            )
            is_key = loose(name) in map(loose, keys)
            types[name] = "number" if kind == "integer" and not (is_key or long) else kind
    return source.model_copy(update={"types": types})


def _trial(whole: Pipeline, name: str, one: Aggregate, sample: SourceSample | None) -> pa.DataType:
    """The type of a history column. A mistake in its expression shows here, before any run."""
    key, columns = f"history.{name}", {}
    source = whole.events[one.table] if one.table else whole.source
    for column in aggregates.columns_in(one.value, key):
        if reads_target(whole, one) and loose(column) == loose(whole.target):
            columns[column] = pa.nulls(0, pa.float64() if whole.positive else pa.string())
        elif sample:
            conventions = StoredConventions(
                sample.table.raw.name, source, whole.timezone, Spelling()
            )
            found = sample.table.scope.column(column, f"used in {key}")
            columns[column] = Rows(conventions, sample.batch[:0]).typed(found)
        else:
            raise DataError(f"{key} reads {column!r}. Name the table of its events in `from`.")
    nothing = pa.array([0]).to_numpy()
    events = pa.table(columns or {"nothing": pa.nulls(0)})
    kind = aggregates.aggregate(events, {key: (one.value, (nothing, nothing))}, whole.timezone)[
        key
    ].type
    return pa.float64() if pa.types.is_temporal(kind) else kind
