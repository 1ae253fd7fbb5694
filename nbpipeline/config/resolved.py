"""A pipeline with nothing left to guess, and the part of it that a model version carries."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self, cast

from pydantic import ConfigDict, Field

from nbpipeline.config.pipeline import Pipeline
from nbpipeline.core.settings import Decision, Feature, Label, Settings
from nbpipeline.schema.names import loose
from nbpipeline.schema.types import ColumnType

# The keys that a version records. The source is left out, since it may hold a secret.
_RECORDED = {
    *("target", "positive", "classes", "id", "weight", "features", "derive", "filter", "time"),
    *("timezone", "window", "label_delay", "model", "balance", "decision", "gate"),
}


class ModelInputs(Settings):
    """How a model version gets from source columns to its features, and then to a decision."""

    model_config = ConfigDict(extra="ignore")

    features: dict[str, Feature]
    derive: dict[str, str] = Field(default_factory=dict)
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
        return keys | self.source.model_dump(mode="json", include={"types", "missing"})

    def as_trained(self, recorded: Mapping[str, Any]) -> Self:
        """This pipeline with the inputs and the decision of the version that kept `recorded`.

        The file still says which rows are scored and what they are called.
        """
        model = ModelInputs.model_validate(recorded)
        own = needed_by(model.derive, [*model.features, *_costed(model.derive, model.decision)])
        taken = set(map(loose, (*own, *model.features)))
        others = {name: text for name, text in self.derive.items() if loose(name) not in taken}
        spelling = {
            "types": self.source.types | model.types,
            "missing": tuple(dict.fromkeys((*self.source.missing, *model.missing))),
        }
        trained = self.model_copy(
            update={
                "source": self.source.model_copy(update=spelling),
                "features": model.features,
                "derive": own | others,
                "timezone": model.timezone,
                "classes": model.classes,
                "positive": model.positive,
                "decision": model.decision,
            }
        )
        changed = [name for name in self.features if not trained.reads_alike(self, [name])]
        return trained.without_expectations_on(changed)

    def reads_alike(self, other: "ResolvedPipeline", features: Collection[str]) -> bool:
        """Whether both pipelines have these features, and give them the same values."""
        in_both = all(name in self.features and name in other.features for name in features)
        return in_both and self.definition(features) == other.definition(features)

    def definition(self, features: Collection[str]) -> dict[str, Any]:
        """Everything that decides the values of these features, given the source's cells."""
        derive = needed_by(self.derive, features)
        return {
            "features": {name: self.features[name].type for name in features},
            "derive": list(derive.items()),
            "types": {
                name: kind
                for name, kind in self.source.types.items()
                if mentions(derive.values(), name)
            },
            "missing": sorted(self.source.missing),
            "timezone": self.timezone if derive else None,
        }

    def decision_definition(self) -> dict[str, Any]:
        """Everything that turns a row's probabilities into its prediction, given its cells."""
        derive = needed_by(self.derive, _costed(self.derive, self.decision))
        texts = [*self.decision.cost_expressions.values(), *derive.values()]
        types = {name: kind for name, kind in self.source.types.items() if mentions(texts, name)}
        return {"decision": self.decision, "derive": list(derive.items()), "types": types}

    def scores_alike(self, model: "ResolvedPipeline") -> bool:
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


def mentions(texts: Iterable[str], name: str) -> bool:
    """Whether an expression may read the column. It errs towards yes, and needs no SQL parser."""
    return any(loose(name) in loose(text) for text in texts)


def _costed(derive: Mapping[str, str], decision: Decision) -> list[str]:
    """The derived columns that the costs may read."""
    return [name for name in derive if mentions(decision.cost_expressions.values(), name)]


def needed_by(derive: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """The derived columns among `names`, and those that they are computed from, in order."""
    wanted, needed = set(map(loose, names)), dict[str, str]()
    for name, text in reversed(list(derive.items())):
        if loose(name) in wanted or mentions(needed.values(), name):
            needed[name] = text
    return dict(reversed(needed.items()))
