"""A pipeline with nothing left to guess, and the part of it that a model version carries."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, Self, cast

from pydantic import ConfigDict, Field

from nbpipeline.config.history import HistoryColumn
from nbpipeline.config.pipeline import Pipeline
from nbpipeline.config.source import EventSource
from nbpipeline.core.settings import Decision, Feature, Label, Settings
from nbpipeline.schema.names import loose
from nbpipeline.schema.types import ColumnType

# The keys that a version records. The source is left out, since it may hold a secret.
_RECORDED = {
    *("target", "positive", "classes", "id", "weight", "features", "derive", "filter", "time"),
    *("timezone", "window", "label_delay", "model", "balance", "decision", "gate"),
    *("label_due", "history", "outcome"),
}


class ModelInputs(Settings):
    """How a model version gets from source columns to its features, and then to a decision."""

    model_config = ConfigDict(extra="ignore")

    features: dict[str, Feature]
    derive: dict[str, str] = Field(default_factory=dict)
    history: dict[str, HistoryColumn] = Field(default_factory=dict)
    # A table of events that is reached by a URL is recorded without it, and so cannot be opened.
    events: dict[str, dict[str, Any]] = Field(default_factory=dict)
    types: dict[str, ColumnType] = Field(default_factory=dict)
    missing: tuple[str, ...] = ()
    timezone: str = "UTC"
    classes: tuple[str, ...]
    positive: str | None = None
    decision: Decision = Field(default_factory=Decision)


class ResolvedPipeline(Pipeline):
    """A pipeline file, with the features, classes and types that it left out filled in."""

    features: dict[Label, Feature]
    classes: tuple[Label, ...]
    # The columns that were not taken as features because they give the target away, and why.
    leaks: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, pipeline: Pipeline, **filled_in: Any) -> Self:
        resolved = cast(Self, cls.model_construct(**(dict(pipeline) | filled_in)))
        return resolved.located_at(pipeline.file)

    @classmethod
    def of_version(cls, pipeline: Pipeline, recorded: Mapping[str, Any]) -> Self:
        """As `as_trained`, where the file has not been resolved, since that may read the source."""
        model = ModelInputs.model_validate(recorded)
        features = pipeline.features or model.features
        return cls.of(pipeline, features=features, classes=model.classes).as_trained(recorded)

    def recorded(self) -> dict[str, Any]:
        """The settings that a model version keeps, as JSON. `ModelInputs` reads them back."""
        keys = self.model_dump(mode="json", include=_RECORDED, exclude_defaults=True)
        if self.events:
            keys["events"] = {
                name: table.model_dump(
                    mode="json", exclude=_secrets_of(table), exclude_defaults=True
                )
                for name, table in self.events.items()
            }
        return keys | self.source.model_dump(mode="json", include={"types", "missing"})

    def as_trained(self, recorded: Mapping[str, Any]) -> Self:
        """This pipeline with the inputs and the decision of the version that kept `recorded`.

        The file still says which rows are scored and what they are called.
        """
        model = ModelInputs.model_validate(recorded)
        own = needed_by(model.derive, [*model.features, *_costed(model.derive, model.decision)])
        taken = set(map(loose, (*own, *model.features)))
        others = {name: text for name, text in self.derive.items() if loose(name) not in taken}
        history = _history_of(model.history, [*model.features, *own.values()], model.decision)
        taken |= set(map(loose, history))
        keys = (text for one in history.values() for text in (*one.by, *one.expressions))
        own = needed_by(model.derive, [*own, *_mentioned(model.derive, list(keys))])
        # The file's filter and its extra columns may read history columns of its own.
        history |= {name: one for name, one in self.history.items() if loose(name) not in taken}
        spelling = {
            "types": self.source.types | model.types,
            "missing": tuple(dict.fromkeys((*self.source.missing, *model.missing))),
        }
        trained = self.model_copy(
            update={
                "source": self.source.model_copy(update=spelling),
                "features": model.features,
                "derive": own | {name: text for name, text in others.items() if name not in own},
                "history": history,
                "events": self._events_as_recorded(model.events),
                "timezone": model.timezone,
                "classes": model.classes,
                "positive": model.positive,
                "decision": model.decision,
            }
        )
        changed = [name for name in self.features if not trained.reads_alike(self, [name])]
        return trained.without_expectations_on(changed)

    def _events_as_recorded(self, recorded: dict[str, dict[str, Any]]) -> dict[str, EventSource]:
        """The file says where a table lies now. The version says how it read the table's cells."""
        events = dict(self.events)
        for name, keys in recorded.items():
            if table := events.get(name):
                then = {"types": table.types | keys.get("types", {}), "filter": keys.get("filter")}
                events[name] = table.model_copy(update=then)
            elif "path" in keys or "connection" in keys:
                events[name] = EventSource.model_validate(keys)
        return events

    def has_table(self, name: str | None) -> bool:
        """Whether its events can be read. A version may name a table that the file has dropped."""
        return name is None or name in self.events

    def history_settings(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """Everything that decides the values of these history columns, given the events' cells."""
        history = {
            name: one for name, one in self.history.items() if names is None or name in names
        }
        texts = [text for one in history.values() for text in (*one.by, *one.expressions)]
        derive = needed_by(self.derive, _mentioned(self.derive, [*texts]))
        tables = {
            one.table: self.events.get(one.table or "", self.source) for one in history.values()
        }
        return {
            "history": history,
            "derive": list(derive.items()),
            "tables": [
                (
                    getattr(table, "filter", None),
                    table.empty_days,
                    sorted(table.missing),
                    {
                        n: kind
                        for n, kind in table.types.items()
                        if mentions([*texts, *derive.values()], n)
                    },
                )
                for table in tables.values()
            ],
            "calendar": history and (self.timezone, self.label_delay, self.positive, self.target),
        }

    def reads_alike(self, other: ResolvedPipeline, features: Collection[str]) -> bool:
        """Whether both pipelines have these features, and give them the same values."""
        in_both = all(name in self.features and name in other.features for name in features)
        return in_both and self.definition(features) == other.definition(features)

    def definition(self, features: Collection[str]) -> dict[str, Any]:
        """Everything that decides the values of these features, given the source's cells."""
        derive = needed_by(self.derive, features)
        return {
            "features": {name: self.features[name].type for name in features},
            "types": {
                name: kind
                for name, kind in self.source.types.items()
                if mentions(derive.values(), name)
            },
            "missing": sorted(self.source.missing),
            "timezone": self.timezone if derive else None,
            **self.history_settings(_history_of(self.history, [*features, *derive.values()])),
            "derived": list(derive.items()),
        }

    def decision_definition(self) -> dict[str, Any]:
        """Everything that turns a row's probabilities into its prediction, given its cells."""
        derive = needed_by(self.derive, _costed(self.derive, self.decision))
        texts = [*self.decision.cost_expressions.values(), *derive.values()]
        types = {name: kind for name, kind in self.source.types.items() if mentions(texts, name)}
        return {"decision": self.decision, "derive": list(derive.items()), "types": types}

    def scores_alike(self, model: ResolvedPipeline) -> bool:
        """Whether this pipeline's typed rows hold all that `model` scores and decides by."""
        if model.decision.cost_expressions and (
            model.decision_definition() != self.decision_definition()
        ):
            return False
        return self.reads_alike(model, model.features)

    def without_expectations_on(self, columns: Collection[str]) -> Self:
        """An expectation cannot judge a column that is absent, or that means something else."""
        if not columns:
            return self
        absent = set(map(loose, columns))
        kept = tuple(one for one in self.checks.expectations if absent.isdisjoint(one.columns))
        return self.model_copy(
            update={"checks": self.checks.model_copy(update={"expectations": kept})}
        )


@lru_cache(maxsize=1 << 16)
def _mentions(text: str, name: str) -> bool:
    return loose(name) in loose(text)


def mentions(texts: Iterable[str], name: str) -> bool:
    """Whether an expression may read the column. It errs towards yes, and needs no SQL parser."""
    return any(_mentions(text, name) for text in texts)


def _mentioned(names: Iterable[str], texts: Collection[str]) -> list[str]:
    return [name for name in names if mentions(texts, name)]


def _history_of(
    history: Mapping[str, HistoryColumn], texts: list[str], decision: Decision | None = None
) -> dict[str, HistoryColumn]:
    """The history columns that these names and expressions, or the decision's costs, may read."""
    costs = decision.cost_expressions.values() if decision else ()
    return {name: history[name] for name in _mentioned(history, [*texts, *costs])}


def _secrets_of(table: EventSource) -> set[str]:
    return {"url", "path"} if "://" in (table.path or "") else {"url"}


def _costed(derive: Mapping[str, str], decision: Decision) -> list[str]:
    """The derived columns that the costs may read."""
    return _mentioned(derive, decision.cost_expressions.values())


def needed_by(derive: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """The derived columns among `names`, and those that they are computed from, in order."""
    wanted, needed = set(map(loose, names)), dict[str, str]()
    for name, text in reversed(list(derive.items())):
        if loose(name) in wanted or mentions(needed.values(), name):
            needed[name] = text
    return dict(reversed(needed.items()))
