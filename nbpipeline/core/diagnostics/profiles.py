"""What each term of a model does: its effect at each value, with the training rows behind it.

The effect on a class is the change in that class's log odds when this term alone is known:

    effect[c] = logit(softmax(prior + evidence)[c]) - logit(softmax(prior)[c])

With two classes this is exactly the term's contribution to a row's log odds. A word's effect is
its mean contribution to the texts that have it.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.core.model import AnyTerm, Model
from nbpipeline.core.model.odds import softmax
from nbpipeline.core.model.terms import EncodedRows, WordsTerm
from nbpipeline.core.model.terms.axes import Axis, Levels
from nbpipeline.core.numeric.arrays import Floats, Integers, numbers, ratio, totals_by, whole
from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary

MISSING, OTHERS = "(missing)", "(others)"
# A word in fewer texts says little, and may be somebody's name.
FEWEST_TEXTS = 3
_SAMPLE_ROWS, _SAMPLE_TEXTS, _SAMPLE_LETTERS = 1 << 15, 4000, 500_000
# Beyond this a probability is 0 or 1, and evidence may be infinite.
_LARGEST_EVIDENCE = 50


class ValueBin(Result):
    """A level, a word, or the numbers from `low` to `high` that the rows of one bin hold."""

    label: str
    low: float | None = None
    high: float | None = None


class ProfileCell(Result):
    """`at` has a bin for each column. The other tuples follow `ModelProfile.classes`."""

    at: tuple[int, ...]
    rows: float
    class_rows: tuple[float, ...]
    effects: tuple[float, ...]


class TermProfile(Result):
    """`bins` has a tuple for each column. Only the cells that hold training rows are listed."""

    name: str
    kind: Literal["number", "category", "joint", "text"]
    columns: tuple[str, ...]
    bins: tuple[tuple[ValueBin, ...], ...]
    cells: tuple[ProfileCell, ...]


class ModelProfile(Result):
    """The profiles of the terms that move the score: single columns, then joints, by effect.

    `classes` is the positive class alone, or else the classes from the commonest down. `priors`
    are their probabilities before any evidence.
    """

    classes: tuple[str, ...]
    priors: tuple[float, ...]
    terms: tuple[TermProfile, ...]

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield a flat record for each term, cell and class."""
        for term in self.terms:
            for cell in term.cells:
                bins = [own[at] for own, at in zip(term.bins, cell.at, strict=True)]
                alone = bins[0] if len(bins) == 1 else ValueBin(label="")
                for place, label in enumerate(self.classes):
                    yield {
                        "term": term.name,
                        "value": " & ".join(one.label for one in bins),
                        "low": alone.low,
                        "high": alone.high,
                        "class": label,
                        "rows": cell.rows,
                        "actual_rate": cell.class_rows[place] / cell.rows,
                        "effect": cell.effects[place],
                        "probability": self.probability(cell, place),
                    }

    def probability(self, cell: ProfileCell, place: int) -> float:
        """Return a class's probability for a row in the cell, if nothing else is known of it."""
        prior = self.priors[place]
        raised = prior * float(np.exp(cell.effects[place]))
        return raised / (raised + 1 - prior)


class ProfileLimits(NamedTuple):
    """The most of each thing to keep. `bins` is for terms of one, two and more columns."""

    single_terms: int
    joint_terms: int
    classes: int
    bins: tuple[int, int, int]
    words: int


EVERYTHING = ProfileLimits(1 << 30, 1 << 30, 1 << 30, (1 << 30,) * 3, 1 << 30)
READABLE = ProfileLimits(single_terms=40, joint_terms=10, classes=12, bins=(24, 8, 5), words=12)


def profile(model: Model, summary: Summary, limits: ProfileLimits = EVERYTHING) -> ModelProfile:
    """Profile a model on the summary that it learnt from.

    Where that holds only a sample of the rows, the counts are estimates for all of them.
    """
    sample = _ProfileSample(model, summary, limits)
    ranked = sorted(model.active_terms, key=lambda term: -term.effect)
    terms = [term for term in ranked if len(term.columns) == 1][: limits.single_terms]
    terms += [term for term in ranked if len(term.columns) > 1][: limits.joint_terms]
    return ModelProfile(
        classes=tuple(model.classes[code] for code in sample.subjects),
        priors=sample.priors[sample.subjects].tolist(),
        terms=tuple(
            sample.of_words(term) if isinstance(term, WordsTerm) else sample.of_table(term)
            for term in terms
        ),
    )


