"""Comparing two pipeline files from start to end."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from nbpipeline.comparing.replay import replay
from nbpipeline.comparing.results import FileComparison
from nbpipeline.comparing.snapshots import cross_validate, snapshots
from nbpipeline.comparing.stores import trial_store
from nbpipeline.comparing.verdict import judge
from nbpipeline.config import Pipeline, ResolvedPipeline
from nbpipeline.days.labelled import FOLDS
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import ConfigError


def compare_files(
    candidate: Pipeline,
    baseline: Pipeline,
    days: list[date],
    now: datetime,
    advance: Callable[[], object] = lambda: None,
) -> FileComparison:
    """Whether `candidate` does better than `baseline`. No store and no output table is changed.

    `advance` is called after each day, or each fold of a snapshot, for each of the files.
    """
    names = _names(candidate, baseline)
    if candidate.dated != baseline.dated:
        raise ConfigError(
            f"Only one of {' and '.join(names)} has days. Name the same column in time in both."
        )
    # Reasons play no part in the figures, and are the dearest part of scoring.
    files = [file.model_copy(update={"reasons": 0}) for file in (candidate, baseline)]
    with TemporaryDirectory(prefix="nbpipeline-") as folder:
        spaces = [
            Workspace.open(file, trial_store(file, other, Path(folder, side)), days[-1])
            for file, other, side in zip(
                files, (baseline, candidate), ("candidate", "baseline"), strict=True
            )
        ]
        _require_same_classes([space.pipeline for space in spaces], names)
        if baseline.dated:
            new, old = (replay(space.file, space.store, days, now, advance) for space in spaces)
            return judge(new, old, names, None)
        both, stored = snapshots(spaces, days)
        new, old = (cross_validate(day, both[-1], advance) for day in both)
        which = f"the snapshot of {both[0].day}" if stored else "the source as it is now"
        return judge(new, old, names, f"{which}, cross-validated in {FOLDS} folds")


def _names(*pipelines: Pipeline) -> list[str]:
    """The files' names, with their folders if they would otherwise read alike."""
    names = [pipeline.file.name for pipeline in pipelines]
    return names if len(set(names)) > 1 else [str(pipeline.file) for pipeline in pipelines]


def _require_same_classes(pipelines: Sequence[ResolvedPipeline], names: Sequence[str]) -> None:
    if len({(frozenset(one.classes), one.positive) for one in pipelines}) > 1:
        found = (
            f"{name} predicts {', '.join(one.classes[:10])} (positive: {one.positive or 'none'})"
            for name, one in zip(names, pipelines, strict=True)
        )
        raise ConfigError(f"{', but '.join(found)}. Give both the same classes and positive.")
