"""What the math reports, as plain data that is stored as JSON and shown on the pages."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """Immutable data that survives a trip through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        return cls.model_validate_json(data)


class Normality(Result):
    """How normal one column is within one class. The figures are None where it is not testable."""

    column: str
    label: str
    rows: float
    verdict: Literal["normal", "close", "not normal", "not testable"]
    p_value: float | None = None
    skew: float | None = None
    excess_kurtosis: float | None = None
    plot_correlation: float | None = None
    # Probability-plot points: the normal quantile, and the column's value there.
    expected: tuple[float, ...] = ()
    observed: tuple[float, ...] = ()


class Dependence(Result):
    """How far two columns are from independent within one class."""

    columns: tuple[str, str]
    label: str
    cramers_v: float
    p_value: float


class TermInfo(Result):
    """One additive term of a model. `effect` is its mean absolute pull on the log odds."""

    name: str
    columns: tuple[str, ...]
    likelihood: str
    weight: float
    effect: float
    note: str = ""


class Persistence(Result):
    """This `share` of a change in the class rates over the newest `days` is expected to last."""

    days: int
    share: float


class Stability(Result):
    """The rows of each class within closed windows around one value, narrowest window first."""

    column: str
    value: float
    classes: tuple[str, ...]
    widths: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]  # [width][class]
    stable: bool


class Curves(Result):
    """One class against the rest, in at most about 100 (x, y) points a curve."""

    label: str = ""
    auc: float | None = None
    average_precision: float | None = None
    # The Kolmogorov-Smirnov statistic: the widest gap between the true and false positive rates.
    ks: float | None = None
    # The probability from which rows are taken, at each point of `precision_recall` and `lift`.
    cut_offs: tuple[float, ...] = ()
    roc: tuple[tuple[float, float], ...] = ()
    precision_recall: tuple[tuple[float, float], ...] = ()  # recall, precision
    lift: tuple[tuple[float, float], ...] = ()  # share of rows taken, lift
    calibration: tuple[tuple[float, float], ...] = ()  # predicted rate, actual rate


class Quality(Result):
    """A model's quality on labelled rows. Ranking figures are None when only one class occurs."""

    rows: float
    classes: tuple[str, ...]
    class_rows: tuple[float, ...]
    auc: float | None
    # Standard errors by which the AUC lies above chance.
    auc_z: float | None
    average_precision: float | None
    log_loss: float
    # The log loss of predicting the training rows' class rates for every row.
    base_log_loss: float
    predicted_rate: float | None
    actual_rate: float | None
    confusion: tuple[tuple[float, ...], ...]  # [actual][predicted]
    curves: Curves = Curves()
    # Without a positive class: coarser curves for the commonest classes.
    class_curves: tuple[Curves, ...] = ()


class QualityEstimate(Result):
    """What a day's scores would show if they were calibrated. Errors are standard errors."""

    auc: float | None = None
    auc_error: float = 0.0
    average_precision: float | None = None
    # Of the rows that were predicted to be positive.
    precision: float | None = None
    precision_error: float = 0.0
    recall: float | None = None


class Drift(Result):
    """How far one column, or the score itself (`column` is None), is from the training rows."""

    column: str | None
    distance: float
    threshold: float
    alert: bool
    description: str


class GroupVolume(Result):
    """A group's scored rows. `flagged` is None if the model has no positive class."""

    name: str
    rows: int
    flagged: int | None

    @classmethod
    def total(cls, name: str, parts: Sequence[Self]) -> Self:
        flagged = [part.flagged for part in parts if part.flagged is not None]
        return cls(
            name=name,
            rows=sum(part.rows for part in parts),
            flagged=sum(flagged) if len(flagged) == len(parts) else None,
        )


class GroupOutcome(Result):
    """A group's labelled rows. A hit is a row of the class that its probability is about.

    Weights are scaled to add up to Kish's effective number of rows, `size`, so that the sums can
    be treated as counts. Without weights they are counts.
    """

    name: str
    rows: int
    size: float
    hits: float
    # The sum of the probabilities.
    expected: float
    flagged: float
    flagged_hits: float
    # The AUC, and the one that right probabilities would give. Both are worth `auc_rows`, which is
    # hits x others / (hits + others). They mean nothing where that is zero.
    auc: float = 0.5
    expected_auc: float = 0.5
    auc_rows: float = 0.0

    @classmethod
    def total(cls, name: str, parts: Sequence[Self]) -> Self:
        """AUCs are averaged by their worth, as in van Elteren's stratified test."""
        summed = ("rows", "size", "hits", "expected", "flagged", "flagged_hits", "auc_rows")
        fields = {key: sum(getattr(part, key) for part in parts) for key in summed}
        for key in ("auc", "expected_auc") if fields["auc_rows"] else ():
            fields[key] = sum(getattr(p, key) * p.auc_rows for p in parts) / fields["auc_rows"]
        return cls(name=name, **fields)


class Savings(Result):
    """The money that a decision saved on labelled rows, against flagging none of them.

    The rows with `unknown_costs` are in none of the other figures.
    """

    rows: float
    unknown_costs: float
    flagged: float
    # The cost of a false negative, summed over all positive rows and over the flagged ones.
    at_stake: float
    prevented: float
    # The cost of a false positive, summed over the other flagged rows.
    wasted: float
    # What the probabilities of the flagged rows promised to save.
    expected: float

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        return cls(**{key: sum(getattr(part, key) for part in parts) for key in cls.model_fields})

    @property
    def saved(self) -> float:
        return self.prevented - self.wasted
