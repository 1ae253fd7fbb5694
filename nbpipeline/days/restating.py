"""Correcting stored days on a user's word. Unlike late labels, this changes what replays."""

from datetime import date

from nbpipeline.days.catching_up import Restated, restate
from nbpipeline.days.due import row_days_of, with_stored_rows
from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import event_feeds
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import history


def restate_days(space: Workspace, days: list[date], *, drop_missing: bool = False) -> Restated:
    """Reads the days' rows again, with any labels that a past run could have used."""
    newest = max(history.published_days(space.store), default=max(days))
    rows, labels = Feed.of_rows(space, max(days)), Feed.of_labels(space, newest)
    feeds = [*event_feeds(space, max(days)).values(), rows]
    before = _label_days(labels, days)
    *of_events, of_rows = (restate(feed, days, drop_missing=drop_missing) for feed in feeds)
    mature = before | _label_days(labels, days)
    if space.pipeline.label_due:
        gone = skipped = mature.difference(with_stored_rows(space, mature))
    else:
        gone = (
            of_rows.changed.difference(with_stored_rows(space, days))
            if space.pipeline.id
            else set()
        )
        skipped = gone | of_rows.missing
    of_labels = restate(labels, sorted(mature - skipped), drop_missing=drop_missing)
    for day in gone & mature:
        labels.log.commit(labels.nothing(day))
    changed, missing = zip(*of_events, of_rows, of_labels, strict=True)
    return Restated(set().union(*changed), set().union(*missing))


def _label_days(labels: Feed, days: list[date]) -> set[date]:
    """The days of labels to read again when these days are restated."""
    space, stored = labels.space, labels.log.paths
    if space.pipeline.label_due:
        return {due for due in stored if not {due, *row_days_of(space, due)}.isdisjoint(days)}
    # An outcome follows from the events and the rows, and the next run makes it anew.
    if labels.maker:
        return set()
    return {day for day in days if day in stored or day <= labels.new_day}


def confirm_labels(space: Workspace, days: list[date]) -> None:
    """Marks the days' labels as whole, so that a real fall in their rate is learnt."""
    for revision in map(space.labels.revision, days):
        if revision and revision.content and not revision.complete:
            space.labels.commit(revision.model_copy(update={"complete": True}))
