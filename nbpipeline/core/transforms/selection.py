"""Transforms that make a column more nearly normal within each class, and the choice among them."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.results import Normality, Result
from nbpipeline.core.settings import TransformName
from nbpipeline.core.transforms import normality, powers
from nbpipeline.core.transforms.powers import Points

# One class's histogram: each bucket's mean, weight and sum of squared deviations.
Buckets = tuple[Floats, Floats, Floats]

FIXED_POWERS: dict[TransformName, float] = {
    "log": 0.0,
    "sqrt": 0.5,
    "reciprocal": -1.0,
    "reciprocal-sqrt": -0.5,
}
# A named transform is tried when its power lies this near the likeliest one.
_NEAR = 0.15
# The largest power of this is still finite when squared.
_FAR = 1e30


class Transform(Result):
    """A rising function of u = (x + shift) / scale, with u held between `low` and `high`.

    none: x itself. arcsine-sqrt: asin(sqrt(u)). yeo-johnson: f(1 + u, power) at or above zero and
    -f(1 - u, 2 - power) below. All others: f(u, power). Here f(u, p) = (u^p - 1) / p, or ln(u) at
    p = 0; it differs from the plain root or reciprocal by an offset and a factor, which no
    likelihood notices.
    """

    name: TransformName = "none"
    power: float | None = None
    shift: float = 0.0
    scale: float = 1.0
    low: float = -_FAR
    high: float = _FAR

    def apply(self, x: Floats) -> Floats:
        """The transformed values. NaN stays NaN; a value outside the domain takes its edge."""
        if self.name == "none":
            return np.asarray(x, dtype=np.float64)
        if self.power is None:
            return np.arcsin(np.sqrt(self._rescaled(x)))
        family = powers.yeo_johnson if self.name == "yeo-johnson" else powers.boxcox
        return family(self.logs(x), self.power)

    def invert(self, y: Floats) -> Floats:
        """The values that `apply` takes to `y`, or the domain's nearest edge if there are none."""
        y = np.asarray(y, dtype=np.float64)
        if self.name == "none":
            return y
        with np.errstate(over="ignore"):
            if self.power is None:
                rescaled = np.sin(np.clip(y, 0, np.pi / 2)) ** 2
            elif self.name == "yeo-johnson":
                rescaled = np.copysign(
                    np.expm1(np.abs(powers.inverse_yeo_johnson(y, self.power))), y
                )
            else:
                rescaled = np.exp(powers.inverse_boxcox(y, self.power))
        x: Floats = np.clip(rescaled, self.low, self.high) * self.scale - self.shift
        return x

    def moments(self, buckets: Buckets) -> tuple[float, float]:
        """The mean and variance (ddof 0) of a class's transformed values; zeros without any."""
        values, weights = points_of(buckets, keep_sign=self.name != "none")
        if not len(values):
            return 0.0, 0.0
        values, shares = self.apply(values), weights / weights.sum()
        mean = values[0] + shares @ (values - values[0])
        return float(mean), float(shares @ (values - mean) ** 2)

    def logs(self, x: Floats) -> Floats:
        """The logarithms that the power acts on."""
        rescaled = self._rescaled(x)
        if self.name == "yeo-johnson":
            return np.copysign(np.log1p(np.abs(rescaled)), rescaled)
        return np.log(rescaled, out=rescaled)

    def _rescaled(self, x: Floats) -> Floats:
        rescaled: Floats = np.add(np.atleast_1d(x), self.shift, dtype=np.float64)
        with np.errstate(over="ignore"):
            rescaled /= self.scale
        return rescaled.clip(self.low, self.high, out=rescaled)


class TransformChoice(Result):
    """A column's transform and why it was chosen, with each class's normality around it.

    `normal` is False only where `auto` found nothing that makes the column normal; the empirical
    likelihood then suits it better, and `transform` is the best attempt.
    """

    transform: Transform
    reason: str
    normal: bool
    before: tuple[Normality, ...] = ()
    after: tuple[Normality, ...] = ()


