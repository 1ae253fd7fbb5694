"""Correcting stored days on a user's word. Unlike late labels, this changes what replays."""

from datetime import date

from nbpipeline.days.catching_up import Restated, restate
from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import event_feeds
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import history


def restate_days(space: Workspace, days: list[date], *, drop_missing: bool = False) -> Restated:
    """Reads the days' rows again, with any labels that a past run could have used."""
    newest = max(history.published_days(space.store), default=max(days))
    rows, labels = Feed.of_rows(space, max(days)), Feed.of_labels(space, newest)
    feeds = [*event_feeds(space, max(days)).values(), rows]
    *of_events, of_rows = (restate(feed, days, drop_missing=drop_missing) for feed in feeds)
    mature = [day for day in days if day in labels.log.paths or day <= labels.new_day]
    if space.pipeline.outcome or space.pipeline.label_due:
        # Such labels follow from the events and the rows, and the next run makes them anew.
        mature = [day for day in mature if space.pipeline.label_due and day in labels.log.paths]
    by_day = space.pipeline.id and not space.pipeline.label_due
    gone = of_rows.changed - space.rows.with_data(days).keys() if by_day else set()
    with_rows = [day for day in mature if day not in gone | of_rows.missing]
    of_labels = restate(labels, with_rows, drop_missing=drop_missing)
    for day in gone & set(mature):
        labels.log.commit(labels.nothing(day))
    changed, missing = zip(*of_events, of_rows, of_labels, strict=True)
    return Restated(set().union(*changed), set().union(*missing))


def confirm_labels(space: Workspace, days: list[date]) -> None:
    """Marks the days' labels as whole, so that a real fall in their rate is learnt."""
    for revision in map(space.labels.revision, days):
        if revision and revision.content and not revision.complete:
            space.labels.commit(revision.model_copy(update={"complete": True}))
