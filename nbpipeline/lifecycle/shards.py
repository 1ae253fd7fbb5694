"""Sharing a large day's work among workers.

A shard does ahead of time what its stage would otherwise do alone, and the stage then finds it
done. The work is cut by the data, not by the number of shards, so that number changes no result.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from importlib import import_module

from nbpipeline.errors import PipelineError
from nbpipeline.lifecycle.days import choose_version
from nbpipeline.stages.run import Run
from nbpipeline.store.records import Revision, Stage


def plan(run: Run, stage: Stage) -> list[int]:
    """The shards' numbers, or none if the stage is quicker alone."""
    count = 0
    with _left_to_the_stage():
        if run.given.shards > 1 and (stage == "ingest" or _rows(run) > run.given.shard_rows):
            count = min(run.given.shards, len(_shares(run, stage)))
    return list(range(count)) if count > 1 else []


def work(run: Run, stage: Stage, shard: int, of: int) -> None:
    with _left_to_the_stage():
        for share in _shares(run, stage)[shard::of]:
            share()


def _left_to_the_stage() -> AbstractContextManager[None]:
    """The stage meets the same fault, and is where it is repaired, waited out or recorded."""
    return suppress(PipelineError)


def _rows(run: Run) -> int:
    path = run.record.ingested and run.record.ingested.rows.get(run.day)
    return run.store.read(path, Revision).read if path else 0


def _shares(run: Run, stage: Stage) -> list[Callable[[], object]]:
    if stage == "score":
        run.version = choose_version(run)
        if run.version is None:
            return []
    shares: list[Callable[[], object]] = import_module(f"nbpipeline.stages.{stage}").shares(run)
    return shares
