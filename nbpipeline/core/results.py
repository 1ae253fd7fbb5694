"""What the math reports, as plain data that is stored as JSON and shown on the pages."""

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
