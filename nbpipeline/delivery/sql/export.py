"""The whole query: inputs, class scores, and the scores' columns."""

import math
from collections.abc import Mapping, Sequence

from nbpipeline.config.pipeline import EXPECTED_SAVING, POINTS, Pipeline
from nbpipeline.core.model import Model
from nbpipeline.core.model.terms.axes import Levels
from nbpipeline.core.model.terms.table import TableTerm
from nbpipeline.core.model.terms.words import WordsTerm
from nbpipeline.core.settings import Decision
from nbpipeline.delivery.quoting import table_name
from nbpipeline.delivery.sql.dialects import Dialect, clamped, dialect_named, number
from nbpipeline.delivery.sql.evidence import Exportable, class_scores, total
from nbpipeline.delivery.sql.inputs import read_inputs
from nbpipeline.delivery.sql.layers import Layers
from nbpipeline.errors import ConfigError
from nbpipeline.schema.names import identifier

MOST_VALUES = 2_000_000
# PostgreSQL raises an error where exp() would give zero or infinity.
_LARGEST_EXPONENT = 700


def export_sql(model: Model, pipeline: Pipeline, dialect: str, table: str) -> str:
    """One SELECT that scores the rows of `table`, which has the source's columns."""
    layers = Layers(dialect_named(dialect), table_name(table))
    terms = _exportable(model)
    inputs = read_inputs(layers, pipeline, _levels(terms))
    scores = class_scores(layers, model, terms, inputs)
    log_odds = _log_odds(layers, model, scores)
    probability = layers.name("probability")
    layers.add({probability: f"1 / (1 + {_exp(f'-({log_odds})')})"})
    decision = pipeline.decision
    merit = _expected_saving(decision, probability, inputs.costs) if decision.costs else probability
    columns = {
        "prediction": _prediction(layers.dialect, model, decision, scores, merit),
        "probability": probability,
        **_class_probabilities(layers, model, pipeline.classes or model.classes, scores),
        "log_odds": log_odds,
        **_points(model, log_odds),
        **({EXPECTED_SAVING: merit} if decision.ranks_by_saving else {}),
        **inputs.carried,
    }
    key = (
        f"{inputs.key} AS {identifier(pipeline.id)}"
        if pipeline.id
        else layers.dialect.fields(inputs.key)
    )
    named = [f"{sql} AS {identifier(name)}" for name, sql in columns.items()]
    return _history_note(pipeline) + layers.select([key, *named]) + "\n"


def _history_note(pipeline: Pipeline) -> str:
    """The SELECT sees one row at a time, so it expects history columns to be in the table."""
    lines = [
        f"  {name}: {one.value} of {one.table or 'the rows'} by {', '.join(one.by)}"
        + (f", where {one.where}" if one.where else "")
        + (f", over the last {one.model_dump(mode='json')['last']}" if one.last else "")
        for name, one in pipeline.history.items()
    ]
    heading = "The table must hold these history columns, each as of its row's own time:"
    # A line break in a name or an expression would end the comment.
    return "".join(f"-- {' '.join(line.splitlines())}\n" for line in (heading, *lines) if lines)


def _exportable(model: Model) -> list[Exportable]:
    terms = []
    for term in model.active_terms:
        if isinstance(term, WordsTerm):
            raise ConfigError(
                f"The model cannot be exported: {term.column!r} is text, and SQL cannot cut it "
                "into the same words. Score with `nbpipeline score`, or leave the column out of "
                "features."
            )
        terms.append(term)
    values = sum(term.values.size for term in terms if isinstance(term, TableTerm))
    if values > MOST_VALUES:
        raise ConfigError(
            f"The model cannot be exported: its tables hold {values:,} values, and the limit for "
            f"a query is {MOST_VALUES:,}. Use fewer joint columns or levels."
        )
    return terms


def _levels(terms: Sequence[Exportable]) -> dict[str, list[str] | None]:
    """The columns that the terms read, each with its levels unless it is a number."""
    found: dict[str, list[str] | None] = {}
    for axis in (axis for term in terms for axis in term.grid):
        known = found.get(axis.column) or []
        found[axis.column] = [*known, *axis.levels] if isinstance(axis, Levels) else None
    return found


def _exp(exponent: str) -> str:
    return f"exp({clamped(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)})"


