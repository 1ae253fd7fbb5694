"""From store format 1 to 2.

Format 1 stored a day's features and labels as computed, where format 2 stores the source's cells.
The files stay as they are. Each day gets a new record that lists its columns and says by which
definitions they were computed. A day that has one is skipped, so the work can stop at any point.
"""

from contextlib import suppress
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbpipeline.days.feeds import Feed
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DamagedFileError
from nbpipeline.sources.columns import ADDED, ID, LABEL, WEIGHT
from nbpipeline.store import Store, models
from nbpipeline.store.records import ModelVersion, Part, Revision


def migrate(space: Workspace) -> None:
    settings = _last_settings(space)
    for feed in (Feed.of_rows(space, date.max), Feed.of_labels(space, date.max)):
        stored = {}
        for day in sorted(feed.log.paths):
            # A damaged record is reported by the run that needs it.
            with suppress(DamagedFileError):
                stored[day] = feed.log.revision(day)
        old = [one for one in stored.values() if one and one.derived is None]
        for revision in old:
            # Format 1 had stopped using a day that was read under an earlier file. Such a day
            # keeps its old fingerprint, so it is read again if the source still has it.
            in_use = revision.settings.partition(":")[0] == old[-1].settings.partition(":")[0]
            current = feed.settings(revision.day) if in_use else revision.settings
            feed.log.commit(_migrated(space.store, revision, settings, current))
    space.store.finish_migration()


def _last_settings(space: Workspace) -> dict[str, Any]:
    """The file as it last ran. It may have been edited since."""
    names = models.versions(space.store)[-1:]
    newest = space.store.find_many(list(map(models.path, names)), ModelVersion)
    return newest[0].settings if newest else space.pipeline.recorded()


def _migrated(store: Store, old: Revision, settings: dict[str, Any], current: str) -> Revision:
    aliases = {LABEL: settings["target"], WEIGHT: settings.get("weight")}
    aliases = {ours: name for ours, name in aliases.items() if name}

    def described(part: Part) -> Part:
        names = [aliases.get(name, name) for name in _column_names(store, part)]
        columns = tuple(name for name in names if name not in ADDED)
        return part.model_copy(update={"columns": columns, "has_ids": ID in names})

    return old.model_copy(
        update={
            "settings": current,
            "parts": tuple(map(described, old.parts)),
            "derived": settings.get("derive", {}),
            "aliases": aliases,
            "filtered_by": settings.get("filter"),
        }
    )


def _column_names(store: Store, part: Part) -> list[str]:
    try:
        with store.files.open(part.file) as file:
            return list(pq.ParquetFile(file, pre_buffer=False).schema_arrow.names)
    except FileNotFoundError, pa.ArrowInvalid:
        return []
