"""Each row's reasons: the columns that did most to bring about its decision."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nbpipeline.core.model.odds import Odds
from nbpipeline.core.model.phrases import phrases
from nbpipeline.core.model.terms import EncodedRows, Term
from nbpipeline.core.numeric.arrays import Floats, Integers, Mask
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.settings import Wording

VERDICTS = ("(raises the odds)", "(lowers the odds)")
_RANKED_AT_ONCE = 256


class Reasons(NamedTuple):
    """Three arrays with a list for each row, strongest reason first."""

    words: Any
    codes: Any
    contributions: Any


class Topic(NamedTuple):
    """What one reason is about: a column, or a group of them, by position among the columns."""

    members: Integers
    code: str
    prefix: str


def topics_of(columns: Sequence[str], wording: Mapping[str, Wording]) -> list[Topic]:
    topics, left = [], {name: at for at, name in enumerate(columns)}
    for name, group in wording.items():
        if members := [left.pop(column) for column in group.columns if column in left]:
            topics.append(Topic(np.array(members), group.code or name, f"{group.label or name}: "))
    for name, at in left.items():
        topics.append(Topic(np.array([at]), own_wording(wording, name).code or name, ""))
    return topics


def own_wording(wording: Mapping[str, Wording], column: str) -> Wording:
    entry = wording.get(column)
    return entry if entry and not entry.columns else Wording()


def column_phrases(
    terms: Mapping[str, Term], wording: Mapping[str, Wording], rows: EncodedRows, odds: Odds
) -> list[str]:
    """Say what the first row holds in each column."""
    first, directions = np.arange(1), odds.directions(np.arange(1))
    said = (
        phrases(term, name, own_wording(wording, name), rows, first, directions)
        for name, term in terms.items()
    )
    return [words[positions[0]].as_py() for words, positions in said]


def top_reasons(
    terms: Mapping[str, Term],
    wording: Mapping[str, Wording],
    rows: EncodedRows,
    odds: Odds,
    flagged: Mask,
    most: int,
) -> Reasons:
    """Rank what raised the odds of each `flagged` row, and what lowered those of the others.

    `terms` has a term for each column, in the order of `odds.contributions`. A group's reason has
    the sum of its columns' contributions, and quotes the strongest of them.
    """
    columns, signs = list(terms), np.where(flagged, 1.0, -1.0)
    topics, parts = topics_of(columns, wording), odds.contributions
    sums = parts[[topic.members[0] for topic in topics]]
    for topic, total in zip(topics, sums, strict=True):
        for member in topic.members[1:]:
            total += parts[member]
    ranked = np.full((min(most, len(topics)), len(signs)), -1)
    _rank(sums * signs, ranked, np.empty(_RANKED_AT_ONCE))
    found = ranked >= 0
    chosen, lengths = ranked.T[found.T], found.sum(axis=0)
    owners = np.repeat(np.arange(len(signs)), lengths)

    quoted = np.array([each.members[0] for each in topics], np.intp)[chosen]
    for at, (members, _, _) in enumerate(topics):
        if len(members) > 1:
            which = owners[places := np.flatnonzero(chosen == at)]
            quoted[places] = np.take(
                members, (parts[np.ix_(members, which)] * signs[which]).argmax(axis=0)
            )

    # Rows are worded together if they quote the same column in the same direction.
    batches = (2 * quoted + ~flagged[owners]).astype(np.min_scalar_type(2 * len(columns)))
    order, ends = np.argsort(batches, kind="stable"), np.cumsum(np.bincount(batches))
    said, positions, known = [pa.array([], pa.string())], np.empty(len(chosen), np.int32), 0
    for batch, places in enumerate(np.split(order, ends[:-1])):
        if len(places):
            name, lowers, which = columns[batch // 2], batch % 2, owners[places]
            directions = odds.directions(which) * (-1 if lowers else 1)
            around = topics[chosen[places[0]]].prefix, f" {VERDICTS[lowers]}"
            words, own = phrases(
                terms[name], name, own_wording(wording, name), rows, which, directions, around
            )
            said.append(words)
            positions[places], known = own + known, known + len(words)

    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    # The words quote each row's own values, so a dictionary of them would save little.
    words = pa.concat_arrays(said).take(positions)
    codes = _encoded(chosen, pa.array([each.code for each in topics], pa.string()))
    lists = (
        pa.ListArray.from_arrays(offsets, each) for each in (words, codes, sums[chosen, owners])
    )
    return Reasons(*lists)


def _encoded(positions: Integers, strings: Any) -> Any:
    """Return a dictionary array without repeats, since many rows share most strings."""
    distinct = strings.dictionary_encode()
    return pa.DictionaryArray.from_arrays(distinct.indices.take(positions), distinct.dictionary)


@kernel
def _rank(contributions: Floats, ranked: Integers, peaks: Floats) -> None:
    """Take out each row's largest positive `contributions`, and put their positions in `ranked`."""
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
