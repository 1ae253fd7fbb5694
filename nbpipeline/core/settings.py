"""What a user may choose about a model. The pipeline file and the estimators share these."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator

from nbpipeline.errors import ConfigError, suggest

Kind = Literal["number", "category", "text"]
Family = Literal["gaussian", "multinomial", "complement", "bernoulli", "categorical"]
Likelihood = Literal["auto", "empirical", "window", Family]
Method = Literal["default", "textbook", "scorecard", Family]
TransformName = Literal[
    "auto",
    "box-cox",
    "yeo-johnson",
    "log",
    "sqrt",
    "reciprocal",
    "reciprocal-sqrt",
    "arcsine-sqrt",
    "none",
]


def _as_label(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


Label = Annotated[str, BeforeValidator(_as_label)]
Share = Annotated[float, BeforeValidator(_as_share), Field(ge=0, le=1)]


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class TextSettings(Settings):
    tokens: Literal["auto", "words", "characters"] = "auto"
    counting: Literal["auto", "counts", "presence", "tfidf"] = "auto"
    min_length: int = Field(default=1, ge=1)
    vocabulary: int = Field(default=200_000, ge=1)


class Feature(Settings):
    """How one column is modelled. A bare word stands for its `type` or its `likelihood`."""

    type: Kind
    likelihood: Likelihood = "auto"
    transform: TransformName | None = None
    window: float | None = Field(default=None, gt=0)
    monotone: Literal["increasing", "decreasing"] | None = None
    special: tuple[FiniteFloat, ...] = ()
    text: TextSettings = Field(default_factory=TextSettings)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str):
            words = get_args(Kind) + get_args(Likelihood)[1:]
            if given not in words:
                raise ValueError(f"{given!r} is no type or likelihood. {suggest(given, words)}")
            given = {"type" if given in get_args(Kind) else "likelihood": given}
        if not isinstance(given, dict):
            return given
        if given.get("window") and given.get("likelihood", "auto") in ("auto", "empirical"):
            given = {**given, "likelihood": "window"}
        if "type" not in given:
            categorical = given.get("likelihood") == "categorical"
            kind = "text" if "text" in given else "category" if categorical else "number"
            return {**given, "type": kind}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.type != "number":
            for key in ("transform", "window", "monotone", "special"):
                if getattr(self, key):
                    raise ValueError(f"{key} applies to numbers, not to a {self.type} column.")
        if self.type == "category" and self.likelihood in ("gaussian", "window"):
            raise ValueError(f"The {self.likelihood} likelihood applies to numbers only.")
        if (self.likelihood == "window") != (self.window is not None):
            raise ValueError("The window likelihood and a width go together, as in {window: 2}.")
        if self.monotone and self.likelihood not in ("auto", "empirical"):
            raise ValueError(f"monotone needs the empirical likelihood, not {self.likelihood}.")
        if self.special and self.likelihood not in ("auto", "empirical", "categorical"):
            raise ValueError(f"special values need bins, which {self.likelihood} does not have.")
        if len(set(self.special)) < len(self.special):
            raise ValueError("special lists a value twice.")
        return self


class Wording(Settings):
    """How reasons speak of a column or, if `columns` are listed, of a group of columns."""

    label: Label | None = None
    code: Label | None = None
    values: dict[Label, Label] = Field(default_factory=dict)
    columns: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.columns and self.values:
            raise ValueError("values belong to one column, so give them in that column's entry.")
        return self


class MEstimate(Settings):
    """(count + m p) / (class total + m); p is one over the number of levels unless given."""

    m: float = Field(ge=0)
    p: float | None = Field(default=None, gt=0, le=1)


class ScorecardSettings(Settings):
    """A row scores `points` where its odds are `odds` to 1 against the positive class.

    Each further `points_to_double` points double those odds. A column has at most `bins` bins,
    beside those for missing, special and rare values.
    """

    points: FiniteFloat = Field(default=600, ge=-1e6, le=1e6)
    odds: FiniteFloat = Field(default=50, gt=0)
    points_to_double: FiniteFloat = Field(default=20, ge=1, le=1e6)
    bins: int = Field(default=8, ge=2, le=32)

    @property
    def factor(self) -> float:
        """The points that one unit of the positive class's log odds takes away."""
        return self.points_to_double / math.log(2)

    @property
    def even_points(self) -> float:
        """The score of a row whose probability is a half."""
        return self.points - self.factor * math.log(self.odds)


