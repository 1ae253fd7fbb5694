"""Great Expectations' pandas engine, driven without a data context.

A context rebuilds each expectation's graph of metrics on every call, and keeps stores that we do
not need. Here the graph is built once, and a call on a small frame takes under a millisecond.
"""

import os
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

os.environ["GX_ANALYTICS_ENABLED"] = "false"

_RUNTIME = {"result_format": "BASIC", "catch_exceptions": False}


class Outcome(NamedTuple):
    success: bool
    # Great Expectations' own figures, such as "observed_value" or "unexpected_count".
    details: dict[str, Any]


@cache
def built_in_expectations() -> dict[str, Any]:
    """The expectation classes by name, such as "expect_column_values_to_be_between"."""
    from great_expectations.expectations import registry

    names = registry.list_registered_expectation_implementations()
    return {name: registry.get_expectation_impl(name) for name in names}


class RowProbe:
    """An expectation that judges each row, ready to run on any number of frames."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        from great_expectations.expectations.registry import get_metric_kwargs
        from great_expectations.validator.metric_configuration import MetricConfiguration

        expectation = built_in_expectations()[name](**arguments)
        metric = f"{expectation.map_metric}.condition"
        keys = get_metric_kwargs(metric, expectation.configuration)
        self.name = name
        self._metric = MetricConfiguration(
            metric, keys["metric_domain_kwargs"], keys["metric_value_kwargs"]
        )
        self._edges = _edges([self._metric])

    def unexpected(self, frame: "pd.DataFrame") -> NDArray[np.intp]:
        """The positions of the rows that fail, in a frame with the default index."""
        failed, *_ = _resolve(self._edges, _engine(frame))[self._metric.id]
        # The engine leaves out the rows that it does not judge, such as missing values.
        return np.asarray(failed.index[failed.to_numpy(bool)], np.intp)


class FrameProbe:
    """An expectation that judges a frame as a whole."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self._expectation = built_in_expectations()[name](**arguments)

    def outcome(self, frame: "pd.DataFrame") -> Outcome:
        engine = _engine(frame)
        # Which metrics are needed can depend on the frame's types, so the graph is not kept.
        needs = self._expectation.get_validation_dependencies(engine, dict(_RUNTIME))
        metrics = _resolve(_edges(needs.get_metric_configurations()), engine)
        result = self._expectation.metrics_validate(metrics, dict(_RUNTIME), engine)
        return Outcome(bool(result.success), result.result)


def _engine(frame: "pd.DataFrame | None" = None) -> Any:
    from great_expectations.execution_engine import PandasExecutionEngine

    engine = PandasExecutionEngine(caching=False)
    if frame is not None:
        engine.load_batch_data("rows", frame)
    return engine


def _edges(metrics: list[Any]) -> list[Any]:
    from great_expectations.validator.validation_graph import ValidationGraph

    graph = ValidationGraph(_engine())
    for metric in metrics:
        graph.build_metric_dependency_graph(metric, _RUNTIME)
    return list(graph.edges)


def _resolve(edges: list[Any], engine: Any) -> Any:
    from great_expectations.validator.validation_graph import ValidationGraph

    metrics, _ = ValidationGraph(engine, edges).resolve(_RUNTIME, show_progress_bars=False)
    return metrics
