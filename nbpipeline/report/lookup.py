"""One row's score, told for somebody who has to act on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from nbpipeline.config import Pipeline
from nbpipeline.core.model.terms import WordsTerm
from nbpipeline.core.text.term import EVERYTHING_ELSE
from nbpipeline.days.lookup import ScoredRow, score_history, scored_row
from nbpipeline.report import wording
from nbpipeline.report.charts import Axis, Chart, Series
from nbpipeline.report.decision import CutOff, cut_off_of
from nbpipeline.store import Store, history, models

NAMED_STEPS = 15
MARKED_WORDS, LETTERS_SHOWN = 40, 5000
# A word is marked only if it contributes at least this share of what the strongest one does.
WORTH_MARKING = 0.1


class OddsStep(NamedTuple):
    """From one log odds to the next."""

    words: str
    start: float
    end: float


class Passage(NamedTuple):
    """A stretch of a text, and what it adds to the log odds if it is a word worth marking."""

    text: str
    effect: float = 0.0


@dataclass(frozen=True)
class RowStory:
    """The steps lead from the base rate's log odds, `prior`, to the row's, for the class `label`.

    The `settings` come first, and are not about the row's own values.
    """

    row: ScoredRow
    label: str
    # The next likeliest of several classes, with their probabilities.
    rivals: list[tuple[str, float]]
    cut_off: CutOff
    prior: float
    settings: list[OddsStep]
    steps: list[OddsStep]
    log_odds: float
    values: dict[str, Any]
    texts: dict[str, list[Passage]]
    over_time: Chart | None

    @property
    def axis(self) -> Axis:
        levels = [self.prior, *(step.end for step in (*self.settings, *self.steps))]
        highest = max(map(wording.probability, levels))
        return Axis(0, max(highest, self.cut_off.probability or 0, 1e-6), ())


def look_up(pipeline: Pipeline, store: Store, id: str, day: date) -> RowStory:
    """Raises DataError, which says why, if no such row was scored on the day."""
    row = scored_row(pipeline, store, id, day)
    model, explanation = row.model, row.model.explain(row.features)
    label = explanation.labels[0]
    is_subject = np.array(model.classes) == label
    prior = float(model.prior[is_subject][0] - np.logaddexp.reduce(model.prior[~is_subject]))

    pulls = model.steps(row.features)
    settings = [
        (words.replace(EVERYTHING_ELSE, "any text, before its words are counted"), pull)
        for words, pull in pulls
        if words.endswith(EVERYTHING_ELSE)
    ]
    if abs(gap := float(explanation.prior[0]) - prior) > 1e-9:
        settings.append(("Which other classes compete for this row", gap))
    pulls = [pull for pull in pulls if not pull[0].endswith(EVERYTHING_ELSE)]
    if len(rest := pulls[NAMED_STEPS:]) > 1:
        others = wording.counted(len(rest), "smaller reason"), sum(pull for _, pull in rest)
        pulls = [*pulls[:NAMED_STEPS], others]
    pulls = settings + pulls
    levels = pairwise(accumulate((pull for _, pull in pulls), initial=prior))
    steps = [OddsStep(words, *ends) for (words, _), ends in zip(pulls, levels, strict=True)]

    values = row.features.to_pylist()[0]
    rivalry = np.where(is_subject, 0, model.probabilities(row.features)[0] + 1e-300)
    rivals = np.argsort(-rivalry)[: 2 if len(model.classes) > 2 else 0]
    direction = is_subject - rivalry / rivalry.sum()
    texts = {
        term.column: marked(text, term.by_word(text, direction))
        for term in model.terms
        if isinstance(term, WordsTerm) and (text := values.pop(term.column))
    }
    cut_off = cut_off_of(models.version(store, row.version), model, history.publication(store, day))
    earlier = score_history(store, row, label) if pipeline.id else {}
    return RowStory(
        row,
        label,
        [(model.classes[code], float(rivalry[code])) for code in rivals],
        cut_off,
        prior,
        steps[: len(settings)],
        steps[len(settings) :],
        float(explanation.log_odds[0]),
        values,
        texts,
        _history_chart(earlier, label, cut_off) if len(earlier) > 1 else None,
    )


def marked(text: str, words: Sequence[tuple[str, float]]) -> list[Passage]:
    """The text, cut at the words that count most. `words` are as the reasons quote them."""
    own = sorted((w for w in words if w[0] != EVERYTHING_ELSE), key=lambda word: -abs(word[1]))
    strong = [w for w in own[:MARKED_WORDS] if abs(w[1]) >= WORTH_MARKING * abs(own[0][1]) > 0]
    strong.sort(key=lambda word: -len(word[0]))
    shown = text[:LETTERS_SHOWN] + "…" * (len(text) > LETTERS_SHOWN)
    pattern = "|".join(f"({_pattern(word)})" for word, _ in strong) or "(?!)"
    passages, done = [], 0
    for match in re.finditer(pattern, shown, re.IGNORECASE):
        effect = strong[(match.lastindex or 1) - 1][1]
        passages += [Passage(shown[done : match.start()]), Passage(match[0], effect)]
        done = match.end()
    return [passage for passage in (*passages, Passage(shown[done:])) if passage.text]


def _pattern(word: str) -> str:
    """The model reads every run of digits as 0. Only scripts with spaces have word boundaries."""
    spelt = "0" if word == "a number" else word[1:-1].removesuffix("…")
    pattern = re.sub("0+", r"\\d++", re.escape(spelt))
    letter = r"[A-Za-zÀ-ӿ]"
    start = f"(?<!{letter})" * bool(re.match(letter, spelt))
    end = f"(?!{letter})" * bool(re.search(f'{letter}"$', word))
    return start + pattern + end


def _history_chart(scores: dict[date, float], label: str, cut_off: CutOff) -> Chart:
    x, level = Axis.of_days(min(scores), max(scores)), cut_off.probability
    y = Axis.covering([0, level, *scores.values()], wording.short_percent)
    points = [(day.toordinal(), probability) for day, probability in scores.items()]
    series = [Series("", points)]
    if level is not None:
        series.insert(
            0, Series("This day's cut-off", [(x.low, level), (x.high, level)], "guide", "bad")
        )
    tips = [
        (day.toordinal(), f"{wording.day(day)}\n{wording.percent(p)}") for day, p in scores.items()
    ]
    note = f"The probability of {wording.shorten(label)}, as each day's model published it."
    return Chart("Score over time", note, x, y, series, tips)
