"""Running a day's stages, one by one in Airflow or all together on the command line."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import get_args

from nbpipeline.config import Pipeline
from nbpipeline.core.numeric.parallel import one_blas_thread
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.errors import (
    ConfigError,
    DamagedFileError,
    DataError,
    NoModelError,
    NoRowsError,
    PassingError,
    PipelineError,
)
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import (
    Attempt,
    Balanced,
    Failure,
    Fitted,
    Ingested,
    Mode,
    RunRecord,
    Scored,
    Stage,
    Transformed,
    Validated,
)

STAGES: tuple[Stage, ...] = get_args(Stage)
TRAINING: tuple[Stage, ...] = ("transform", "balance", "fit")
# How far back a replayed day looks for a model when its own fails the checks.
FALLBACK_DAYS = 30
# The fields of a run's record that hold the stages' results, in the stages' order.
_RESULTS = ("ingested", "validated", "transformed", "balanced", "fitted", "scored")


def start(
    pipeline: Pipeline,
    day: date,
    *,
    now: datetime,
    backfill: bool = False,
    overwrite: bool = False,
    restate: bool = False,
    attempt: str = "",
    store: Store | None = None,
    keeps_intermediates: bool = True,
) -> Run:
    """A run of `day`. It is live unless it is a backfill or a newer day has had its live run."""
    if day > (latest := pipeline.calendar.last_runnable(now)):
        raise ConfigError(f"{day} has not ended in {pipeline.timezone}. Name {latest} or before.")
    store = store or Store.open(pipeline)
    live = not backfill and day >= (history.newest_live_day(store) or day)
    if attempt and not (live or backfill or history.published_live(store, day)):
        # A live run that a newer day overtook between two tasks is finished as it was begun.
        begun = history.run_record(store, day, "live")
        live = bool(begun and begun.fitted and not begun.failure)
    mode: Mode = "live" if live else "backfill"
    request = RunRequest(day, mode, now, overwrite=overwrite, restate=restate, attempt=attempt)
    return Run(pipeline, store, replace(request, keeps_intermediates=keeps_intermediates))


class Run:
    """Calls one day's stages in order, and keeps the record of what each returned.

    Each method imports its own stage, so an Airflow task loads only the libraries that it needs.
    """

    def __init__(self, file: Pipeline, store: Store, request: RunRequest) -> None:
        self.file, self.store, self.request = file, store, request
        self._saved = history.run_record(store, request.day, request.mode)
        self.record = self._saved or self._blank
        self._space: Workspace | None = None
        # The candidates of the days that have been replayed, which later days may fall back on.
        self._replayed: dict[date, Fitted] = {}

    @property
    def day(self) -> date:
        return self.request.day

    @property
    def space(self) -> Workspace:
        if self._space is None:
            self.store.claim(self.file)
            self._space = Workspace.open(self.file, self.store, self.request.day)
        return self._space

    def replay(self, request: RunRequest) -> Run:
        """A run of another day that starts afresh, and shares what this one has looked up."""
        other = Run(self.file, self.store, request)
        other._space, other._replayed, other.record = self.space, self._replayed, other._blank
        return other

    def stage(self, stage: Stage) -> RunRecord:
        """Runs one stage, after any earlier one that has left no result, and stores the record."""
        validated = self.record.validated
        try:
            if stage == "validate" and validated and validated.refusal:
                # The task was cleared after its failure, so the source has probably been mended.
                self._attempt("ingest")
            self._attempt(stage)
        finally:
            self._save()
        return self.record

    def all_stages(self, before: Callable[[Stage], object] = lambda stage: None) -> RunRecord:
        """Runs the stages in turn. If training breaks, the live model still scores the day."""
        self.record, live = self._blank, self.request.live
        broken: Exception | None = None
        try:
            for stage in STAGES:
                if stage in TRAINING and (broken or self.request.version):
                    continue
                before(stage)
                try:
                    self._attempt(stage)
                except Exception as error:
                    # After a passing fault, such as a full disk, a retry is better than a fallback.
                    lasting = stage in TRAINING and not isinstance(error, PassingError)
                    if not (lasting and live and ledger.live(self.store)):
                        raise
                    broken = error
                if live and stage == "fit" and not (self._saved and self._saved.fitted):
                    # From here on an older day counts as a replay, even if this process is killed.
                    self._save()
        finally:
            self._save()
        if broken:
            scorer = self.record.scored and self.record.scored.model
            broken.add_note(
                f"Training failed, so the live model {scorer} scored {self.record.day}."
            )
            raise broken
        return self.record

    def scoring_version(self) -> str | None:
        """The live model or, for a replay, the newest that could have been trained by the day."""
        request = self.request
        if request.live:
            if live := ledger.live_for(self.store, request.day):
                return live
            raise NoModelError(self._why_none_is_live())
        if request.version:
            return request.version
        published = history.publication(self.store, request.day)
        if published and published.mode == "live" and not request.overwrite:
            return published.model
        for age in range(FALLBACK_DAYS + 1):
            candidate = self.candidate_of(request.day - timedelta(days=age)).candidate
            if candidate and not models.version(self.store, candidate).objection:
                return candidate
            if age == 0 and self.record.transformed and not self.record.transformed.learnt_days:
                break
        return None

    def candidate_of(self, day: date) -> Fitted:
        """The model that a replay of `day` trains."""
        if day not in self._replayed:
            training = RunRequest(day, "backfill", self.request.now, scores=False)
            own = day == self.request.day and not self.request.live
            keeps = self.request.keeps_intermediates
            run = self if own else self.replay(replace(training, keeps_intermediates=keeps))
            try:
                if not run.record.fitted:
                    run._attempt("fit")
                fitted, reason = run.record.fitted, ""
            except NoRowsError as error:
                fitted, reason = None, str(error)
            self._replayed[day] = fitted or _not_trained(reason)
        return self._replayed[day]

    def with_repairs[T](self, work: Callable[[bool], T]) -> T:
        """Calls `work(False)`. If it hits a damaged file, rebuilds that and calls `work(True)`."""
        repaired: set[str] = set()
        while True:
            try:
                return work(bool(repaired))
            except DamagedFileError as damage:
                from nbpipeline.lifecycle.repair import repair, unrepairable

                if damage.path in repaired:
                    raise unrepairable(self.space, damage.path) from None
                repaired.add(damage.path)
                self._replayed.clear()
                repair(self.space, damage.path, self._train_again)

    def _train_again(self, day: date) -> None:
        self.replay(RunRequest(day, "backfill", self.request.now, scores=False))._attempt("fit")

    def _attempt(self, stage: Stage) -> None:
        """Runs a stage, and notes its failure in the record."""

        def work(after_repair: bool) -> None:
            if after_repair and stage != "score":
                self.record = self._blank
            elif after_repair:
                self._validate(self._ingest())
            steps = self._ingest, self._validate, self._transform, self._balance, self._fit
            with one_blas_thread():
                (*steps, self._score)[STAGES.index(stage)]()

        try:
            self.with_repairs(work)
        except Exception as error:
            # Another library's message may quote a connection string, so only its kind is stored.
            foreign = f"{type(error).__name__}; the run's log has the details."
            message = str(error) if isinstance(error, PipelineError) else foreign
            if self.request.live or not isinstance(error, NoRowsError):
                self._update(failure=Failure(stage=stage, message=message))
            raise

    def _ingest(self) -> Ingested:
        from nbpipeline.stages.ingest import ingest

        return self._recorded("ingest", lambda: ingest(self.space, self.request))

    def _validate(self, ingested: Ingested | None = None) -> Validated:
        from nbpipeline.stages.validate import validate

        rows = ingested or self._ingested
        self._recorded("validate", lambda: validate(self.space, self.request, rows))
        return self._validated

    def _transform(self) -> Transformed:
        from nbpipeline.stages.transform import transform

        validated = self._validated
        return self._recorded("transform", lambda: transform(self.space, self.request, validated))

    def _balance(self) -> Balanced:
        from nbpipeline.stages.balance import balance

        given = self._validated, self.record.transformed or self._transform()
        return self._recorded("balance", lambda: balance(self.space, self.request, *given))

    def _fit(self) -> Fitted:
        from nbpipeline.lifecycle import gate
        from nbpipeline.stages.fit import fit

        space, request, validated = self.space, self.request, self._validated
        transformed = self.record.transformed or self._transform()
        balanced = self.record.balanced or self._balance()

        def fit_and_judge() -> Fitted:
            if transformed.obstacle:
                return _not_trained(transformed.obstacle)
            candidate = fit(space, request, self._ingested, validated, transformed, balanced)
            if request.live:
                return gate.decide(space, request, self._ingested, validated, candidate)
            reason = candidate.objection or "A backfill never moves the live model."
            return Fitted(candidate=candidate.version, outcome="replayed", reason=reason)

        return self._recorded("fit", fit_and_judge)

    def _score(self) -> Scored:
        from nbpipeline.stages.score import score

        given, day = (self.space, self.request, self._ingested, self._validated), self.request.day
        if version := self.scoring_version():
            return self._recorded("score", lambda: score(*given, version))
        reason = self._replayed[day].reason
        if history.publication(self.store, day):
            reason += " The scores that were published earlier stay."
        return self._recorded(
            "score", lambda: Scored(outcome="no model", model=None, reason=reason)
        )

    @property
    def _ingested(self) -> Ingested:
        return self.record.ingested or self._ingest()

    @property
    def _validated(self) -> Validated:
        """The result of `validate`. If that refused the day's rows, no stage may go on."""
        validated = self.record.validated or self._validate()
        if validated.refusal:
            quarantine = validated.quarantine and self.store.location(validated.quarantine)
            where = f" The rows and their reasons are in {quarantine}." if quarantine else ""
            raise DataError(f"{self.request.day} was not scored. {validated.refusal}{where}")
        return validated

    def _recorded[T](self, stage: Stage, work: Callable[[], T]) -> T:
        """What followed from the stage's earlier result is void, unless it returns the same."""
        earlier, (field, *later) = self.record, _RESULTS[STAGES.index(stage) :]
        self._update(**dict.fromkeys([field, *later]))
        result = work()
        if result == getattr(earlier, field):
            self.record = earlier
        self._update(**{field: result})
        if self.record.failure and self.record.failure.stage == stage:
            self._update(failure=None)
        return result

    @property
    def _blank(self) -> RunRecord:
        return RunRecord(day=self.request.day, mode=self.request.mode)

    def _update(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)

    def _save(self) -> None:
        if self.record == self._blank:
            return
        # A store that refuses this write has usually caused the failure, which must be what shows.
        with suppress(*([PipelineError] if self.record.failure else [])):
            record, request = self.record, self.request
            if changed := record != self._saved:
                self.store.write(history.run_path(record.day, record.mode), record)
                self._saved = record
            path = history.attempt_path(record.day, record.mode)
            last = None if changed else self.store.find(path, Attempt)
            if last is None or last.run_id != request.attempt:
                self.store.write(path, record.attempt(request.attempt, request.now))
            if changed and request.live and record.scored:
                history.bundle(self.store)

    def _why_none_is_live(self) -> str:
        fitted, failure = self.record.fitted, self.record.failure
        problem = f"No model is live, so {self.request.day} was not scored."
        if fitted is None:
            return f"{problem} Training failed. {failure.message if failure else ''}".strip()
        if fitted.candidate is None:
            return f"{problem} {fitted.reason}"
        return (
            f"{problem} The candidate is {fitted.outcome}. {fitted.reason} To put it live: "
            f"nbpipeline promote {self.file.file.name} {fitted.candidate}"
        )


def _not_trained(reason: str) -> Fitted:
    return Fitted(candidate=None, outcome="not trained", reason=reason)