def _first_largest(values: Sequence[str], results: Sequence[str]) -> str:
    branches = " ".join(f"WHEN {v} THEN {r}" for v, r in zip(values, results, strict=True))
    return f"CASE GREATEST({', '.join(values)}) {branches} END"


def _balanced(model: Model, scores: Sequence[str]) -> list[str]:
    """Each class's score at the balanced class rates. The largest is the prediction."""
    shifts = (math.log(max(weight, 1e-300)) for weight in model.decision_weights)
    return [f"{score} + {number(shift)}" for score, shift in zip(scores, shifts, strict=True)]


def _log_odds(layers: Layers, model: Model, scores: list[str]) -> str:
    """Of the positive class, or else the predicted one, against the rest."""
    positive = None if model.positive is None else model.classes.index(model.positive)
    if len(scores) == 2:
        return scores[1] if positive else f"-{scores[1]}"
    if positive is None:
        predicted, own = layers.name("predicted"), layers.name("own")
        places, balanced = [str(place) for place in range(len(scores))], _balanced(model, scores)
        layers.add(
            {predicted: _first_largest(balanced, places), own: _first_largest(balanced, scores)}
        )
        rest = [
            f"CASE WHEN {predicted} <> {at} THEN {score} END" for at, score in enumerate(scores)
        ]
    else:
        own, rest = scores[positive], scores[:positive] + scores[positive + 1 :]
    best, log_odds = layers.name("best"), layers.name("log_odds")
    layers.add({best: f"GREATEST({', '.join(rest)})"})
    # A null among the rest becomes the smallest exponent, which adds nothing.
    shares = total([_exp(f"{score} - {best}") for score in rest])
    layers.add({log_odds: f"{own} - {best} - ln({shares})"})
    return log_odds


def _class_probabilities(
    layers: Layers, model: Model, classes: Sequence[str], scores: list[str]
) -> dict[str, str]:
    """With over two classes, a column for each, also for one that this model never saw."""
    if len(classes) <= 2:
        return {}
    top, sum_of_shares = layers.name("top"), layers.name("total")
    shares = {
        label: _exp(f"{score} - {top}") for label, score in zip(model.classes, scores, strict=True)
    }
    layers.add({top: f"GREATEST({', '.join(scores)})"})
    layers.add({sum_of_shares: total(list(shares.values()))})
    return {
        f"probability_{label}": f"{shares.get(label, 0)} / {sum_of_shares}" for label in classes
    }


def _points(model: Model, log_odds: str) -> dict[str, str]:
    if model.scorecard is None:
        return {}
    scale = model.scorecard.scale
    points = f"{number(scale.even_points)} - {number(scale.factor)} * ({log_odds})"
    return {POINTS: f"CAST(round({points}) AS BIGINT)"}


def _expected_saving(decision: Decision, probability: str, costs: Mapping[str, str]) -> str:
    assert decision.costs
    false_positive, false_negative = (
        costs[error] if isinstance(cost, str) else number(cost) for error, cost in decision.costs
    )
    return f"{probability} * {false_negative} - (1 - {probability}) * {false_positive}"


def _prediction(
    dialect: Dialect, model: Model, decision: Decision, scores: list[str], merit: str
) -> str:
    """`core.model.decision.decide`, in SQL. `merit` is the expected saving or the probability."""
    balanced = dict(zip(map(dialect.text, model.classes), _balanced(model, scores), strict=True))
    likeliest = _first_largest(list(balanced.values()), list(balanced))
    if decision == Decision():
        return likeliest
    if model.positive is None:
        raise ConfigError("The model cannot be exported: decision needs a class in positive.")
    positive = dialect.text(model.positive)
    del balanced[positive]
    other = next(iter(balanced))
    if len(balanced) > 1:
        other = _first_largest(list(balanced.values()), list(balanced))
    if decision.cost_expressions:
        merit = f"COALESCE({merit}, CASE WHEN {likeliest} = {positive} THEN 0 ELSE -1 END)"
    flagged = f"{merit} >= {number(decision.threshold or 0)}"
    if decision.top_k is not None:
        flagged += f" AND row_number() OVER (ORDER BY {merit} DESC) <= {decision.top_k}"
    return f"CASE WHEN {flagged} THEN {positive} ELSE {other} END"
