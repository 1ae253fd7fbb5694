"""GaussianNB's two passes over a block of rows: one to learn, and one to score.

NumPy keeps a row's cells together, and pandas and Arrow a column's. Turning a block over costs as
much as either pass, so each layout has its loops.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.parallel import kernel, summing_kernel
from nbpipeline.estimators.levels import Codes

_WEIGHT, _GAPS, _SQUARES, _ORIGIN = range(4)
# The loop by column reads a column once for each class. Past this, turning the block is cheaper.
_MOST_CLASSES_BY_COLUMN = 3
# The rows of a frame that are scored together, and stay in the cache from class to class.
_RUN_ROWS = 2048


def accumulate(
    block: Floats, codes: Codes, weights: Floats, sums: Floats, extremes: Floats, totals: Floats
) -> None:
    """Update (classes, 4, columns) `sums`, (2, columns) `extremes` and each class's total weight.

    The four are the weight, the gaps and squared gaps from an origin, and that origin: the class's
    first value. Gaps keep their digits however far from zero the column lies.
    """
    if block.flags.c_contiguous:
        _add_by_row(block, codes, weights, sums, extremes, totals)
    elif len(totals) <= _MOST_CLASSES_BY_COLUMN:
        _add_by_column(*_columns(block), codes, weights, sums, extremes, totals)
    else:
        # NumPy would take twice as long to turn it over.
        _copy(block, rows := np.empty(block.shape))
        _add_by_row(rows, codes, weights, sums, extremes, totals)


def _columns(block: Floats) -> tuple[Floats, int]:
    """The memory that holds the block, and the step from one column's start to the next.

    Some rows of a frame are not contiguous, but each of their columns is, which vector loops need.
    """
    step, rest = divmod(block.strides[1], block.itemsize)
    if block.strides[0] != block.itemsize or step < 0 or rest:
        block, step = np.asfortranarray(block), len(block)
    size = step * (block.shape[1] - 1) + len(block)
    return as_strided(block, (size,), (block.itemsize,), writeable=False), step


@kernel
def _copy(block: Floats, rows: Floats) -> None:
    for start in range(0, len(rows), 64):
        for j in range(rows.shape[1]):
            for i in range(start, min(start + 64, len(rows))):
                rows[np.uintp(i), j] = block[np.uintp(i), j]


@kernel
def _add_by_row(
    block: Floats, codes: Codes, weights: Floats, sums: Floats, extremes: Floats, totals: Floats
) -> None:
    """Most rows have no missing cell and set no record, and take a loop without branches."""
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


@summing_kernel
def _add_by_column(
    cells: Floats,
    step: int,
    codes: Codes,
    weights: Floats,
    sums: Floats,
    extremes: Floats,
    totals: Floats,
) -> None:
    own = np.empty((len(totals), len(codes)))
    for k in range(len(totals)):
        total = 0.0
        for i in range(len(codes)):
            own[k, i] = weights[i] if codes[i] == k else 0.0
            total += own[k, i]
        totals[k] += total
    for j in range(sums.shape[2]):
        column = cells[j * step : j * step + len(codes)]
        for k in range(len(totals)):
            _add_column(column, own[k], sums[k, :, j], extremes[:, j])


@summing_kernel
def _add_column(column: Floats, weights: Floats, sums: Floats, extremes: Floats) -> None:
    """One class's sums. The rows of the others have no weight."""
    if sums[_WEIGHT] == 0:
        for i in range(len(column)):
            if weights[i] > 0 and not np.isnan(column[i]):
                sums[_ORIGIN] = column[i]
                break
    origin, lowest, highest = sums[_ORIGIN], extremes[0], extremes[1]
    # Short runs, so that a record sends few cells through the slow loop.
    for start in range(0, len(column), 512):
        values, shares = column[start : start + 512], weights[start : start + 512]
        weight, gaps, squares, records = 0.0, 0.0, 0.0, 0
        for i in range(len(values)):
            value, share = values[i], shares[i]
            share = share if value == value else 0.0
            gap = value - origin if share > 0 else 0.0
            weight += share
            gaps += share * gap
            squares += share * gap * gap
            records += (value < lowest) | (value > highest)
        sums[_WEIGHT] += weight
        sums[_GAPS] += gaps
        sums[_SQUARES] += squares
        for i in range(len(values) if records else 0):
            if shares[i] > 0 and not np.isnan(values[i]):
                lowest, highest = min(lowest, values[i]), max(highest, values[i])
    extremes[0], extremes[1] = lowest, highest


def score(
    block: Floats, priors: Floats, means: Floats, peaks: Floats, curvatures: Floats, joint: Floats
) -> bool:
    """Write the joint log likelihoods, and return whether the densities were all finite."""
    if block.strides[0] < block.strides[1]:
        return _score_by_column(*_columns(block), priors, means, peaks, curvatures, joint)
    return _score_by_row(np.ascontiguousarray(block), priors, means, peaks, curvatures, joint)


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
    cells: Floats,
    step: int,
    priors: Floats,
    means: Floats,
    peaks: Floats,
    curvatures: Floats,
    joint: Floats,
) -> bool:
    finite, totals = True, np.empty(_RUN_ROWS)
    for start in range(0, len(joint), _RUN_ROWS):
        scores = joint[start : start + _RUN_ROWS]
        rows = len(scores)
        for k in range(len(priors)):
            totals[:rows] = 0.0
            # Four columns at a time, since memory delivers several streams faster than one.
            fours = means.shape[1] // 4 * 4
            for j in range(0, fours, 4):
                at = j * step + start
                a, b = cells[at:], cells[at + step :]
                c, d = cells[at + 2 * step :], cells[at + 3 * step :]
                mean, peak, bend = _four(means, k, j), _four(peaks, k, j), _four(curvatures, k, j)
                for i in range(rows):
                    totals[i] += (
                        _log_density(a[i] - mean[0], peak[0], bend[0])
                        + _log_density(b[i] - mean[1], peak[1], bend[1])
                        + _log_density(c[i] - mean[2], peak[2], bend[2])
                        + _log_density(d[i] - mean[3], peak[3], bend[3])
                    )
            for j in range(fours, means.shape[1]):
                a, centre, top, curvature = (
                    cells[j * step + start :],
                    means[k, j],
                    peaks[k, j],
                    curvatures[k, j],
                )
                for i in range(rows):
                    totals[i] += _log_density(a[i] - centre, top, curvature)
            for i in range(rows):
                scores[i, k] = priors[k] + totals[i]
                finite &= abs(totals[i]) < np.inf
    return finite


@kernel
def _four(values: Floats, k: int, j: int) -> tuple[float, float, float, float]:
    return values[k, j], values[k, j + 1], values[k, j + 2], values[k, j + 3]