class ModelSettings(Settings):
    method: Method = "default"
    transform: TransformName = "auto"
    smoothing: Annotated[float, Field(ge=0)] | MEstimate | None = None
    priors: dict[Label, Share] | None = None
    joint: tuple[tuple[str, ...], ...] | Literal["all"] = ()
    max_term_columns: Literal[1, 2, 3] = 3
    scorecard: ScorecardSettings = Field(default_factory=ScorecardSettings)
    wording: dict[Label, Wording] = Field(default_factory=dict)


class Balance(Settings):
    """`share` is the positive class's share after balancing; all classes are equal without it.

    `auto` is what a recipe has when the user wrote no balance. It means `weights` if there is a
    positive class and `none` otherwise, so that a choice among many classes is the likeliest one.
    """

    method: Literal["auto", "weights", "oversample", "undersample", "none"] = "auto"
    share: Annotated[Share, Field(gt=0, lt=1)] | None = None
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _written(cls, given: Any) -> Any:
        return {"method": "weights", **given} if given and isinstance(given, dict) else given


def _as_cost(value: object) -> object:
    """A number above 0, however it is written, or else the text of an expression."""
    if isinstance(value, str) and value.strip():
        try:
            value = float(value)
        except ValueError:
            return value
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError("A cost is a number above 0, or an expression of the row, such as amount.")
    return value


Cost = Annotated[float | str, BeforeValidator(_as_cost)]


class Costs(Settings):
    false_positive: Cost
    false_negative: Cost


class Decision(Settings):
    """How a probability becomes a prediction. With nothing set, it follows the balance."""

    threshold: Share | None = None
    costs: Costs | None = None
    top_k: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.threshold is not None and (self.costs or self.top_k):
            raise ValueError("Give threshold alone. Only costs and top_k can be combined.")
        return self

    @property
    def cost_expressions(self) -> dict[str, str]:
        """The costs that differ from row to row, by the name of the error."""
        return {error: cost for error, cost in self.costs or () if isinstance(cost, str)}

    @property
    def ranks_by_saving(self) -> bool:
        """Whether a row's expected saving decides, so that the scores have a column for it."""
        return bool(self.cost_expressions or (self.costs and self.top_k))


class Recipe(Settings):
    """Everything but the rows that decides which model a fit gives."""

    features: dict[str, Feature]
    positive: Label | None = None
    model: ModelSettings = Field(default_factory=ModelSettings)
    balance: Balance = Field(default_factory=Balance)

    def joints(self) -> tuple[tuple[str, ...], ...]:
        """The groups of columns that each share one table of cells."""
        joint = self.model.joint
        groups = (tuple(self.features),) if joint == "all" else joint
        named = [name for group in groups for name in group]
        most = self.model.max_term_columns
        if most < 3 and any(len(group) > most for group in groups):
            raise ConfigError(f"A joint has more columns than max_term_columns, which is {most}.")
        for name in named:
            if name not in self.features:
                hint = suggest(name, self.features)
                raise ConfigError(f"joint names {name!r}, which is not a feature. {hint}")
            if self.features[name].type == "text" or self.features[name].monotone:
                raise ConfigError(f"{name!r} cannot be in a joint, as it is text or monotone.")
            if named.count(name) > 1:
                raise ConfigError(f"joint names {name!r} twice, which would count it twice.")
        return tuple(group for group in groups if group)

    def wording(self) -> dict[str, Wording]:
        """The wording of the reasons, once it is known to name features, each in one group."""
        wording = self.model.wording
        grouped = [name for entry in wording.values() for name in entry.columns]
        for name in [*(key for key, entry in wording.items() if not entry.columns), *grouped]:
            if name not in self.features:
                hint = suggest(name, self.features)
                raise ConfigError(f"wording names {name!r}, which is not a feature. {hint}")
            if grouped.count(name) > 1:
                raise ConfigError(f"wording puts {name!r} in two groups. Keep it in one.")
        for name, entry in wording.items():
            if entry.columns and name in self.features and name not in entry.columns:
                raise ConfigError(
                    f"wording has a group named like the feature {name!r}. Rename it."
                )
        return wording
