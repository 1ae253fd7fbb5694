"""Rebuilding a damaged file from whatever it was made of."""

import logging
import re
from collections.abc import Callable
from datetime import date

from nbpipeline.days.feeds import Feed
from nbpipeline.days.intake import event_feeds
from nbpipeline.days.parts import checksum_of
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import StoreError
from nbpipeline.store import models
from nbpipeline.store.records import ModelVersion

_log = logging.getLogger(__name__)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def repair(space: Workspace, path: str, train: Callable[[date], object]) -> None:
    """Afterwards the file is back, or the stages will make it again when they next run."""
    folder, named_day = path.partition("/")[0], _DAY.search(path)
    if folder not in ("data", "models") or not named_day:
        raise unrepairable(space, path)
    store, day = space.store, date.fromisoformat(named_day[0])
    _log.warning("%s is damaged or missing, and is being rebuilt.", store.location(path))
    if store.files.size(path) is not None:
        store.files.copy(path, f"damaged/{path.replace('/', '_')}")
        store.files.remove(path)
    store.steps.forget(day, path)

    for feed in (
        *event_feeds(space, day).values(),
        Feed.of_rows(space, day),
        Feed.of_labels(space, day),
    ):
        lost = feed.log.revision(day)
        if lost and path in lost.files:
            again = feed.with_stored_columns([day]).read([day]).get(day)
            if not again or again.content != checksum_of(lost.parts):
                raise unrepairable(space, path)
            files = {"parts": again.parts, "repeated_ids": again.repeated_ids, "supersedes": False}
            feed.log.commit(lost.model_copy(update=files))

    names = [name for name in models.versions(store) if name.startswith(str(day))]
    versions = [store.find(models.path(name), ModelVersion) for name in names]
    if folder == "models" or any(version and path in version.files for version in versions):
        train(day)


def unrepairable(space: Workspace, path: str) -> StoreError:
    remedy = "Restore it from a backup"
    if path.startswith(("rows/", "labels/", "events/")) or path.endswith(".parquet"):
        restate = f"nbpipeline restate {space.file.file.name} --from {_DAY.findall(path)[0]}"
        remedy += f", or take the source as it is now with `{restate}`"
    elif path.startswith(("models/", "data/")):
        remedy += ", or put another model live with `nbpipeline promote`"
    return StoreError(
        f"The stored file {space.store.location(path)} is damaged or missing, "
        f"and cannot be rebuilt. {remedy}."
    )
