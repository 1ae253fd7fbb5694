"""The history columns that `init --by` and `init --lapse` draft.

They are the usual ones of fraud and churn models: how recently, how often and how much, over a few
look-backs, and how the present compares with what is usual for the same key.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from nbpipeline.config import Pipeline
from nbpipeline.config.calendar import WEEKDAYS, days_from
from nbpipeline.config.spans import Days
from nbpipeline.errors import ConfigError
from nbpipeline.schema.cells import as_id
from nbpipeline.schema.names import identifier, loose
from nbpipeline.sources.drafting.completion import Survey
from nbpipeline.sources.drafting.dating import zone_note
from nbpipeline.sources.drafting.document import Document, commented_out
from nbpipeline.sources.drafting.draft import Draft, given_pipeline
from nbpipeline.sources.drafting.history_types import names_individuals
from nbpipeline.sources.reading import available_days

ACTIVE_DAYS = 90
# More amounts than this would make a file that nobody reads.
MOST_AMOUNTS = 3
_OUTCOME = "lapsed"


class HistoryColumns:
    """The `history` and `derive` sections, and the features that they give."""

    def __init__(self, taken: Sequence[str], table: str | None = None) -> None:
        self.history, self.derive = Document(), Document()
        self._taken, self._table = set(map(loose, taken)), table

    def add(self, name: str, value: str, by: str, days: int | None, note: str = "") -> str:
        """Adds a history column, and returns its name as an expression spells it."""
        keys = Document(
            {"value": value, "from": self._table, "by": by, "last": days and f"{days}d"}
        )
        keys = Document({key: given for key, given in keys.items() if given})
        keys.fa.set_flow_style()
        name = self._free(f"{name}_{days}d" if days else name)
        self.history.add(name, keys, note)
        return name

    def ratio(self, name: str, numerator: str, denominator: str, note: str = "") -> str:
        name = self._free(name)
        self.derive.add(name, f"{numerator} / nullif({denominator}, 0)", note)
        return name

    @property
    def names(self) -> list[str]:
        return [*self.history, *self.derive]

    def _free(self, name: str) -> str:
        name = re.sub(r"\W+", "_", name.lower()).strip("_")
        name = f"n_{name}" if name[0].isdigit() else name
        while loose(name) in self._taken:
            name += "_2"
        self._taken.add(loose(name))
        return name


class DraftWithHistory(Draft):
    """Each row is an event, and its history is that of the earlier rows with the same key."""

    def __init__(self, given: Pipeline, by: Sequence[str]) -> None:
        super().__init__(given)
        self._by = [str(_source_column(self._survey, key)) for key in by]
        self._columns = HistoryColumns([*self._scope.names.columns, *given.derive])
        amounts = _amounts(self._survey, self._by)
        for key in self._by:
            self._add_columns(key, amounts)

    def _add_columns(self, key: str, amounts: list[str]) -> None:
        columns, pipeline = self._columns, self._pipeline
        for days in (1, 7, 30):
            columns.add(f"{key}_rows", "count(*)", key, days)
        for amount in amounts:
            value = _spelt(amount)
            recent, usual = (
                columns.add(f"{key}_{amount}", f"avg({value})", key, n) for n in (7, 30)
            )
            typical = columns.add(f"{key}_median_{amount}", f"median({value})", key, 30)
            columns.ratio(f"{amount}_to_{key}_usual", value, typical)
            columns.ratio(f"{key}_{amount}_trend", recent, usual)
        if pipeline.positive is None or not isinstance(self._target, str):
            return
        target, note = _spelt(self._target), "the newest days whose labels are known"
        for days in (1, 7, 30):
            columns.add(f"{key}_{self._target}", f"avg({target})", key, days, note * (days == 1))
        columns.add(f"{key}_last_{self._target}", f"last({target})", key, 30)

    def sections(self) -> list[str]:
        source, roles, derive, features = super().sections()
        history = Document()
        history.add("history", self._columns.history, "each sees only what came before its row")
        return [source, roles, history.text(width=200), derive, features]

    def source_keys(self) -> Document:
        return _with_empty_days(super().source_keys(), self._days or [])

    def derived(self) -> Document:
        derived = super().derived()
        for name, text in self._columns.derive.items():
            derived.add(name, text)
        return derived

    def feature_keys(self) -> tuple[Document, dict[str, str]]:
        features, left_out = super().feature_keys()
        for key in self._by:
            if names_individuals(self._survey, key):
                features.pop(key, None)
                left_out[key] = "its history stands for it"
        features.update(dict.fromkeys(self._columns.names, "number"))
        return features, left_out


def draft_lapse(data: str, lapse: str, by: Sequence[str], *, out: Path, **keys: Any) -> str:
    """A file that predicts, for each key that is active, that it will have no event for a while."""
    if len(by) != 1:
        raise ConfigError("--lapse needs one --by, such as the customer.")
    try:
        days = TypeAdapter(Days).validate_python(lapse)
    except ValidationError:
        raise ConfigError(
            f"--lapse: {lapse!r} is not a number of days. Write it like 30d."
        ) from None
    # The events have no target, so a constant stands in for it while their columns are guessed.
    given = given_pipeline(data, "1 = 1", out, {**keys, "classes": ("false", "true")})
    events, survey = Draft(given), Survey(given)
    key, name = str(_source_column(survey, by[0])), _table_name(data)
    time = given.time and survey.sample.table.scope.column(given.time, "the time")
    if given.derive:
        raise ConfigError("--lapse needs plain columns. Add the events' time to the export.")

    table = _with_empty_days(events.source_keys(), available_days(given) or [])
    if time:
        table.add("time", time)
    if id := given.id or _unique_column(survey, key):
        table.add("id", id, "an event that is delivered twice counts once")
    active = Document(active=name, by=key, last=f"{max(ACTIVE_DAYS, days)}d")
    target = Document({"value": "count(*) = 0", "from": name, "by": key, "next": f"{days}d"})
    for mapping in (active, target):
        mapping.fa.set_flow_style()
    head = Document(name=given.name, events=Document({name: table}))
    note = zone_note(survey.rows.cells(time), given.timezone) if time else ""
    head.add("timezone", given.timezone, note)
    rows = Document()
    rows.add("source", active, "one row a night for each")
    rows.add("target", target, "it lapses")
    hint = commented_out({"window": "180d"}, "to learn from recent days only")

    columns = _lapse_columns(
        name, key, _spelt(str(time)) if time else None, _amounts(survey, [key, id]), days
    )
    sections = [Document(history=columns.history), Document(derive=columns.derive)]
    texts = [head.text(), rows.text(width=200) + hint, *(one.text(width=200) for one in sections)]
    return "\n".join([*texts, "# Every history column and derived column is a feature.\n"])


def _lapse_columns(
    table: str, key: str, time: str | None, amounts: list[str], lapse: int
) -> HistoryColumns:
    columns, longest = HistoryColumns([key, _OUTCOME], table), max(ACTIVE_DAYS, lapse)
    counts = [columns.add(table, "count(*)", key, days) for days in (7, 30, longest)]
    total = columns.add(f"all_{table}", "count(*)", key, None)
    columns.ratio(f"{table}_trend", f"{counts[1]} * {longest / 30:g}", counts[2], "1 is as usual")
    for amount in amounts:
        for days in (30, longest):
            columns.add(amount, f"sum({_spelt(amount)})", key, days)
    if time:
        recency = columns.add("days_since_last", f"max({time})", key, None, "a time gives its age")
        tenure = columns.add("days_since_first", f"min({time})", key, None)
        columns.add("active_days", f"count(DISTINCT {time}::DATE)", key, longest)
        gap = columns.ratio("usual_gap", tenure, total, "days between two events")
        columns.ratio("overdue", recency, gap, "in usual gaps")
    return columns


def _source_column(survey: Survey, name: str) -> str:
    scope = survey.sample.table.scope
    return scope.names.find(name) or str(scope.column(name, "given in --by"))


def _amounts(survey: Survey, others: Sequence[str | None]) -> list[str]:
    """The number columns that vary the most, as amounts do and codes and flags do not."""
    guesses = survey.guesses
    numbers = [name for name in guesses if guesses[name].kind == "number" and name not in others]
    levels = {name: _levels(survey, name) for name in numbers if not _is_a_code(survey, name)}
    most_varied = sorted(levels, key=lambda name: -levels[name])[:MOST_AMOUNTS]
    return [name for name in numbers if name in most_varied and levels[name] > 10]


def _is_a_code(survey: Survey, name: str) -> bool:
    """Whole amounts, such as counts, are commonest at the small end. Codes are not."""
    values = survey.rows.numbers(name).drop_null()
    if not len(values) or pc.not_equal(pc.floor(values), values).true_count:
        return False
    distinct = values.unique().sort()
    smallest = distinct[: max(len(distinct) // 5, 1)]
    return bool(pc.is_in(values, smallest).true_count < 0.3 * len(values))


def _levels(survey: Survey, name: str) -> int:
    return len(survey.rows.cells(survey.sample.table.scope.column(name, "a column")).unique())


def _unique_column(survey: Survey, key: str) -> str | None:
    """A column of words or whole numbers that differs in every event."""
    for name, guess in survey.guesses.items():
        if name != key and guess.kind in ("id", "number") and len(survey.rows) >= 100:
            ids = as_id(survey.rows.cells(name)).drop_null().unique()
            fractions = pc.match_substring_regex(ids.cast("string"), r"[.,]\d").true_count
            if len(ids) == len(survey.rows) and not fractions:
                return name
    return None


def _with_empty_days(keys: Document, days: Sequence[date]) -> Document:
    """Lists the days without events, so that they are not taken for a fault."""
    every = days_from(days[0], days[-1]) if days else []
    empty = sorted(set(every) - set(days))
    weekdays, never = Counter(day.weekday() for day in every), {day.weekday() for day in days}
    closed = [number for number in range(7) if weekdays[number] > 1 and number not in never]
    listed = [
        *(WEEKDAYS[n] for n in closed),
        *(day for day in empty if day.weekday() not in closed),
    ]
    # Where most days are empty, the events are too few for an empty day to be a surprise.
    if listed and len(listed) <= max(20, len(every) // 10):
        keys.add("empty_days", listed, "CHECK: nothing happened then, or the export lacks them")
    return keys


def _table_name(data: str) -> str:
    stem = PurePosixPath(re.split(r"[*{]", data)[0]).name.partition(".")[0]
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")
    return name if re.fullmatch(r"[a-z]\w{0,30}", name) else "events"


def _spelt(name: str) -> str:
    """The name as an expression must have it."""
    from nbpipeline.sources.sql import is_keyword

    plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not is_keyword(name)
    return name if plain else identifier(name)
