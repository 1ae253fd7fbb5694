"""Running the commonest expectations on an Arrow column, without Great Expectations.

A rule is written once, as an expectation's name and arguments. The night gives it to Great
Expectations. Rows that are scored on request cannot wait seconds for that library to load, so
they give it to this module. The tests hold the two to the same answers.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.core.numeric.arrays import whole
from nbpipeline.schema.cells import decoded


def _between(
    values: pa.Array,
    min_value: float | None = None,
    max_value: float | None = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> pa.Array:
    low = -np.inf if min_value is None else float(min_value)
    high = np.inf if max_value is None else float(max_value)
    above = pc.greater if strict_min and min_value is not None else pc.greater_equal
    below = pc.less if strict_max and max_value is not None else pc.less_equal
    return pc.and_(above(values, low), below(values, high))


def _in_set(values: pa.Array, value_set: Sequence[Any]) -> pa.Array:
    # Arrow's sets tell -0.0 from 0.0, and adding zero makes them one.
    values = pc.add(values, 0.0) if pa.types.is_floating(values.type) else values
    return pc.is_in(values, pa.array(value_set).cast(values.type))


def _matches(values: pa.Array, regex: str) -> pa.Array:
    # Great Expectations asks pandas, which picks one of two regex dialects for each pattern.
    return pa.array(values.to_pandas().str.contains(regex), pa.bool_())


def _lengths_between(values: pa.Array, **bounds: Any) -> pa.Array:
    return _between(pc.utf8_length(values), **bounds)


_IS_NULL = "expect_column_values_to_be_null"
_NOT_NULL = "expect_column_values_to_not_be_null"
# For each expectation, which values pass it. Only the first two judge a missing value.
_TESTS: dict[str, Callable[..., pa.Array]] = {
    _IS_NULL: lambda values: values.is_null(nan_is_null=True),
    _NOT_NULL: lambda values: pc.invert(values.is_null(nan_is_null=True)),
    "expect_column_values_to_be_between": _between,
    "expect_column_values_to_be_in_set": _in_set,
    "expect_column_values_to_not_be_in_set": lambda values, value_set: pc.invert(
        _in_set(values, value_set)
    ),
    "expect_column_values_to_match_regex": _matches,
    "expect_column_values_to_not_match_regex": lambda values, regex: pc.invert(
        _matches(values, regex)
    ),
    "expect_column_value_lengths_to_be_between": _lengths_between,
}
NAMES = tuple(_TESTS)


class DirectExpectation:
    """One of `NAMES`, with its arguments other than the column."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self._name, self._arguments = name, arguments

    def unexpected(self, column: Any) -> NDArray[np.intp]:
        """The positions of the values that fail."""
        values = decoded(whole(column))
        passed = _TESTS[self._name](values, **self._arguments)
        if self._name not in (_IS_NULL, _NOT_NULL):
            passed = pc.or_kleene(passed, values.is_null(nan_is_null=True))
        if not passed.false_count:
            return np.empty(0, np.intp)
        return np.asarray(pc.indices_nonzero(pc.invert(passed)), np.intp)


def can_run(name: str, arguments: Mapping[str, Any], *, numbers: bool) -> bool:
    """Whether the expectation, on a column of numbers or else of text, is one that runs here."""
    test = _between if _TESTS[name] is _lengths_between else _TESTS[name]
    try:
        signature(test).bind(None, **arguments)
    except TypeError:
        return False
    if "value_set" in arguments:
        listed, kind = arguments["value_set"], int | float if numbers else str
        return isinstance(listed, list) and all(isinstance(value, kind) for value in listed)
    if "regex" in arguments:
        return isinstance(arguments["regex"], str) and not numbers
    plain = all(isinstance(value, int | float | None) for value in arguments.values())
    return plain and (test is not _between or numbers == (_TESTS[name] is _between))
