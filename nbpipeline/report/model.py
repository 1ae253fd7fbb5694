"""One model version, as the run's page and the model document show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nbpipeline.core.diagnostics.profiles import ModelProfile
from nbpipeline.core.model import Model
from nbpipeline.core.model.scorecard import Scorecard
from nbpipeline.report import decision, diagnostics, wording
from nbpipeline.report.charts import Chart
from nbpipeline.report.terms import TermView, term_views
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.records import ColumnTransform, ModelVersion, Publication, RunRecord

# How many published days are searched for the model before one that was never live.
_DAYS_SEARCHED = 31


class TransformView(NamedTuple):
    """A transform is `used` only by a term with the Gaussian likelihood. Others were only tried."""

    choice: ColumnTransform
    used: bool

    @property
    def plots(self) -> list[Chart]:
        sides = {"Before": self.choice.before, "After": self.choice.after}
        return list(filter(None, (diagnostics.probability_plot(*side) for side in sides.items())))


@dataclass(frozen=True)
class ModelView:
    """`published` is a day that the model scored, which gives the workload its size."""

    store: Store
    version: ModelVersion
    published: Publication | None = None

    @property
    def positive(self) -> str | None:
        return self.version.settings.get("positive")

    @property
    def tested_on(self) -> str:
        rows, days = wording.count(self.version.quality.rows), self.version.held_out_days
        if days:
            twin = ", scored by the same model fitted without them" if self.version.probe else ""
            return f"{rows} held-out rows of {wording.days(days)}{twin}"
        return f"{rows} held-out rows, each scored by a model that was fitted without it"

    @cached_property
    def training(self) -> RunRecord | None:
        """The record of the run that trained it, unless the day has been run otherwise since."""
        name, day = self.version.version, self.version.day
        records = (history.run_record(self.store, day, mode) for mode in ("live", "backfill"))
        return next(
            (one for one in records if one and one.fitted and one.fitted.candidate == name), None
        )

    @cached_property
    def earlier(self) -> ModelVersion | None:
        """The model that it replaced, or else the one that scored the days before it."""
        name, store = self.version.version, self.store
        lives = [entry.live for entry in ledger.entries(store) if entry.live]
        if name in lives[1:] and name != lives[0]:
            return models.version(store, lives[lives.index(name) - 1])
        days = [day for day in history.published_days(store) if day < self.version.day]
        scored = (history.publication(store, day) for day in days[::-1][:_DAYS_SEARCHED])
        other = next((one.model for one in scored if one and one.model != name), None)
        return models.version(store, other) if other else None

    @cached_property
    def profile(self) -> ModelProfile | None:
        return self._profile_of(self.version)

    def terms(self, label: str) -> list[TermView]:
        return (
            term_views(self.profile, self._profile_of(self.earlier), label) if self.profile else []
        )

    @cached_property
    def used_columns(self) -> set[str]:
        return {column for term in self.version.terms if term.effect for column in term.columns}

    @property
    def new_terms(self) -> list[str]:
        return _terms_only_in(self.version, self.earlier) if self.earlier else []

    @property
    def dropped_terms(self) -> list[str]:
        return _terms_only_in(self.earlier, self.version) if self.earlier else []

    def label_of(self, column: str) -> str:
        """What the reasons call a column, if not by its name."""
        own = self._model.wording.get(column)
        return (own.label or "").removesuffix(":") if own else ""

    @property
    def scorecard(self) -> Scorecard | None:
        return self._model.scorecard

    @cached_property
    def cut_off(self) -> decision.CutOff:
        return decision.cut_off_of(self.version, self._model, self.published)

    @cached_property
    def operating_points(self) -> list[decision.OperatingPoint]:
        return decision.operating_points(self.version.quality, self.positive, self.cut_off)

    @property
    def workload_chart(self) -> Chart | None:
        return decision.workload_chart(self.version.quality, self.operating_points)

    @property
    def curve_charts(self) -> list[Chart]:
        return diagnostics.curve_charts(self.version.quality, self.positive)

    @cached_property
    def transforms(self) -> list[TransformView]:
        """Those in use first, then by the column's effect."""
        terms, transformed = self.version.terms, self.training and self.training.transformed
        choices: Sequence[ColumnTransform] = transformed.choices if transformed else ()
        gaussian = {term.name for term in terms if term.likelihood == "gaussian" and term.effect}
        effects = {column: term.effect for term in reversed(terms) for column in term.columns}
        views = [TransformView(choice, choice.column in gaussian) for choice in choices]
        return sorted(views, key=lambda one: (not one.used, -effects.get(one.choice.column, 0)))

    @cached_property
    def _model(self) -> Model:
        return models.load_file(self.store, self.version.model)

    def _profile_of(self, version: ModelVersion | None) -> ModelProfile | None:
        file = version.profile if version else None
        return self.store.load(file, ModelProfile.from_json) if file else None


def _terms_only_in(version: ModelVersion, other: ModelVersion) -> list[str]:
    shared = {frozenset(term.columns) for term in other.terms if term.effect}
    return [
        one.name for one in version.terms if one.effect and frozenset(one.columns) not in shared
    ]
