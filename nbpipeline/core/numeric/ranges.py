"""Ranges of consecutive values, and their totals, medians and extremes. NaN is a missing value."""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.parallel import kernel


@kernel
def first_not_below(values: Integers, first: Integers, end: Integers, wanted: Integers) -> Integers:
    """For each range of ascending values, the position at which its `wanted` value would go."""
    found = np.empty(len(first), np.int64)
    for row in range(len(first)):
        found[row] = first[row] + np.searchsorted(values[first[row] : end[row]], wanted[row])
    return found


@kernel
def counts_and_sums(values: Floats, first: Integers, end: Integers) -> tuple[Floats, Floats]:
    counts, sums = np.zeros(len(first)), np.zeros(len(first))
    for row in range(len(first)):
        for value in values[first[row] : end[row]]:
            if not np.isnan(value):
                counts[row] += 1
                sums[row] += value
    return counts, sums


@kernel
def medians(values: Floats, first: Integers, end: Integers) -> Floats:
    """NaN for a range without a value."""
    found = np.full(len(first), np.nan)
    for row in range(len(first)):
        own = values[first[row] : end[row]]
        own = own[~np.isnan(own)]
        if len(own):
            found[row] = np.median(own)
    return found


@kernel
def places_of_largest(values: Floats, first: Integers, end: Integers) -> Integers:
    """The position of each range's largest value, or -1 if it has none."""
    found = np.full(len(first), -1)
    for row in range(len(first)):
        for at in range(first[row], end[row]):
            if not np.isnan(values[at]) and (found[row] < 0 or values[at] > values[found[row]]):
                found[row] = at
    return found