class _ProfileSample:
    def __init__(self, model: Model, summary: Summary, limits: ProfileLimits) -> None:
        self.summary, self.limits = summary, limits
        self.priors = softmax(model.prior[None])[0]
        self.subjects = (
            np.argsort(-self.priors, kind="stable")[: limits.classes]
            if model.positive is None
            else np.array([model.classes.index(model.positive)])
        )
        table, self.codes, self.weights = _thinned(summary, _SAMPLE_ROWS)
        self.rows = EncodedRows(table)

    def of_table(self, term: AnyTerm) -> TermProfile:
        # Classes run along the first axis here, so that each operation works on long rows.
        evidence = term.log_likelihoods(self.rows).T.copy()
        evidence -= evidence.max(axis=0)
        evidence.clip(-_LARGEST_EVIDENCE, out=evidence)
        most = self.limits.bins[min(len(term.grid), 3) - 1]
        signal = evidence[self.subjects[0]] - evidence.mean(axis=0)
        places, bins = zip(*(self._binned(axis, signal, most) for axis in term.grid), strict=True)
        cells = places[0]
        for own, size in zip(places[1:], map(len, bins[1:]), strict=True):
            cells = _numbered(cells * size + own)
        rows, example = totals_by(cells, self.weights), np.zeros(cells.max() + 1, np.intp)
        example[cells] = np.arange(len(cells))
        means = np.stack([totals_by(cells, self.weights * one) / rows for one in evidence], 1)
        at = np.stack([own[example] for own in places], axis=1)
        single = "category" if isinstance(term.grid[0], Levels) else "number"
        return TermProfile(
            name=term.name,
            kind="joint" if len(bins) > 1 else single,
            columns=term.columns,
            bins=bins,
            cells=self._cells(at, cells, self.codes, self.weights, self._effects(means)),
        )

    def of_words(self, term: WordsTerm) -> TermProfile:
        texts = whole(self.rows.column(term.column))
        length = pc.mean(pc.utf8_length(texts.cast(pa.string()))).as_py() or 1
        most = int(np.clip(_SAMPLE_LETTERS / length, 100, _SAMPLE_TEXTS))
        table, codes, weights = _thinned(self.summary, most)
        texts, sums = whole(table[term.column]), []
        for direction in self._directions():
            found = term.text.word_contributions(texts, direction)
            sums.append(term.scale * found.contributions)
        owners = np.repeat(np.arange(len(texts)), np.diff(found.spans.offsets))
        words = found.words().dictionary_encode()
        places, weights = words.indices.to_numpy(), weights[owners]
        rows, seen = totals_by(places, weights), np.bincount(places)
        effects = np.stack([ratio(totals_by(places, weights * one), rows) for one in sums], axis=1)
        # A word's mean is drawn towards zero while few texts have it.
        strength = effects * np.where(seen < FEWEST_TEXTS, 0, seen / (seen + 10))[:, None]
        ranked, each = np.argsort(-strength, axis=0, kind="stable"), self.limits.words
        kept = np.unique(np.concatenate([ranked[:each], ranked[-each:]]))
        kept = kept[seen[kept] >= FEWEST_TEXTS]
        listed = np.isin(places, kept)
        cells, at = np.searchsorted(kept, places[listed]), np.arange(len(kept))[:, None]
        return TermProfile(
            name=term.name,
            kind="text",
            columns=term.columns,
            bins=([ValueBin(label=word) for word in words.dictionary.take(kept).to_pylist()],),
            cells=self._cells(at, cells, codes[owners][listed], weights[listed], effects[kept]),
        )

    def _binned(self, axis: Axis, signal: Floats, most: int) -> tuple[Integers, list[ValueBin]]:
        """Return each row's bin, and the bins: the axis's own, merged until `most` are left."""
        codes = self.rows.codes(axis)
        rows = totals_by(codes, self.weights, axis.size)
        used = np.flatnonzero((rows > 0) & (np.arange(axis.size) != axis.missing))
        places = np.zeros(axis.size, np.intp)
        if isinstance(axis, Levels):
            known = used[used < len(axis.levels)]
            named = known[np.argsort(-rows[known], kind="stable")][:most]
            places[:], places[named] = len(named), np.arange(len(named))
            bins = [ValueBin(label=axis.levels[code] or "(empty)") for code in named]
            bins += [ValueBin(label=OTHERS)] * (len(named) < len(used))
        else:
            values = numbers(self.rows.column(axis.column))
            lows, highs = np.full(axis.size, np.inf), np.full(axis.size, -np.inf)
            np.fmin.at(lows, codes, values)
            np.fmax.at(highs, codes, values)
            used = used[np.argsort(lows[used], kind="stable")]
            means = totals_by(codes, self.weights * signal, axis.size)[used] / rows[used]
            places[used] = _merged(rows[used], means, most)
            groups = np.split(used, np.flatnonzero(np.diff(places[used])) + 1) if len(used) else []
            bins = [_range(lows[group].min(), highs[group].max()) for group in groups]
        places[axis.missing] = len(bins)
        return places[codes], bins + [ValueBin(label=MISSING)] * bool(rows[axis.missing])

    def _directions(self) -> Floats:
        """For each class shown, +1 for itself, and for the others minus their share of the rest."""
        own = np.eye(len(self.priors))[self.subjects]
        rest = (1 - own) * self.priors
        return own - ratio(rest, rest.sum(axis=1, keepdims=True))

    def _effects(self, evidence: Floats) -> Floats:
        rest = np.exp(evidence) @ (-self._directions()).clip(0).T
        effects: Floats = evidence[:, self.subjects] - np.log(rest.clip(1e-300))
        return effects

    def _cells(
        self, at: Integers, cells: Integers, codes: Integers, weights: Floats, effects: Floats
    ) -> list[ProfileCell]:
        rows = totals_by(cells, weights, len(at))
        own = [totals_by(cells, weights * (codes == code), len(at)) for code in self.subjects]
        columns = at.tolist(), rows.tolist(), np.transpose(own).tolist(), effects.tolist()
        return [
            ProfileCell(at=where, rows=total, class_rows=by_class, effects=effect)
            for where, total, by_class, effect in zip(*columns, strict=True)
        ]


