"""Cross-validating two files on one snapshot, whose nightly model learns every labelled row."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from nbpipeline.comparing.replay import Predictions
from nbpipeline.config import ResolvedPipeline
from nbpipeline.core.learners import fitting
from nbpipeline.core.numeric.arrays import Keys
from nbpipeline.core.numeric.folds import hash_folds
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.core.summary import Summary
from nbpipeline.core.summary.groups import copied_rows
from nbpipeline.days.feeds import Feed
from nbpipeline.days.labelled import FOLDS, LabelledDay
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import DataError
from nbpipeline.lifecycle.on_demand import current_snapshot
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.sources.columns import KEY, LABEL, ROW


def snapshots(spaces: Sequence[Workspace], days: list[date]) -> tuple[list[LabelledDay], bool]:
    """For each file, the newest snapshot of these days that serves both, and whether one is stored.

    If none is, as when one file needs a column that was never stored, the source is read now.
    """
    for day in reversed(days):
        stored = [one for space in spaces if (one := _stored(space, day))]
        if len(stored) == len(spaces):
            return stored, True
    current = [one for space in spaces if (one := current_snapshot(space, days[-1]))]
    if len(current) < len(spaces):
        raise DataError("The source has no labelled rows to compare on. Check the export.")
    return current, False


def _stored(space: Workspace, day: date) -> LabelledDay | None:
    feeds = [
        Feed.of_rows(space, day),
        *([] if space.labels_in_rows else [Feed.of_labels(space, day)]),
    ]
    for feed in feeds:
        revision = feed.log.revision(day)
        if not (revision and revision.content) or revision.settings != feed.settings(day):
            return None
        if feed.lacks(revision) or not all(map(space.store.files.size, revision.files)):
            return None
    return LabelledDay(space, day, space.rows.revision(day), space.labels.revision(day))


def cross_validate(
    day: LabelledDay, baseline: LabelledDay, advance: Callable[[], object]
) -> Predictions:
    """Each fold is scored by a model of the others. Both files get the same folds."""
    pipeline, found = day.space.pipeline, Predictions(day.space.pipeline)
    if refusal := day.summarised().refusal:
        raise DataError(f"{pipeline.file} cannot use its snapshot. {refusal}")
    same_ids = pipeline.id and pipeline.id == baseline.space.pipeline.id
    by_row = None if same_ids else _groups(baseline, day.features.read)

    def fold(number: int) -> Iterator[pa.Table]:
        for rows in map(day.with_labels, day.features.parts):
            keys = rows[KEY].to_numpy() if by_row is None else by_row[rows[ROW].to_numpy()]
            rows = rows.set_column(rows.schema.get_field_index(KEY), KEY, pa.array(keys))
            yield rows.filter(hash_folds(keys, FOLDS) == number)

    summaries = [
        Summary.merge(
            [day.summary_of(rows.filter(rows[LABEL].is_valid())) for rows in fold(number)]
        )
        for number in range(FOLDS)
    ]
    for number in range(FOLDS):
        others = Summary.merge(summaries[:number] + summaries[number + 1 :])
        if len(others.class_rows) < 2 or pipeline.positive not in (None, *others.class_rows):
            raise DataError("There are too few labelled rows to compare on. Label more rows.")
        with one_blas_thread():
            model = fitting.train(others, pipeline.recipe)
        if any(map(len, fold(number))):
            found.add(day.day, Scorer(_for_one_fold(pipeline), model, ""), partial(fold, number))
        found.learnt.append(sum(others.class_rows.values()))
        advance()
    return found


def _groups(day: LabelledDay, rows: int) -> Keys:
    """A hash for each row number. Copies of one row share theirs, so that none tests on itself."""
    pipeline = day.space.pipeline
    groups = row_keys(pa.table({ROW: np.arange(max(rows, day.features.read) + 1)}))
    for table in filter(len, map(day.table, day.features.parts)):
        keys = table[KEY].to_numpy()
        shared = np.ones(len(keys), bool)
        if not pipeline.id:
            shared = copied_rows(table.select(list(pipeline.features)), table[LABEL], keys)
        groups[table[ROW].to_numpy()[shared]] = keys[shared]
    return groups


def _for_one_fold(pipeline: ResolvedPipeline) -> ResolvedPipeline:
    """A fold gets its share of a top-k decision's places."""
    if not (capacity := pipeline.decision.top_k):
        return pipeline
    decision = pipeline.decision.model_copy(update={"top_k": max(1, round(capacity / FOLDS))})
    return pipeline.model_copy(update={"decision": decision})
