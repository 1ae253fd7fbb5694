"""Bins that hold about equal shares of the rows."""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats, Integers


def quantile_starts(masses: Floats, bins: int, *, finer_tails: bool = False) -> Integers:
    """Cut ascending values with these `masses` into about `bins` bins of equal mass.

    Returns the position of the first value of each bin after the first. A spike, which is a value
    that would fill a bin by itself, gets a bin of its own. `finer_tails` spaces the quantiles as
    (1 - cos(pi q)) / 2, because evidence changes fastest at the extremes.
    """
    spikes = masses * bins >= masses.sum()
    rest, ranks = np.cumsum(np.where(spikes, 0, masses)), np.arange(1, bins)
    quantiles = (1 - np.cos(np.pi * ranks / bins)) / 2 if finer_tails else ranks / bins
    begins = np.zeros(len(masses) + 1, bool)
    begins[np.searchsorted(rest, quantiles * rest[-1] * (1 - 1e-12)) + 1] = True
    begins[:-1] |= spikes
    begins[1:] |= spikes
    return np.flatnonzero(begins[1:-1]) + 1


def quantile_edges(values: Floats, bins: int) -> Floats:
    """Return the edges of the finite `values`' quantile bins. A bin holds its lower edge."""
    distinct, rows = np.unique(values[np.isfinite(values)], return_counts=True)
    if not len(distinct):
        return np.zeros(1)
    inner = distinct[quantile_starts(rows.astype(float), bins)]
    return np.array([distinct[0], *inner, np.nextafter(distinct[-1], np.inf)])
