"""Rebuilding a damaged file from whatever it was made of."""

import logging
import re
from collections.abc import Callable
from datetime import date

from nbpipeline.errors import StoreError
from nbpipeline.stages.readings import Reading
from nbpipeline.stages.run import Run
from nbpipeline.store import models
from nbpipeline.store.records import ModelVersion

_log = logging.getLogger(__name__)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def repair(run: Run, path: str, train: Callable[[Run], object]) -> None:
    """Afterwards the file is back, or the stages will make it again when they next run."""
    folder, named_day = path.partition("/")[0], _DAY.search(path)
    if folder not in ("data", "models") or not named_day:
        raise unrepairable(run, path)
    store, day = run.store, date.fromisoformat(named_day[0])
    _log.warning("%s is damaged or missing, and is being rebuilt.", store.location(path))
    if store.files.size(path) is not None:
        store.files.copy(path, f"damaged/{path.replace('/', '_')}")
        store.files.remove(path)
    _forget_steps(run, day, path)

    for reading in (Reading.of_rows(run), Reading.of_labels(run)):
        lost = reading.log.newest(store, day)
        if lost and path in (lost.repeated_ids, *(part.file for part in lost.parts)):
            again = reading.read([day]).get(day)
            if not again or again.content != lost.content:
                raise unrepairable(run, path)
            reading.commit(again, restate=True)

    names = [name for name in models.versions(store) if name.startswith(str(day))]
    versions = [store.find(models.path(name), ModelVersion) for name in names]
    if folder == "models" or any(version and path in version.files for version in versions):
        train(run.replay(day, scores=False))


def unrepairable(run: Run, path: str) -> StoreError:
    remedy = "Restore it from a backup"
    if path.startswith(("rows/", "labels/")) or path.endswith(".parquet"):
        restate = f"nbpipeline restate {run.given.file.name} --from {_DAY.findall(path)[0]}"
        remedy += f", or take the source as it is now with `{restate}`"
    elif path.startswith(("models/", "data/")):
        remedy += ", or put another model live with `nbpipeline promote`"
    return StoreError(
        f"The stored file {run.store.location(path)} is damaged or missing, "
        f"and cannot be rebuilt. {remedy}."
    )


def _forget_steps(run: Run, day: date, path: str) -> None:
    files = run.store.files
    for step in (f"steps/{day}/{name}" for name in files.names(f"steps/{day}")):
        if path.encode() in files.read(step):
            files.remove(step)
    run.memory.steps.clear()
    run.memory.fitted.clear()
