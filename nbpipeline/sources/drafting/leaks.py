"""Target leakage: columns that are filled in after the outcome, such as a refund's amount.

Both tests sort the rows by the column and look at the order of their classes. Equal values are
shuffled, so the order of the file plays no part, and missing values sort together.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbpipeline.schema.cells import as_category, decoded
from nbpipeline.sources.columns import ID, LABEL

_FEWEST_ROWS, _FEWEST_FOR_AN_EDGE = 10, 50
# The tests use a random part of a large table: this many rows, or enough for the rarest class.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 10_000, 500
_MOST_ERRORS = 0.01
_LEAKED_SHARE = 0.8
_CHANCE = 1e-9


def find_leaks(
    columns: Mapping[str, pa.Array], labels: pa.Array, positive: str | None
) -> dict[str, str]:
    """The columns that give the target away, each with the reason. Null labels are ignored."""
    encoded = labels.dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy()
    counts = np.bincount(codes[codes >= 0])
    if (counts >= _FEWEST_ROWS).sum() < 2:
        return {}
    enough = max(_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS * counts.sum() // counts.min())
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))[:enough]
    classes = encoded.dictionary.to_pylist()
    events = [code for code, name in enumerate(classes) if name == positive]
    events += [int(counts.argmin())] * (len(classes) == 2)
    leaks = {}
    for name, column in columns.items():
        values = decoded(column.take(rows))
        for view in (values.is_valid(), values) if values.null_count else (values,):
            order = pc.sort_indices(view).to_numpy()
            ordered = codes[rows[order]]
            for event in events:
                if (share := _share_given_away(view, order, ordered == event)) >= _LEAKED_SHARE:
                    leaks[name] = f"gives away {share:.0%} of the rows labelled {classes[event]!r}"
            if _separates_all(ordered):
                leaks[name] = "gives the target away"
    # If every column tells the classes apart, the task is easy and nothing has leaked.
    return leaks if len(leaks) < len(columns) else {}


def joined_labels(ids: pa.Array, labelled: Iterable[pa.Table], default: str | None) -> pa.Array:
    """Each row's label from a separate source. A recurring id has one in its last row only."""
    keys = _keys(ids)
    found: dict[str | None, str] = {}
    for batch in labelled:
        listed = _keys(batch[ID].combine_chunks())
        known = pc.is_in(listed, keys)
        found.update(
            zip(listed.filter(known).tolist(), batch[LABEL].filter(known).to_pylist(), strict=True)
        )
    labels: list[str | None] = [None] * len(keys)
    for key, row in {key: row for row, key in enumerate(keys.tolist())}.items():
        labels[row] = found.get(key, default)
    return pa.array(labels, pa.string())


def _keys(ids: pa.Array) -> pa.Array:
    """Ids in one spelling, so that 007, 7 and 7.0 match."""
    return pc.utf8_ltrim(decoded(as_category(ids, ())), "0")


def _separates_all(ordered: NDArray[np.integer]) -> bool:
    """Whether, in every class, nearly each row has the same class as the row before it."""
    rows = np.bincount(ordered)
    errors = np.bincount(ordered[1:][ordered[1:] != ordered[:-1]], minlength=len(rows))
    return bool(np.all((errors <= 2 + _MOST_ERRORS * rows)[rows >= _FEWEST_ROWS]))


def _share_given_away(
    values: pa.Array, order: NDArray[np.uint64], is_event: NDArray[np.bool_]
) -> float:
    """The share of the events that lie in unbroken runs too long to be chance.

    With events at the rate p, a run of n has the probability p ** n. `is_event` is in `order`.
    """
    events = int(is_event.sum())
    if not _FEWEST_ROWS <= events < len(is_event):
        return 0
    run = np.cumsum(~is_event)
    length = np.bincount(run, is_event)[run]
    given = is_event & (length >= np.log(_CHANCE) / np.log(is_event.mean()))
    if given.sum() < _LEAKED_SHARE * events or not _is_measured(values.take(order[~is_event])):
        return float(given.sum() / events)
    # An honest measurement fades from one class into the other, so its runs are broken and it
    # still ranks the events outside them. A leak has a sharp edge and says nothing beyond it.
    outside = is_event & (length < length.max())
    auc = run[outside].mean() / run[-1] if outside.any() else 0.5
    sharp = events >= _FEWEST_FOR_AN_EDGE and 0.15 < auc < 0.85
    return float(length.max() / events) if sharp else 0


def _is_measured(values: pa.Array) -> bool:
    """Whether these are numbers that vary, and not nearly all one default such as 0 or a blank."""
    commonest = pc.max(values.value_counts().field("counts")).as_py()
    return bool(pa.types.is_floating(values.type) and commonest < 0.9 * len(values))
