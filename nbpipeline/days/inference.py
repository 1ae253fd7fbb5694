"""What a pipeline file leaves out is inferred once and stored, so that it never flips."""

from datetime import date
from typing import Any

from pydantic import Field

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.config.resolved import ModelInputs, needed_by
from nbpipeline.config.source import ReadOptions
from nbpipeline.core.results import Result
from nbpipeline.core.settings import Feature
from nbpipeline.errors import ConfigError
from nbpipeline.schema.types import ColumnType
from nbpipeline.store import Store, fingerprint, models
from nbpipeline.store.records import ModelVersion

_SOURCES = ("source", "labels")
# An edit of one of these keys, or of a source, makes for a new inference.
_DECIDING = {
    *("target", "positive", "classes", "id", "time", "weight", "features", "derive", "filter"),
    *("label_due", "events", "history", "outcome"),
}


class Inferred(Result):
    features: dict[str, Feature]
    classes: tuple[str, ...]
    positive: str | None
    # For each source: its columns' types, and its other reading keys.
    types: dict[str, dict[str, ColumnType]]
    reading: dict[str, ReadOptions] = Field(default_factory=dict)
    leaks: dict[str, str] = Field(default_factory=dict)
    events: dict[str, dict[str, ColumnType]] = Field(default_factory=dict)


class FirstDay(Result):
    day: date


def resolve(pipeline: Pipeline, store: Store, day: date | None = None) -> ResolvedPipeline:
    """The pipeline with its features, classes and column types filled in."""
    # The columns that a cost reads need types, as those of any other expression do.
    costs = {"decision"} if pipeline.decision.cost_expressions else set()
    path = _path(pipeline, "columns", _DECIDING | costs)
    if not (inferred := store.find(path, Inferred)):
        inferred = _infer(pipeline, _newest_settings(store), day)
        if not store.create(path, inferred):
            # Another first run was quicker, unless what stands there is damaged.
            inferred = store.find(path, Inferred) or inferred
            store.write(path, inferred)
    filled = dict(inferred)
    reading = filled.pop("reading")
    for key, types in filled.pop("types").items():
        keys = {**dict(reading.get(key, {})), "types": types}
        filled[key] = getattr(pipeline, key).model_copy(update=keys)
    filled["events"] = {
        name: table.model_copy(update={"types": inferred.events.get(name, table.types)})
        for name, table in pipeline.events.items()
    }
    return ResolvedPipeline.of(pipeline, **filled)


def first_day(pipeline: ResolvedPipeline, store: Store, written: Pipeline) -> date | None:
    """The source's earliest day when it was first asked, since asking may take a whole scan."""
    path = _path(written, "first-day", {"time", "timezone", "events"})
    if not (first := store.find(path, FirstDay)):
        from nbpipeline.sources.reading import available_days

        if not (days := available_days(pipeline)):
            return None
        store.write(path, first := FirstDay(day=min(days)))
    return first.day


def _infer(pipeline: Pipeline, earlier: dict[str, Any] | None, day: date | None) -> Inferred:
    from nbpipeline.schema.labels import named_positive
    from nbpipeline.sources.drafting.history_types import survey_of

    given = _with_earlier_classes(pipeline, earlier) if earlier else pipeline
    survey = survey_of(given, day)
    whole = survey.completed()
    assert whole.features
    assert whole.classes
    if given.dated and whole.positive and not (given.positive or named_positive(whole.classes)):
        # Taking the rarer class would let later days turn earlier days' scores around.
        raise ConfigError(
            f"{pipeline.file}: should the scores be the probability of {whole.classes[0]!r} or of "
            f"{whole.classes[1]!r}? Name one in positive."
        )
    features = whole.features
    if earlier and not pipeline.features:
        then = ModelInputs.model_validate(earlier)
        features = features | {
            name: Feature(type=feature.type)
            for name, feature in then.features.items()
            if name in features and then.derive.get(name) == pipeline.derive.get(name)
        }
    sources = {key: source for key in _SOURCES if (source := getattr(whole, key))}
    return Inferred(
        features=features,
        classes=whole.classes,
        positive=whole.positive,
        types={key: source.types for key, source in sources.items()},
        reading={
            key: ReadOptions(**{name: getattr(source, name) for name in ReadOptions.model_fields})
            for key, source in sources.items()
        },
        leaks=survey.leaks,
        events={name: table.types for name, table in whole.events.items()},
    )


def _with_earlier_classes(pipeline: Pipeline, earlier: dict[str, Any]) -> Pipeline:
    """While the target stays, an edit must not change which class `probability` is about."""
    from nbpipeline.schema.labels import class_of

    then, target = ModelInputs.model_validate(earlier), [pipeline.target]
    same = earlier["target"] == pipeline.target
    if not same or needed_by(then.derive, target) != needed_by(pipeline.derive, target):
        return pipeline
    classes, positive = pipeline.classes or then.classes, pipeline.positive
    default = pipeline.labels.default if pipeline.labels else None
    if not all(class_of(label, classes) for label in (positive, default) if label):
        return pipeline
    if not positive and then.positive and len(then.classes) == 2:
        positive = class_of(then.positive, classes)
    return pipeline.model_copy(update={"classes": classes, "positive": positive})


def _newest_settings(store: Store) -> dict[str, Any] | None:
    newest = store.find_many(list(map(models.path, models.versions(store)[-1:])), ModelVersion)
    return newest[0].settings if newest else None


def _path(pipeline: Pipeline, what: str, keys: set[str]) -> str:
    # A database's URL is left out: a new password must not start the guessing again.
    secrets: dict[str, Any] = {key: {"url", "empty_days"} for key in _SOURCES}
    secrets["events"] = {"__all__": {"url", "empty_days"}}
    given = pipeline.model_dump(include={*keys, *_SOURCES}, exclude=secrets, exclude_defaults=True)
    return f"inferred/{what}-{fingerprint(given)}.json"
