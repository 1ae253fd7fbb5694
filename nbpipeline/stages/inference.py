"""What a pipeline file leaves out is inferred once and stored, so that it never flips."""

from datetime import date

from nbpipeline.config import Pipeline
from nbpipeline.core.results import Result
from nbpipeline.core.settings import Feature
from nbpipeline.errors import ConfigError
from nbpipeline.schema.types import ColumnType
from nbpipeline.sources.reading import available_days
from nbpipeline.store import Store, fingerprint

_SOURCES = ("source", "labels")
_DECIDING = {
    "target",
    "positive",
    "classes",
    "id",
    "time",
    "weight",
    "features",
    "derive",
    "filter",
}


class _Inferred(Result):
    features: dict[str, Feature]
    classes: tuple[str, ...]
    positive: str | None
    types: dict[str, dict[str, ColumnType]]


class _FirstDay(Result):
    day: date


def completed(pipeline: Pipeline, store: Store, day: date | None = None) -> Pipeline:
    """The pipeline with its features, classes and column types filled in."""
    path = _path(pipeline, "columns", _DECIDING)
    if not (inferred := store.find(path, _Inferred)):
        inferred = _infer(pipeline, day)
        if not store.create(path, inferred):
            # Another first run was quicker, unless what stands there is damaged.
            inferred = store.find(path, _Inferred) or inferred
            store.write(path, inferred)
    filled = dict(inferred)
    for key, types in filled.pop("types").items():
        filled[key] = getattr(pipeline, key).model_copy(update={"types": types})
    return pipeline.model_copy(update=filled)


def _infer(pipeline: Pipeline, day: date | None) -> _Inferred:
    from nbpipeline.schema.labels import named_positive
    from nbpipeline.sources.drafting.completion import complete

    whole = complete(pipeline, day)
    classes = whole.classes or ()
    if pipeline.dated and whole.positive and not (pipeline.positive or named_positive(classes)):
        # Taking the rarer class would let later days turn earlier days' scores around.
        raise ConfigError(
            f"{pipeline.file}: should the scores be the probability of {classes[0]!r} or of "
            f"{classes[1]!r}? Name one in positive."
        )
    return _Inferred(
        features=whole.features or {},
        classes=classes,
        positive=whole.positive,
        types={key: source.types for key in _SOURCES if (source := getattr(whole, key))},
    )


def first_day(pipeline: Pipeline, store: Store) -> date | None:
    """The source's earliest day when it was first asked, since asking may take a whole scan."""
    path = _first_day_path(pipeline)
    if not (first := store.find(path, _FirstDay)):
        if not (days := available_days(pipeline)):
            return None
        store.write(path, first := _FirstDay(day=min(days)))
    return first.day


def begin_no_later_than(pipeline: Pipeline, store: Store, day: date) -> None:
    first = store.find(_first_day_path(pipeline), _FirstDay)
    if first and day < first.day:
        store.write(_first_day_path(pipeline), _FirstDay(day=day))


def _first_day_path(pipeline: Pipeline) -> str:
    return _path(pipeline, "first-day", {"time", "timezone"})


def _path(pipeline: Pipeline, what: str, keys: set[str]) -> str:
    # A database's URL is left out: a new password must not start the guessing again.
    secrets = {key: {"url"} for key in _SOURCES}
    given = pipeline.model_dump(include={*keys, *_SOURCES}, exclude=secrets, exclude_defaults=True)
    return f"inferred/{what}-{fingerprint(given)}.json"
