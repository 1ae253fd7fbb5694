"""`NaiveBayes`'s parameters as the settings that the pipeline file also gives."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from nbpipeline.core.learners.parametric import COUNTING
from nbpipeline.core.settings import Decision, Feature, Recipe
from nbpipeline.errors import ConfigError, suggest
from nbpipeline.estimators.frames import kind_of
from nbpipeline.estimators.labels import name_of


def features(given: Mapping[Any, Any] | None, table: pa.Table, method: str) -> dict[str, Feature]:
    """Every column's settings: as given, or else inferred."""
    if given is not None and not isinstance(given, Mapping):
        raise ConfigError("features maps columns to their settings, as in {'zip': 'category'}.")
    names = table.column_names
    named = {_column(key, names, "features"): value for key, value in (given or {}).items()}

    def feature(name: str) -> Feature:
        if name in named:
            with _explained(f"features[{name!r}]"):
                return Feature.model_validate(named[name])
        if method == "categorical" and pa.types.is_integer(table[name].type):
            return Feature(type="category")
        if method in COUNTING and pa.types.is_boolean(table[name].type):
            return Feature(type="number")
        return Feature(type=kind_of(name, table[name]))

    return {name: feature(name) for name in names}


def recipe(given: Mapping[str, Any], columns: dict[str, Feature], classes: NDArray[Any]) -> Recipe:
    model = {
        key: given[key] for key in ("method", "transform", "smoothing", "joint", "max_term_columns")
    }
    model |= {key: given[key] or {} for key in ("wording", "scorecard")}
    if not isinstance(joint := given["joint"], str):
        if any(isinstance(group, str | int) for group in joint):
            joint = [joint]
        model["joint"] = [[_column(key, list(columns), "joint") for key in keys] for keys in joint]
    balance = given["balance"] or "none"
    with _explained(""):
        return Recipe.model_validate(
            {
                "features": columns,
                "positive": _positive(given["positive"], classes),
                "model": {**model, "priors": _priors(given["priors"], classes)},
                "balance": {"method": balance} if isinstance(balance, str) else balance,
            }
        )


def decision(given: Mapping[str, Any] | None) -> Decision:
    with _explained("decision"):
        rule = Decision.model_validate(given or {})
    if rule.cost_expressions:
        raise ConfigError("decision.costs must be numbers here. Expressions need a pipeline file.")
    return rule


def _column(key: Any, names: list[str], parameter: str) -> str:
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return names[key]
    if key not in names:
        raise ConfigError(f"{parameter} names {key!r}, which is no column. {suggest(key, names)}")
    return str(key)


def _positive(given: Any, classes: NDArray[Any]) -> str | None:
    if given is None:
        return name_of(classes[1]) if len(classes) == 2 else None
    return name_of(next((label for label in classes if label == given), given))


def _priors(given: Any, classes: NDArray[Any]) -> dict[str, Any] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {name_of(label): prior for label, prior in given.items()}
    if len(given) != len(classes):
        raise ConfigError(f"There are {len(classes)} classes, but {len(given)} priors.")
    return {name_of(label): prior for label, prior in zip(classes, given, strict=True)}


@contextmanager
def _explained(parameter: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in (parameter, *first["loc"]) if str(part) not in ("", "model")]
        problem = first["msg"].removeprefix("Value error, ")
        raise ConfigError(f"{'.'.join(path[:2])} cannot be {first['input']!r}: {problem}") from None
