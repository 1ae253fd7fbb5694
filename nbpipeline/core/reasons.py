"""Each row's strongest reasons, in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.arrays import Floats, Integers
from nbpipeline.core.odds import Odds
from nbpipeline.core.parallel import kernel
from nbpipeline.core.terms.axes import Rows
from nbpipeline.core.terms.base import Term

_VERDICTS = ("(raises the odds)", "(lowers the odds)")


def top_reasons(terms: Sequence[Term], rows: Rows, odds: Odds, most: int) -> Any:
    """A list for each row: the terms that did most to take it from the prior to its score.

    The phrases are dictionary-encoded, since millions of rows share a few hundred.
    """
    signs = np.where(odds.log < odds.prior, -1.0, 1.0)
    chosen, lengths = _strongest(np.ascontiguousarray(odds.pulls), signs, most)
    owners = np.repeat(np.arange(len(signs)), lengths)
    groups = (2 * chosen + (signs[owners] < 0)).astype(np.min_scalar_type(2 * len(terms)))
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)

    phrases, codes, known = [pa.array([], pa.string())], np.empty(len(chosen), np.int32), 0
    for group, places in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
        if len(places):
            term, lowers = divmod(group, 2)
            which = owners[places]
            directions = odds.directions(which) * (-1 if lowers else 1)
            words, positions = terms[term].phrases(rows, which, directions)
            phrases.append(pc.binary_join_element_wise(words, _VERDICTS[lowers], " "))
            codes[places] = positions + known
            known += len(words)
    distinct = pa.concat_arrays(phrases).dictionary_encode()
    flat = pa.DictionaryArray.from_arrays(distinct.indices.take(codes), distinct.dictionary)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), flat)


@kernel
def _strongest(pulls: Floats, signs: Floats, most: int) -> tuple[Integers, Integers]:
    """Row after row, up to `most` terms that pull the way of its sign; and how many each row got."""
    chosen = np.empty(len(signs) * most, np.int64)
    lengths = np.zeros(len(signs), np.int64)
    filled = 0
    # Each pass over a block's terms has no branch, so it runs on several rows at once.
    for start in range(0, len(signs), 256):
        block = pulls[:, start : start + 256] * signs[start : start + 256]
        ranked = np.full((most, block.shape[1]), -1, np.int64)
        for best in ranked:
            peak = np.zeros(len(best))
            for term in range(len(block)):
                own = block[term]
                for row in range(len(best)):
                    best[row] = term if own[row] > peak[row] else best[row]
                    peak[row] = own[row] if own[row] > peak[row] else peak[row]
            for row in range(len(best)):
                if best[row] >= 0:
                    block[best[row], row] = 0
        for row in range(block.shape[1]):
            for rank in range(most):
                if ranked[rank, row] >= 0:
                    chosen[filled] = ranked[rank, row]
                    filled += 1
                    lengths[start + row] += 1
    return chosen[:filled], lengths
