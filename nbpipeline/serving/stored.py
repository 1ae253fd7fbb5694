"""Taking a model version out of a pipeline's store. Nothing is written, and no source is read."""

from datetime import date

from nbpipeline.config import Pipeline
from nbpipeline.errors import NoModelError
from nbpipeline.lifecycle.on_demand import live_version, stored_scorer
from nbpipeline.schema.spelling import Spelling
from nbpipeline.serving.version import ServedVersion
from nbpipeline.sources.conversion import closes_cases
from nbpipeline.store import Store, ledger, models
from nbpipeline.store.records import Revision
from nbpipeline.store.revisions import ROWS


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
    return ServedVersion(scorer, spelling, closes_cases(scorer.pipeline))


def _spelling(store: Store, day: date) -> Spelling:
    """How the source wrote its numbers and dates when the model was trained."""
    paths = [path for stored, path in ROWS.newest_paths(store).items() if stored <= day]
    revisions = (store.find(path, Revision) for path in reversed(paths))
    return next((one.parts[0].spelling for one in revisions if one and one.parts), Spelling())
