"""The reasons to doubt a day's published scores."""

from datetime import date, timedelta
from functools import cached_property

from nbpipeline.config import Pipeline
from nbpipeline.report import segment_alerts, wording
from nbpipeline.report.decline import FEWEST_EARLIER_DAYS, find_decline, has_collapsed
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import Alert, Attempt, DayQuality, Publication, Revision
from nbpipeline.store.revisions import Revisions

QUALITY_SPAN = timedelta(weeks=9)
NAMED_COLUMNS = 5
TOO_GOOD_AUC = 0.999


class AlertRules:
    """Judges the days from `since` on. What they share is read once."""

    def __init__(self, pipeline: Pipeline, store: Store, since: date) -> None:
        self.pipeline, self.store, self.since = pipeline, store, since

    def open_alerts(
        self, published: Publication, attempt: Attempt | None, gate_reason: str = ""
    ) -> list[Alert]:
        found = (
            self._withdrawn(published),
            _missing_columns(published),
            _drift(published),
            self._own_quality(published) or self._falling_quality(published.day),
            *segment_alerts.doubts(self.pipeline, self.store, published, self.qualities.values()),
            self._stale_model(published, gate_reason),
            *filter(self._still_open, attempt.alerts if attempt else ()),
            self._too_good(published),
        )
        return [alert for alert in found if alert]

    @cached_property
    def qualities(self) -> dict[date, DayQuality]:
        """The measured days, without those whose rows the model had learnt."""
        first = self.pipeline.calendar.last_mature(self.since) - QUALITY_SPAN
        return {one.day: one for one in history.qualities(self.store, first) if not one.in_sample}

    @cached_property
    def _rolled_back(self) -> set[str]:
        return {one.version for one in ledger.entries(self.store) if one.action == "rollback"}

    def _withdrawn(self, published: Publication) -> Alert | None:
        """The ledger is asked each time, so a rollback shows at once, and so does its undoing."""
        if published.model not in self._rolled_back:
            return None
        if not (entry := ledger.withdrawal(self.store, published.model)):
            return None
        day, file = published.day, self.pipeline.file.name
        rescore = f"nbpipeline run {file} --day {day}"
        if day != history.newest_live_day(self.store):
            rescore = (
                f"nbpipeline backfill {file} --from {day} --to {day} "
                f"--model {entry.live} --overwrite"
            )
        return Alert(
            kind="withdrawn model",
            message=f"These scores are by {published.model}, and {entry.reason} "
            f"To score anew: {rescore}",
        )

    def _still_open(self, alert: Alert) -> bool:
        """What `ingest` or `validate` found closes when the rows in question are restated."""
        if not alert.rows:
            return True
        then = self.store.read(alert.rows, Revision)
        now = Revisions(alert.rows.rpartition("/")[0], Revision).newest(self.store, then.day)
        return now is not None and now.content == then.content

    def _own_quality(self, published: Publication) -> Alert | None:
        """The day's own figure, once it has one, against what the model showed in its test."""
        own = self.qualities.get(published.day)
        return self._collapse(own) if own and own.model == published.model else None

    def _collapse(self, day: DayQuality) -> Alert | None:
        tested = models.version(self.store, day.model).quality
        if not has_collapsed(day.quality, tested):
            return None
        return Alert(
            kind="falling quality",
            message=f"AUC was {wording.decimal(day.quality.auc)} on the labelled rows of "
            f"{wording.day(day.day)}, against {wording.decimal(tested.auc)} when the model was "
            "tested. Check that the columns and the labels still belong to the same rows.",
        )

    def _falling_quality(self, day: date) -> Alert | None:
        matured = self.pipeline.calendar.last_mature(day)
        first = matured - QUALITY_SPAN
        days = [one for when, one in self.qualities.items() if first <= when <= matured]
        if days and len(days) <= FEWEST_EARLIER_DAYS and days[-1].day == matured:
            return self._collapse(days[-1])
        if not (decline := find_decline([one.quality for one in days])):
            return None
        last = wording.day(days[-1].day)
        span = f"over the {decline.days} labelled days to" if decline.days > 1 else "on"
        return Alert(
            kind="falling quality",
            message=f"{decline.measure} was {wording.decimal(decline.recent)} {span} {last}, "
            f"against a usual {wording.decimal(decline.usual)}. The fall is beyond the usual "
            "swing from day to day.",
        )

    def _stale_model(self, published: Publication, gate_reason: str) -> Alert | None:
        age = (published.day - models.version(self.store, published.model).day).days
        if age <= (allowed := self.pipeline.alerts.stale_after):
            return None
        return Alert(
            kind="stale model",
            message=f"Model {published.model} is {wording.counted(age, 'day')} old; "
            f"alerts.stale_after allows {allowed}. {gate_reason}".strip(),
        )

    def _too_good(self, published: Publication) -> Alert | None:
        """Without `features`, nobody has said that the columns are known when a row is scored."""
        version = models.version(self.store, published.model)
        if self.pipeline.features or (version.quality.auc or 0) < TOO_GOOD_AUC:
            return None
        return Alert(
            kind="too good",
            message=f"The AUC is {wording.decimal(version.quality.auc)}, so "
            f"{version.terms[0].name} may give the target away. List the columns that are known "
            "in advance under features.",
        )


def _missing_columns(published: Publication) -> Alert | None:
    if not published.absent:
        return None
    return Alert(
        kind="missing column",
        message=f"Model {published.model} reads {', '.join(published.absent)}, which the source "
        "did not have for this day, so it scored without. Restore that and restate the day, or "
        "promote a model that does not need it.",
    )


def _drift(published: Publication) -> Alert | None:
    drifted = [drift for drift in published.drift if drift.alert]
    if not drifted:
        return None
    # A column is a cause and the score a symptom, so columns come first.
    drifted.sort(key=lambda drift: (drift.column is None, drift.threshold / drift.distance))
    sentences = [drift.description for drift in drifted[:NAMED_COLUMNS]]
    if rest := len(drifted[NAMED_COLUMNS:]):
        sentences.append(f"The run's page lists {rest} more.")
    return Alert(kind="drift", message=" ".join(sentences))
