"""Which stored days a compared file may use."""

from pathlib import Path

from nbpipeline.config import Pipeline, load_pipeline
from nbpipeline.errors import ConfigError
from nbpipeline.store import Store
from nbpipeline.store.overlay import Overlay
from nbpipeline.store.ownership import OWNER, Owner, data_of


def trial_store(file: Pipeline, other: Pipeline, folder: Path) -> Store:
    """A store for `file` that starts with the days already stored, and writes only to `folder`.

    The days are its own or, for a copy that has none, those of the other file. Days that were read
    from another source are never lent, since they would hide the very change that is being tried.
    """
    for pipeline in (file, other):
        store = Store(pipeline.store_url)
        reader = _reader_of(store, pipeline)
        if reader and store.files.names("data") and _same_sources(reader, file):
            return Store(store.url, Overlay(store.files, folder))
    return Store(str(folder))


def _reader_of(store: Store, pipeline: Pipeline) -> Pipeline | None:
    """The file that filled the store, which is not `pipeline` if that is a copy of it."""
    owner = store.find(OWNER, Owner)
    if not owner or owner.admits(pipeline):
        return pipeline
    try:
        return load_pipeline(owner.file)
    except ConfigError:
        return None


def _same_sources(first: Pipeline, second: Pipeline) -> bool:
    """A table of events that only one of them has is no obstacle: it is read, or left alone."""
    shared = first.events.keys() & second.events.keys()
    events = [(first.events[name], second.events[name]) for name in shared]
    return all(
        (one and data_of(first, one)) == (two and data_of(second, two))
        for one, two in ((first.source, second.source), (first.labels, second.labels), *events)
    )
