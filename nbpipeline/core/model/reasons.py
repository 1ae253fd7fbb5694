"""Each row's strongest reasons, in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.model.odds import Odds
from nbpipeline.core.model.terms import EncodedRows, Term
from nbpipeline.core.numeric.arrays import Floats, Integers
from nbpipeline.core.numeric.parallel import kernel

_VERDICTS = ("(raises the odds)", "(lowers the odds)")
_RANKED_AT_ONCE = 256


def top_reasons(terms: Sequence[Term], rows: EncodedRows, odds: Odds, most: int) -> Any:
    """A list for each row: the terms that did most to take it from the prior to its score.

    The phrases are dictionary-encoded, since millions of rows share a few hundred.
    """
    signs = np.where(odds.log < odds.prior, -1.0, 1.0)
    ranked = np.full((min(most, len(terms)), len(signs)), -1)
    _rank(np.multiply(odds.contributions, signs, order="C"), ranked, np.empty(_RANKED_AT_ONCE))
    found = ranked >= 0
    chosen, lengths = ranked.T[found.T], found.sum(axis=0)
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
def _rank(contributions: Floats, ranked: Integers, peaks: Floats) -> None:
    """Take out each row's largest positive `contributions`, and put their terms in `ranked`."""
    for start in range(0, contributions.shape[1], len(peaks)):
        for rank in range(len(ranked)):
            best = ranked[rank, start : start + len(peaks)]
            for row in range(len(best)):
                peaks[row] = 0
            # Without a branch, this loop runs on several rows at once.
            for term in range(len(contributions)):
                own = contributions[term, start : start + len(peaks)]
                for row in range(len(best)):
                    best[row] = term if own[row] > peaks[row] else best[row]
                    peaks[row] = own[row] if own[row] > peaks[row] else peaks[row]
            for row in range(len(best)):
                if best[row] >= 0:
                    contributions[best[row], start + row] = 0
