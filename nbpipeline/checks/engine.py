"""Running one of Great Expectations' built-in expectations on a pandas frame.

Expectations on a whole frame use the library's public API. Those on each row run many times a
day, and that API costs 25 times as much for each call, because it rebuilds the graph of metrics
and a full report. They therefore use its internals, which is why pyproject.toml pins its version.
"""

import os
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

os.environ["GX_ANALYTICS_ENABLED"] = "false"

_RUNTIME = {"result_format": "BASIC", "catch_exceptions": False}
_CONDITION_ARGUMENTS = ("row_condition", "condition_parser")
# The library keeps its current data context in a global variable.
_CONTEXT_LOCK = threading.Lock()


@cache
def built_in_expectations() -> dict[str, Any]:
    """The expectation classes by name, such as "expect_column_values_to_be_between"."""
    from great_expectations import expectations

    kinds = vars(expectations).values()
    return {kind.expectation_type: kind for kind in kinds if getattr(kind, "expectation_type", "")}


class _ConditionalExpectation:
    """Applies `row_condition` before the expectation runs, since some expectations ignore it."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        kind = built_in_expectations()[name]
        parsed = kind(**arguments).configuration.kwargs
        self._condition = {key: parsed.get(key) for key in _CONDITION_ARGUMENTS}
        self._expectation = kind(**{k: v for k, v in arguments.items() if k not in self._condition})

    def _selected(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self._condition["row_condition"]:
            return frame
        return _engine(frame).get_domain_records(self._condition)


class RowExpectation(_ConditionalExpectation):
    """An expectation that judges each row by itself."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        from great_expectations.expectations.registry import get_metric_kwargs
        from great_expectations.validator.metric_configuration import MetricConfiguration
        from great_expectations.validator.validation_graph import ValidationGraph

        super().__init__(name, **arguments)
        metric = f"{self._expectation.map_metric}.condition"
        keys = get_metric_kwargs(metric, self._expectation.configuration)
        self._metric = MetricConfiguration(
            metric, keys["metric_domain_kwargs"], keys["metric_value_kwargs"]
        )
        graph = ValidationGraph(_engine())
        graph.build_metric_dependency_graph(self._metric, _RUNTIME)
        self._edges = list(graph.edges)

    def unexpected(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        """The positions of the rows that fail, in a frame with the default index."""
        from great_expectations.validator.validation_graph import ValidationGraph

        graph = ValidationGraph(_engine(self._selected(frame)), self._edges)
        metrics, _ = graph.resolve(_RUNTIME, show_progress_bars=False)
        failed, *_ = metrics[self._metric.id]
        # The engine leaves out the rows that it does not judge, such as missing values.
        return np.asarray(failed.index[failed.to_numpy(bool)], np.intp)


class FrameExpectation(_ConditionalExpectation):
    """An expectation that judges a frame as a whole."""

    def failure(self, frame: pd.DataFrame) -> dict[str, Any] | None:
        """The library's figures, such as "observed_value", or None if the frame passes."""
        import great_expectations as gx
        from great_expectations.data_context.types import base

        settings = base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(),
            progress_bars=base.ProgressBarsConfig(globally=False),
        )
        with _CONTEXT_LOCK:
            # A new context cannot answer from the cached metrics of an earlier frame.
            context = gx.get_context(settings, mode="ephemeral")
            rows = context.data_sources.add_pandas("day").read_dataframe(self._selected(frame))
            result = rows.validate(self._expectation, result_format="BASIC")
        # Exceptions are not raised but reported: either one, or one for each metric.
        reports = result.exception_info
        for report in [reports] if "raised_exception" in reports else reports.values():
            if report["raised_exception"]:
                raise ValueError(report["exception_message"])
        return None if result.success else dict(result.result)


def _engine(frame: pd.DataFrame | None = None) -> Any:
    from great_expectations.execution_engine import PandasExecutionEngine

    engine = PandasExecutionEngine(caching=False)
    if frame is not None:
        engine.load_batch_data("rows", frame)
    return engine
