"""The rows that both files scored, and each file's figures on them."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nbpipeline.comparing.replay import COSTS, PREDICTION, PROBABILITIES, Predictions
from nbpipeline.comparing.results import ChangedDecisions, DayFigures
from nbpipeline.core.diagnostics import metrics, paired
from nbpipeline.core.numeric.arrays import Floats, Integers, Mask, whole
from nbpipeline.core.results import Quality
from nbpipeline.sources.columns import DAY, KEY, LABEL, ROW, WEIGHT

CANDIDATE, BASELINE = SIDES = 0, 1


@dataclass(frozen=True)
class PairedRows:
    """Arrays with one entry for each row. Those in a tuple are the candidate's and the baseline's.

    Both files must be judged by one standard, so the weights are the baseline's. So are the
    `costs` of a false positive and of a false negative, unless only the candidate has any.
    """

    classes: list[str]
    positive: str | None
    days: Integers
    ids: Integers
    weights: Floats
    costs: tuple[Floats, ...]
    labels: tuple[Integers, ...]
    predicted: tuple[Integers, ...]
    probabilities: tuple[Floats, ...]

    @classmethod
    def of(cls, candidate: Predictions, baseline: Predictions) -> Self:
        """Rows are matched by day and id or, without a shared id, by their place in the day."""
        pipeline = baseline.pipeline
        keys = [DAY, KEY if pipeline.id and pipeline.id == candidate.pipeline.id else ROW]
        tables = [pa.concat_tables(one.tables) for one in (candidate, baseline)]
        first, second = (
            table.select(keys).append_column(str(side), pa.array(np.arange(len(table))))
            for side, table in enumerate(tables)
        )
        matched = first.join(second, keys, join_type="inner").sort_by(str(BASELINE))
        both = [table.take(matched[str(side)]) for side, table in enumerate(tables)]
        # Rows without an id cannot be followed from day to day, so each stands alone.
        named = both[BASELINE if pipeline.id or not pipeline.dated else CANDIDATE][KEY]
        alone = pipeline.dated and not (pipeline.id or candidate.pipeline.id)
        costed = both[BASELINE if pipeline.decision.costs else CANDIDATE]
        return cls(
            classes=baseline.classes,
            positive=pipeline.positive,
            days=both[BASELINE][DAY].to_numpy(),
            ids=np.arange(len(matched)) if alone else named.to_numpy(),
            weights=both[BASELINE][WEIGHT].to_numpy(),
            costs=tuple(costed[name].to_numpy() for name in COSTS if name in costed.column_names),
            labels=tuple(table[LABEL].to_numpy() for table in both),
            predicted=tuple(table[PREDICTION].to_numpy() for table in both),
            probabilities=tuple(
                whole(table[PROBABILITIES]).flatten().to_numpy().reshape(-1, len(baseline.classes))
                for table in both
            ),
        )

    def __len__(self) -> int:
        return len(self.days)

    def only(self, wanted: Mask | Integers) -> Self:
        def each(columns: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(column[wanted] for column in columns)

        return replace(
            self,
            days=self.days[wanted],
            ids=self.ids[wanted],
            weights=self.weights[wanted],
            costs=each(self.costs),
            labels=each(self.labels),
            predicted=each(self.predicted),
            probabilities=each(self.probabilities),
        )

    @property
    def disputed(self) -> int:
        """How many rows the two files label differently."""
        first, second = self.labels
        return int(((first != second) & (first >= 0) & (second >= 0)).sum())

    @cached_property
    def labelled(self) -> Self:
        first, second = self.labels
        return self.only((first == second) & (first >= 0) & (self.weights > 0))

    @property
    def changed(self) -> Mask:
        return np.not_equal(*self.predicted)

    @property
    def ranked_classes(self) -> list[int]:
        """The classes that AUC and average precision are about; none if the rows hold only one."""
        present = np.unique(self.labels[BASELINE]).tolist()
        if len(present) < 2:
            return []
        two = self.positive is not None and len(self.classes) == 2
        return [self.classes.index(self.positive or "")] if two else present

    def ranking(self, side: int) -> list[paired.Statistic]:
        """The AUC and the average precision."""
        given = self.probabilities[side], self.labels[side], self.weights, self.ranked_classes
        figures = paired.auc, paired.average_precision
        return [paired.one_against_rest(figure, *given) for figure in figures]

    def log_loss(self, side: int) -> paired.Statistic:
        given = self.probabilities[side][np.arange(len(self)), self.labels[side]]
        return paired.mean(-np.log(np.maximum(given, metrics.SMALLEST_PROBABILITY)), self.weights)

    def cost(self, side: int) -> paired.Statistic:
        """Without `costs`, each mistake costs 1. One whose cost is unknown counts for nothing."""
        predicted, actual = self.predicted[side], self.labels[side]
        if not self.costs or self.positive is None:
            return paired.mean(1.0 * (predicted != actual), self.weights)
        positive = self.classes.index(self.positive)
        flagged, is_positive = predicted == positive, actual == positive
        wasted, missed = map(np.nan_to_num, self.costs)
        return paired.mean(
            (flagged != is_positive) * np.where(flagged, wasted, missed), self.weights
        )

    def quality(self, side: int) -> Quality:
        codes = self.labels[side]
        rates = np.bincount(codes, self.weights, len(self.classes)) / self.weights.sum()
        return metrics.quality(
            self.classes,
            self.positive,
            pa.array(self.classes).take(codes),
            self.probabilities[side],
            self.predicted[side],
            rates,
            self.weights,
        )

    def changes(self) -> list[ChangedDecisions]:
        """The commonest first."""
        moved, found = self.only(self.changed), []
        moves = moved.predicted[BASELINE] * len(self.classes) + moved.predicted[CANDIDATE]
        for move in np.unique(moves).tolist():
            rows, (old, new) = moved.only(moves == move), divmod(move, len(self.classes))
            found.append(
                ChangedDecisions(
                    baseline=self.classes[old],
                    candidate=self.classes[new],
                    rows=len(rows),
                    labelled=len(rows.labelled),
                    right=int((rows.labelled.labels[BASELINE] == new).sum()),
                )
            )
        return sorted(found, key=lambda change: -change.rows)

    def by_day(self) -> list[DayFigures]:
        starts = np.flatnonzero(np.diff(self.days)) + 1
        return [self.only(rows)._figures() for rows in np.split(np.arange(len(self)), starts)]

    def _figures(self) -> DayFigures:
        rows = self.labelled
        aucs = [rows.ranking(side)[0].value if rows.ranked_classes else None for side in SIDES]
        losses = [rows.log_loss(side).value if len(rows) else None for side in SIDES]
        return DayFigures(
            day=date.fromordinal(int(self.days[0])),
            rows=len(self),
            changed=int(self.changed.sum()),
            auc=(aucs[CANDIDATE], aucs[BASELINE]),
            log_loss=(losses[CANDIDATE], losses[BASELINE]),
        )
