"""Taking a model version out of a pipeline's store. Nothing is written to the store."""

import shutil
import tempfile
import weakref
from datetime import date
from pathlib import Path
from threading import Lock

import pyarrow as pa

from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.days.outside import history_from_store
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import NoModelError
from nbpipeline.lifecycle.on_demand import live_version, stored_scorer
from nbpipeline.schema.spelling import Spelling
from nbpipeline.serving.version import ServedVersion
from nbpipeline.sources.conversion import closes_cases
from nbpipeline.sources.rows import Rows
from nbpipeline.sources.scope import Scope
from nbpipeline.store import Store, ledger, models
from nbpipeline.store.overlay import Overlay
from nbpipeline.store.records import Revision
from nbpipeline.store.revisions import LABELS, ROWS


def chosen_version(
    pipeline: Pipeline, store: Store, version: str | None = None, on: date | None = None
) -> str:
    """The version that is named, or that was live on a day, or else that is live now."""
    if version:
        return models.known(store, version)
    if not on:
        return live_version(pipeline, store)
    if not (then := ledger.live_on(store, on)):
        raise NoModelError(f"No model of {pipeline.name} was live on {on}.")
    return then


def served_version(pipeline: Pipeline, store: Store, version: str) -> ServedVersion:
    scorer = stored_scorer(pipeline, store, version)
    spelling = _spelling(store, models.version(store, version).day)
    columns = tuple(scorer.pipeline.history)
    history = StoredHistory(pipeline, scorer.pipeline, store) if columns else None
    return ServedVersion(scorer, spelling, closes_cases(scorer.pipeline), columns, history)


class StoredHistory:
    """History columns from the days that are stored at the time of each call.

    Intermediate results go to a temporary folder, so the right to read the store is enough.
    """

    def __init__(self, file: Pipeline, pipeline: ResolvedPipeline, store: Store) -> None:
        self._file, self._pipeline, self._store = file, pipeline, store
        self._folders = [
            ROWS.folder,
            LABELS.folder,
            *(f"events/{name}" for name in pipeline.events),
        ]
        self._listing: list[list[str]] = []
        self._lock = Lock()

    def __call__(self, rows: Rows, scope: Scope) -> pa.Table:
        # A workspace remembers which days it has seen, and is not made for several threads.
        with self._lock:
            if (listing := list(map(self._store.files.names, self._folders))) != self._listing:
                self._open()
                self._listing = listing
            return history_from_store(self._space, rows, scope)

    def _open(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="nbpipeline-"))
        store = Store(self._store.url, Overlay(self._store.files, folder))
        weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
        self._space = Workspace(self._file, self._pipeline, store)


def _spelling(store: Store, day: date) -> Spelling:
    """How the source wrote its numbers and dates when the model was trained."""
    paths = [path for stored, path in ROWS.newest_paths(store).items() if stored <= day]
    revisions = (store.find(path, Revision) for path in reversed(paths))
    return next((one.parts[0].spelling for one in revisions if one and one.parts), Spelling())
