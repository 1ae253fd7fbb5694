"""GaussianNB's two passes over a block of rows: one to learn, and one to score."""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.parallel import kernel, summing_kernel
from nbpipeline.estimators.levels import Codes

_WEIGHT, _GAPS, _SQUARES, _ORIGIN = range(4)


def by_rows(block: Floats) -> Floats:
    """With each row's cells together. NumPy would take twice as long to turn a frame over."""
    if block.flags.c_contiguous:
        return block
    rows = np.empty(block.shape)
    _copy(block, rows)
    return rows


@kernel
def _copy(block: Floats, rows: Floats) -> None:
    for start in range(0, len(rows), 64):
        for j in range(rows.shape[1]):
            for i in range(start, min(start + 64, len(rows))):
                rows[np.uintp(i), j] = block[np.uintp(i), j]


@kernel
def accumulate(
    block: Floats, codes: Codes, weights: Floats, sums: Floats, extremes: Floats, totals: Floats
) -> None:
    """Update (classes, 4, columns) `sums`, (2, columns) `extremes` and each class's total weight.

    The four are the weight, the gaps and squared gaps from an origin, and that origin: the class's
    first value. Gaps keep their digits however far from zero the column lies.
    Most rows have no missing cell and set no record, and take a loop without branches.
    """
    has_origins = np.zeros(len(totals), np.bool_)
    plain_weight = np.zeros(len(totals))
    for i in range(block.shape[0]):
        k, weight = np.uintp(codes[i]), weights[i]
        totals[k] += weight
        inside = 0
        for j in range(block.shape[1]):
            inside += (extremes[0, j] <= block[i, j]) & (block[i, j] <= extremes[1, j])
        if has_origins[k] and inside == block.shape[1]:
            plain_weight[k] += weight
            for j in range(block.shape[1]):
                gap = block[i, j] - sums[k, _ORIGIN, j]
                sums[k, _GAPS, j] += weight * gap
                sums[k, _SQUARES, j] += weight * gap * gap
        elif weight > 0:
            has_origins[k] = _add_any_row(block[i], weight, sums[k], extremes)
    for code in range(len(totals)):
        for j in range(block.shape[1]):
            sums[code, _WEIGHT, j] += plain_weight[code]


@kernel
def _add_any_row(row: Floats, weight: float, sums: Floats, extremes: Floats) -> bool:
    """Returns whether every column of the row's class now has its origin."""
    has_origins = True
    for j in range(len(row)):
        if not np.isnan(row[j]):
            if sums[_WEIGHT, j] == 0:
                sums[_ORIGIN, j] = row[j]
            gap = row[j] - sums[_ORIGIN, j]
            sums[_WEIGHT, j] += weight
            sums[_GAPS, j] += weight * gap
            sums[_SQUARES, j] += weight * gap * gap
            extremes[0, j], extremes[1, j] = (
                min(extremes[0, j], row[j]),
                max(extremes[1, j], row[j]),
            )
        has_origins &= sums[_WEIGHT, j] > 0
    return has_origins


def score(
    block: Floats, priors: Floats, means: Floats, peaks: Floats, curvatures: Floats, joint: Floats
) -> bool:
    """Write the joint log likelihoods, and return whether the densities were all finite.

    NumPy keeps a row's cells together, and pandas and Arrow a column's. Turning a block over costs
    as much as scoring it, so each layout has its loop.
    """
    by_column = block.strides[0] < block.strides[1]
    loop, cells = (_score_by_column, block.T) if by_column else (_score_by_row, block)
    return loop(np.ascontiguousarray(cells), priors, means, peaks, curvatures, joint)


@summing_kernel
def _log_density(gap: float, peak: float, curvature: float) -> float:
    return 0.0 if np.isnan(gap) else peak - curvature * gap * gap


@summing_kernel
def _score_by_row(
    block: Floats, priors: Floats, means: Floats, peaks: Floats, curvatures: Floats, joint: Floats
) -> bool:
    finite = True
    for i in range(block.shape[0]):
        for k in range(len(priors)):
            total = 0.0
            for j in range(block.shape[1]):
                gap = block[i, j] - means[k, j]
                total += _log_density(gap, peaks[k, j], curvatures[k, j])
            joint[i, k] = priors[k] + total
            finite &= abs(total) < np.inf
    return finite


@summing_kernel
def _score_by_column(
    columns: Floats, priors: Floats, means: Floats, peaks: Floats, curvatures: Floats, joint: Floats
) -> bool:
    finite = True
    totals = np.empty(len(joint))
    for k in range(len(priors)):
        totals[:] = 0.0
        for j in range(means.shape[1]):
            mean, peak, curvature = means[k, j], peaks[k, j], curvatures[k, j]
            for i in range(len(totals)):
                totals[i] += _log_density(columns[j, i] - mean, peak, curvature)
        for i in range(len(totals)):
            joint[i, k] = priors[k] + totals[i]
            finite &= abs(totals[i]) < np.inf
    return finite