def _thinned(summary: Summary, most: int) -> tuple[pa.Table, Integers, Floats]:
    """Return up to `most` sampled rows, their classes, and the rows that each stands for."""
    sample, weights = summary.drawn
    if len(weights) <= most:
        return sample.table, sample.codes, weights
    each, picks, shares = max(most // len(summary.classes), 1), [], []
    for code in range(len(summary.classes)):
        own = np.flatnonzero(sample.codes == code)
        share = weights[own]
        if len(own) > each:
            own, times = np.unique(summary.typical_rows(each, code), return_counts=True)
            share = times * share.sum() / times.sum()
        picks.append(own)
        shares.append(share)
    picked = np.concatenate(picks)
    return sample.table.take(picked), sample.codes[picked], np.concatenate(shares)


def _merged(rows: Floats, signal: Floats, most: int) -> Integers:
    """Group neighbouring bins. Half the groups go by rows, and half to where the signal changes.

    By rows alone, the steep tail that holds most frauds would vanish into one group.
    """
    if len(rows) <= most:
        return np.arange(len(rows))
    change = np.abs(np.diff(signal, prepend=signal[0])).cumsum()
    along = (rows.cumsum() - rows / 2) / rows.sum() + ratio(change, change[-1:])
    return _numbered((most * along / along[-1]).astype(np.intp).clip(0, most - 1))


def _numbered(values: Integers) -> Integers:
    """Return each value's rank among the distinct ones."""
    if values.max() > len(values):
        return np.unique(values, return_inverse=True)[1]
    ranks: Integers = (np.bincount(values) > 0).cumsum() - 1
    return ranks[values]


def _range(low: float, high: float) -> ValueBin:
    first, last = (
        f"{value:z,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:z.4g}" for value in (low, high)
    )
    return ValueBin(label=first if first == last else f"{first} to {last}", low=low, high=high)
