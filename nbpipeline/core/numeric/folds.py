"""Cross-validation folds that depend on the rows' hashes, and not on their order or batching."""

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Integers, Keys, Mask
from nbpipeline.core.numeric.hashing import row_keys


def hash_folds(keys: Keys, folds: int, separate: Mask | None = None) -> Integers:
    """Return each row's fold, from 0 to `folds` - 1.

    Rows with equal keys share a fold. The exception is rows marked in `separate`: those are
    independent observations that happen to be equal, so they are spread over the folds.
    """
    salt = np.zeros(len(keys), np.int64) if separate is None else _copy_number(keys) * separate
    return fold_of(row_keys(pa.table({"key": keys.view(np.int64), "salt": salt})), folds)


def fold_of(hashes: Keys, folds: int) -> Integers:
    """Return the fold of each well-mixed hash."""
    return (hashes % np.uint64(folds)).astype(np.intp)


def _copy_number(keys: Keys) -> Integers:
    """Return 0 for the first row with each key, 1 for the second, and so on."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers
