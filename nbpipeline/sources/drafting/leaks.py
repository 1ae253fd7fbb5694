"""Spotting a column that gives the target away, such as the date of a cancellation."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.schema.cells import decoded

_FEWEST_ROWS = 10
_MOST_ERRORS = 0.01


def gives_away(values: pa.Array, labels: pa.Array) -> bool:
    """Whether, with the rows sorted by value, nearly every row has its neighbour's class.

    Equal values are shuffled, so the order of the file plays no part, and missing values are
    neighbours too. Each class must pass alone, or a rare one would be hidden by the rest.
    """
    labelled = labels.is_valid()
    values, classes = decoded(values).filter(labelled), labels.filter(labelled).dictionary_encode()
    shuffled = np.random.default_rng(0).permutation(len(values))
    order = shuffled[pc.sort_indices(values.take(shuffled)).to_numpy()]
    codes = classes.indices.to_numpy()[order]
    rows = np.bincount(codes)
    errors = np.bincount(codes[1:][codes[1:] != codes[:-1]], minlength=len(rows))
    judged = rows >= _FEWEST_ROWS
    return bool(judged.sum() > 1 and np.all(errors[judged] <= 2 + _MOST_ERRORS * rows[judged]))
