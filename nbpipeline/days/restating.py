"""Correcting stored days on a user's word. Unlike late labels, this changes what replays."""

from datetime import date

from nbpipeline.days.catching_up import Restated, restate
from nbpipeline.days.due import row_days_of
from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import event_feeds
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import history


def restate_days(space: Workspace, days: list[date], *, drop_missing: bool = False) -> Restated:
    """Reads the days' rows again, with any labels that a past run could have used."""
    newest = max(history.published_days(space.store), default=max(days))
    rows, labels = Feed.of_rows(space, max(days)), Feed.of_labels(space, newest)
    feeds = [*event_feeds(space, max(days)).values(), rows]
    were_due = _due_days(space, days)
    *of_events, of_rows = (restate(feed, days, drop_missing=drop_missing) for feed in feeds)
    if space.pipeline.label_due:
        mature = sorted(were_due | _due_days(space, days))
        gone = {day for day in mature if not row_days_of(space, day)}
        skipped = gone
    else:
        mature = [day for day in days if day in labels.log.paths or day <= labels.new_day]
        # An outcome follows from the events and the rows, and the next run makes it anew.
        mature = [] if space.pipeline.outcome else mature
        gone = of_rows.changed - space.rows.with_data(days).keys() if space.pipeline.id else set()
        skipped = gone | of_rows.missing
    with_rows = [day for day in mature if day not in skipped]
    of_labels = restate(labels, with_rows, drop_missing=drop_missing)
    for day in gone & set(mature):
        labels.log.commit(labels.nothing(day))
    changed, missing = zip(*of_events, of_rows, of_labels, strict=True)
    return Restated(set().union(*changed), set().union(*missing))


def _due_days(space: Workspace, days: list[date]) -> set[date]:
    """The stored days of labels that are among these days, or that hold labels of their rows."""
    stored = space.labels.paths if space.pipeline.label_due else ()
    return {due for due in stored if not {due, *row_days_of(space, due)}.isdisjoint(days)}


def confirm_labels(space: Workspace, days: list[date]) -> None:
    """Marks the days' labels as whole, so that a real fall in their rate is learnt."""
    for revision in map(space.labels.revision, days):
        if revision and revision.content and not revision.complete:
            space.labels.commit(revision.model_copy(update={"complete": True}))
