"""Sharing a large day's work among workers.

A shard does ahead of time what its stage would otherwise do alone, and the stage then finds it
done. The work is cut by the data, not by the number of shards, so that number changes no result.

A shard ignores a fault in the data or the store. The stage meets the same fault, and is where it
is repaired, waited out or recorded.
"""

from collections.abc import Callable
from contextlib import suppress

from nbpipeline.errors import PipelineError
from nbpipeline.lifecycle.running import Run
from nbpipeline.store.records import Revision, Stage


def plan(run: Run, stage: Stage) -> list[int]:
    """The shards' numbers, or none if the stage is quicker alone."""
    count = 0
    with suppress(PipelineError):
        if run.file.shards > 1 and (stage == "ingest" or _rows(run) > run.file.shard_rows):
            count = min(run.file.shards, len(_shares(run, stage)))
    return list(range(count)) if count > 1 else []


def work(run: Run, stage: Stage, shard: int, of: int) -> None:
    with suppress(PipelineError):
        for share in _shares(run, stage)[shard::of]:
            share()


def _rows(run: Run) -> int:
    path = run.record.ingested and run.record.ingested.rows.get(run.request.day)
    return run.store.read(path, Revision).read if path else 0


def _shares(run: Run, stage: Stage) -> list[Callable[[], object]]:
    from nbpipeline.stages import ingest, score, validate

    if stage == "ingest":
        return ingest.shares(run.space, run.request)
    if not (ingested := run.record.ingested):
        return []
    if stage == "validate":
        return validate.shares(run.space, run.request, ingested)
    version = run.scoring_version()
    return score.shares(run.space, run.request, ingested, version) if version else []
