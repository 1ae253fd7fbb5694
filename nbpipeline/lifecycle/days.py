"""Running a day's stages, one by one in Airflow or all together on the command line."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from importlib import import_module
from typing import TypeVar, get_args

from nbpipeline.config import Pipeline
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.errors import (
    ConfigError,
    DamagedFileError,
    DataError,
    NoModelError,
    NoRowsError,
    PassingError,
    PipelineError,
)
from nbpipeline.stages.run import Run, needed
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import Failure, Fitted, Mode, RunRecord, Scored, Stage

T = TypeVar("T")

STAGES: tuple[Stage, ...] = get_args(Stage)
TRAINING: tuple[Stage, ...] = ("transform", "balance", "fit")
# How far back a replayed day looks for a model when its own fails the checks.
FALLBACK_DAYS = 30

_RESULTS = dict(
    zip(
        STAGES,
        ("ingested", "validated", "transformed", "balanced", "fitted", "scored"),
        strict=True,
    )
)


def start(
    pipeline: Pipeline,
    day: date,
    *,
    now: datetime,
    backfill: bool = False,
    overwrite: bool = False,
    restate: bool = False,
    attempt: str = "",
) -> Run:
    """A run of `day`. It is live unless it is a backfill or a newer day has had its live run."""
    # A dated day is kept as first read, so reading one that is still going on would lose rows.
    latest = pipeline.day_of(now) + timedelta(days=0 if pipeline.dated else 1)
    if day > latest:
        raise ConfigError(f"{day} has not ended in {pipeline.timezone}. Name {latest} or before.")
    store = Store.open(pipeline)
    live = not backfill and day >= (history.newest_live_day(store) or day)
    if attempt and not (live or backfill or history.published_live(store, day)):
        # A live run that a newer day overtook between two tasks is finished as it was begun.
        begun = history.run_record(store, day, "live")
        live = bool(begun and begun.fitted and not begun.failure)
    mode: Mode = "live" if live else "backfill"
    record = history.run_record(store, day, mode) or RunRecord(day=day, mode=mode)
    return Run(pipeline, store, record, now, overwrite=overwrite, restate=restate, attempt=attempt)


def run_stage(run: Run, stage: Stage) -> RunRecord:
    """Runs one stage, after any earlier one that has left no result, and stores the record."""
    stored = run.record
    try:
        _attempt(run, stage)
    finally:
        _save(run, stored)
    return run.record


def run_day(run: Run, before_stage: Callable[[Stage], object] = lambda stage: None) -> RunRecord:
    """Runs the stages in turn. If training breaks, the live model still scores the day."""
    stored = history.run_record(run.store, run.day, run.mode)
    run.record = RunRecord(day=run.day, mode=run.mode)
    broken: Exception | None = None
    try:
        for stage in STAGES:
            if stage in TRAINING and (broken or run.version):
                continue
            before_stage(stage)
            try:
                _attempt(run, stage)
            except Exception as error:
                # After a passing fault, such as a full disk, a retry is better than a fallback.
                lasting = stage in TRAINING and not isinstance(error, PassingError)
                if not (lasting and run.live and ledger.live(run.store)):
                    raise
                broken = error
            if run.live and stage == "fit" and not (stored and stored.fitted):
                # From here on an older day must count as a replay, even if this process is killed.
                _save(run, stored)
                stored = run.record
    finally:
        _save(run, stored)
    if broken:
        broken.add_note(f"Training failed, so the live model {run.version} scored {run.day}.")
        raise broken
    return run.record


def choose_version(run: Run) -> str | None:
    """The model that scores the day: the live one, or for a replay what could have been trained."""
    if run.live:
        if live := ledger.live_for(run.store, run.day):
            return live
        raise NoModelError(_why_none_is_live(run))
    if run.version:
        return run.version
    published = history.publication(run.store, run.day)
    if published and published.mode == "live" and not run.overwrite:
        return published.model
    for age in range(FALLBACK_DAYS + 1):
        day = run.day - timedelta(days=age)
        if day not in run.memory.fitted:
            run.memory.fitted[day] = _train(run if age == 0 else run.replay(day, scores=False))
        candidate = run.memory.fitted[day].candidate
        if candidate and not models.version(run.store, candidate).objection:
            return candidate
        if age == 0 and not needed(run.record.transformed).learnt_days:
            break
    return None


def _train(run: Run) -> Fitted:
    try:
        if not run.record.fitted:
            _attempt(run, "fit")
    except NoRowsError as error:
        return Fitted(candidate=None, outcome="not trained", reason=str(error))
    return needed(run.record.fitted)


def _why_none_is_live(run: Run) -> str:
    fitted, failure = run.record.fitted, run.record.failure
    problem = f"No model is live, so {run.day} was not scored."
    if fitted is None:
        return f"{problem} Training failed. {failure.message if failure else ''}".strip()
    if fitted.candidate is None:
        return f"{problem} {fitted.reason}"
    return (
        f"{problem} The candidate is {fitted.outcome}. {fitted.reason} To put it live: "
        f"nbpipeline promote {run.given.file.name} {fitted.candidate}"
    )


def _attempt(run: Run, stage: Stage) -> None:
    try:
        with_repairs(run, lambda again: _advance(run, stage, again=again))
    except Exception as error:
        # Another library's message may quote a connection string, so only its kind is stored.
        foreign = f"{type(error).__name__}; the run's log has the details."
        message = str(error) if isinstance(error, PipelineError) else foreign
        if run.live or not isinstance(error, NoRowsError):
            _update(run, failure=Failure(stage=stage, message=message))
        raise


def with_repairs(run: Run, work: Callable[[bool], T]) -> T:
    """Does the work; after mending each damaged file that it meets, again, told so by True."""
    repaired: set[str] = set()
    while True:
        try:
            return work(bool(repaired))
        except DamagedFileError as damage:
            from nbpipeline.lifecycle.repair import repair, unrepairable

            if damage.path in repaired:
                raise unrepairable(run, damage.path) from None
            repaired.add(damage.path)
            repair(run, damage.path, _train)


def _advance(run: Run, stage: Stage, *, again: bool) -> None:
    earlier = STAGES[: STAGES.index(stage)]
    for due in earlier:
        missing = again or getattr(run.record, _RESULTS[due]) is None
        if missing and not (stage == "score" and due in TRAINING):
            _perform(run, due)
        _stop_if_refused(run, due)
    _perform(run, stage)
    _stop_if_refused(run, stage)


def _perform(run: Run, stage: Stage) -> None:
    if stage == "score":
        run.version = choose_version(run)
        if run.version is None:
            own = run.memory.fitted[run.day].reason
            if history.publication(run.store, run.day):
                own += " The scores that were published earlier stay."
            _update(run, scored=Scored(outcome="no model", model=None, reason=own))
            return
    earlier = run.record
    # Whatever followed from the earlier result is void until the stage returns the same again.
    _update(run, **dict.fromkeys(list(_RESULTS.values())[STAGES.index(stage) :]))
    # Each Airflow task loads only the libraries of its own stage.
    work = getattr(import_module(f"nbpipeline.stages.{stage}"), stage)
    with one_blas_thread():
        result = work(run)
    if result == getattr(earlier, _RESULTS[stage]):
        run.record = earlier
    _update(run, **{_RESULTS[stage]: result})
    if run.record.failure and run.record.failure.stage == stage:
        _update(run, failure=None)


def _stop_if_refused(run: Run, stage: Stage) -> None:
    validated = run.record.validated
    if stage == "validate" and validated and validated.refusal:
        quarantine = validated.quarantine and run.store.location(validated.quarantine)
        where = f" The rows and their reasons are in {quarantine}." if quarantine else ""
        raise DataError(f"{run.day} was not scored. {validated.refusal}{where}")


def _update(run: Run, **fields: object) -> None:
    run.record = run.record.model_copy(update=fields)


def _save(run: Run, stored: RunRecord | None) -> None:
    if run.record in (stored, RunRecord(day=run.day, mode=run.mode)):
        return
    # A store that refuses this write has usually caused the failure, which must be what is shown.
    with suppress(*([PipelineError] if run.record.failure else [])):
        run.store.write(history.run_path(run.day, run.mode), run.record)
