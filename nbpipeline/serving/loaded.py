"""`nbpipeline.load`: a pipeline's model, or an exported one, ready to score rows in memory."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Literal

import pandas as pd

from nbpipeline.config import load_pipeline
from nbpipeline.core.model.model import Part
from nbpipeline.errors import ConfigError, PipelineError
from nbpipeline.serving.exported import ExportedModel
from nbpipeline.serving.frames import GivenRows
from nbpipeline.serving.version import ServedVersion

_log = logging.getLogger(__name__)

# Given the version in use, if there is one, this returns the one that should be.
Fetch = Callable[[ServedVersion | None], ServedVersion]


def load(
    file: str | PathLike[str],
    *,
    version: str | None = None,
    on: date | str | None = None,
    refresh: float | None = None,
) -> LoadedModel:
    """Load a pipeline's live model, or a file that `nbpipeline export --model` wrote.

    `version` names another of the pipeline's models, and `on` takes the one that was live on a day.
    With `refresh`, a promotion, a rollback or a new export is picked up within so many seconds.

    >>> model = load("churn.yaml")  # doctest: +SKIP
    >>> model.score({"plan": "basic", "calls": 4})["probability"]  # doctest: +SKIP
    """
    path = Path(file).absolute()
    if version and on:
        raise ConfigError("Give version or on, not both.")
    if refresh is not None and not (isinstance(refresh, int | float) and refresh >= 0):
        raise ConfigError(f"refresh is a number of seconds, such as 60, not {refresh!r}.")
    if not _is_exported(path):
        return LoadedModel(_from_store(path, version, _day(on) if on else None), refresh)
    if version or on:
        raise ConfigError(f"{file} holds one version. To choose another, load the pipeline file.")
    return LoadedModel(_from_export(path), refresh)


class LoadedModel:
    """A model with its own types, derived columns, checks and decision. Threads may share it.

    Rows are a pandas, polars or Arrow table, one dict, or a list of dicts, with the columns of the
    pipeline's source. Results come back in the same form and order.
    """

    def __init__(self, fetch: Fetch, interval: float | None) -> None:
        self._fetch, self._served, self._lock = fetch, fetch(None), Lock()
        self._interval = math.inf if interval is None else interval
        self._due = time.monotonic() + self._interval

    def __repr__(self) -> str:
        return (
            f"<nbpipeline model {self._served.scorer.pipeline.name} {self._served.scorer.version}>"
        )

    @property
    def version(self) -> str:
        return self._current().scorer.version

    @property
    def classes(self) -> tuple[str, ...]:
        return self._current().scorer.pipeline.classes

    @property
    def skipped_checks(self) -> tuple[str, ...]:
        """The pipeline's row expectations that an exported model cannot run."""
        return self._current().skipped_checks

    def score(self, rows: Any, *, tolerance: float | None = None) -> Any:
        """The columns of the published scores, with one row for each that is given.

        A row that is filtered out or fails a check has no score, and `not_scored` says why. As at
        night, a DataError is raised if all rows fail, or more than the `tolerance`, which is the
        pipeline's by default. With 0 any bad row raises it, and with 1 none does.
        """
        if tolerance is not None and not 0 <= tolerance <= 1:
            raise ConfigError(f"tolerance is a share from 0 to 1, not {tolerance!r}.")
        served = self._current()
        if isinstance(rows, Mapping | pd.Series):
            return served.score_row(dict(rows), tolerance)
        if isinstance(rows, list | tuple) and not rows:
            return []
        given = GivenRows.of(rows)
        return given.result(served.score(given, tolerance))

    def explain(self, rows: Any, base: Literal["e", "10", 10] = "e", by: Part = "term") -> Any:
        """A `prior` column, and one for each term or each column. Each row sums to its log odds."""
        if isinstance(rows, list | tuple) and not rows:
            return []
        given = GivenRows.of(rows.to_dict() if isinstance(rows, pd.Series) else rows)
        return given.result(self._current().explain(given, str(base), by))  # type: ignore[arg-type]

    def refresh(self) -> bool:
        """Take up the model that `load` would give now, and return whether it is another one."""
        with self._lock:
            return self._refresh()

    def _refresh(self) -> bool:
        self._due = time.monotonic() + self._interval
        before = self._served
        self._served = self._fetch(before)
        return self._served.scorer.version != before.scorer.version

    def _current(self) -> ServedVersion:
        """One caller looks for a new model when that is due. The others do not wait for it."""
        if time.monotonic() >= self._due and self._lock.acquire(blocking=False):
            try:
                self._refresh()
            except (PipelineError, OSError) as error:
                _log.warning("%r stays in use, as no other could be loaded. %s", self, error)
            finally:
                self._lock.release()
        return self._served


def _is_exported(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(200)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. Give a pipeline file, or an exported model."
        ) from None
    if start.startswith(b"PK"):
        raise ConfigError(f"{path} may be a saved estimator. Open it with NaiveBayes.load().")
    return path.suffix == ".json" or b'"nbpipeline model"' in start


def _day(on: date | str) -> date:
    try:
        return datetime.fromisoformat(str(on)).date()
    except ValueError:
        raise ConfigError(f"on: {on!r} is not a day. Write it like 2026-03-31.") from None


def _from_export(path: Path) -> Fetch:
    seen: tuple[int, ...] = ()

    def fetch(current: ServedVersion | None) -> ServedVersion:
        nonlocal seen
        status = path.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if current is None or stamp != seen:
            current, seen = ExportedModel.read(path).served(path), stamp
        return current

    return fetch


def _from_store(path: Path, version: str | None, on: date | None) -> Fetch:
    from nbpipeline.serving.stored import chosen_version, served_version
    from nbpipeline.store import Store

    seen: object = None

    def fetch(current: ServedVersion | None) -> ServedVersion:
        nonlocal seen
        pipeline = load_pipeline(path)
        store = Store.open(pipeline)
        name = chosen_version(pipeline, store, version, on)
        if current is None or (pipeline, name) != seen:
            current, seen = served_version(pipeline, store, name), (pipeline, name)
        return current

    return fetch
