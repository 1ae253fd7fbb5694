"""A row's own value of a column, in words: "Balance is 1250.5" or 'message has "free"'."""

import math
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.model.terms import Bins, EncodedRows, Term, WordsTerm
from nbpipeline.core.numeric.arrays import Floats, Integers, encoded, numbers, whole
from nbpipeline.core.settings import Wording

SIGNIFICANT_DIGITS = 7


def phrases(
    term: Term,
    column: str,
    wording: Wording,
    rows: EncodedRows,
    which: Integers,
    directions: Floats,
    around: tuple[str, str] = ("", ""),
) -> tuple[Any, Integers]:
    """Return the distinct phrases for the rows `which`, and each row's position among them.

    `term` is any term that reads the column. `directions` is the (which, classes) contrast between
    classes that a text's quoted words should support. `around` goes before and after each phrase.
    """
    label, cells = wording.label or column, whole(rows.column(column)).take(which)
    before, after = around
    if isinstance(term, WordsTerm):
        words = term.text.phrases(cells, directions)
        return pc.binary_join_element_wise(f"{before}{label} ", words, after, ""), np.arange(
            len(which)
        )
    is_number = isinstance(term.grid[term.columns.index(column)], Bins)
    named = _meanings(wording, is_number)
    if is_number:
        distinct, positions = encoded(pa.array(numbers(cells) + 0.0))
        values = _figures(np.append(numbers(distinct), np.nan))
    else:
        distinct, positions = encoded(cells)
        values = pa.concat_arrays([distinct.cast(pa.string()), pa.nulls(1, pa.string())])
    values = values.fill_null("missing")
    if wording.values or not is_number:
        spellings, meanings = (
            pa.array(each, pa.string()) for each in (named.keys(), named.values())
        )
        values = pc.coalesce(meanings.take(pc.index_in(values, spellings)), values)
    verb = " " if label.endswith(":") else " is "
    return pc.binary_join_element_wise(f"{before}{label}{verb}", values, after, ""), positions


class ValuePhrases:
    """As `phrases`, for one number or level at a time. A missing value is None."""

    def __init__(self, column: str, wording: Wording, *, numbers: bool) -> None:
        self._label, self._numbers = wording.label or column, numbers
        self._named = _meanings(wording, numbers)

    def __call__(self, value: Any) -> str:
        text = "missing" if value is None else _figure(value) if self._numbers else value
        return f"{self._label} is {self._named.get(text, text)}"


def _meanings(wording: Wording, is_number: bool) -> dict[str, str]:
    """The words to use in place of a value, by the way in which that value is spelt."""
    named = {"": "empty", **wording.values}
    for key, meaning in wording.values.items() if is_number else ():
        with suppress(ValueError):
            named[_figure(float(key))] = meaning
    return named


def _figure(value: float) -> str:
    """One of `_figures`. In this range neither Python nor Arrow writes an exponent."""
    if value and not 1e-4 <= abs(value) < 1e9:
        return cast(str, _figures(np.array([value]))[0].as_py())
    scale = 10.0 ** max(SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(value) or 1)), 2)
    return repr(round(value * scale) / scale).removesuffix(".0")


def _figures(values: Floats) -> Any:
    """Spell numbers, with null for NaN and infinity.

    Digits past the seventh are mostly the rounding of earlier arithmetic, but cents always count.
    """
    with np.errstate(all="ignore"):
        scales = 10 ** (SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(values)))).clip(2, 22)
        rounded = np.where(
            (np.abs(values) < 1e13) & (scales < 1e22), np.rint(values * scales) / scales, values
        )
        # Arrow would write these with an exponent.
        is_large = (
            (np.abs(rounded) >= 1e9) & (np.abs(rounded) < 1e18) & (np.rint(rounded) == rounded)
        )
    spelt = pa.array(rounded, mask=~np.isfinite(values)).cast(pa.string())
    if not is_large.any():
        return spelt
    integers = pa.array(rounded[is_large].astype(np.int64)).cast(pa.string())
    return pc.replace_with_mask(spelt, pa.array(is_large), integers)