def choose(
    column: str,
    wanted: TransformName,
    buckets: Mapping[str, Buckets],
    samples: Mapping[str, Floats],
) -> TransformChoice:
    """Fit the `wanted` transform, or pick one if it is `auto`.

    The transform comes from every row, through `buckets`; normality is judged on the `samples`.
    """
    samples = {label: normality.ordered_sample(values) for label, values in samples.items()}

    def assessed(transform: Transform) -> tuple[Normality, ...]:
        return tuple(
            normality.assess(column, label, transform.apply(values))
            for label, values in samples.items()
        )

    identity = Transform()
    before = assessed(identity)

    def choice(
        transform: Transform, after: tuple[Normality, ...], reason: str, normal: bool = True
    ) -> TransformChoice:
        return TransformChoice(
            transform=transform, reason=reason, normal=normal, before=before, after=after
        )

    if wanted == "none":
        return choice(identity, before, "No transform was asked for.")
    if wanted == "auto" and all(found.verdict == "not testable" for found in before):
        return choice(identity, before, "Too few distinct values to test for normality.", False)
    if wanted == "auto" and _passes(before):
        return choice(identity, before, "Already close to normal in every class.")
    classes = [points_of(part) for part in buckets.values()]
    if wanted != "auto":
        transform = fit(wanted, classes)
        return choice(transform, assessed(transform), f"{_described(transform)} was asked for.")

    positive = all((values > 0).all() for values, _ in classes)
    likeliest = fit("box-cox" if positive else "yeo-johnson", classes)
    for simple in _simpler(likeliest, classes):
        after = assessed(simple)
        p_values = [each.p_value for each in after if each.p_value is not None]
        if _passes(after) and min(p_values, default=0) > normality.CLOSE_P:
            return choice(simple, after, f"{_described(simple)} makes every class normal.")
    after = assessed(likeliest)
    if _passes(after):
        reason = f"{_described(likeliest)} brings every class close to normal."
        return choice(likeliest, after, reason)
    reason = f"No transform makes every class normal; {_described(likeliest)} comes nearest."
    return choice(likeliest, after, reason, False)


def fit(name: TransformName, classes: Sequence[Points]) -> Transform:
    """The transform `name` for these weighted values. It is the same in any units."""
    values, weights = (np.concatenate(parts) for parts in zip(*classes, strict=True))
    if not len(values) or (lowest := values.min()) == (highest := values.max()):
        return Transform()
    if name == "arcsine-sqrt":
        if lowest >= 0 and highest <= 1:
            return Transform(name=name, low=0, high=1)
        return Transform(name=name, shift=-lowest, scale=highest - lowest, low=0, high=1)
    if name == "yeo-johnson":
        unfitted = Transform(name=name, scale=_typical_size(values, weights))
    else:
        shift = 0.0 if lowest > 0 else _shift(values, weights)
        scale = _typical_size(values + shift, weights)
        low = max((lowest + shift) / scale / 100, 1 / _FAR)
        unfitted = Transform(name=name, shift=shift, scale=scale, low=low)
    power = FIXED_POWERS.get(name)
    if power is None:
        logs = [(unfitted.logs(values), weights) for values, weights in classes]
        power = powers.likeliest_power(logs, signed=name == "yeo-johnson")
    return unfitted.model_copy(update={"power": power})


def points_of(buckets: Buckets, *, keep_sign: bool = True) -> Points:
    """Weighted points with the buckets' means and variances: two for each bucket with a spread."""
    usable = (buckets[1] > 0) & np.isfinite(buckets[0])
    means, weights, squared_deviations = (part[usable] for part in buckets)
    if not squared_deviations.any():
        return means, weights
    spreads = np.sqrt(np.maximum(squared_deviations, 0) / weights)
    if keep_sign:
        spreads = np.minimum(spreads, 0.9 * np.abs(means))
    return np.concatenate([means - spreads, means + spreads]), np.tile(weights / 2, 2)


def _typical_size(values: Floats, weights: Floats) -> float:
    """The geometric mean of the magnitudes that are not zero."""
    kept = values != 0
    return math.exp(np.log(np.abs(values[kept])) @ weights[kept] / weights[kept].sum())


def _shift(values: Floats, weights: Floats) -> float:
    """Lifts the lowest value as far above zero as the next 5% of the rows reach above it."""
    lowest = values.min()
    above = values > lowest
    step = np.quantile(values[above], 0.05, weights=weights[above], method="inverted_cdf") - lowest
    return float(max(step, -lowest * 1e-12) - lowest)


def _simpler(likeliest: Transform, classes: Sequence[Points]) -> Iterator[Transform]:
    """The named transforms that might serve as well as the likeliest power."""
    if likeliest.name == "box-cox" and likeliest.power is not None:
        for name, power in FIXED_POWERS.items():
            if abs(power - likeliest.power) <= _NEAR:
                yield likeliest.model_copy(update={"name": name, "power": power})
    if all(((values >= 0) & (values <= 1)).all() for values, _ in classes):
        yield fit("arcsine-sqrt", classes)


def _passes(found: Sequence[Normality]) -> bool:
    """Whether no class is far from normal. A large class with hardly any values is."""
    return not any(
        each.verdict == "not normal"
        or (each.verdict == "not testable" and each.rows >= normality.FEWEST_VALUES)
        for each in found
    )


def _described(transform: Transform) -> str:
    if transform.name in ("box-cox", "yeo-johnson"):
        return f"{transform.name.title()} with power {transform.power:.2f}"
    if transform.name == "none":
        return "The column does not vary, so it stays as it is, though a transform"
    return f"The {transform.name} transform"
