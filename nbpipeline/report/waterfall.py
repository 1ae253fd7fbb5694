"""One row's score as steps: from the prior, through each term, to its log odds."""

from dataclasses import dataclass
from datetime import date
from itertools import accumulate, pairwise
from typing import Any

from nbpipeline.config import Pipeline
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis
from nbpipeline.store import Store

NAMED_STEPS = 15


@dataclass(frozen=True)
class Step:
    words: str
    start: float
    end: float


@dataclass(frozen=True)
class Waterfall:
    """The steps lead from `prior` to `log_odds`, both in favour of the class `label`."""

    id: str
    score: dict[str, Any]
    label: str
    prior: float
    steps: list[Step]
    log_odds: float

    @property
    def axis(self) -> Axis:
        return Axis.covering([0, self.prior, *(step.end for step in self.steps)])


def look_up(pipeline: Pipeline, store: Store, id: str, day: date) -> Waterfall:
    """Raises DataError if no such row was scored on the day."""
    from nbpipeline.days.lookup import scored_row

    row = scored_row(pipeline, store, id, day)
    explanation = row.model.explain(row.features)
    pulls = row.model.steps(row.features)
    if len(rest := pulls[NAMED_STEPS:]) > 1:
        others = wording.counted(len(rest), "smaller term"), sum(pull for _, pull in rest)
        pulls = [*pulls[:NAMED_STEPS], others]
    prior = float(explanation.prior[0])
    levels = pairwise(accumulate((pull for _, pull in pulls), initial=prior))
    steps = [Step(words, *ends) for (words, _), ends in zip(pulls, levels, strict=True)]
    return Waterfall(
        row.id, row.score, explanation.labels[0], prior, steps, float(explanation.log_odds[0])
    )
