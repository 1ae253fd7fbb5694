"""Days whose feed of labels had stopped, or had delivered only a part.

A short list of chargebacks reads as days with little fraud. Only the days before can tell, so the
verdict needs no day that the model may not see.

A count x of labels is taken as Poisson with mean e, the day's rows times the usual rate. If the
feed delivers a share r instead, the log likelihood ratio is x ln r + (1 - r) e. It is divided by
1 + v e, where v is the relative variance of the rate between ordinary days. Page's CUSUM test
(Biometrika, 1954) adds the ratios of consecutive days, so small days are judged together.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from itertools import takewhile
from math import log
from statistics import fmean, median, pvariance
from typing import NamedTuple

from nbpipeline.config import ResolvedPipeline
from nbpipeline.schema.labels import class_of
from nbpipeline.store.records import LabelCounts, TrainingDay

FEWEST_USUAL_DAYS, MOST_USUAL_DAYS = 3, 28
# A sound feed reaches this log likelihood ratio by chance about once in e^10 = 22,000 days.
EVIDENCE = 10.0
# A day with none at all is short if even the lowest recent rate would have given it this many.
DUE_ROWS = 15
# The shares r that are tested. A day counts as short below (1 - r) / -ln r of its usual rate:
# 62% for a list, 39% for the rows that have any label, and 25% for a class that is written out.
# That last is low because the world itself moves such a rate.
_LIST, _ANY_LABEL, _WRITTEN = 0.35, 0.1, 0.02
# The relative variance between days that is assumed before any day has been seen.
_WRITTEN_SWING, _FEED_SWING = 0.5, 0.05
_WEEK = timedelta(days=7)


class Count(NamedTuple):
    day: date
    rows: int
    labels: int

    @property
    def rate(self) -> float:
        return self.labels / self.rows


class ShortDays(NamedTuple):
    """Why each short day is left out, and the sound days that came before the first of them."""

    reasons: dict[date, str]
    baseline: tuple[LabelCounts, ...]


def find_short_days(
    pipeline: ResolvedPipeline, window: Sequence[TrainingDay], earlier: Sequence[LabelCounts]
) -> ShortDays:
    """`earlier` are sound days that may have left the window since a feed became short."""
    labelled = [day for day in window if day.class_rows]
    days = [*(day for day in earlier if labelled and day.day < labelled[0].day), *labelled]
    reasons = shortfalls(pipeline, days, {day.day for day in window if day.complete})
    before = [day for day in days if reasons and day.day < min(reasons)][-MOST_USUAL_DAYS:]
    baseline = (
        LabelCounts(day=one.day, rows=one.rows, class_rows=one.class_rows) for one in before
    )
    return ShortDays(reasons, tuple(baseline))


def shortfalls(
    pipeline: ResolvedPipeline, days: Sequence[LabelCounts], confirmed: set[date]
) -> dict[date, str]:
    """What each short day lacks. A user has said that the `confirmed` days are whole."""
    reasons: dict[date, str] = {}
    for what, count, share in _watched(pipeline, days):
        counts = [Count(day.day, day.rows, count(day)) for day in days]
        for short, due in (*_forwards(counts, share, confirmed), *_at_the_start(counts, confirmed)):
            reasons.setdefault(
                short.day,
                f"{short.labels:,} of its {short.rows:,} rows have {what}, where about "
                f"{due:,.0f} are usual.",
            )
    return reasons


def long_silence(days: Sequence[LabelCounts], confirmed: set[date]) -> set[date]:
    """The newest days, if they have had one class for so long that no usual day is left."""
    run = takewhile(lambda one: len(one.class_rows) < 2 and one.day not in confirmed, days[::-1])
    silent = {one.day for one in run}
    return silent if len(silent) > MOST_USUAL_DAYS - FEWEST_USUAL_DAYS else set()


def _watched(
    pipeline: ResolvedPipeline, days: Sequence[LabelCounts]
) -> Iterator[tuple[str, Callable[[LabelCounts], int], float]]:
    """The counts that a failing feed lowers: their words, how to count, and the share tested."""

    def other_than(label: str | None) -> Callable[[LabelCounts], int]:
        return lambda day: sum(rows for one, rows in day.class_rows.items() if one != label)

    if pipeline.labels and pipeline.labels.default is not None:
        default = class_of(pipeline.labels.default, pipeline.classes)
        yield f"a label other than {default!r}", other_than(default), _LIST
        return
    yield "a label", other_than(None), _ANY_LABEL
    by_size = sorted(pipeline.classes, key=lambda one: sum(map(other_than(one), days)))
    for label in by_size[: 2 if len(by_size) == 2 else 1]:
        yield f"a label other than {label!r}", other_than(label), _WRITTEN


def _forwards(
    counts: Sequence[Count], share: float, confirmed: set[date]
) -> Iterator[tuple[Count, float]]:
    """Each short day, with the count that was due on it."""
    usual: list[Count] = []
    at = 0
    while at < len(counts):
        length = 0
        if len(usual) >= FEWEST_USUAL_DAYS and (rate := _usual_rate(usual[-MOST_USUAL_DAYS:])):
            length = _short_run(counts[at:], usual[-MOST_USUAL_DAYS:], rate, share, confirmed)
        if length and not _weekly(counts[at : at + length], counts, rate * _break_even(share)):
            yield from ((count, count.rows * rate) for count in counts[at : at + length])
        elif counts[at].day in confirmed and counts[at - 1].day not in confirmed:
            # The user has said that a lower rate is real, so the days before it set no standard.
            usual = [counts[at]]
        elif not length:
            usual.append(counts[at])
        at += max(length, 1)


def _at_the_start(counts: Sequence[Count], confirmed: set[date]) -> Iterator[tuple[Count, float]]:
    """A window may begin with days that have no such label at all. Later days judge those."""
    empty = next((at for at, count in enumerate(counts) if count.labels), 0)
    after = counts[empty : empty + 5]
    if empty <= len(counts) / 2 and len(after) >= FEWEST_USUAL_DAYS:
        rate = min(count.rate for count in after)
        for count in counts[: 0 if _weekly(counts[:empty], counts, rate / 4) else empty]:
            if count.rows * rate >= DUE_ROWS and count.day not in confirmed:
                yield count, count.rows * rate


def _usual_rate(usual: Sequence[Count]) -> float:
    """The median keeps a wave of fraud from making the ordinary days after it look short."""
    pooled = sum(count.labels for count in usual) / sum(count.rows for count in usual)
    return min(pooled, median(count.rate for count in usual) or pooled)


def _short_run(
    counts: Sequence[Count], usual: Sequence[Count], rate: float, share: float, confirmed: set[date]
) -> int:
    """How many of the first days of `counts` are short."""
    if counts[0].rate >= rate * _break_even(share):
        return 0
    sampling = fmean((1 - rate) / (count.rows * rate) for count in usual)
    between_days = max(pvariance([count.rate / rate for count in usual]) - sampling, 0.0)
    # A few days may agree by chance, and say little about how far a rate moves by itself.
    between_days += (_WRITTEN_SWING if share == _WRITTEN else _FEED_SWING) / len(usual)
    lowest = min(count.rate for count in usual[-5:])
    total, best, length = 0.0, 0.0, 0
    for at, count in enumerate(counts):
        due = count.rows * rate
        gain = (count.labels * log(share) + (1 - share) * due) / (1 + between_days * due)
        if not count.labels:
            gain = max(gain, EVIDENCE * count.rows * lowest / DUE_ROWS)
        total += gain
        # A sound stretch ends the run, however much evidence came before it.
        if count.day in confirmed or total <= max(0.0, best - EVIDENCE):
            break
        if total > best:
            best, length = total, at + 1
    return length if best >= EVIDENCE else 0


def _break_even(share: float) -> float:
    return (1 - share) / -log(share)


def _weekly(run: Sequence[Count], counts: Sequence[Count], low_rate: float) -> bool:
    """A gap of a day or two that comes back every week, as at weekends, is the data's nature."""
    low = {count.day for count in counts if count.rate < low_rate}
    return 0 < len(run) <= 2 and all({one.day - _WEEK, one.day + _WEEK} & low for one in run)
