"""The model's terms in SQL, summed into each class's score.

PostgreSQL raises an error where a product or exp() underflows or overflows, so every step here
keeps its operands within bounds that change no result by as much as a rounding error.
"""

import math
from collections.abc import Sequence

import numpy as np

from nbpipeline.core.model import Model
from nbpipeline.core.model.terms import Axis, Bins, TableTerm
from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.model.terms.curve import FARTHEST, CurveTerm
from nbpipeline.core.transforms import Transform
from nbpipeline.delivery.sql.dialects import DOUBLE, Dialect, clamped, number
from nbpipeline.delivery.sql.inputs import Inputs
from nbpipeline.delivery.sql.layers import Layers

Exportable = TableTerm | CurveTerm

_NEGLIGIBLE = 1e-40
# A long chain of additions is a deep tree, and both databases limit the depth.
_LONGEST_SUM = 32


def class_scores(
    layers: Layers, model: Model, terms: Sequence[Exportable], inputs: Inputs
) -> list[str]:
    """Adds the layers that give each class's score. Of two classes, the first scores zero."""
    dialect = layers.dialect
    axes = {axis for term in terms if isinstance(term, TableTerm) for axis in term.axes}
    codes = {axis: layers.name("code") for axis in sorted(axes, key=repr)}
    curves = [(term, layers.name("input")) for term in terms if isinstance(term, CurveTerm)]
    layers.keep(
        [inputs.key],
        {name: _code(dialect, axis, inputs.features[axis.column]) for axis, name in codes.items()}
        | {name: _rescaled(term, inputs.features[term.column]) for term, name in curves},
    )
    transformed = [(term, name, layers.name("curve")) for term, name in curves]
    tables = [(term, _cell(dialect, term, codes)) for term in terms if isinstance(term, TableTerm)]
    # A sparse table's list of cells is long, so it is written once and not once for each class.
    sparse = {
        at: layers.name("cell") for at, (term, _) in enumerate(tables) if term.cells is not None
    }
    if curves or sparse:
        layers.add(
            {name: _transformed(term.transform, given) for term, given, name in transformed}
            | {name: tables[at][1] for at, name in sparse.items()},
            drop=[name for _, name in curves],
        )

    summands = [[f"CAST({number(prior)} AS {DOUBLE})" for prior in contrast(model.prior)]]
    summands += [
        _looked_up(dialect, term, sparse.get(at, cell)) for at, (term, cell) in enumerate(tables)
    ]
    summands += [_curve(term, name) for term, _, name in transformed]
    scores = {layers.name("score"): total(parts) for parts in zip(*summands, strict=True)}
    layers.keep([inputs.key], scores)
    return ["0"] * (len(model.classes) == 2) + list(scores)


def total(parts: Sequence[str]) -> str:
    if len(parts) <= _LONGEST_SUM:
        return "\n    + ".join(parts)
    starts = range(0, len(parts), _LONGEST_SUM)
    return total([f"({total(parts[start : start + _LONGEST_SUM])})" for start in starts])


def _code(dialect: Dialect, axis: Axis, value: str) -> str:
    if isinstance(axis, Bins):
        code = dialect.edges_passed(value, axis.edges) if axis.edges else "0"
    elif axis.levels:
        code = f"COALESCE({dialect.position(value, axis.levels)}, {axis.unseen})"
    else:
        code = str(axis.unseen)
    special = enumerate(axis.special if isinstance(axis, Bins) else (), axis.missing + 1)
    branches = "".join(f" WHEN {value} = {number(each)} THEN {at}" for at, each in special)
    return f"CASE WHEN {value} IS NULL THEN {axis.missing}{branches} ELSE {code} END"


def _cell(dialect: Dialect, term: TableTerm, codes: dict[Axis, str]) -> str:
    """Return the row's position in the term's values. In a sparse table it may be null."""
    parts = [codes[axis] for axis in term.axes]
    if term.cells is not None:
        parts = [f"CAST({_in_range(axis, codes[axis])} AS BIGINT)" for axis in term.axes]
    cell = parts[0]
    for axis, code in zip(term.axes[1:], parts[1:], strict=True):
        cell = f"({cell} * {axis.size} + {code})"
    if term.cells is None:
        return cell
    return dialect.position(f"CAST({cell} AS TEXT)", list(map(str, term.cells.tolist())))


def _in_range(axis: Axis, code: str) -> str:
    if not isinstance(axis, Bins) or not (last := len(axis.edges)):
        return code
    return f"CASE {code} WHEN 0 THEN 1 WHEN {last} THEN {last - 1} ELSE {code} END"


def _looked_up(dialect: Dialect, term: TableTerm, cell: str) -> list[str]:
    arrays = map(dialect.array, contrast(term.values).T.tolist())
    return [f"COALESCE(({array})[{cell} + 1], 0)" for array in arrays]


def _rescaled(term: CurveTerm, value: str) -> str:
    """What `Transform` calls u."""
    transform, held = term.transform, clamped(value, term.low, term.high)
    if transform.name != "none":
        reach = min(2 * max(-transform.low, transform.high) * transform.scale, 1e308)
        shifted = f"({clamped(held, -1e307, 1e307)} + {number(transform.shift)})"
        small = f"abs({shifted}) < {number(_NEGLIGIBLE * transform.scale)}"
        quotient = f"{clamped(shifted, -reach, reach)} / {number(transform.scale)}"
        held = clamped(
            f"CASE WHEN {small} THEN 0 ELSE {quotient} END", transform.low, transform.high
        )
    return f"CASE WHEN {value} IS NOT NULL THEN {held} END"


def _transformed(transform: Transform, u: str) -> str:
    if transform.name == "none":
        return u
    if transform.power is None:
        return f"asin(sqrt({u}))"
    if transform.name != "yeo-johnson":
        return _raised(f"ln({u})", transform.power)
    above = _raised(f"ln(1 + abs({u}))", transform.power)
    below = _raised(f"ln(1 + abs({u}))", 2 - transform.power)
    return f"CASE WHEN {u} < 0 THEN -{below} ELSE {above} END"


def _raised(log: str, power: float) -> str:
    """(u^power - 1) / power. Neither database has expm1, which is 2 exp(z / 2) sinh(z / 2)."""
    if power == 0:
        return log
    half = f"{log} * {number(power / 2)}"
    return f"(exp({half}) * sinh({half}) / {number(power / 2)})"


def _curve(term: CurveTerm, value: str) -> list[str]:
    figures = np.stack([term.centre, term.constant, term.linear, term.quadratic], axis=1)
    classes = [_parabola(value, *own) for own in figures.tolist()]
    contrasts = [f"({classes[1]}) - ({classes[0]})"] if len(classes) == 2 else classes
    return [f"CASE WHEN {value} IS NULL THEN 0 ELSE {evidence} END" for evidence in contrasts]


def _parabola(value: str, centre: float, constant: float, linear: float, quadratic: float) -> str:
    steepness = max(abs(linear), math.sqrt(abs(quadratic)))
    if not steepness:
        return f"CAST({number(constant)} AS {DOUBLE})"
    distance = clamped(f"{value} - {number(centre)}", -FARTHEST, FARTHEST)
    slope = f"{number(quadratic)} * {distance} + {number(linear)}" if quadratic else number(linear)
    near = f"abs({distance}) < {number(_NEGLIGIBLE / steepness)}"
    return f"CASE WHEN {near} THEN 0 ELSE ({slope}) * {distance} END + {number(constant)}"
