"""Correcting stored days on a user's word. Unlike late labels, this changes what replays."""

from datetime import date

from nbpipeline.days.catching_up import Restated, restate
from nbpipeline.days.feeds import Feed
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import history


def restate_days(space: Workspace, days: list[date], *, drop_missing: bool = False) -> Restated:
    """Reads the days' rows again, with any labels that a past run could have used."""
    newest = max(history.published_days(space.store), default=max(days))
    rows, labels = Feed.of_rows(space, max(days)), Feed.of_labels(space, newest)
    of_rows = restate(rows, days, drop_missing=drop_missing)
    mature = [day for day in days if day in labels.log.paths or day <= labels.new_day]
    gone = of_rows.changed - space.rows.with_data(days).keys() if space.pipeline.id else set()
    with_rows = [day for day in mature if day not in gone | of_rows.missing]
    of_labels = restate(labels, with_rows, drop_missing=drop_missing)
    for day in gone & set(mature):
        labels.log.commit(labels.nothing(day))
    return Restated(of_rows.changed | of_labels.changed, of_rows.missing | of_labels.missing)


def confirm_labels(space: Workspace, days: list[date]) -> None:
    """Marks the days' labels as whole, so that a real fall in their rate is learnt."""
    for revision in map(space.labels.revision, days):
        if revision and revision.content and not revision.complete:
            space.labels.commit(revision.model_copy(update={"complete": True}))
