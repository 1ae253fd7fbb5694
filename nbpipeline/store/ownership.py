"""Which pipeline file a store belongs to, so that a copy of the file cannot write over it."""

import socket
from pathlib import Path
from typing import Self

from nbpipeline.config import Pipeline, load_pipeline
from nbpipeline.config.source import Source
from nbpipeline.core.results import Result
from nbpipeline.errors import ConfigError
from nbpipeline.store.checksums import fingerprint

OWNER = "owner.json"


class Owner(Result):
    """The file that last ran the pipeline. Its source is hashed, since it may hold a secret."""

    host: str
    file: str
    source: str

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        source = fingerprint(pipeline.source.path, pipeline.source.sql)
        return cls(host=socket.gethostname(), file=str(pipeline.file.resolve()), source=source)

    def admits(self, pipeline: Pipeline) -> bool:
        """Whether the file is the owner's, edited, moved or deployed elsewhere, and not a fork."""
        file, other = Path(self.file), Owner.of(pipeline)
        if other.file == self.file:
            return True
        same_name = file.name == pipeline.file.name
        try:
            owner = load_pipeline(file)
        except ConfigError:
            # The owner's file was moved away, is broken for now, or lies on another machine.
            moved = other.host == self.host and not file.exists()
            return moved or same_name or (other.source == self.source and not file.exists())
        if _place(owner.store_url) != _place(pipeline.store_url):
            return True
        # Airflow checks each commit out into a folder of its own, and the older ones stay.
        same_data = data_of(owner, owner.source) == data_of(pipeline, pipeline.source)
        return same_data and (same_name or dict(owner) == dict(pipeline))


def _place(location: str) -> str:
    return location if "://" in location else str(Path(location).resolve())


def data_of(pipeline: Pipeline, source: Source) -> tuple[str | None, ...]:
    """Where one of the pipeline's sources lies."""
    return source.path and _place(pipeline.locate(source.path)), source.url, source.connection
